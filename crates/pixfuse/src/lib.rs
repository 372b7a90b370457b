//! OpenCV's results in one pass over memory, on any CPU or GPU.
//!
//! Operations on an [`Image`] are recorded, not run. When pixels are asked for, everything pending is fused into as few
//! passes as possible, which run as SIMD code on threads or as generated OpenCL or CUDA kernels. Neither fusing nor
//! the device changes a result.
//!
//! ```
//! use pixfuse::Image;
//!
//! let (a, b) = ([10u8, 200, 30, 250], [20u8, 100, 10, 250]);
//! let (a, b) = (Image::from_slice(&a, (2, 2))?, Image::from_slice(&b, (2, 2))?);
//!
//! let result = a.add(&b)?.absdiff(50.0)?;
//! assert_eq!(result.explain()?.lines().count(), 1); // one pass
//! assert_eq!(result.to_vec::<u8>()?, [20, 205, 10, 205]); // 200 + 100 saturated to 255 on the way
//! # Ok::<(), pixfuse::Error>(())
//! ```

mod border;
mod counters;
mod cpu;
mod device;
#[cfg(feature = "distributed")]
pub mod distributed;
mod dtype;
mod error;
mod evaluate;
mod formula;
mod gpu;
mod graph;
mod image;
mod interrupt;
#[cfg(feature = "io")]
pub mod io;
mod key;
mod lanes;
mod memory;
mod ops;
mod per_process;
mod plan;
pub mod settings;
mod shape;
mod transfer;

pub use crate::image::{Image, Index, compute, explain, raw};
pub use border::Border;
pub use counters::{Counters, counters};
pub use device::{Device, DeviceInfo, devices};
pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Result};
pub use half::f16;
pub use memory::release_host_pool;
pub use ops::*;
pub use settings::SimdLevel;
pub use shape::{Rect, Shape};
