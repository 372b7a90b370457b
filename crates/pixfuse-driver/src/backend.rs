//! All that differs between OpenCL and CUDA.
#![allow(unsafe_code)]

use std::any::Any;

use crate::{Argument, DeviceInfo, Result};

/// A `cl_mem` or a CUDA device pointer. Every one given to a [`Backend`] is live and belongs to it: `Buffer` and the
/// pool own them, and `Gpu` checks whose they are and that offsets and lengths fit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Memory(pub u64);

/// How a buffer made from host bytes relates to them.
pub(crate) enum HostBytes {
    Copied,
    Borrowed,
}

/// One device and its in-order queue. No byte count is ever zero.
pub(crate) trait Backend: Any + Send + Sync {
    fn info(&self) -> &DeviceInfo;

    /// The largest single allocation.
    fn max_allocation_bytes(&self) -> u64;

    fn allocate(&self, bytes: usize) -> Result<Memory>;

    /// Makes a buffer from host bytes without using the queue, or `None` if the device cannot.
    ///
    /// # Safety
    /// The bytes are readable, and if borrowed stay so until the buffer is freed and the queue has finished.
    unsafe fn buffer_from_host(&self, _from: *const u8, _bytes: usize, _how: HostBytes) -> Result<Option<Memory>> {
        Ok(None)
    }

    /// Frees memory once the queued work is done with it.
    fn free(&self, memory: Memory);

    /// Allocates page-locked host memory for the life of the process, without waiting for the queue.
    fn pin(&self, bytes: usize) -> Result<*mut u8>;

    /// Queues a copy to the device.
    ///
    /// # Safety
    /// The host bytes stay readable and unchanged until the fence has passed.
    unsafe fn write(&self, to: Memory, offset: usize, from: *const u8, bytes: usize) -> Result<Box<dyn Fence>>;

    /// Queues a copy from the device.
    ///
    /// # Safety
    /// The host bytes stay writable and otherwise unused until the fence has passed.
    unsafe fn read(&self, from: Memory, offset: usize, to: *mut u8, bytes: usize) -> Result<Box<dyn Fence>>;

    fn copy(&self, from: Memory, to: Memory, bytes: usize) -> Result<()>;

    fn zero(&self, memory: Memory, bytes: usize) -> Result<()>;

    fn finish(&self) -> Result<()>;

    /// Everything besides the source, the device's name and its driver that decides what a compile produces.
    fn compile_options(&self) -> String;

    fn compile(&self, source: &str, entry: &str) -> Result<Compiled>;

    fn load(&self, binary: &[u8], entry: &str) -> Result<Box<dyn Program>>;
}

/// A kernel and, if the driver offers one, its binary for [`Backend::load`].
pub(crate) type Compiled = (Box<dyn Program>, Option<Vec<u8>>);

/// A point in the queue.
pub(crate) trait Fence: Send {
    fn wait(&self) -> Result<()>;
}

/// A loaded kernel, tied to its device's queue.
pub(crate) trait Program: Send + Sync {
    fn max_group_size(&self) -> usize;

    fn launch(&self, groups: [u32; 3], group_size: u32, arguments: &[Argument]) -> Result<()>;
}
