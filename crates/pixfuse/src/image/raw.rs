//! Memory that belongs to another runtime, for bindings to languages such as Python.
//!
//! Such memory can change behind our back, so pending results may read it only while the binding knows that it will
//! not. Before control returns to whoever owns it, call [`Loan::release_readers`] or [`Loan::end`].

use super::storage::{Storage, release_overlapping};
use super::{Image, shown_axes};
use crate::error::{Result, ensure};
use crate::graph::Node;
use crate::memory::{Buffer, HostMemory, Stored};
use crate::shape::{Dims, Layout, check_size};
use crate::{DType, Device, evaluate};
use smallvec::SmallVec;
use std::sync::Arc;

pub use crate::interrupt::{Host, set_host};
pub use crate::memory::Owner;
pub use pixfuse_driver::add_library_dir;

/// An array in host or CUDA memory, as NumPy and DLPack describe one.
#[derive(Clone, Copy, Debug)]
pub struct RawView {
    /// The element whose coordinates are all 0.
    pub start: *mut u8,
    /// The element type.
    pub dtype: DType,
    /// Whose memory it is.
    pub device: Device,
    /// How many of `extents` and `strides` count; see [`Image::rank`].
    pub rank: usize,
    /// The extent of each axis.
    pub extents: [usize; 4],
    /// Bytes from one position of each axis to the next.
    pub strides: [isize; 4],
}

impl RawView {
    /// # Safety
    /// The view's elements stay valid for as long as the result, or `owner`, exists.
    unsafe fn stored(&self, owner: Option<Owner>) -> Result<(Dims, Stored)> {
        ensure!(self.rank <= 4, "an image has at most 4 axes, not {}", self.rank);
        let (mut dims, mut layout, size) = ([1; 4], Layout { offset: 0, strides: [0; 4] }, self.dtype.size());
        for (position, &axis) in shown_axes(self.rank).iter().enumerate() {
            (dims[axis], layout.strides[axis]) = (self.extents[position], self.strides[position]);
        }
        check_size(dims)?;
        layout = layout.normalised(dims, size);
        let span = layout.span(dims, size);
        let lowest = self.start.wrapping_offset(span.start);
        layout.offset = -span.start;
        let buffer = match self.device.gpu()?.filter(|_| !span.is_empty()) {
            // SAFETY: passed on from the caller.
            None => Buffer::Host(unsafe { HostMemory::foreign(lowest, span.len(), owner) }),
            Some(gpu) => {
                let aligned = layout.strides.iter().chain([&(lowest as isize)]).all(|bytes| bytes % size as isize == 0);
                ensure!(aligned, "device memory must be aligned to its {size}-byte elements");
                // SAFETY: passed on from the caller.
                Buffer::Gpu(unsafe { gpu.adopt(lowest as u64, span.len(), owner.unwrap_or_else(|| Arc::new(()))) }?)
            }
        };
        Ok((dims, Stored { buffer: Arc::new(buffer), layout }))
    }
}

/// Borrows an array read-only, at the least cost. The image is not placed on any device unless the memory is.
///
/// # Safety
/// The elements stay valid and unchanged for `'a`, except by [`write`].
pub unsafe fn borrow<'a>(view: &RawView) -> Result<Image<'a>> {
    // SAFETY: nodes that borrow are only reachable through images that live no longer than `'a`.
    let (dims, stored) = unsafe { view.stored(None) }?;
    let device = Some(view.device).filter(|&device| device != Device::Cpu);
    Ok(Image::with_storage(Storage::read_only(Node::stored(dims, view.dtype, device, stored, true)), view.rank as u8))
}

/// An image over memory that `owner` keeps alive. Writes to the image go to that memory at once.
///
/// Work on it runs on `placement`, which may differ from the memory's own device; `None` leaves it unplaced.
///
/// # Safety
/// The elements stay valid while `owner` lives, and are not changed by others while a pending result reads them.
pub unsafe fn lend(view: &RawView, owner: Owner, writable: bool, placement: Option<Device>) -> Result<Image<'static>> {
    placement.map(Device::gpu).transpose()?;
    // SAFETY: passed on from the caller.
    let (dims, memory) = unsafe { view.stored(Some(owner)) }?;
    let image = Image::with_storage(Storage::foreign(dims, view.dtype, placement, memory, writable), view.rank as u8);
    image.storage.register();
    Ok(image)
}

