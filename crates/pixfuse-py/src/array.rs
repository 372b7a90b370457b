//! NumPy arrays, read and made through NumPy's C API.
#![allow(unsafe_code)]

use crate::error::{Result, lack};
use numpy::npyffi::{self, NPY_ARRAY_WRITEABLE, NPY_TYPES, NpyTypes, PY_ARRAY_API};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pixfuse::raw::{self, PooledBytes, RawView};
use pixfuse::{DType, Device, Element, Image, Shape};
use pyo3::prelude::*;
use smallvec::SmallVec;
use std::any::Any;
use std::ffi::{c_int, c_long};
use std::ptr::null_mut;

/// The size from which the library pools memory; below it NumPy's own allocator is quicker.
const POOLED_FROM_BYTES: usize = 128 << 10;

/// Arrays up to this size may be tables or constants, which the planner can fold while they are on the host.
pub const TABLE_ELEMENTS: usize = 4 << 10;

pub type Extents = SmallVec<[usize; 4]>;

/// The element type behind a NumPy dtype, if it is one of ours in the machine's byte order.
pub fn dtype_of(descr: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    use DType::*;
    const LONG: [Option<DType>; 2] = if size_of::<c_long>() == 8 { [Some(I64), None] } else { [Some(I32), Some(U32)] };
    let dtype = match descr.char() {
        b'B' => U8,
        b'f' => F32,
        b'?' => Bool,
        b'b' => I8,
        b'H' => U16,
        b'h' => I16,
        b'I' => U32,
        b'i' => I32,
        b'l' => LONG[0]?,
        b'L' => LONG[1]?,
        b'q' => I64,
        b'e' => F16,
        b'd' => F64,
        _ => return None,
    };
    (descr.is_native_byteorder() != Some(false)).then_some(dtype)
}

