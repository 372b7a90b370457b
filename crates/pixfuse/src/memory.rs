//! Memory that holds pixels, on the host or on a GPU.
#![allow(unsafe_code)]

use crate::error::Result;
use crate::shape::{Dims, Layout};
use crate::{DType, Device, Error, ErrorKind};
use parking_lot::Mutex;
use std::alloc;
use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

/// From this size on, the allocator would ask the system for fresh pages each time: 10.9 ms against 1.7 ms for a 4K
/// frame.
const POOLED_FROM_BYTES: usize = 128 << 10;
const POOL_BYTES: usize = 512 << 20;
const POOL_BLOCKS: usize = 64;
const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Free blocks, the most recently used last. It is only ever tried, so a lock inherited by `fork` stalls nothing.
static POOL: Mutex<Vec<Block>> = Mutex::new(Vec::new());

struct Block {
    start: *mut u8,
    layout: alloc::Layout,
}

// SAFETY: a block is plain memory with one owner.
unsafe impl Send for Block {}

impl Block {
    fn take(bytes: usize) -> Option<Block> {
        let layout = if bytes < POOLED_FROM_BYTES {
            alloc::Layout::from_size_align(bytes.max(1), 16)
        } else {
            // Eight sizes to each power of two, so that frames of changing size still meet in the pool.
            let size = bytes.checked_next_multiple_of(1 << (bytes.ilog2() - 3))?;
            let alignment = if size >= HUGE_PAGE_BYTES { HUGE_PAGE_BYTES } else { 4096 };
            alloc::Layout::from_size_align(size.checked_next_multiple_of(alignment)?, alignment)
        };
        let layout = layout.ok()?;
        if bytes >= POOLED_FROM_BYTES
            && let Some(mut pool) = POOL.try_lock()
            && let Some(index) = pool.iter().rposition(|block| block.layout == layout)
        {
            return Some(pool.remove(index));
        }
        Block::allocate(layout).or_else(|| {
            release_host_pool();
            Block::allocate(layout)
        })
    }

    fn allocate(layout: alloc::Layout) -> Option<Block> {
        // SAFETY: `take` never asks for zero bytes.
        let start = std::ptr::NonNull::new(unsafe { alloc::alloc(layout) })?.as_ptr();
        #[cfg(target_os = "linux")]
        if layout.align() == HUGE_PAGE_BYTES {
            // SAFETY: the range is the allocation just made, and the advice does not change its contents.
            unsafe { libc::madvise(start.cast(), layout.size(), libc::MADV_HUGEPAGE) };
        }
        Some(Block { start, layout })
    }

    fn give_back(self) {
        if (POOLED_FROM_BYTES..=POOL_BYTES).contains(&self.layout.size())
            && let Some(mut pool) = POOL.try_lock()
        {
            pool.push(self);
            while pool.len() > POOL_BLOCKS || pool.iter().map(|block| block.layout.size()).sum::<usize>() > POOL_BYTES {
                pool.remove(0);
            }
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: allocated in `allocate` with this layout.
        unsafe { alloc::dealloc(self.start, self.layout) }
    }
}

/// Gives the host memory that is pooled for reuse, at most 512 MiB, back to the system.
pub fn release_host_pool() {
    if let Some(mut pool) = POOL.try_lock() {
        pool.clear();
    }
}

pub(crate) fn out_of_memory(bytes: usize) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("out of host memory asking for {bytes} bytes"))
}

/// Whatever keeps foreign memory alive.
pub type Owner = Arc<dyn Any + Send + Sync>;

/// A range of host memory.
pub(crate) struct HostMemory {
    start: *mut u8,
    bytes: usize,
    block: Option<Block>,
    _owner: Option<Owner>,
}

