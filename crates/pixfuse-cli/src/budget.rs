//! A bound on the memory that several threads use together.

use std::sync::{Condvar, Mutex, PoisonError};

/// A number of bytes to share out.
pub struct Budget {
    total: usize,
    taken: Mutex<usize>,
    freed: Condvar,
    /// Held while waiting, so that small requests cannot keep a large one out for ever.
    queue: Mutex<()>,
}

/// Bytes that return to the budget when this is dropped.
pub struct Share<'a>(&'a Budget, usize);

impl Budget {
    pub fn new(total: usize) -> Budget {
        Budget { total, taken: Mutex::new(0), freed: Condvar::new(), queue: Mutex::new(()) }
    }

    /// Waits until `bytes` are free. A request for more than the whole budget waits for all of it.
    pub fn take(&self, bytes: usize) -> Share<'_> {
        let (bytes, _place) = (bytes.min(self.total), self.queue.lock());
        let taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        let enough = self.freed.wait_while(taken, |taken| *taken + bytes > self.total);
        *enough.unwrap_or_else(PoisonError::into_inner) += bytes;
        Share(self, bytes)
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        *self.0.taken.lock().unwrap_or_else(PoisonError::into_inner) -= self.1;
        self.0.freed.notify_one();
    }
}
