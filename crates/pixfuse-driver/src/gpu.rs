//! An open device: allocation, transfers and the queue.
#![allow(unsafe_code)]

use std::any::Any;
use std::sync::{Arc, Mutex};
use std::time::Instant;
use std::{fmt, ptr};

use crate::backend::{Backend, HostBytes};
use crate::buffer::Origin;
use crate::dlpack::Retired;
use crate::observer::report;
use crate::pool::Pool;
use crate::staging::{SMALL_TRANSFER_BYTES, Staging};
use crate::{Api, Buffer, DeviceInfo, ErrorKind, Event, Result, cuda, devices, lock, opencl, process};

/// A device with one in-order queue, usable from any thread.
///
/// A kernel that faults is reported by a later call, usually the next that waits. After that most drivers fail every
/// call until the process ends. In a child forked after the API was started, every call is an error and drops leak.
pub struct Gpu {
    pub(crate) backend: Box<dyn Backend>,
    pub(crate) pool: Pool,
    pub(crate) retired: Retired,
    staging: Staging,
}

/// The open devices of each API. They are never closed, as drivers may be gone before our destructors would run.
static OPEN: [Mutex<Vec<&'static Gpu>>; 2] = [const { Mutex::new(Vec::new()) }; 2];

impl Gpu {
    /// Opens one of [`devices`], or returns it if it is open already.
    pub fn open(api: Api, index: usize) -> Result<&'static Gpu> {
        process::start(api)?;
        let mut open = lock(&OPEN[api as usize]);
        if let Some(gpu) = open.iter().find(|gpu| gpu.info().index == index) {
            return Ok(gpu);
        }
        let found = devices(api)?;
        let Some(info) = found.get(index).cloned() else {
            let names: Vec<_> = found.iter().map(|info| format!("{}: {}", info.index, info.name)).collect();
            return Err(
                ErrorKind::Unavailable.with(format!("there is no {api} device {index}; found {}", names.join(", ")))
            );
        };
        let backend: Box<dyn Backend> = match api {
            Api::OpenCl => Box::new(opencl::OpenCl::open(info)?),
            Api::Cuda => Box::new(cuda::Cuda::open(info)?),
        };
        let pool = Pool::new(&*backend);
        let gpu = Box::leak(Box::new(Gpu { backend, pool, retired: Retired::default(), staging: Staging::new() }));
        open.push(gpu);
        Ok(gpu)
    }

    /// The device's name and limits.
    pub fn info(&self) -> &DeviceInfo {
        self.backend.info()
    }

    /// Allocates bytes of unknown content, aligned to at least 128.
    ///
    /// Some OpenCL drivers allocate on first use, so [`ErrorKind::OutOfMemory`] can also come from that use.
    pub fn allocate(&'static self, bytes: usize) -> Result<Buffer> {
        self.check(&[])?;
        let size = self.pool.size_class(bytes).ok_or_else(|| {
            let limit = self.backend.max_allocation_bytes();
            ErrorKind::OutOfMemory.with(format!("cannot allocate {bytes} bytes on {self:?}: its limit is {limit}"))
        })?;
        let memory = self.pool.take(size).map_or_else(|| self.with_room(|| self.backend.allocate(size)), Ok)?;
        Ok(Buffer { gpu: self, memory, len: bytes, origin: Origin::Pooled { size } })
    }

    /// Copies bytes to a new buffer. They are free to change on return.
    ///
    /// Uploads of up to 256 KiB do not wait for queued kernels, unless megabytes of them are already waiting.
    pub fn upload(&'static self, bytes: &[u8]) -> Result<Buffer> {
        self.check(&[])?;
        let start = Instant::now();
        let len = bytes.len();
        // Without staging, a write to a pooled buffer has to wait its turn in the queue. Filling a new one does not.
        let filled = if (1..=SMALL_TRANSFER_BYTES).contains(&len) {
            // SAFETY: the slice is copied before the call returns.
            self.with_room(|| unsafe { self.backend.buffer_from_host(bytes.as_ptr(), len, HostBytes::Copied) })?
        } else {
            None
        };
        let buffer = match filled {
            Some(memory) => Buffer { gpu: self, memory, len, origin: Origin::Unpooled },
            None => {
                let buffer = self.allocate(len)?;
                self.queue(len, || self.staging.upload(&*self.backend, bytes, buffer.memory))?;
                buffer
            }
        };
        report(Event::Upload { bytes: len, time: start.elapsed() });
        Ok(buffer)
    }

    /// Fills `to` with the bytes of `from` that start at `offset`, after waiting for the work queued so far.
    pub fn download(&self, from: &Buffer, offset: usize, to: &mut [u8]) -> Result<()> {
        self.check(&[from])?;
        let start = Instant::now();
        let bytes = to.len();
        if offset.checked_add(bytes).is_none_or(|end| end > from.len) {
            return Err(ErrorKind::Driver.with(format!("cannot download {bytes} bytes at offset {offset} of {from:?}")));
        }
        self.queue(bytes, || self.staging.download(&*self.backend, from.memory, offset, to))?;
        report(Event::Download { bytes, time: start.elapsed() });
        self.retired.release_finished();
        Ok(())
    }

    /// Queues a copy of a buffer on this device.
    pub fn copy(&'static self, from: &Buffer) -> Result<Buffer> {
        self.check(&[from])?;
        let to = self.allocate(from.len)?;
        self.queue(from.len, || self.backend.copy(from.memory, to.memory, from.len))?;
        Ok(to)
    }

    /// Queues setting every byte of a buffer to zero.
    pub fn zero(&self, buffer: &Buffer) -> Result<()> {
        self.check(&[buffer])?;
        if matches!(buffer.origin, Origin::WrappedHost(_)) {
            return Err(ErrorKind::Driver.with("cannot zero wrapped host memory, which is read-only"));
        }
        self.queue(buffer.len, || self.backend.zero(buffer.memory, buffer.len))
    }

    /// Lets kernels read host memory in place. Returns `None`, and the caller should upload instead, unless the device
    /// shares host memory and `pointer` has the alignment it asks for (128 bytes or more).
    ///
    /// Dropping the buffer waits for the queue, then drops `owner`.
    ///
    /// # Safety
    /// The bytes must stay readable while `owner` lives and unchanged while the buffer does. No kernel may write them.
    pub unsafe fn wrap_host(
        &'static self,
        pointer: *mut u8,
        bytes: usize,
        owner: Arc<dyn Any + Send + Sync>,
    ) -> Result<Option<Buffer>> {
        self.check(&[])?;
        if bytes == 0 {
            return Ok(None);
        }
        // SAFETY: the buffer holds `owner`, and its drop finishes the queue before letting go.
        let memory =
            self.with_room(|| unsafe { self.backend.buffer_from_host(pointer, bytes, HostBytes::Borrowed) })?;
        Ok(memory.map(|memory| Buffer { gpu: self, memory, len: bytes, origin: Origin::WrappedHost(owner) }))
    }

    /// Waits for all the work queued so far.
    pub fn finish(&self) -> Result<()> {
        self.check(&[])?;
        let finished = self.backend.finish();
        self.retired.release_finished();
        finished
    }

    /// Waits for the queue and gives all idle memory back to the driver.
    pub fn release_pool(&self) {
        if self.check(&[]).is_ok() {
            // A failed queue is reported by the next call that returns a result.
            let _ = self.finish();
            self.pool.shrink(&*self.backend, 0);
        }
    }

    /// Checks that the driver may be called and that the buffers are this device's.
    pub(crate) fn check(&self, buffers: &[&Buffer]) -> Result<()> {
        process::check(self.info().api)?;
        match buffers.iter().find(|buffer| !ptr::eq(buffer.gpu, self)) {
            Some(stranger) => Err(ErrorKind::Driver.with(format!("{self:?} cannot use {stranger:?}"))),
            None => Ok(()),
        }
    }

    /// Makes a driver call, and makes it again with the pool emptied if it ran out of memory.
    pub(crate) fn with_room<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        match call() {
            Err(error) if error.kind == ErrorKind::OutOfMemory => {
                self.release_pool();
                call()
            }
            result => result,
        }
    }

    /// Drivers reject work on zero bytes, so it is skipped.
    fn queue(&self, bytes: usize, call: impl FnMut() -> Result<()>) -> Result<()> {
        if bytes == 0 { Ok(()) } else { self.with_room(call) }
    }
}

impl fmt::Debug for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let DeviceInfo { api, index, name, .. } = self.info();
        write!(f, "{api} device {index} ({name})")
    }
}
