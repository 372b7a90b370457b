//! DLPack, in both directions: <https://dmlc.github.io/dlpack/latest/python_spec.html>.
#![allow(unsafe_code)]

use crate::call::{Arg, Call, Object};
use crate::error::{Result, lack, raise};
use crate::sharing::{DEFAULT_STREAM, Export};
use crate::umat::{Handle, UMat};
use pixfuse::raw::{self, RawView};
use pixfuse::{DType, Device};
use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::types::PyDict;
use pyo3::{ffi, prelude::*};
use std::ffi::{CStr, c_void};
use std::sync::Arc;

const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_HOST: i32 = 3;
const OPENCL: i32 = 4;
const VERSION: (u32, u32) = (1, 0);
const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

#[repr(C)]
struct Tensor {
    data: *mut u8,
    device: [i32; 2],
    rank: i32,
    code: u8,
    bits: u8,
    lanes: u16,
    extents: *const i64,
    /// In elements; null means dense.
    strides: *const i64,
    byte_offset: u64,
}

#[repr(C)]
struct Legacy {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Legacy)>,
}

#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Versioned)>,
    flags: u64,
    tensor: Tensor,
}

/// What the two forms of a managed tensor have in common.
trait Managed: Sized {
    const NAME: &'static CStr;
    const USED_NAME: &'static CStr;

    fn new(tensor: Tensor, flags: u64, context: *mut c_void) -> Self;
    /// The tensor and its flags, unless the version is one that we cannot read.
    fn contents(&self) -> Option<(&Tensor, u64)>;
    fn context(&self) -> *mut c_void;
    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)>;
}

impl Managed for Legacy {
    const NAME: &'static CStr = c"dltensor";
    const USED_NAME: &'static CStr = c"used_dltensor";

    fn new(tensor: Tensor, _: u64, context: *mut c_void) -> Self {
        Legacy { tensor, context, deleter: Some(delete_ours::<Self>) }
    }

    fn contents(&self) -> Option<(&Tensor, u64)> {
        Some((&self.tensor, 0))
    }

    fn context(&self) -> *mut c_void {
        self.context
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }
}

impl Managed for Versioned {
    const NAME: &'static CStr = c"dltensor_versioned";
    const USED_NAME: &'static CStr = c"used_dltensor_versioned";

    fn new(tensor: Tensor, flags: u64, context: *mut c_void) -> Self {
        Versioned { version: VERSION.into(), context, deleter: Some(delete_ours::<Self>), flags, tensor }
    }

    fn contents(&self) -> Option<(&Tensor, u64)> {
        (self.version[0] == VERSION.0).then_some((&self.tensor, self.flags))
    }

    fn context(&self) -> *mut c_void {
        self.context
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }
}

/// DLPack's type code and bits.
fn type_code(dtype: DType) -> (u8, u8) {
    let code = match dtype.integer_range() {
        _ if dtype == DType::Bool => 6,
        None => 2,
        Some((min, _)) => u8::from(min == 0),
    };
    (code, 8 * dtype.size() as u8)
}

pub fn device_code(device: Device) -> (i32, i32) {
    match device {
        Device::Cpu => (CPU, 0),
        Device::Cuda(index) => (CUDA, index as i32),
        Device::OpenCl(index) => (OPENCL, index as i32),
    }
}

fn device_of(code: (i32, i32)) -> Result<Device> {
    match code {
        (CPU | CUDA_HOST, _) => Ok(Device::Cpu),
        (CUDA, index @ 0..) => crate::runtime::check_present(Device::Cuda(index as usize)),
        _ => raise!(PyBufferError, "DLPack device {code:?} cannot be shared; only the CPU and CUDA can"),
    }
}

/// What a tensor of ours points into.
struct Context {
    extents: [i64; 4],
    strides: [i64; 4],
    export: Export,
}

