//! The image handle: making one, and getting its pixels out.
#![allow(unsafe_code)]

#[cfg(any(feature = "image", feature = "ndarray"))]
mod interop;
pub mod raw;
mod storage;
mod view;

pub use view::Index;
pub(crate) use view::shown_axes;

use crate::error::{Result, ensure};
use crate::graph::{Node, Op};
use crate::memory::{Buffer, HostMemory, Stored};
use crate::ops::build::{self, Value};
use crate::shape::{BATCH, CHANNELS, Dims, IndexMap, Layout, check_size};
use crate::{DType, Device, Element, Scalar, Shape, evaluate, transfer};
use pixfuse_driver::Api;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use storage::Storage;

/// A lazy image, or a view of one: batch × rows × columns × channels.
///
/// Operations return at once and capture their inputs as they are then. The work is done when pixels are asked for,
/// by [`to_vec`](Image::to_vec), [`write_to`](Image::write_to) or [`compute`]. Errors come from the call that caused
/// them, except those of a device or of memory.
///
/// `clone` and the view methods ([`crop`](Image::crop), [`channel`](Image::channel), [`index`](Image::index)) give
/// another handle on the same pixels: a write through one, by [`assign`](Image::assign), is seen through all of them
/// and by no earlier result. `'a` is the lifetime of any slice that the image may still read.
#[derive(Clone)]
pub struct Image<'a> {
    storage: Arc<Storage>,
    map: IndexMap,
    dims: Dims,
    rank: u8,
    borrowed: PhantomData<&'a [u8]>,
}

/// The fewest axes that show `dims`, from the two of a gray image on.
fn least_rank(dims: Dims) -> u8 {
    if dims[BATCH] != 1 { 4 } else { 2 + u8::from(dims[CHANNELS] != 1) }
}

/// The layout of a caller's slice, checked against its length. The offset and strides count elements.
fn slice_layout<T>(length: usize, dims: Dims, offset: usize, strides: [isize; 4]) -> Result<Layout> {
    check_size(dims)?;
    let span = Layout { offset: offset.min(isize::MAX as usize) as isize, strides }.span(dims, 1);
    let shape = Shape::from(dims);
    ensure!(
        span.start >= 0 && span.end <= length as isize,
        "a {shape} view at offset {offset} with strides {strides:?} leaves its slice of {length} elements"
    );
    let size = size_of::<T>() as isize;
    let strides = strides.map(|stride| stride.wrapping_mul(size));
    Ok(Layout { offset: offset as isize * size, strides }.normalised(dims, size_of::<T>()))
}

fn dense_layout<T>(length: usize, shape: Shape) -> Result<Layout> {
    check_size(shape.dims())?;
    ensure!(length == shape.elements(), "a {shape} image has {} elements, not {length}", shape.elements());
    Ok(Layout::dense(shape.dims(), size_of::<T>()))
}

impl Image<'static> {
    /// An image that owns `pixels`, which are interleaved, row by row. Fails if their number does not fit the shape.
    pub fn from_vec<T: Element>(pixels: Vec<T>, shape: impl Into<Shape>) -> Result<Self> {
        let shape = shape.into();
        let stored = Stored { layout: dense_layout::<T>(pixels.len(), shape)?, buffer: Buffer::from_vec(pixels) };
        Ok(Image::of(Node::stored(shape.dims(), T::DTYPE, None, stored, false), 2))
    }

    /// An image of one colour, rounded and saturated to `dtype`. It takes no memory until it is written to.
    ///
    /// ```
    /// # use pixfuse::{DType, Image};
    /// let image = Image::filled((1, 2, 3), DType::U8, [1.5, 2.5, 300.0])?;
    /// assert_eq!(image.to_vec::<u8>()?, [2, 2, 255, 2, 2, 255]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn filled(shape: impl Into<Shape>, dtype: DType, value: impl Into<Scalar>) -> Result<Self> {
        Ok(Image::of(build::constant(shape.into().dims(), dtype, value.into())?, 2))
    }

    /// An image of zeros.
    pub fn zeros(shape: impl Into<Shape>, dtype: DType) -> Result<Self> {
        Image::filled(shape, dtype, 0.0)
    }

    /// One number with no axes, which broadcasts against any image.
    pub fn number<T: Element>(value: T) -> Result<Self> {
        let word = T::DTYPE.word_from_bytes(bytemuck::bytes_of(&value));
        Ok(Image {
            rank: 0,
            ..Image::of(Node::record(Op::Constant([word; 4]), Default::default(), [1; 4], T::DTYPE)?, 0)
        })
    }
}

