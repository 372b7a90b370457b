//! Which devices exist, and their limits.

use std::fmt;

use crate::{Result, cuda, opencl, process};

/// A way to reach a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Api {
    /// OpenCL 1.2 or later.
    OpenCl,
    /// CUDA 12 or later, with NVRTC.
    Cuda,
}

impl fmt::Display for Api {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Api::OpenCl => "OpenCL",
            Api::Cuda => "CUDA",
        })
    }
}

/// A device and its limits.
#[derive(Clone, Debug)]
pub struct DeviceInfo {
    /// The API that reaches it.
    pub api: Api,
    /// What to pass to [`Gpu::open`](crate::Gpu::open). On CUDA it is the device ordinal.
    pub index: usize,
    /// The name its driver gives it.
    pub name: String,
    /// The driver's version, and the compiler's where that is separate.
    pub driver: String,
    /// False for OpenCL devices that run on the CPU.
    pub is_gpu: bool,
    /// Whether kernels can read host memory in place; see [`Gpu::wrap_host`](crate::Gpu::wrap_host).
    pub shares_host_memory: bool,
    /// Whether kernels can use `double`.
    pub has_f64: bool,
    /// The local (shared) memory one group can declare statically.
    pub local_memory_bytes: usize,
    /// The most threads in a group. A kernel may allow fewer: see [`Kernel`](crate::Kernel::max_group_size).
    pub max_group_size: usize,
    /// The most bytes of arguments one kernel can take.
    pub max_argument_bytes: usize,
    /// All of the device's memory.
    pub memory_bytes: u64,
    /// Its cores or multiprocessors.
    pub compute_units: usize,
}

/// Lists the devices of one API, never an empty list. OpenCL lists GPUs first.
///
/// # Errors
/// [`Unavailable`](crate::ErrorKind::Unavailable), saying what to install, if there is no driver or no device, or if
/// there is a CUDA driver but no NVRTC that suits it.
pub fn devices(api: Api) -> Result<Vec<DeviceInfo>> {
    process::start(api)?;
    match api {
        Api::OpenCl => opencl::devices(),
        Api::Cuda => cuda::devices(),
    }
}