unsafe extern "C" fn delete_ours<M: Managed>(managed: *mut M) {
    // Any thread may call this. Attaching frees Python's objects now, not at our next call; at exit they are leaked.
    // SAFETY: both were boxed by `capsule`, and DLPack calls a deleter once.
    Python::try_attach(|_| unsafe { drop(Box::from_raw(Box::from_raw(managed).context().cast::<Context>())) });
}

/// Deletes the tensor of a capsule, unless a consumer has renamed the capsule to take it over.
unsafe extern "C" fn destroy_capsule<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: a capsule of this name holds a live `M`.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) != 0 {
            let managed = ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast::<M>();
            (*managed).deleter().into_iter().for_each(|delete| delete(managed));
        }
    }
}

/// # Safety
/// `managed` is live, and nothing else will delete it.
unsafe fn owning_capsule<M: Managed>(py: Python<'_>, managed: *mut M) -> Result<Object> {
    // SAFETY: passed on from the caller.
    unsafe {
        let capsule = ffi::PyCapsule_New(managed.cast(), M::NAME.as_ptr(), Some(destroy_capsule::<M>));
        Ok(Bound::from_owned_ptr_or_err(py, capsule)?.unbind())
    }
}

fn capsule<M: Managed>(py: Python<'_>, export: Export, flags: u64) -> Result<Object> {
    let view = export.view.0;
    let (extents, size) = (view.extents.map(|extent| extent as i64), view.dtype.size() as i64);
    let context = Box::leak(Box::new(Context { extents, strides: view.strides.map(|by| by as i64 / size), export }));
    let (code, bits) = type_code(view.dtype);
    let tensor = Tensor {
        data: view.start,
        device: device_code(view.device).into(),
        rank: view.rank as i32,
        code,
        bits,
        lanes: 1,
        extents: context.extents.as_ptr(),
        strides: context.strides.as_ptr(),
        byte_offset: 0,
    };
    let flags = flags | if context.export.is_writable { 0 } else { READ_ONLY };
    // SAFETY: it was just made.
    unsafe { owning_capsule(py, Box::into_raw(Box::new(M::new(tensor, flags, (&raw mut *context).cast())))) }
}

/// The arguments of `__dlpack__`.
pub struct Request {
    pub stream: Option<isize>,
    pub max_version: Option<(u32, u32)>,
    pub device: Option<(i32, i32)>,
    pub copy: Option<bool>,
}

pub fn export(call: &mut Call, handle: Handle, request: Request) -> Result<Object> {
    let (py, image) = (call.py, call.read_umat(handle.clone())?);
    let device = device_of(request.device.unwrap_or(device_code(image.device())))?;
    let is_versioned = request.max_version.is_some_and(|(major, _)| major >= VERSION.0);
    // torch ends the process on a negative stride, and the old form cannot say that memory is read-only.
    let is_fit = |export: &Export| {
        let RawView { strides, dtype, device: found, .. } = export.view.0;
        let is_plain = strides.iter().all(|&stride| stride >= 0 && stride % dtype.size() as isize == 0);
        is_plain && found == device && (is_versioned || export.is_writable)
    };
    let in_place = (request.copy != Some(true) && device == image.device()).then(|| Export::new(py, &handle));
    let (export, flags) = match in_place.transpose()?.filter(is_fit) {
        Some(export) => (export, 0),
        None if request.copy == Some(false) => raise!(PyBufferError, "this view can only be shared through a copy"),
        None => {
            // Storage that is read-only or a view gets dense memory of its own when it is exported.
            let copy = call.compute(|| image.to_device(device))?;
            (Export::new(py, &Handle::new(copy, false))?, IS_COPIED)
        }
    };
    match request.stream {
        Some(-1) => {}
        None | Some(0) => raw::order_before(device, DEFAULT_STREAM)?,
        Some(stream @ 1..) => raw::order_before(device, stream as usize)?,
        Some(stream) => raise!(PyValueError, "{stream} is not a CUDA stream"),
    }
    if is_versioned { capsule::<Versioned>(py, export, flags) } else { capsule::<Legacy>(py, export, flags) }
}

