//! Where work runs.

use crate::error::{Result, invalid};
use crate::{Error, counters, cpu, settings};
use pixfuse_driver::{Api, Gpu};
use std::fmt;
use std::str::FromStr;
use std::sync::{Once, OnceLock};

/// The CPU or a GPU. It parses from and prints as `cpu`, `opencl:0` or `cuda:1`; the index is optional.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Device {
    /// SIMD code on the host's threads.
    Cpu,
    /// An OpenCL device. GPUs are numbered before CPU devices.
    OpenCl(usize),
    /// A CUDA device.
    Cuda(usize),
}

/// A device that is present, as [`devices`] lists it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// How to name it.
    pub device: Device,
    /// The hardware's own name.
    pub name: String,
    /// False for the CPU and for OpenCL devices that run on it.
    pub is_gpu: bool,
}

/// Every usable device: the CPU, then CUDA's, then OpenCL's. This loads the GPU drivers.
pub fn devices() -> Vec<DeviceInfo> {
    let name = format!("{:?}, {} threads", settings::simd_level(), settings::threads());
    let cpu = DeviceInfo { device: Device::Cpu, name, is_gpu: false };
    [cpu].into_iter().chain(devices_of(Api::Cuda)).chain(devices_of(Api::OpenCl)).collect()
}

fn devices_of(api: Api) -> impl Iterator<Item = DeviceInfo> {
    let found = pixfuse_driver::devices(api).unwrap_or_default();
    found.into_iter().map(|info| DeviceInfo { device: Device::of(&info), name: info.name, is_gpu: info.is_gpu })
}

impl Device {
    /// The first CUDA GPU, else the first OpenCL GPU, else the CPU. OpenCL on a CPU is never chosen.
    pub fn best() -> Device {
        static BEST: OnceLock<Device> = OnceLock::new();
        *BEST.get_or_init(|| {
            let mut all = [Api::Cuda, Api::OpenCl].into_iter().flat_map(devices_of);
            all.find(|info| info.is_gpu).map_or(Device::Cpu, |info| info.device)
        })
    }

    /// Waits for all the work queued on this device.
    pub fn finish(self) -> Result<()> {
        Ok(self.gpu()?.map_or(Ok(()), Gpu::finish)?)
    }

    pub(crate) fn of(info: &pixfuse_driver::DeviceInfo) -> Device {
        match info.api {
            Api::OpenCl => Device::OpenCl(info.index),
            Api::Cuda => Device::Cuda(info.index),
        }
    }

    /// The open driver, or `None` for the CPU.
    pub(crate) fn gpu(self) -> Result<Option<&'static Gpu>> {
        let (api, index) = match self {
            Device::Cpu => return Ok(None),
            Device::OpenCl(index) => (Api::OpenCl, index),
            Device::Cuda(index) => (Api::Cuda, index),
        };
        static HOOKS: Once = Once::new();
        HOOKS.call_once(|| {
            pixfuse_driver::set_observer(counters::observe_driver);
            pixfuse_driver::set_host_copy(cpu::copy_bytes);
        });
        Ok(Some(Gpu::open(api, index)?))
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(text: &str) -> Result<Device> {
        let lower = text.to_ascii_lowercase();
        let (kind, index) = lower.split_once(':').unwrap_or((&lower, "0"));
        match (kind, index.parse()) {
            ("cpu", Ok(0)) => Ok(Device::Cpu),
            ("opencl", Ok(index)) => Ok(Device::OpenCl(index)),
            ("cuda", Ok(index)) => Ok(Device::Cuda(index)),
            _ => Err(invalid!("unknown device '{text}'; use cpu, opencl or cuda, with an optional :index")),
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Device::Cpu => f.write_str("cpu"),
            Device::OpenCl(index) => write!(f, "opencl:{index}"),
            Device::Cuda(index) => write!(f, "cuda:{index}"),
        }
    }
}
