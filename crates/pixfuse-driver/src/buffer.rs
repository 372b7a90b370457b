//! Device memory, and where it goes when dropped.

use std::any::Any;
use std::sync::Arc;
use std::{fmt, mem};

use crate::backend::Memory;
use crate::{Api, Gpu, process};

/// Whatever keeps someone else's memory alive.
pub(crate) type Owner = Arc<dyn Any + Send + Sync>;

/// Bytes on a device. It may be dropped while queued work still uses it.
pub struct Buffer {
    pub(crate) gpu: &'static Gpu,
    pub(crate) memory: Memory,
    pub(crate) len: usize,
    pub(crate) origin: Origin,
}

pub(crate) enum Origin {
    Pooled { size: usize },
    Unpooled,
    WrappedHost(Owner),
    Adopted(Owner),
}

impl Buffer {
    /// The number of bytes that were asked for.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The device it lives on.
    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
    }

    /// Its address on CUDA; `None` on OpenCL.
    pub fn device_pointer(&self) -> Option<u64> {
        (self.gpu.info().api == Api::Cuda).then_some(self.memory.0)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let origin = mem::replace(&mut self.origin, Origin::Unpooled);
        if process::is_inherited(self.gpu.info().api) {
            // An owner's own drop might call the driver.
            return mem::forget(origin);
        }
        let backend = &*self.gpu.backend;
        match origin {
            Origin::Pooled { size } => self.gpu.pool.put(backend, size, self.memory),
            Origin::Unpooled => backend.free(self.memory),
            Origin::WrappedHost(owner) => {
                // A queue that fails to finish has been abandoned by its driver, and reads nothing more.
                let _ = backend.finish();
                backend.free(self.memory);
                drop(owner);
            }
            Origin::Adopted(owner) => self.gpu.retire(owner),
        }
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes on {:?}", self.len, self.gpu)
    }
}