/// Computes the image and hands out its memory, which the [`Owner`] keeps alive. From then on the image is foreign:
/// writes to it reach that memory, and others' writes reach it. Fails on OpenCL, which has no pointers.
pub fn export(image: &Image) -> Result<(RawView, Owner)> {
    let memory = image.storage.hand_over()?;
    image.storage.release_readers()?;
    let address = memory
        .buffer
        .address()
        .ok_or_else(|| crate::error::unsupported!("OpenCL memory cannot be shared; use cpu or cuda"))?;
    let layout = memory.layout.through(image.map).normalised(image.dims, image.dtype().size());
    let start = (address as *mut u8).wrapping_offset(layout.offset);
    let (dtype, device, rank) = (image.dtype(), memory.buffer.device(), image.rank());
    let mut view = RawView { start, dtype, device, rank, extents: [1; 4], strides: [0; 4] };
    for (position, &axis) in shown_axes(rank).iter().enumerate() {
        (view.extents[position], view.strides[position]) = (image.dims[axis], layout.strides[axis]);
    }
    Ok((view, memory.buffer))
}

/// Computes images together on `device`, each straight into the array given with it, as if every input were read
/// before anything is written. The images must be on that device or unplaced.
///
/// # Safety
/// Each array is valid, and nothing else uses it during the call.
pub unsafe fn write(device: Device, outputs: &[(&Image, RawView)]) -> Result<()> {
    let mut written = SmallVec::<[_; 2]>::new();
    for (image, view) in outputs {
        // SAFETY: passed on from the caller; nothing keeps the memory afterwards.
        let (dims, target) = unsafe { view.stored(None) }?;
        let (shape, dtype) = (image.shape(), image.dtype());
        ensure!(
            (dims, view.dtype) == (image.dims, dtype),
            "a {dtype} {shape} image does not fit a {} {} array",
            view.dtype,
            crate::Shape::from(dims)
        );
        ensure!(
            image.storage.device.is_none_or(|placed| placed == device),
            "the image is on {}, not {device}",
            image.device()
        );
        target.layout.check_writable(dims, dtype.size())?;
        written.push((image.value()?, target));
    }
    evaluate::write(device, &written)
}

/// Moves every pending result that reads lent memory under `view` to a copy. Call it before changing that memory.
///
/// # Safety
/// The view's elements are valid.
pub unsafe fn release_readers_of(view: &RawView) -> Result<()> {
    // SAFETY: passed on from the caller.
    let (dims, memory) = unsafe { view.stored(None) }?;
    release_overlapping(&memory, dims, view.dtype)
}

/// A hold on an image's foreign memory.
pub struct Loan(Arc<Storage>);

impl Loan {
    /// `None` unless the image came from [`lend`] or went through [`export`].
    pub fn of(image: &Image) -> Option<Loan> {
        image.storage.foreign_memory().map(|_| Loan(image.storage.clone()))
    }

    /// Whether the memory may be written.
    pub fn is_writable(&self) -> bool {
        self.0.is_writable()
    }

    /// Moves the pending results that read the memory to a copy of it. It costs nothing if there are none.
    pub fn release_readers(&self) -> Result<()> {
        self.0.release_readers()
    }

    /// Gives the memory back. Images and pending results that still refer to it get a copy.
    pub fn end(self) -> Result<()> {
        if Arc::strong_count(&self.0) > 1 { self.0.take_over() } else { self.release_readers() }
    }
}

/// Uninitialised host memory from the library's pool, for results that a binding hands out. Reusing large blocks is
/// several times faster than touching fresh pages.
pub struct PooledBytes(HostMemory);

impl PooledBytes {
    /// Aligned for any element type.
    pub fn new(bytes: usize) -> Result<PooledBytes> {
        HostMemory::allocate(bytes).map(PooledBytes)
    }

    /// The first byte.
    pub fn start(&self) -> *mut u8 {
        self.0.start()
    }
}

/// The image's placement: `None` if it goes wherever the work that uses it runs.
pub fn placement(image: &Image) -> Option<Device> {
    image.storage.device
}

/// Makes work queued on a CUDA `stream` from now on wait for ours. It does nothing on the CPU.
pub fn order_before(device: Device, stream: usize) -> Result<()> {
    Ok(device.gpu()?.map_or(Ok(()), |gpu| gpu.order_before(stream))?)
}

/// Makes our work from now on wait for what is queued on a CUDA `stream`. It does nothing on the CPU.
pub fn order_after(device: Device, stream: usize) -> Result<()> {
    Ok(device.gpu()?.map_or(Ok(()), |gpu| gpu.order_after(stream))?)
}

/// Our CUDA stream on a device.
pub fn stream(device: Device) -> Result<Option<usize>> {
    Ok(device.gpu()?.and_then(|gpu| gpu.stream_handle()))
}
