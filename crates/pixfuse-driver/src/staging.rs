//! Transfers through page-locked memory, which the device can reach while the host does something else.
//!
//! A transfer is cut into chunks, so the host copies one while the device moves another.
#![allow(unsafe_code)]

use std::slice;
use std::sync::Mutex;

use crate::backend::{Backend, Fence, Memory};
use crate::{Result, lock};

/// Tables and other small uploads have a ring of their own, so they never wait behind an image.
pub(crate) const SMALL_TRANSFER_BYTES: usize = 256 << 10;
const SLOTS: usize = 4;
const SMALL_SLOT_BYTES: usize = 1 << 20;
const LARGE_SLOT_BYTES: usize = 8 << 20;
/// Below this, the driver calls for a chunk take about as long as moving it.
const MIN_CHUNK_BYTES: usize = 1 << 20;
/// Slots are filled in whole cache lines.
const CHUNK_ALIGNMENT: usize = 128;

type HostCopy = fn(&mut [u8], &[u8]);

static HOST_COPY: Mutex<HostCopy> = Mutex::new(<[u8]>::copy_from_slice);

/// Sets the function that copies chunks of up to 8 MiB to and from page-locked memory. Both slices have one length.
///
/// The default is `copy_from_slice`. A threaded copy pays: on an H100, 100 MB up and down took 17 ms with one thread
/// and 4 ms with eight, against 12 ms from pageable memory.
pub fn set_host_copy(copy: fn(&mut [u8], &[u8])) {
    *lock(&HOST_COPY) = copy;
}

pub(crate) struct Staging {
    small: Mutex<Ring>,
    /// For small downloads, which wait for the queue while they hold it.
    small_down: Mutex<Ring>,
    /// Two, so that one thread can upload while another downloads.
    large: [Mutex<Ring>; 2],
}

impl Staging {
    pub fn new() -> Staging {
        let ring = |slot_bytes| Mutex::new(Ring { slot_bytes, slots: Vec::new(), current: 0, used_bytes: 0 });
        Staging {
            small: ring(SMALL_SLOT_BYTES),
            small_down: ring(SMALL_SLOT_BYTES),
            large: [LARGE_SLOT_BYTES; 2].map(ring),
        }
    }

    pub fn upload(&self, backend: &dyn Backend, from: &[u8], to: Memory) -> Result<()> {
        if from.len() <= SMALL_TRANSFER_BYTES {
            let mut ring = lock(&self.small);
            if ring.pin(backend) {
                return ring.upload(backend, from, to, <[u8]>::copy_from_slice);
            }
        } else if let Some(done) = self.with_large_ring(backend, |ring, copy| ring.upload(backend, from, to, copy)) {
            return done;
        }
        // SAFETY: `from` is borrowed until the wait is over.
        unsafe { backend.write(to, 0, from.as_ptr(), from.len()) }?.wait()
    }

    pub fn download(&self, backend: &dyn Backend, from: Memory, offset: usize, to: &mut [u8]) -> Result<()> {
        if to.len() <= SMALL_TRANSFER_BYTES {
            if let Ok(mut ring) = self.small_down.try_lock()
                && ring.pin(backend)
            {
                return ring.download(backend, from, offset, to, <[u8]>::copy_from_slice);
            }
        } else if let Some(done) =
            self.with_large_ring(backend, |ring, copy| ring.download(backend, from, offset, to, copy))
        {
            return done;
        }
        // SAFETY: `to` is borrowed until the wait is over.
        unsafe { backend.read(from, offset, to.as_mut_ptr(), to.len()) }?.wait()
    }

    /// Never waits for a ring: a work-stealing host copy can start another transfer on the thread that holds it.
    fn with_large_ring<T>(&self, backend: &dyn Backend, transfer: impl FnOnce(&mut Ring, HostCopy) -> T) -> Option<T> {
        let mut ring = self.large.iter().find_map(|ring| ring.try_lock().ok())?;
        let copy = *lock(&HOST_COPY);
        ring.pin(backend).then(|| transfer(&mut ring, copy))
    }
}

