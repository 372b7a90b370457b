//! Reports of compiles and transfers, for tracing.

use std::sync::Mutex;
use std::time::Duration;

use crate::lock;

/// Something costly that the driver layer did. Each `time` is how long the calling thread spent on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// A kernel was compiled from source.
    Compile {
        /// Includes loading it and writing it to the disk cache.
        time: Duration,
    },
    /// A kernel was loaded from the disk cache.
    DiskCacheHit {
        /// Includes reading and checking the file.
        time: Duration,
    },
    /// Bytes were copied to a device.
    Upload {
        /// How many.
        bytes: usize,
        /// The last of the bytes may still be on their way.
        time: Duration,
    },
    /// Bytes were copied from a device.
    Download {
        /// How many.
        bytes: usize,
        /// Includes waiting for the work queued earlier.
        time: Duration,
    },
}

static OBSERVER: Mutex<fn(&Event)> = Mutex::new(|_| {});

/// Sets the function that is told of every [`Event`], on the thread that caused it.
pub fn set_observer(observer: fn(&Event)) {
    *lock(&OBSERVER) = observer;
}

pub(crate) fn report(event: Event) {
    let observer = *lock(&OBSERVER);
    observer(&event);
}
