//! Sharing memory and stream order with other CUDA libraries in the process, as DLPack needs.
#![allow(unsafe_code)]

use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::backend::{Fence, Memory};
use crate::buffer::{Origin, Owner};
use crate::cuda::{Cuda, CudaFence};
use crate::{Buffer, ErrorKind, Gpu, Result, lock};

/// Bounds the foreign memory kept alive when the host runs far ahead of the device.
const MAX_RETIRED: usize = 16;

/// The owners of dropped foreign buffers, oldest first, each with the last work that may use its memory.
#[derive(Default)]
pub(crate) struct Retired(Mutex<VecDeque<(CudaFence, Owner)>>);

impl Retired {
    pub fn release_finished(&self) {
        // An owner's drop runs foreign code, so the lock is let go first.
        while let Some((fence, owner)) = self.take_oldest_due() {
            let _ = fence.wait();
            drop(owner);
        }
    }

    fn take_oldest_due(&self) -> Option<(CudaFence, Owner)> {
        let mut retired = lock(&self.0);
        let is_full = retired.len() > MAX_RETIRED;
        retired.pop_front_if(|(fence, _)| is_full || fence.has_passed())
    }
}

impl Gpu {
    /// Uses another library's CUDA memory as a buffer. It is never pooled or freed here.
    ///
    /// Dropping the buffer does not wait. If work is still queued, `owner` is dropped once that is done, by a later
    /// [`download`](Gpu::download), [`finish`](Gpu::finish), release of the pool or drop of an adopted buffer.
    ///
    /// # Safety
    /// `device_pointer` must address `bytes` bytes in this device's primary context for as long as `owner` lives.
    pub unsafe fn adopt(
        &'static self,
        device_pointer: u64,
        bytes: usize,
        owner: Arc<dyn Any + Send + Sync>,
    ) -> Result<Buffer> {
        self.cuda()?;
        Ok(Buffer { gpu: self, memory: Memory(device_pointer), len: bytes, origin: Origin::Adopted(owner) })
    }

    /// The queue as a `CUstream`; `None` on OpenCL.
    pub fn stream_handle(&self) -> Option<usize> {
        self.cuda().ok().map(Cuda::stream_handle)
    }

    /// Puts our work queued so far before whatever is queued on `foreign_stream` from now on. The host does not wait.
    ///
    /// The stream must be a live `CUstream`, or 1 for the legacy default stream or 2 for the per-thread one.
    pub fn order_before(&self, foreign_stream: usize) -> Result<()> {
        let cuda = self.cuda()?;
        cuda.order(cuda.stream_handle(), foreign_stream)
    }

    /// Puts our work from now on after whatever is queued on `foreign_stream` so far. The host does not wait.
    ///
    /// The stream is as for [`order_before`](Gpu::order_before), and must belong to this device.
    pub fn order_after(&self, foreign_stream: usize) -> Result<()> {
        let cuda = self.cuda()?;
        cuda.order(foreign_stream, cuda.stream_handle())
    }

    /// Drops `owner` once the work queued so far is done.
    pub(crate) fn retire(&self, owner: Owner) {
        match self.cuda().and_then(Cuda::fence) {
            Ok(fence) => lock(&self.retired.0).push_back((fence, owner)),
            Err(_) => drop(self.backend.finish()),
        }
        self.retired.release_finished();
    }

    fn cuda(&self) -> Result<&Cuda> {
        self.check(&[])?;
        let backend: &dyn Any = &*self.backend;
        backend
            .downcast_ref()
            .ok_or_else(|| ErrorKind::Driver.with(format!("{self:?} cannot share CUDA memory or streams")))
    }
}