/// Page-locked slots, used in turn. Uploads share a slot until it is full.
struct Ring {
    slot_bytes: usize,
    slots: Vec<Slot>,
    current: usize,
    /// How much of the current slot queued uploads may still be reading.
    used_bytes: usize,
}

struct Slot {
    start: *mut u8,
    /// The last transfer that uses the slot.
    fence: Option<Box<dyn Fence>>,
}

// SAFETY: page-locked memory belongs to no thread, and only this slot points to its part.
unsafe impl Send for Slot {}

impl Slot {
    fn wait(&mut self) -> Result<()> {
        self.fence.take().map_or(Ok(()), |fence| fence.wait())
    }
}

impl Ring {
    /// Allocates the slots on first use. False if the device needs no staging or the system refuses to lock the pages.
    fn pin(&mut self, backend: &dyn Backend) -> bool {
        if self.slots.is_empty()
            && !backend.info().shares_host_memory
            && let Ok(base) = backend.pin(SLOTS * self.slot_bytes)
        {
            // SAFETY: that many bytes were just allocated. Zeroing makes them fit to form slices from.
            unsafe { base.write_bytes(0, SLOTS * self.slot_bytes) };
            self.slots.extend((0..SLOTS).map(|i| Slot { start: base.wrapping_add(i * self.slot_bytes), fence: None }));
        }
        !self.slots.is_empty()
    }

    fn chunk_bytes(&self, transfer_bytes: usize) -> usize {
        (transfer_bytes / SLOTS).next_multiple_of(CHUNK_ALIGNMENT).clamp(MIN_CHUNK_BYTES, self.slot_bytes)
    }

    fn upload(&mut self, backend: &dyn Backend, from: &[u8], to: Memory, copy: HostCopy) -> Result<()> {
        let chunk_bytes = self.chunk_bytes(from.len());
        for (index, chunk) in from.chunks(chunk_bytes).enumerate() {
            if self.used_bytes + chunk.len() > self.slot_bytes {
                let next = (self.current + 1) % SLOTS;
                self.slots[next].wait()?;
                (self.current, self.used_bytes) = (next, 0);
            }
            let slot = &mut self.slots[self.current];
            // SAFETY: the test above keeps the range inside the slot, and no transfer uses it past `used_bytes`.
            let staged = unsafe { slice::from_raw_parts_mut(slot.start.add(self.used_bytes), chunk.len()) };
            self.used_bytes += chunk.len().next_multiple_of(CHUNK_ALIGNMENT);
            copy(staged, chunk);
            // SAFETY: the host next touches these bytes after waiting for this fence or a later one.
            slot.fence = Some(unsafe { backend.write(to, index * chunk_bytes, staged.as_ptr(), chunk.len()) }?);
        }
        Ok(())
    }

    fn download(
        &mut self,
        backend: &dyn Backend,
        from: Memory,
        offset: usize,
        to: &mut [u8],
        copy: HostCopy,
    ) -> Result<()> {
        // Should this fail midway, the next upload must move on to a slot that it waits for.
        self.used_bytes = self.slot_bytes;
        let (total_bytes, chunk_bytes) = (to.len(), self.chunk_bytes(to.len()));
        let mut requests = (0..total_bytes).step_by(chunk_bytes);
        let mut request_next = |slot: &mut Slot| -> Result<()> {
            if let Some(start) = requests.next() {
                let bytes = chunk_bytes.min(total_bytes - start);
                // SAFETY: a chunk fits a slot, earlier uploads from it come first in the queue, and the host waits.
                slot.fence = Some(unsafe { backend.read(from, offset + start, slot.start, bytes) }?);
            }
            Ok(())
        };
        self.slots.iter_mut().try_for_each(&mut request_next)?;
        for (index, chunk) in to.chunks_mut(chunk_bytes).enumerate() {
            let slot = &mut self.slots[index % SLOTS];
            slot.wait()?;
            // SAFETY: the read of this chunk into this slot has just finished.
            copy(chunk, unsafe { slice::from_raw_parts(slot.start, chunk.len()) });
            request_next(slot)?;
        }
        Ok(())
    }
}