/// NumPy's dtype for an element type.
pub fn descr_of(py: Python<'_>, dtype: DType) -> Bound<'_, PyAny> {
    use NPY_TYPES::*;
    let number = match dtype {
        DType::Bool => NPY_BOOL,
        DType::U8 => NPY_UBYTE,
        DType::I8 => NPY_BYTE,
        DType::U16 => NPY_USHORT,
        DType::I16 => NPY_SHORT,
        DType::U32 => NPY_UINT,
        DType::I32 => NPY_INT,
        DType::I64 if size_of::<c_long>() == 8 => NPY_LONG,
        DType::I64 => NPY_LONGLONG,
        DType::F16 => NPY_HALF,
        DType::F32 => NPY_FLOAT,
        DType::F64 => NPY_DOUBLE,
    };
    // SAFETY: for a built-in type number this gives a new reference, and cannot fail.
    unsafe { Bound::from_owned_ptr(py, PY_ARRAY_API.PyArray_DescrFromType(py, number as c_int).cast()) }
}

/// Whether `object` is a NumPy scalar, such as `np.float32(1)`.
pub fn is_numpy_scalar(object: &Bound<'_, PyAny>) -> bool {
    // SAFETY: both pointers are live objects.
    unsafe {
        let generic = npyffi::get_type_object(object.py(), NpyTypes::PyGenericArrType_Type);
        pyo3::ffi::PyObject_TypeCheck(object.as_ptr(), generic) != 0
    }
}

/// A NumPy array whose type and rank an image can have.
pub struct Array {
    pub object: Py<PyAny>,
    pub view: View,
    pub is_writable: bool,
}

/// A description of memory that may go along when the GIL is released.
#[derive(Clone, Copy)]
pub struct View(pub RawView);

// SAFETY: it is only an address and a layout; using it is unsafe by itself.
unsafe impl Send for View {}
// SAFETY: as above.
unsafe impl Sync for View {}

impl View {
    pub fn extents(&self) -> &[usize] {
        &self.0.extents[..self.0.rank]
    }

    pub fn elements(&self) -> usize {
        self.extents().iter().product()
    }

    pub fn shape(&self) -> Shape {
        shape_of(self.extents())
    }
}

/// The shape of an array with up to four axes.
pub fn shape_of(extents: &[usize]) -> Shape {
    Shape::from(match *extents {
        [] => [1; 4],
        [cols] => [1, 1, cols, 1],
        [rows, cols] => [1, rows, cols, 1],
        [rows, cols, channels] => [1, rows, cols, channels],
        [batch, rows, cols, channels, ..] => [batch, rows, cols, channels],
    })
}

/// Keeps the memory under an array alive.
#[pyclass(frozen, module = "pixfuse._native")]
struct Memory(#[allow(dead_code)] Box<dyn Any + Send + Sync>);

impl Array {
    /// `None` unless `object` is an array that can be used as it lies.
    #[inline]
    pub fn of(object: &Bound<'_, PyAny>) -> Option<Array> {
        let array = object.cast::<PyUntypedArray>().ok().filter(|array| array.ndim() <= 4)?;
        // SAFETY: it is a live array.
        let fields = unsafe { &(*array.as_array_ptr()).fields };
        let (start, dtype, rank) = (fields.data.cast(), dtype_of(&array.dtype())?, array.ndim());
        let mut view = RawView { start, dtype, device: Device::Cpu, rank, extents: [1; 4], strides: [0; 4] };
        for (axis, (&extent, &stride)) in array.shape().iter().zip(array.strides()).enumerate() {
            (view.extents[axis], view.strides[axis]) = (extent, stride);
        }
        let is_writable = fields.flags & NPY_ARRAY_WRITEABLE != 0;
        Some(Array { object: object.clone().unbind(), view: View(view), is_writable })
    }

    /// `object` as an array to read, in a copy if its byte order is foreign. Fails for anything else.
    #[inline]
    pub fn to_read(object: &Bound<'_, PyAny>) -> Result<Array> {
        Array::of(object).map_or_else(|| Array::converted(object), Ok)
    }

    #[cold]
    fn converted(object: &Bound<'_, PyAny>) -> Result<Array> {
        let Ok(array) = object.cast::<PyUntypedArray>() else {
            if object.is_none() {
                crate::error::refuse!("expected an image, not None; did imread fail?");
            }
            let kind = object.get_type().name()?;
            crate::error::raise!(pyo3::exceptions::PyTypeError, "expected a NumPy array or a UMat, not {kind}");
        };
        let native = array.dtype().call_method1("newbyteorder", ("=",))?;
        if array.ndim() > 4 {
            lack!("an array of {} axes (the most is 4: batch, rows, columns, channels)", array.ndim());
        }
        let is_ours = native.cast::<PyArrayDescr>().is_ok_and(|native| dtype_of(native).is_some());
        match is_ours {
            true => Array::to_read(&object.call_method1("astype", (native,))?),
            false => lack!("the element type {native}"),
        }
    }

    /// An uninitialised array that `image` fits.
    #[inline]
    pub fn like(py: Python<'_>, image: &Image) -> Result<Array> {
        let (extents, dtype) = (image.extents().collect::<Extents>(), image.dtype());
        let bytes = image.shape().elements() * dtype.size();
        if bytes < POOLED_FROM_BYTES {
            // SAFETY: NumPy allocates the memory itself.
            return unsafe { Array::create(py, dtype, &extents, None, null_mut(), 0) };
        }
        let memory = PooledBytes::new(bytes)?;
        // SAFETY: the block has room for a dense array, and the array owns it.
        unsafe { Array::create(py, dtype, &extents, None, memory.start(), NPY_ARRAY_WRITEABLE)?.owning(py, memory) }
    }

    /// An array over host memory.
    ///
    /// # Safety
    /// The view's elements stay valid while `owner` lives.
    pub unsafe fn over(py: Python<'_>, view: View, writable: bool, owner: impl Any + Send + Sync) -> Result<Array> {
        let (RawView { dtype, strides, start, .. }, flags) = (view.0, if writable { NPY_ARRAY_WRITEABLE } else { 0 });
        // SAFETY: passed on from the caller.
        unsafe { Array::create(py, dtype, view.extents(), Some(strides), start, flags) }?.owning(py, owner)
    }

    /// # Safety
    /// `start` is null, or memory with this layout that outlives the array.
    #[inline]
    unsafe fn create(
        py: Python<'_>,
        dtype: DType,
        extents: &[usize],
        mut strides: Option<[isize; 4]>,
        start: *mut u8,
        flags: c_int,
    ) -> Result<Array> {
        // SAFETY: the call takes over the dtype's reference, and only reads the extents and strides.
        let object = unsafe {
            let array = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                npyffi::get_type_object(py, NpyTypes::PyArray_Type),
                descr_of(py, dtype).into_ptr().cast(),
                extents.len() as c_int,
                extents.as_ptr().cast_mut().cast(),
                strides.as_mut().map_or(null_mut(), |strides| strides.as_mut_ptr()),
                start.cast(),
                flags,
                null_mut(),
            );
            Bound::from_owned_ptr_or_err(py, array)?
        };
        Ok(Array::of(&object).expect("it was made with one of our types"))
    }

    fn owning(self, py: Python<'_>, owner: impl Any + Send + Sync) -> Result<Array> {
        let base = Bound::new(py, Memory(Box::new(owner)))?;
        // SAFETY: the array is new and has no base yet. The call takes over the reference.
        match unsafe { PY_ARRAY_API.PyArray_SetBaseObject(py, self.object.as_ptr().cast(), base.into_ptr()) } {
            0 => Ok(self),
            _ => Err(PyErr::fetch(py).into()),
        }
    }

    /// A copy of a small, dense array of the usual types for tables and constants, which takes no pass.
    fn to_table(&self) -> Option<pixfuse::Result<Image<'static>>> {
        fn copy<T: Element>(view: &View) -> pixfuse::Result<Image<'static>> {
            // SAFETY: the array is dense, and any bits are a value of the types below.
            let read = |index: usize| unsafe { view.0.start.cast::<T>().add(index).read_unaligned() };
            Image::from_vec((0..view.elements()).map(read).collect(), view.shape())?.with_rank(view.0.rank)
        }
        let RawView { dtype, rank, extents, strides, .. } = self.view.0;
        let dense_stride = |axis: usize| (dtype.size() * extents[axis + 1..rank].iter().product::<usize>()) as isize;
        let is_dense = (0..rank).all(|axis| extents[axis] == 1 || strides[axis] == dense_stride(axis));
        let copy = match dtype {
            DType::U8 => copy::<u8>,
            DType::I64 => copy::<i64>,
            DType::F32 => copy::<f32>,
            DType::F64 => copy::<f64>,
            _ => return None,
        };
        (is_dense && self.view.elements() <= TABLE_ELEMENTS).then(|| copy(&self.view))
    }

    /// An image that owns a copy of the elements: on `device`, or with `None` on the host and unplaced.
    pub fn to_image(&self, device: Option<Device>) -> pixfuse::Result<Image<'static>> {
        let Some(device) = device else {
            if let Some(table) = self.to_table() {
                return table;
            }
            // SAFETY: `self` keeps the memory alive until the loan has ended.
            let image = unsafe { raw::lend(&self.view.0, std::sync::Arc::new(()), true, None) }?;
            raw::Loan::of(&image).expect("it was just lent").end()?;
            return Ok(image);
        };
        // SAFETY: `self` keeps the memory alive, and the result borrows nothing.
        unsafe { raw::borrow(&self.view.0) }?.to_device(device)?.to_owned()
    }
}

/// Computes images together, each into its array, as if every input were read before anything is written.
pub fn write_all<'a>(outputs: impl Iterator<Item = (&'a Image<'a>, &'a Array)>) -> pixfuse::Result<()> {
    let outputs: SmallVec<[(&Image, RawView); 2]> = outputs.map(|(image, array)| (image, array.view.0)).collect();
    let device = outputs.iter().find_map(|(image, _)| raw::placement(image)).unwrap_or(Device::Cpu);
    // SAFETY: each `Array` keeps its memory alive. As in NumPy, it is for the caller to keep other threads off it.
    unsafe {
        if crate::scope::any_is_open() {
            outputs.iter().try_for_each(|(_, view)| raw::release_readers_of(view))?;
        }
        raw::write(device, &outputs)
    }
}
