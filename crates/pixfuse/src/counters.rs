//! Counts of the work that the calling thread has asked for, and the trace log.

use crate::settings;
use pixfuse_driver::Event;
use std::cell::Cell;

/// What the calling thread's evaluations have cost so far. Subtract two readings to measure a piece of code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Passes over memory, on any device.
    pub passes: u64,
    /// GPU kernels that were not yet in memory: compiled, or loaded from the disk cache.
    pub compiles: u64,
    /// Copies from the host to a GPU, small tables included.
    pub uploads: u64,
    /// Copies from a GPU to the host.
    pub downloads: u64,
    /// Bytes copied in either direction.
    pub transferred_bytes: u64,
    /// Bytes of results and intermediates that were given memory of their own.
    pub stored_bytes: u64,
}

impl std::ops::Sub for Counters {
    type Output = Counters;

    fn sub(self, earlier: Counters) -> Counters {
        Counters {
            passes: self.passes - earlier.passes,
            compiles: self.compiles - earlier.compiles,
            uploads: self.uploads - earlier.uploads,
            downloads: self.downloads - earlier.downloads,
            transferred_bytes: self.transferred_bytes - earlier.transferred_bytes,
            stored_bytes: self.stored_bytes - earlier.stored_bytes,
        }
    }
}

thread_local!(static COUNTERS: Cell<Counters> = Cell::default());

/// The calling thread's counters.
pub fn counters() -> Counters {
    COUNTERS.get()
}

pub(crate) fn count(update: impl FnOnce(&mut Counters)) {
    let mut counters = COUNTERS.get();
    update(&mut counters);
    COUNTERS.set(counters);
}

pub(crate) fn trace(message: impl FnOnce() -> String) {
    if settings::trace() {
        eprintln!("pixfuse: {}", message());
    }
}

pub(crate) fn observe_driver(event: &Event) {
    count(|counters| match *event {
        Event::Compile { .. } | Event::DiskCacheHit { .. } => counters.compiles += 1,
        Event::Upload { bytes, .. } => {
            counters.uploads += 1;
            counters.transferred_bytes += bytes as u64;
        }
        Event::Download { bytes, .. } => {
            counters.downloads += 1;
            counters.transferred_bytes += bytes as u64;
        }
    });
    trace(|| match *event {
        Event::Compile { time, .. } => format!("compiled a kernel in {time:.1?}"),
        Event::DiskCacheHit { time, .. } => format!("loaded a kernel from the disk cache in {time:.1?}"),
        Event::Upload { bytes, time } => format!("uploaded {bytes} bytes in {time:.1?}"),
        Event::Download { bytes, time } => format!("downloaded {bytes} bytes in {time:.1?}"),
    });
}
