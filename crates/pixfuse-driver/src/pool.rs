//! Idle device memory, kept because the drivers' own allocate and free calls are slow and may wait for the device.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::backend::{Backend, Memory};
use crate::lock;

/// Drivers hand out nothing finer.
const SMALLEST_CLASS_BYTES: usize = 512;
/// Rounding up wastes at most an eighth.
const CLASSES_PER_DOUBLING: usize = 8;
/// The pool leaves at least three quarters of the device to others, such as torch in the same process.
const DEVICE_SHARE: u64 = 4;
/// Keeps a search of the pool short.
const MAX_BLOCKS: usize = 512;

pub(crate) struct Pool {
    max_bytes: u64,
    max_allocation_bytes: u64,
    /// Oclgrind finds stray accesses by a buffer's size, so rounding up would hide them.
    exact_sizes: bool,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// Sizes and blocks, the longest idle first.
    blocks: VecDeque<(usize, Memory)>,
    bytes: u64,
}

impl Pool {
    pub fn new(backend: &dyn Backend) -> Pool {
        Pool {
            max_bytes: backend.info().memory_bytes / DEVICE_SHARE,
            max_allocation_bytes: backend.max_allocation_bytes(),
            exact_sizes: backend.info().name.starts_with("Oclgrind"),
            idle: Mutex::default(),
        }
    }

    /// The size of the block that serves a request, or `None` if the device cannot make one so large.
    pub fn size_class(&self, bytes: usize) -> Option<usize> {
        let bytes = bytes.max(1);
        let step =
            if self.exact_sizes { 1 } else { SMALLEST_CLASS_BYTES.max((1 << bytes.ilog2()) / CLASSES_PER_DOUBLING) };
        [bytes.checked_next_multiple_of(step)?, bytes]
            .into_iter()
            .find(|&size| size as u64 <= self.max_allocation_bytes)
    }

    pub fn take(&self, size: usize) -> Option<Memory> {
        let mut idle = lock(&self.idle);
        let newest = idle.blocks.iter().rposition(|block| block.0 == size)?;
        idle.bytes -= size as u64;
        idle.blocks.remove(newest).map(|block| block.1)
    }

    pub fn put(&self, backend: &dyn Backend, size: usize, memory: Memory) {
        if size as u64 > self.max_bytes {
            return backend.free(memory);
        }
        let mut idle = lock(&self.idle);
        idle.blocks.push_back((size, memory));
        idle.bytes += size as u64;
        drop(idle);
        self.shrink(backend, self.max_bytes);
    }

    /// Frees the longest idle blocks until at most `max_bytes` are left.
    pub fn shrink(&self, backend: &dyn Backend, max_bytes: u64) {
        // Freeing may wait for the device, so the lock is let go first.
        while let Some(memory) = self.take_excess(max_bytes) {
            backend.free(memory);
        }
    }

    fn take_excess(&self, max_bytes: u64) -> Option<Memory> {
        let mut idle = lock(&self.idle);
        if idle.bytes <= max_bytes && idle.blocks.len() <= MAX_BLOCKS {
            return None;
        }
        let (size, memory) = idle.blocks.pop_front()?;
        idle.bytes -= size as u64;
        Some(memory)
    }
}