/// # Safety
/// The tensor's pointers are valid.
unsafe fn describe(tensor: &Tensor) -> Result<RawView> {
    let known =
        DType::ALL.into_iter().find(|&dtype| (type_code(dtype), 1) == ((tensor.code, tensor.bits), tensor.lanes));
    let Some(dtype) = known else { lack!("DLPack's type {} of {} bits", tensor.code, tensor.bits) };
    let Ok(rank @ ..=4) = usize::try_from(tensor.rank) else { lack!("a tensor of {} axes", tensor.rank) };
    let (start, device) = (tensor.data.wrapping_add(tensor.byte_offset as usize), device_of(tensor.device.into())?);
    let mut view = RawView { start, dtype, device, rank, extents: [1; 4], strides: [0; 4] };
    let mut dense = 1i64;
    for axis in (0..rank).rev() {
        // SAFETY: both lists have `rank` entries.
        let (extent, stride) = unsafe {
            (*tensor.extents.add(axis), if tensor.strides.is_null() { dense } else { *tensor.strides.add(axis) })
        };
        (view.extents[axis], view.strides[axis]) = (extent as usize, (stride as isize).wrapping_mul(dtype.size() as _));
        dense = dense.wrapping_mul(extent);
    }
    Ok(view)
}

/// Takes over the tensor of a capsule, if it has this form.
fn adopt<M: Managed>(capsule: Arg) -> Result<Option<UMat>> {
    // SAFETY: a capsule of this name holds a live `M`, which is ours to delete once the capsule is renamed.
    let image = unsafe {
        if ffi::PyCapsule_IsValid(capsule.as_ptr(), M::NAME.as_ptr()) == 0 {
            return Ok(None);
        }
        let managed = ffi::PyCapsule_GetPointer(capsule.as_ptr(), M::NAME.as_ptr()).cast::<M>();
        let Some((tensor, flags)) = (*managed).contents() else { lack!("this major version of DLPack") };
        let view = describe(tensor)?;
        ffi::PyCapsule_SetName(capsule.as_ptr(), M::USED_NAME.as_ptr());
        // As a Python object, the owner is only freed with the GIL held. A deleter that had to wait for the GIL could
        // deadlock with the library's locks.
        let owner = Arc::new(owning_capsule(capsule.py(), managed)?);
        raw::lend(&view, owner, flags & READ_ONLY == 0, Some(view.device))?
    };
    Ok(Some(Handle::foreign(image).into()))
}

/// A UMat over the memory of a NumPy, torch, CuPy or other DLPack array, on the CPU or CUDA. Nothing is copied.
///
/// Writes on either side reach the other, and never change a result that was asked for earlier.
#[pyfunction]
#[pyo3(signature = (x, /))]
pub fn from_dlpack(x: Arg) -> PyResult<UMat> {
    crate::error::guard(|| {
        if let Ok(umat) = x.cast_exact::<UMat>() {
            return Ok(umat.get().handle().into());
        }
        if !x.hasattr("__dlpack__")? {
            raise!(PyTypeError, "from_dlpack: {} has no __dlpack__", x.get_type().name()?);
        }
        let options = PyDict::new(x.py());
        if let Some(stream) = raw::stream(device_of(x.call_method0("__dlpack_device__")?.extract()?)?)? {
            options.set_item("stream", stream)?;
        }
        let old_options = options.copy()?;
        options.set_item("max_version", VERSION)?;
        let capsule = match x.call_method("__dlpack__", (), Some(&options)) {
            Err(error) if error.is_instance_of::<PyTypeError>(x.py()) => {
                x.call_method("__dlpack__", (), Some(&old_options))
            }
            other => other,
        }?;
        match adopt::<Versioned>(&capsule).transpose().or_else(|| adopt::<Legacy>(&capsule).transpose()) {
            Some(umat) => umat,
            None => raise!(PyBufferError, "from_dlpack: __dlpack__ gave no unused DLPack capsule"),
        }
    })
}