impl<'a> Image<'a> {
    /// Borrows `pixels`, which are interleaved, row by row. Nothing is copied.
    pub fn from_slice<T: Element>(pixels: &'a [T], shape: impl Into<Shape>) -> Result<Self> {
        let shape = shape.into();
        Ok(Image::borrowing(pixels, shape, dense_layout::<T>(pixels.len(), shape)?))
    }

    /// Borrows a view of `pixels`. Element `(n, y, x, c)` is at `offset` plus each coordinate times its stride; strides
    /// may be negative or zero. Fails if the view leaves the slice.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// let padded = [1u8, 2, 0, 3, 4, 0];
    /// let bottom_up = Image::from_strided(&padded, (2, 2), 3, [0, -3, 1, 0])?;
    /// assert_eq!(bottom_up.to_vec::<u8>()?, [3, 4, 1, 2]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn from_strided<T: Element>(
        pixels: &'a [T],
        shape: impl Into<Shape>,
        offset: usize,
        strides: [isize; 4],
    ) -> Result<Self> {
        let shape = shape.into();
        Ok(Image::borrowing(pixels, shape, slice_layout::<T>(pixels.len(), shape.dims(), offset, strides)?))
    }

    fn borrowing<T: Element>(pixels: &'a [T], shape: Shape, layout: Layout) -> Self {
        // SAFETY: nodes that borrow are only reachable through images that live no longer than `'a`, and borrowed
        // memory is never written.
        let memory = unsafe { HostMemory::foreign(pixels.as_ptr().cast_mut().cast(), size_of_val(pixels), None) };
        let stored = Stored { buffer: Arc::new(Buffer::Host(memory)), layout };
        Image::with_storage(Storage::read_only(Node::stored(shape.dims(), T::DTYPE, None, stored, true)), 2)
    }

    fn with_storage(storage: Storage, rank: u8) -> Self {
        let dims = storage.dims;
        let needed = if dims[..crate::shape::COLS] == [1, 1] && dims[CHANNELS] == 1 {
            u8::from(dims != [1; 4])
        } else {
            least_rank(dims)
        };
        Image {
            storage: Arc::new(storage),
            map: IndexMap::IDENTITY,
            dims,
            rank: rank.max(needed),
            borrowed: PhantomData,
        }
    }

    /// A new image with the given value, and `rank` axes or as many more as it needs.
    pub(crate) fn of(value: Value, rank: u8) -> Self {
        Image::with_storage(Storage::own(value), rank)
    }

    /// The result of an operation on this image.
    pub(crate) fn result(&self, value: Value) -> Result<Image<'a>> {
        Ok(Image::of(value, self.rank))
    }

    /// The pixels as they are now.
    pub(crate) fn value(&self) -> Result<Value> {
        self.storage.node().view(self.map, self.dims)
    }

    /// The size on all four axes.
    pub fn shape(&self) -> Shape {
        self.dims.into()
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.storage.dtype
    }

    /// Where work on this image runs: where it was placed, or else on the default device.
    pub fn device(&self) -> Device {
        evaluate::device_for(self.storage.device)
    }

    /// Whether the pixels exist in memory, or their kernel has been queued.
    pub fn is_computed(&self) -> bool {
        self.storage.node().base().0.as_stored().is_some()
    }

    /// An independent image with the same pixels. Nothing is copied until one of the two is written to.
    pub fn copy(&self) -> Result<Image<'a>> {
        self.result(self.value()?)
    }

    /// An independent image that borrows nothing. It is computed or copied now if it does.
    pub fn to_owned(&self) -> Result<Image<'static>> {
        Ok(Image::of(storage::without_borrows(self.value()?)?, self.rank))
    }

    /// An independent image placed on `device`, where all work on it will run. Stored pixels are moved there now.
    ///
    /// Fails if the device is missing. Images that were never placed follow the placed ones that they are used with.
    pub fn to_device(&self, device: Device) -> Result<Image<'a>> {
        device.gpu()?;
        let value = self.value()?;
        let (base, map) = value.base();
        if let Some(elsewhere) = value.device.filter(|&placed| placed != device) {
            evaluate::store(elsewhere, std::slice::from_ref(&base))?;
        }
        let stored = base.as_stored().map(|stored| Stored { layout: stored.layout.through(map), ..stored });
        match stored.filter(|stored| stored.buffer.device() != device && value.bytes() > 0) {
            Some(stored) if transfer::share(&value, &stored, device)?.is_none() => {
                let copy = transfer::copy_to(&value, &stored, device)?;
                self.result(Node::stored(self.dims, self.dtype(), Some(device), copy, false))
            }
            _ => self.result(value.alias_on(Some(device))?),
        }
    }

    /// Computes the image now and keeps the pixels. On a GPU this only queues the work; see [`Device::finish`].
    pub fn compute(&self) -> Result<()> {
        compute(&[self])
    }

    /// The passes that computing the image would take, one on each line with the reason that it ends. Nothing is run.
    pub fn explain(&self) -> Result<String> {
        explain(&[self])
    }

    /// The OpenCL or CUDA text of each kernel that computing the image would take. It needs no GPU.
    pub fn kernel_sources(&self, device: Device) -> Result<Vec<String>> {
        ensure!(device != Device::Cpu, "kernel_sources: CPU kernels are compiled in; name an OpenCL or CUDA device");
        let api = if matches!(device, Device::Cuda(_)) { Api::Cuda } else { Api::OpenCl };
        evaluate::kernel_sources(api, &[self.value()?])
    }

    /// Computes the image into a new vector, interleaved, row by row. Fails unless `T` is the element type.
    ///
    /// Like [`write_to`](Image::write_to), this keeps no copy: call [`compute`](Image::compute) first if the pixels
    /// will be used again.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let count = self.shape().elements();
        let mut pixels = Vec::<T>::new();
        pixels.try_reserve_exact(count).map_err(|_| crate::memory::out_of_memory(count * size_of::<T>()))?;
        // SAFETY: the capacity is there, and a successful write fills every element.
        unsafe {
            self.write_elements(pixels.as_mut_ptr(), count, Layout::dense(self.dims, size_of::<T>()))?;
            pixels.set_len(count);
        }
        Ok(pixels)
    }

    /// Computes the image straight into `pixels`, interleaved, row by row.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// let mut out = [0u8; 3];
    /// Image::from_slice(&[1u8, 2, 3], (1, 3))?.add(10.0)?.write_to(&mut out)?;
    /// assert_eq!(out, [11, 12, 13]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn write_to<T: Element>(&self, pixels: &mut [T]) -> Result<()> {
        // SAFETY: the layout was checked against the slice.
        unsafe {
            self.write_elements(pixels.as_mut_ptr(), pixels.len(), dense_layout::<T>(pixels.len(), self.shape())?)
        }
    }

    /// Computes the image into a view of `pixels`, given as for [`from_strided`](Image::from_strided), and touches no
    /// other element. Fails if the view leaves the slice or its elements overlap.
    pub fn write_to_strided<T: Element>(&self, pixels: &mut [T], offset: usize, strides: [isize; 4]) -> Result<()> {
        let layout = slice_layout::<T>(pixels.len(), self.dims, offset, strides)?;
        // SAFETY: the layout was checked against the slice.
        unsafe { self.write_elements(pixels.as_mut_ptr(), pixels.len(), layout) }
    }

    /// # Safety
    /// `layout` stays within the `length` elements at `start`, which nothing else uses meanwhile.
    unsafe fn write_elements<T: Element>(&self, start: *mut T, length: usize, layout: Layout) -> Result<()> {
        ensure!(T::DTYPE == self.dtype(), "the image holds {}, not {}; convert it first", self.dtype(), T::DTYPE);
        layout.check_writable(self.dims, size_of::<T>())?;
        // SAFETY: the memory outlives the write, which keeps no reference to it.
        let memory = unsafe { HostMemory::foreign(start.cast(), length * size_of::<T>(), None) };
        evaluate::write(self.device(), &[(self.value()?, Stored { buffer: Arc::new(Buffer::Host(memory)), layout })])
    }
}

