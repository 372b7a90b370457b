//! How the library's errors, and its panics, become Python exceptions.
// The type is named as in cv2.
#![allow(non_camel_case_types)]

use pixfuse::ErrorKind;
use pyo3::exceptions::{PyException, PyKeyboardInterrupt, PyMemoryError, PyNotImplementedError};
use pyo3::prelude::*;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

pyo3::create_exception!(pixfuse, error, PyException, "An argument, file or device that pixfuse cannot work with.");

thread_local! {
    /// What a signal's handler raised while the library worked.
    static INTERRUPTION: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Runs the handlers of pending signals, and says whether one raised.
pub fn is_interrupted() -> bool {
    let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
    raised.map(|exception| INTERRUPTION.set(Some(exception))).is_some()
}

pyo3::create_exception!(
    pixfuse._native,
    _NotLocal,
    PyNotImplementedError,
    "An operation that cannot run chunk by chunk."
);

/// Puts the name that the caller used in place of that of the step which cannot run chunk by chunk.
#[cold]
pub fn naming(py: Python<'_>, function: &str, failure: PyErr) -> PyErr {
    if failure.is_instance_of::<_NotLocal>(py) {
        Failure::from(pixfuse::Error::not_local(function)).into()
    } else {
        failure
    }
}

/// An exception on its way to Python. It is boxed to keep results small on the hot path.
pub struct Failure(Box<PyErr>);

pub type Result<T> = std::result::Result<T, Failure>;

impl From<PyErr> for Failure {
    #[cold]
    fn from(exception: PyErr) -> Failure {
        Failure(Box::new(exception))
    }
}

impl From<pixfuse::Error> for Failure {
    #[cold]
    fn from(cause: pixfuse::Error) -> Failure {
        let message = cause.to_string();
        Failure::from(match cause.kind() {
            ErrorKind::Unsupported => PyNotImplementedError::new_err(message),
            ErrorKind::NotLocal => _NotLocal::new_err(message),
            ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
            ErrorKind::Interrupted => INTERRUPTION.take().unwrap_or_else(|| PyKeyboardInterrupt::new_err(())),
            _ => error::new_err(message),
        })
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> PyErr {
        *failure.0
    }
}

/// Returns an exception of the given class.
macro_rules! raise {
    ($class:ty, $($message:tt)+) => { return Err(<$class>::new_err(format!($($message)+)).into()) };
}

/// Returns `pixfuse.error`.
macro_rules! refuse {
    ($($message:tt)+) => { $crate::error::raise!($crate::error::error, $($message)+) };
}

/// Returns `NotImplementedError`, for what cv2 has and we lack.
macro_rules! lack {
    ($($message:tt)+) => {
        $crate::error::raise!(pyo3::exceptions::PyNotImplementedError, "{} is not implemented", format!($($message)+))
    };
}

pub(crate) use {lack, raise, refuse};

/// Runs `work` and turns a panic into `pixfuse.error`. PyO3's own exception would slip past `except Exception`.
#[inline]
pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> PyResult<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => Ok(result?),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(error::new_err(format!("a bug in pixfuse, please report it: {}", text.unwrap_or("no message"))))
        }
    }
}
