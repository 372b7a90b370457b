//! UMats whose memory others can write: through DLPack, or through `np.asarray` inside a fused function.
//!
//! Nothing pending may read such memory once a call returns, and on CUDA our work has to be ordered with theirs.
#![allow(unsafe_code)]

use crate::array::View;
use crate::error::Result;
use crate::umat::Handle;
use pixfuse::Device;
use pixfuse::raw::{self, Loan, Owner};
use pyo3::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// CUDA's handle for the legacy default stream.
pub const DEFAULT_STREAM: usize = 1;

/// Counts the arrays and tensors of other libraries that can write some memory.
#[derive(Default)]
pub struct Outsiders(AtomicUsize);

impl Outsiders {
    /// For memory that stays another library's own.
    pub fn for_ever() -> Arc<Outsiders> {
        Arc::new(Outsiders(AtomicUsize::new(1)))
    }
}

/// The CUDA streams on which other libraries are queueing work now.
struct Streams {
    device: Device,
    handles: Vec<usize>,
    /// Keeps the handles valid.
    _objects: Option<Py<PyAny>>,
}

impl Streams {
    fn current(py: Python<'_>, device: Device) -> Result<Streams> {
        let Device::Cuda(index) = device else { return Ok(Streams { device, handles: Vec::new(), _objects: None }) };
        let found = py.import("pixfuse._cuda")?.call_method1("current_streams", (index,))?;
        let mut handles = found.try_iter()?.map(|handle| handle?.extract()).collect::<PyResult<Vec<usize>>>()?;
        handles.push(DEFAULT_STREAM);
        Ok(Streams { device, handles, _objects: Some(found.unbind()) })
    }

    fn go_first(&self) -> pixfuse::Result<()> {
        self.handles.iter().try_for_each(|&stream| raw::order_after(self.device, stream))
    }

    fn wait_for_us(&self) -> pixfuse::Result<()> {
        self.handles.iter().try_for_each(|&stream| raw::order_before(self.device, stream))
    }
}

/// One call's use of memory that others can write.
pub struct Shared {
    loan: Loan,
    streams: Streams,
}

impl Shared {
    /// `None` if nobody else can write the UMat's memory.
    pub fn begin_use(py: Python<'_>, handle: &Handle) -> Result<Option<Shared>> {
        let is_shared = handle.family.outsiders.0.load(SeqCst) > 0;
        let Some(loan) = is_shared.then(|| Loan::of(&handle.image)).flatten() else { return Ok(None) };
        let streams = Streams::current(py, handle.image.device())?;
        streams.go_first()?;
        Ok(Some(Shared { loan, streams }))
    }

    pub fn end_use(self, py: Python<'_>) -> Result<()> {
        py.detach(|| self.loan.release_readers())?;
        Ok(self.streams.wait_for_us()?)
    }
}

/// A UMat's memory, handed to another library for as long as this lives.
pub struct Export {
    pub view: View,
    pub is_writable: bool,
    outsiders: Arc<Outsiders>,
    streams: Streams,
    _memory: Owner,
}

impl Export {
    pub fn new(py: Python<'_>, handle: &Handle) -> Result<Export> {
        let (view, memory) = py.detach(|| {
            let (view, memory) = raw::export(&handle.image)?;
            // SAFETY: `memory` keeps the elements valid. Other UMats may be over the same memory.
            unsafe { raw::release_readers_of(&view) }.map(|()| (View(view), memory))
        })?;
        let streams = Streams::current(py, view.0.device)?;
        let outsiders = handle.family.outsiders.clone();
        outsiders.0.fetch_add(1, SeqCst);
        let is_writable = Loan::of(&handle.image).is_some_and(|loan| loan.is_writable());
        Ok(Export { view, is_writable, outsiders, streams, _memory: memory })
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        // Their queued work may still use the memory, which we are now free to write or recycle. If the driver fails
        // here, it fails our next launch too.
        let _ = self.streams.go_first();
        self.outsiders.0.fetch_sub(1, SeqCst);
    }
}
