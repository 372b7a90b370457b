//! Shared state that a forked child starts anew, since its parent's may be locked by a thread that the child lacks.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::*};

/// How many forks lie behind this process.
static FORKS: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct PerProcess<T>(AtomicPtr<(usize, T)>);

impl<T: Default + Sync> PerProcess<T> {
    pub const fn new() -> Self {
        PerProcess(AtomicPtr::new(std::ptr::null_mut()))
    }

    /// A parent's value is leaked.
    pub fn get(&'static self) -> &'static T {
        loop {
            let (known, forks) = (self.0.load(Acquire), FORKS.load(Relaxed));
            // SAFETY: the pointer is null or was leaked below.
            match unsafe { known.as_ref() } {
                Some((made_after, value)) if *made_after == forks => return value,
                None => count_forks(),
                Some(_) => {}
            }
            let _ = self.0.compare_exchange(known, Box::leak(Box::new((forks, T::default()))), AcqRel, Acquire);
        }
    }
}

/// Counting a fork more than once does no harm.
fn count_forks() {
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Relaxed);
        }
        // SAFETY: the handler only touches an atomic, which is allowed between fork and exec.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
}
