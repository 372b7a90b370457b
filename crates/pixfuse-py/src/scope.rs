//! The scope in which `pixfuse.fuse` borrows a function's arrays.
#![allow(unsafe_code)]

use crate::array::Array;
use crate::call::{Arg, Object};
use crate::error::guard;
use crate::sharing::Outsiders;
use crate::umat::{Family, Handle, UMat};
use pixfuse::raw::{self, Loan};
use pixfuse::{Device, Image};
use pyo3::prelude::*;
use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

/// The scopes that are open, on all threads. The GIL orders its changes.
static OPEN: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// The images made in this thread's open scope. Those still alive at its end are its results.
    static MADE: RefCell<Option<Vec<Weak<Family>>>> = const { RefCell::new(None) };
}

/// Whether some array may be lent, so that writing to it needs care.
#[inline]
pub fn any_is_open() -> bool {
    OPEN.load(Relaxed) > 0
}

/// Notes a new image, if this thread is inside a scope.
pub fn note(family: &Arc<Family>) {
    if any_is_open() {
        MADE.with_borrow_mut(|made| {
            let Some(made) = made else { return };
            if made.len() == made.capacity() {
                made.retain(|family| family.strong_count() > 0);
                made.reserve(made.len());
            }
            made.push(Arc::downgrade(family));
        });
    }
}

/// One call of a fused function.
#[pyclass(module = "pixfuse._native", name = "_Scope")]
pub struct Scope {
    device: Option<Device>,
    loans: Vec<Loan>,
    /// One count serves all the arguments, as they may overlap.
    outsiders: Arc<Outsiders>,
}

#[pymethods]
impl Scope {
    #[new]
    fn new(device: Option<&str>) -> PyResult<Scope> {
        guard(|| {
            // Unplaced images run on the CPU, but can also meet UMats of any device, as arrays can.
            let device = device.map(str::parse).transpose()?.filter(|&device| device != Device::Cpu);
            device.map(crate::runtime::check_present).transpose()?;
            Ok(Scope { device, loans: Vec::new(), outsiders: Arc::default() })
        })
    }

    /// Whether this thread is inside a scope.
    #[staticmethod]
    fn is_open() -> bool {
        MADE.with_borrow(Option::is_some)
    }

    fn __enter__(&self) {
        OPEN.fetch_add(1, Relaxed);
        MADE.set(Some(Vec::new()));
    }

    /// A UMat that stands in for an array, or the array itself if no image can.
    fn lend(&mut self, object: Arg) -> PyResult<Object> {
        let Some(array) = Array::of(object) else { return Ok(object.clone().unbind()) };
        guard(|| {
            // SAFETY: the owner is the array, and `__exit__` ends the loan before the caller can change it.
            let image = unsafe { raw::lend(&array.view.0, Arc::new(array.object), array.is_writable, self.device) }?;
            self.loans.extend(Loan::of(&image));
            Ok(Py::new(object.py(), UMat::from(Handle::lent(image, self.outsiders.clone())))?.into_any())
        })
    }

    /// Computes together every image made in the scope that is still in use.
    fn compute(&self, py: Python<'_>) -> PyResult<()> {
        let alive: Vec<Arc<Family>> =
            MADE.with_borrow(|made| made.iter().flatten().filter_map(Weak::upgrade).collect());
        let images: Vec<&Image> = alive.iter().map(|family| &family.whole).collect();
        guard(|| Ok(py.detach(|| pixfuse::compute(&images))?))
    }

    fn __exit__(&mut self, py: Python<'_>, _kind: Arg, _exception: Arg, _traceback: Arg) -> PyResult<()> {
        MADE.set(None);
        let loans = std::mem::take(&mut self.loans);
        // Every loan ends, even if one fails.
        let ended = guard(|| Ok(py.detach(|| loans.into_iter().map(Loan::end).fold(Ok(()), Result::and))?));
        OPEN.fetch_sub(1, Relaxed);
        ended
    }
}
