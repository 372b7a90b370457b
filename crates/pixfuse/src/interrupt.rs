//! Lets a host language stop long work, as Python does on Ctrl-C.

use crate::error::Result;
use crate::{Error, ErrorKind};
use parking_lot::{Mutex, MutexGuard};
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Asking may have to wait for the host's own lock, so it follows this much estimated work.
const NANOSECONDS_BETWEEN_CHECKS: f64 = 40e6;

/// What a binding tells the library of the runtime that calls it.
#[derive(Clone, Copy)]
pub struct Host {
    /// Called now and then on the thread that asked for CPU work. `true` ends it with [`ErrorKind::Interrupted`].
    pub is_interrupted: fn() -> bool,
    /// Runs a wait for another thread with the runtime's own lock let go, since that thread may be asking the above.
    pub while_unlocked: fn(&(dyn Fn() + Sync)),
}

static HOST: OnceLock<Host> = OnceLock::new();

/// Names the runtime. Only the first call counts.
pub fn set_host(host: Host) {
    HOST.get_or_init(|| host);
}

/// Takes a lock that may be held while work runs.
#[inline]
pub(crate) fn lock<T: Send>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    loop {
        match (mutex.try_lock(), HOST.get()) {
            (Some(guard), _) => return guard,
            (None, Some(host)) => (host.while_unlocked)(&|| drop(mutex.lock())),
            (None, None) => return mutex.lock(),
        }
    }
}

/// Passes an interruption on from the calling thread to its helpers.
#[derive(Default)]
pub(crate) struct Watch(AtomicBool);

impl Watch {
    /// Fails if the work should stop, now that this thread has done about so much more of it.
    pub fn after(&self, nanoseconds: f64) -> Result<()> {
        thread_local!(static UNCHECKED: Cell<f64> = const { Cell::new(0.0) });
        let unchecked = UNCHECKED.get() + nanoseconds;
        let is_due = unchecked >= NANOSECONDS_BETWEEN_CHECKS;
        UNCHECKED.set(if is_due { 0.0 } else { unchecked });
        if is_due && rayon::current_thread_index().is_none() && HOST.get().is_some_and(|host| (host.is_interrupted)()) {
            self.0.store(true, Relaxed);
        }
        if self.0.load(Relaxed) { Err(Error::new(ErrorKind::Interrupted, "interrupted")) } else { Ok(()) }
    }
}
