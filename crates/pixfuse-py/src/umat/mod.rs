//! `UMat`, the lazy image. Its rarely used NumPy methods are in `python/pixfuse/_numpy.py`.
#![allow(unsafe_code)]

mod construct;
mod handle;
mod index;
mod operators;
mod ufunc;

pub use handle::{Family, Handle};

use crate::array::{Array, descr_of, dtype_of};
use crate::call::{Arg, Call, Input, Object, OptionalArg, Parameter};
use crate::dlpack;
use crate::error::{Result, guard, raise};
use crate::sharing::Export;
use numpy::PyArrayDescr;
use pyo3::call::PyCallArgs;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

/// A lazy image on the CPU or a GPU.
///
/// `UMat(array, device=None)` copies an array, by default to the best GPU, else to the CPU. Functions and NumPy's
/// operators on it are recorded, and run fused when `get()` asks for the pixels. Slices, and cv2's regions
/// `UMat(parent, (x, y, width, height))` and `UMat(parent, rowRange, colRange)`, are views. `UMat(rows, cols, type[,
/// colour])` is a blank image.
#[pyclass(frozen, weakref, module = "pixfuse")]
pub struct UMat(Mutex<Handle>);

impl From<Handle> for UMat {
    fn from(handle: Handle) -> UMat {
        UMat(Mutex::new(handle))
    }
}

/// Calls a function of `pixfuse._numpy`.
fn in_numpy<'py>(py: Python<'py>, name: &str, args: impl PyCallArgs<'py>) -> PyResult<Object> {
    Ok(py.import("pixfuse._numpy")?.call_method1(name, args)?.unbind())
}

impl UMat {
    pub fn handle(&self) -> Handle {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Makes this object hold another image. Its views keep the old one.
    pub fn replace(&self, handle: Handle) {
        let old = std::mem::replace(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner), handle);
        drop(old);
    }

    fn derive(this: &Bound<'_, Self>, change: impl FnOnce(Input) -> pixfuse::Result<Input>) -> PyResult<Object> {
        Call::run(this.py(), |call| {
            this.as_any().announce(call);
            let image = call.image(this)?;
            call.new_umat(change(image)?, None)
        })
    }

    fn download(call: &mut Call, handle: Handle) -> Result<Object> {
        let image = call.read_umat(handle.clone())?;
        handle.family.was_fetched.store(true, Relaxed);
        call.write(&image, Array::like(call.py, &image)?)
    }
}

#[pymethods]
impl UMat {
    #[new]
    #[pyo3(signature = (*args, device = None))]
    fn new(args: &Bound<'_, PyTuple>, device: Option<&str>) -> PyResult<UMat> {
        Call::run(args.py(), |call| {
            construct::construct(call, &args.iter().collect::<Vec<_>>(), device).map(UMat::from)
        })
    }

    /// Computes the pixels into a new NumPy array.
    fn get(this: &Bound<'_, Self>) -> PyResult<Object> {
        Call::run(this.py(), |call| UMat::download(call, this.get().handle()))
    }