/// Calls `run` once for each device, with the nodes behind the images that are on it.
fn for_each_device(images: &[&Image], mut run: impl FnMut(Device, &[Value]) -> Result<()>) -> Result<()> {
    let mut rest: Vec<(Device, Value)> = images.iter().map(|image| (image.device(), image.storage.node())).collect();
    while let Some(&(device, _)) = rest.first() {
        // A view of stored pixels has nothing to compute.
        let pending = |(_, node): (Device, Value)| node.base().0.as_stored().is_none().then_some(node);
        run(device, &rest.extract_if(.., |(other, _)| *other == device).filter_map(pending).collect::<Vec<_>>())?;
    }
    Ok(())
}

/// Computes several images together and keeps their pixels. Results of one size share a pass, and its loads.
pub fn compute(images: &[&Image]) -> Result<()> {
    for_each_device(images, evaluate::store)
}

/// The passes that [`compute`] would take, one on each line with the reason that it ends.
pub fn explain(images: &[&Image]) -> Result<String> {
    let mut text = String::new();
    for_each_device(images, |device, nodes| {
        let nodes = if nodes.is_empty() {
            images.iter().map(|image| image.storage.node().base().0).collect()
        } else {
            nodes.to_vec()
        };
        evaluate::explain(device, &nodes).map(|passes| text += &passes)
    })?;
    Ok(text)
}

impl fmt::Debug for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.is_computed() { "computed" } else { "pending" };
        write!(f, "Image({} {} on {}, {state})", self.dtype(), self.shape(), self.device())
    }
}