// SAFETY: the memory is written only by the pass that fills it, or under its storage's lock while nothing reads it.
unsafe impl Send for HostMemory {}
// SAFETY: as above.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    /// Uninitialised memory, from the pool if it is large.
    pub fn allocate(bytes: usize) -> Result<HostMemory> {
        let block = Block::take(bytes).ok_or_else(|| out_of_memory(bytes))?;
        Ok(HostMemory { start: block.start, bytes, block: Some(block), _owner: None })
    }

    pub fn zeroed(bytes: usize) -> Result<HostMemory> {
        let memory = HostMemory::allocate(bytes)?;
        // SAFETY: just allocated with that size.
        unsafe { memory.start.write_bytes(0, bytes) };
        Ok(memory)
    }

    /// # Safety
    /// The range stays valid for as long as the result exists.
    pub unsafe fn foreign(start: *mut u8, bytes: usize, owner: Option<Owner>) -> HostMemory {
        HostMemory { start, bytes, block: None, _owner: owner }
    }

    pub fn from_vec<T: crate::Element>(mut values: Vec<T>) -> HostMemory {
        let (start, bytes) = (values.as_mut_ptr().cast(), size_of_val(values.as_slice()));
        HostMemory { start, bytes, block: None, _owner: Some(Arc::new(values)) }
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    /// The contents of memory that was made whole, as by `from_vec`.
    pub fn as_bytes(&self) -> &[u8] {
        // SAFETY: the range is valid while `self` exists.
        unsafe { std::slice::from_raw_parts(self.start, self.bytes) }
    }

    /// The same, for memory that this owns.
    pub fn as_bytes_mut(&mut self) -> &mut [u8] {
        assert!(self.block.is_some(), "foreign memory may be read-only");
        // SAFETY: as above, and nothing else refers to a block.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.bytes) }
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            block.give_back();
        }
    }
}

pub(crate) enum Buffer {
    Host(HostMemory),
    Gpu(pixfuse_driver::Buffer),
}

impl Buffer {
    pub fn allocate(device: Device, bytes: usize) -> Result<Arc<Buffer>> {
        Ok(Arc::new(match device.gpu()? {
            None => Buffer::Host(HostMemory::allocate(bytes)?),
            Some(gpu) => Buffer::Gpu(gpu.allocate(bytes)?),
        }))
    }

    pub fn from_vec<T: crate::Element>(values: Vec<T>) -> Arc<Buffer> {
        Arc::new(Buffer::Host(HostMemory::from_vec(values)))
    }

    pub fn device(&self) -> Device {
        match self {
            Buffer::Host(_) => Device::Cpu,
            Buffer::Gpu(buffer) => Device::of(buffer.gpu().info()),
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Buffer::Host(memory) => memory.bytes,
            Buffer::Gpu(buffer) => buffer.len(),
        }
    }

    pub fn host(&self) -> &HostMemory {
        match self {
            Buffer::Host(memory) => memory,
            Buffer::Gpu(_) => unreachable!("evaluation moves every input to the device that it runs on"),
        }
    }

    pub fn gpu(&self) -> &pixfuse_driver::Buffer {
        match self {
            Buffer::Gpu(buffer) => buffer,
            Buffer::Host(_) => unreachable!("evaluation moves every input to the device that it runs on"),
        }
    }

    /// Where the memory starts in its device's address space. OpenCL hides that, but its buffers never overlap.
    pub fn address(&self) -> Option<u64> {
        match self {
            Buffer::Host(memory) => Some(memory.start as u64),
            Buffer::Gpu(buffer) => buffer.device_pointer(),
        }
    }
}

/// Elements in a buffer.
#[derive(Clone)]
pub(crate) struct Stored {
    pub buffer: Arc<Buffer>,
    pub layout: Layout,
}

impl Stored {
    pub fn allocate(device: Device, dims: Dims, dtype: DType) -> Result<Stored> {
        let bytes = crate::shape::elements(dims) * dtype.size();
        Ok(Stored { buffer: Buffer::allocate(device, bytes)?, layout: Layout::dense(dims, dtype.size()) })
    }

    /// The first element of host memory.
    pub fn first(&self) -> *mut u8 {
        self.buffer.host().start().wrapping_offset(self.layout.offset)
    }
}

/// Whether byte ranges of two buffers share memory.
pub(crate) fn overlap(a: &Buffer, a_span: Range<isize>, b: &Buffer, b_span: Range<isize>) -> bool {
    let shift = match (a.address(), b.address()) {
        (Some(a_start), Some(b_start)) if a.device() == b.device() => b_start.wrapping_sub(a_start) as isize,
        _ if std::ptr::eq(a, b) => 0,
        _ => return false,
    };
    a_span.start < b_span.end + shift && b_span.start + shift < a_span.end
}