    /// The extent of each axis, as in NumPy.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.handle().image.extents())
    }

    /// The element type, as a NumPy dtype.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> Bound<'py, PyAny> {
        descr_of(py, self.handle().image.dtype())
    }

    /// Where work on the image runs, such as `"cpu"` or `"cuda:0"`.
    #[getter]
    fn device(&self) -> String {
        self.handle().image.device().to_string()
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.handle().image.rank()
    }

    /// The number of elements.
    #[getter]
    fn size(&self) -> usize {
        self.handle().image.shape().elements()
    }

    /// An independent image with the same pixels. Nothing is copied until one of the two is written to.
    #[pyo3(signature = (order = "C"))]
    fn copy(this: &Bound<'_, Self>, order: &str) -> PyResult<Object> {
        // The order in memory cannot be seen.
        let _ = order;
        UMat::derive(this, |image| image.copy())
    }

    /// Converts as NumPy does: floats are cut towards zero and integers wrap. `convertTo` rounds and saturates.
    #[pyo3(signature = (dtype, *, copy = true, **options))]
    fn astype(this: &Bound<'_, Self>, dtype: Arg, copy: bool, options: Option<&Bound<'_, PyDict>>) -> PyResult<Object> {
        match dtype_of(&PyArrayDescr::new(dtype.py(), dtype)?).filter(|_| options.is_none()) {
            Some(to) if !copy && to == this.get().handle().image.dtype() => Ok(this.clone().into_any().unbind()),
            Some(to) => UMat::derive(this, |image| image.cast(to)),
            None => UMat::get(this)?.call_method(this.py(), "astype", (dtype.clone().unbind(),), options),
        }
    }

    /// A view with the axes in another order, by default reversed. `transpose(2, 0, 1)` turns HWC into CHW.
    #[pyo3(signature = (*axes))]
    fn transpose(&self, axes: &Bound<'_, PyTuple>) -> PyResult<UMat> {
        let (handle, first) = (self.handle(), axes.get_item(0).ok());
        let rank = handle.image.rank();
        let order: Vec<isize> = match first.filter(|first| !first.is_none()) {
            None => (0..rank as isize).rev().collect(),
            Some(first) if axes.len() == 1 && first.len().is_ok() => first.extract()?,
            Some(_) => axes.extract()?,
        };
        let order: Vec<usize> = order.iter().map(|&axis| (axis + if axis < 0 { rank as _ } else { 0 }) as _).collect();
        guard(|| match handle.image.permute(&order) {
            Ok(view) => Ok(handle.view(view).into()),
            Err(error) => raise!(PyValueError, "{error}"),
        })
    }

    fn __len__(&self) -> PyResult<usize> {
        self.handle().image.extents().next().ok_or_else(|| PyTypeError::new_err("len() of unsized object"))
    }

    fn __iter__(this: &Bound<'_, Self>) -> PyResult<Object> {
        in_numpy(this.py(), "iterate", (this,))
    }

    fn __contains__(this: &Bound<'_, Self>, value: Arg) -> PyResult<bool> {
        UMat::get(this)?.bind(this.py()).contains(value.clone().unbind())
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let state = if self.handle().image.is_computed() { "computed" } else { "pending" };
        Ok(format!("UMat(shape={}, dtype={}, device='{}', {state})", self.shape(py)?, self.dtype(py), self.device()))
    }

    fn __getitem__(this: &Bound<'_, Self>, key: Arg) -> PyResult<Object> {
        let (py, handle) = (this.py(), this.get().handle());
        Call::run(py, |call| match index::basic_view(&handle.image, key)? {
            Some((view, false)) => call.value(UMat::from(handle.view(view))),
            Some((view, true)) => Ok(UMat::download(call, handle.view(view))?.bind(py).get_item(())?.unbind()),
            None => Ok(in_numpy(py, "get_item", (this, key.clone().unbind()))?),
        })
    }

    fn __setitem__(this: &Bound<'_, Self>, key: Arg, value: Arg) -> PyResult<()> {
        let is_done = Call::run(this.py(), |call| {
            [this, key, value].iter().for_each(|argument| argument.announce(call));
            index::assign(call, this.get().handle(), key, value)
        })?;
        if !is_done {
            in_numpy(this.py(), "set_item", (this, key.clone().unbind(), value.clone().unbind()))?;
        }
        Ok(())
    }

    fn __getattr__(this: &Bound<'_, Self>, name: &str) -> PyResult<Object> {
        in_numpy(this.py(), "attribute", (this, name))
    }

    fn __copy__(this: &Bound<'_, Self>) -> PyResult<Object> {
        UMat::copy(this, "C")
    }

    fn __deepcopy__(this: &Bound<'_, Self>, _memo: Arg) -> PyResult<Object> {
        UMat::copy(this, "C")
    }

    fn __reduce__(this: &Bound<'_, Self>) -> PyResult<Object> {
        match this.get().handle().stands_in {
            true => UMat::get(this)?.call_method0(this.py(), "__reduce__"),
            false => {
                Call::run(this.py(), |call| call.value((this.get_type(), (UMat::get(this)?, this.get().device()))))
            }
        }
    }

    #[pyo3(signature = (dtype = None, copy = None))]
    fn __array__(this: &Bound<'_, Self>, dtype: OptionalArg, copy: Option<bool>) -> PyResult<Object> {
        // NumPy converts the result itself.
        let _ = dtype;
        let (py, handle) = (this.py(), this.get().handle());
        Call::run(py, |call| {
            if copy != Some(true) && handle.shares_with_numpy() {
                let export = Export::new(py, &handle)?;
                // SAFETY: the export keeps the memory alive, and it is on the host.
                return Ok(unsafe { Array::over(py, export.view, export.is_writable, export) }?.object);
            }
            if copy == Some(false) {
                raise!(PyValueError, "a UMat's pixels are copied into the array; np.from_dlpack shares them");
            }
            UMat::download(call, handle)
        })
    }

    #[pyo3(signature = (ufunc, method, /, *inputs, **options))]
    fn __array_ufunc__<'py>(
        &self,
        ufunc: &Bound<'py, PyAny>,
        method: &str,
        inputs: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object> {
        let py = ufunc.py();
        let out = options.map(|options| options.get_item("out")).transpose()?.flatten();
        let name = ufunc.getattr(pyo3::intern!(py, "__name__"))?;
        if method == "__call__"
            && options.map_or(0, |options| options.len()) == usize::from(out.is_some())
            && let Some(known) = ufunc::named(name.extract()?)
        {
            let (inputs, out) = (inputs.iter().collect::<Vec<_>>(), out.map(|out| out.get_item(0)).transpose()?);
            if let Some(result) = ufunc::lazily(py, known, &inputs.iter().collect::<Vec<_>>(), out.as_ref())? {
                return Ok(result);
            }
        }
        in_numpy(py, "ufunc", (ufunc, method, inputs, options))
    }

    #[pyo3(signature = (function, types, args, options, /))]
    fn __array_function__<'py>(
        &self,
        function: &Bound<'py, PyAny>,
        types: Arg,
        args: &Bound<'py, PyAny>,
        options: &Bound<'py, PyAny>,
    ) -> PyResult<Object> {
        let _ = types;
        in_numpy(function.py(), "function", (function, args, options))
    }

    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__(
        &self,
        py: Python<'_>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Object> {
        let request = dlpack::Request { stream, max_version, device: dl_device, copy };
        Call::run(py, |call| dlpack::export(call, self.handle(), request))
    }

    fn __dlpack_device__(&self) -> (i32, i32) {
        dlpack::device_code(self.handle().image.device())
    }

    /// NumPy's function `name` of the operands, or `None` if it cannot stay lazy.
    #[staticmethod]
    fn _lazily(
        name: &str,
        operands: Vec<Bound<'_, PyAny>>,
        out: OptionalArg,
        py: Python<'_>,
    ) -> PyResult<Option<Object>> {
        let operands: Vec<Arg> = operands.iter().collect();
        ufunc::named(name).map_or(Ok(None), |known| ufunc::lazily(py, known, &operands, out))
    }

    /// Whether `np.asarray` gives the image's own memory.
    #[getter]
    fn _shares_with_numpy(&self) -> bool {
        self.handle().shares_with_numpy()
    }
}
