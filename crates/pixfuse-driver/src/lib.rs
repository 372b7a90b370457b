//! The GPU driver layer of pixfuse: it finds devices, allocates, copies, compiles and launches.
//!
//! OpenCL, CUDA and NVRTC are loaded at run time, so a program that uses this crate builds with no SDK and starts on a
//! machine with none of them. Each [`Gpu`] has one in-order queue, shared by all threads. Work runs in the order it was
//! queued, which is why a [`Buffer`] can be dropped, and its memory reused, while kernels that use it are still waiting.

mod backend;
mod buffer;
mod cache;
mod cuda;
mod device;
mod dlpack;
mod error;
mod gpu;
mod kernel;
mod nvrtc;
mod observer;
mod opencl;
mod pool;
mod process;
mod staging;

pub use buffer::Buffer;
pub use cache::set_cache_dir;
pub use device::{Api, DeviceInfo, devices};
pub use error::{Error, ErrorKind, Result};
pub use gpu::Gpu;
pub use kernel::{Argument, Kernel};
pub use nvrtc::{add_library_dir, check_cuda_source};
pub use observer::{Event, set_observer};
pub use staging::set_host_copy;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning: everything we guard is valid between any two statements, and drops must not panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
