//! What a UMat holds.

use crate::sharing::Outsiders;
use pixfuse::Image;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// What all the views of one image share.
pub struct Family {
    pub whole: Image<'static>,
    pub outsiders: Arc<Outsiders>,
    /// Whether it was last computed into an array, which keeps no copy.
    pub was_fetched: AtomicBool,
    /// Whether it was made over a caller's array, which is on the host wherever the work runs.
    is_lent: bool,
}

#[derive(Clone)]
pub struct Handle {
    pub image: Image<'static>,
    pub family: Arc<Family>,
    /// Whether it is where a fused function, undecorated, would have a NumPy array, and so has to behave like one.
    pub stands_in: bool,
}

impl Handle {
    fn first(image: Image<'static>, outsiders: Arc<Outsiders>, stands_in: bool, is_lent: bool) -> Handle {
        Handle {
            family: Arc::new(Family { whole: image.clone(), outsiders, was_fetched: false.into(), is_lent }),
            image,
            stands_in,
        }
    }

    /// For an image that borrows nothing and has no other views.
    pub fn new(image: Image<'static>, stands_in: bool) -> Handle {
        let handle = Handle::first(image, Arc::default(), stands_in, false);
        crate::scope::note(&handle.family);
        handle
    }

    /// For an argument of a fused function.
    pub fn lent(image: Image<'static>, outsiders: Arc<Outsiders>) -> Handle {
        Handle::first(image, outsiders, true, true)
    }

    /// For another library's memory.
    pub fn foreign(image: Image<'static>) -> Handle {
        Handle::first(image, Outsiders::for_ever(), false, false)
    }

    /// `image` is a view of this one.
    pub fn view(&self, image: Image<'static>) -> Handle {
        Handle { image, family: self.family.clone(), stands_in: self.stands_in }
    }

    /// Whether `np.asarray` gives the memory itself, as it would of the array that this stands in for.
    pub fn shares_with_numpy(&self) -> bool {
        let is_still_lent = || self.family.is_lent && pixfuse::raw::Loan::of(&self.image).is_some();
        self.stands_in && (self.image.device() == pixfuse::Device::Cpu || is_still_lent())
    }
}
