//! Keeps us away from a driver after `fork`, which copies its locks but not its threads, and during exit.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use crate::{Api, ErrorKind, Result};

/// One bit for each API that this process or an ancestor has started.
static STARTED: AtomicU8 = AtomicU8::new(0);
/// One bit for each API that an ancestor started.
static INHERITED: AtomicU8 = AtomicU8::new(0);

fn bit(api: Api) -> u8 {
    1 << api as u8
}

/// Comes before the first call into an API's driver.
pub(crate) fn start(api: Api) -> Result<()> {
    check(api)?;
    // Threads that race here register twice, which is harmless. A `Once` could be forked while locked.
    #[cfg(unix)]
    if STARTED.load(SeqCst) == 0 {
        extern "C" fn in_child() {
            INHERITED.store(STARTED.load(SeqCst), SeqCst);
        }
        // SAFETY: the handler only touches atomics, which is allowed between fork and exec.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
    STARTED.fetch_or(bit(api), SeqCst);
    Ok(())
}

/// Whether the driver was started by an ancestor. Drops leak if so.
pub(crate) fn is_inherited(api: Api) -> bool {
    INHERITED.load(SeqCst) & bit(api) != 0
}

/// Comes before every use of an API's driver, and before taking any lock held across such a use.
pub(crate) fn check(api: Api) -> Result<()> {
    if is_inherited(api) {
        return Err(ErrorKind::Unavailable.with(format!(
            "{api} was started before this process was forked and cannot be used in the child; \
             spawn the process instead, or fork before the first use of a GPU"
        )));
    }
    Ok(())
}

/// Runs `handler` at exit, before the destructors of everything that is loaded and initialised by now.
///
/// Only on Unix: Windows ends the other threads first, so a handler that waited for them would hang.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    if cfg!(unix) {
        // SAFETY: `handler` is a safe function that takes nothing, and `extern "C"` keeps it from unwinding.
        unsafe { libc::atexit(handler) };
    }
}
