//! The dispatcher behind every function and operator.
//!
//! A call on NumPy arrays alone is *eager*: it borrows them, and computes its results into arrays before it returns.
//! A call with a UMat among its arguments is *lazy*: it copies the arrays, and its results are UMats.
#![allow(unsafe_code)]

use crate::array::{self, Array, TABLE_ELEMENTS};
use crate::error::{Result, guard, refuse};
use crate::sharing::Shared;
use crate::umat::{Handle, UMat};
use numpy::{PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pixfuse::{Device, Element, Image, raw};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyTuple};
use smallvec::SmallVec;
use std::sync::atomic::Ordering::Relaxed;

/// From this many elements on, a call takes long enough for other threads to gain from the GIL.
const LARGE_ELEMENTS: usize = 16 << 10;

/// An argument that may be an array, a UMat, a list of them or a scalar.
pub type Arg<'a, 'py> = &'a Bound<'py, PyAny>;
pub type OptionalArg<'a, 'py> = Option<Arg<'a, 'py>>;
pub type Object = Py<PyAny>;

/// An image that must not outlive the call that it came from, since it may borrow an argument.
pub type Input = Image<'static>;

/// Declares Python functions, and a `register` that adds them to the module. Each body sees the [`Call`].
macro_rules! functions {
    ($(
        $(#[doc = $doc:tt])*
        fn $name:ident($call:ident $(, $param:ident: $kind:ty $(= $default:tt)?)* $(,)?) $body:block
    )*) => {
        $(
            $(#[doc = $doc])*
            #[pyo3::pyfunction]
            #[pyo3(signature = ($($param $(= $default)?),*))]
            #[allow(clippy::too_many_arguments)]
            fn $name(py: pyo3::Python<'_> $(, $param: $kind)*) -> pyo3::PyResult<$crate::call::Object> {
                $crate::call::Call::run(py, |$call| {
                    $($crate::call::Parameter::announce(&$param, $call);)*
                    $body
                })
                .map_err(|failure| $crate::error::naming(py, stringify!($name), failure))
            }
        )*

        pub fn register(module: &pyo3::Bound<'_, pyo3::types::PyModule>) -> pyo3::PyResult<()> {
            $(pyo3::types::PyModuleMethods::add_function(module, pyo3::wrap_pyfunction!($name, module)?)?;)*
            Ok(())
        }
    };
}
pub(crate) use functions;

/// The type of a function's parameter.
pub trait Parameter {
    /// Tells the call of any UMat in it, before the first array is read.
    fn announce(&self, _: &mut Call) {}
}

impl Parameter for Arg<'_, '_> {
    #[inline]
    fn announce(&self, call: &mut Call) {
        if let Ok(umat) = self.cast_exact::<UMat>() {
            call.meet(&umat.get().handle());
        } else if let Ok(list) = self.cast_exact::<PyList>() {
            list.iter().filter(Bound::is_exact_instance_of::<UMat>).for_each(|item| (&item).announce(call));
        } else if let Ok(tuple) = self.cast_exact::<PyTuple>() {
            tuple.iter().filter(Bound::is_exact_instance_of::<UMat>).for_each(|item| (&item).announce(call));
        }
    }
}

impl<T: Parameter> Parameter for Option<T> {
    #[inline]
    fn announce(&self, call: &mut Call) {
        self.iter().for_each(|value| value.announce(call));
    }
}

impl Parameter for i64 {}
impl Parameter for f64 {}
impl Parameter for crate::codes::Switch {}
impl Parameter for &str {}
impl Parameter for std::path::PathBuf {}
impl<T, const N: usize> Parameter for [T; N] {}
impl<T> Parameter for Vec<T> {}

/// What a lazy call knows from its UMats.
#[derive(Clone, Copy)]
struct Lazy {
    device: Option<Device>,
    /// Whether they all stand in for arrays; see [`Handle::stands_in`].
    stands_in: bool,
}

/// Where a result goes.
enum Target {
    Array(Array),
    UMat(Py<UMat>),
}

pub struct Call<'py> {
    pub py: Python<'py>,
    lazy: Option<Lazy>,
    is_large: bool,
    /// Keeps borrowed memory alive, as a list may drop its items while the GIL is released.
    borrowed: SmallVec<[Object; 4]>,
    /// The UMats in use whose memory others can write.
    shared: Vec<Shared>,
}

impl<'py> Call<'py> {
    #[inline]
    pub fn eager(py: Python<'py>) -> Call<'py> {
        Call { py, lazy: None, is_large: false, borrowed: SmallVec::new(), shared: Vec::new() }
    }

    #[inline]
    pub fn run<T>(py: Python<'py>, body: impl FnOnce(&mut Call<'py>) -> Result<T>) -> PyResult<T> {
        guard(|| {
            let mut call = Call::eager(py);
            let result = body(&mut call);
            call.borrowed.drain(..).for_each(|object| object.drop_ref(py));
            call.shared.into_iter().try_for_each(|shared| shared.end_use(py))?;
            result
        })
    }

    /// Makes the call lazy.
    pub fn meet(&mut self, handle: &Handle) {
        let so_far = self.lazy.unwrap_or(Lazy { device: None, stands_in: true });
        let device = so_far.device.or(raw::placement(&handle.image));
        self.lazy = Some(Lazy { device, stands_in: so_far.stands_in && handle.stands_in });
    }

    /// Runs work that may compute pixels, without the GIL unless it is brief.
    #[inline]
    pub fn compute<T: Send>(&self, work: impl FnOnce() -> pixfuse::Result<T> + Send) -> Result<T> {
        Ok(if self.is_large || self.lazy.is_some() { self.py.detach(work) } else { work() }?)
    }

    /// An array or a UMat as an image.
    #[inline]
    pub fn image(&mut self, object: Arg) -> Result<Input> {
        match object.cast_exact::<UMat>() {
            Ok(umat) => self.read_umat(umat.get().handle()),
            Err(_) => self.read_array(Array::to_read(object)?),
        }
    }

    /// As in cv2, an empty array counts as none.
    #[inline]
    pub fn optional_image(&mut self, object: OptionalArg) -> Result<Option<Input>> {
        let Some(object) = object else { return Ok(None) };
        Ok(Some(self.image(object)?).filter(|image| image.shape().elements() > 0))
    }

    /// The images of a list, or of anything else that can be iterated.
    pub fn images(&mut self, list: Arg) -> Result<Vec<Input>> {
        list.try_iter()?.map(|item| self.image(&item?)).collect()
    }

    pub fn read_umat(&mut self, handle: Handle) -> Result<Input> {
        self.is_large = true;
        self.shared.extend(Shared::begin_use(self.py, &handle)?);
        if handle.family.was_fetched.swap(false, Relaxed) {
            // Without this, a loop that shows each step of a running average would redo all the earlier steps.
            self.compute(|| handle.family.whole.compute())?;
        }
        Ok(handle.image)
    }

    #[inline]
    pub fn read_array(&mut self, array: Array) -> Result<Input> {
        let elements = array.view.elements();
        self.is_large |= elements >= LARGE_ELEMENTS;
        match self.lazy {
            Some(_) if elements <= TABLE_ELEMENTS => Ok(array.to_image(None)?),
            Some(lazy) => self.compute(|| array.to_image(lazy.device)),
            None => self.borrow(array),
        }
    }

    #[inline]
    fn borrow(&mut self, array: Array) -> Result<Input> {
        self.borrowed.push(array.object);
        // SAFETY: the call keeps the array alive, and whatever reads it is computed before the call ends.
        Ok(unsafe { raw::borrow(&array.view.0) }?)
    }

    /// Computes a small result, such as a reduction's, into numbers.
    pub fn numbers<T: Element>(&self, image: &Image) -> Result<Vec<T>> {
        self.compute(|| image.to_vec())
    }

    /// The elements of a small array, UMat or nested list.
    pub fn values(&mut self, object: Arg) -> Result<(array::Extents, Vec<f64>)> {
        // NumPy converts so few numbers in less time than a pass takes to plan.
        static ASARRAY: PyOnceLock<Object> = PyOnceLock::new();
        let array = ASARRAY.import(self.py, "numpy", "asarray")?.call1((object, numpy::dtype::<f64>(self.py), "C"))?;
        let array = array.cast_into::<PyArrayDyn<f64>>().map_err(PyErr::from)?;
        Ok((array.shape().into(), array.to_vec().map_err(PyErr::from)?))
    }

    /// A kernel or a matrix as a function's result. It is an array even in a lazy call, since only the host reads it.
    pub fn matrix<T: numpy::Element>(
        &self,
        values: impl ExactSizeIterator<Item = T>,
        [rows, cols]: [usize; 2],
    ) -> Result<Object> {
        assert_eq!(values.len(), rows * cols);
        // SAFETY: the array is new and dense, and its elements are numbers that are all written here.
        unsafe {
            let array = numpy::PyArray2::<T>::new(self.py, [rows, cols], false);
            values.enumerate().for_each(|(index, value)| array.data().add(index).write(value));
            Ok(array.into_any().unbind())
        }
    }

    /// Any other value as a function's result.
    pub fn value(&self, value: impl IntoPyObject<'py>) -> Result<Object> {
        Ok(pyo3::IntoPyObjectExt::into_py_any(value, self.py)?)
    }

    /// Hands over a result as cv2 does: in `dst` if it has the right size and type, or else in a new array or UMat.
    #[inline]
    pub fn output(&mut self, result: Input, dst: OptionalArg) -> Result<Object> {
        self.masked_output(result, dst, None)
    }

    /// As [`output`](Call::output), only where `mask` is set. Elsewhere `dst` keeps its values, and a new image is 0.
    #[inline]
    pub fn masked_output(&mut self, result: Input, dst: OptionalArg, mask: OptionalArg) -> Result<Object> {
        let (mut result, target) = (without_lone_channel(result)?, self.target(dst)?);
        let fitting = target.filter(|target| target.fits(&result));
        if let Some(mask) = self.optional_image(mask)? {
            let rest = match &fitting {
                Some(Target::Array(array)) => self.borrow(Array::to_read(array.object.bind(self.py))?)?,
                Some(Target::UMat(umat)) => self.read_umat(umat.get().handle())?,
                None => Image::zeros(result.shape(), result.dtype())?,
            };
            result = rest.with_masked(&result, &mask)?.with_rank(result.rank())?;
        }
        match fitting {
            Some(Target::UMat(umat)) => self.assign(umat.get().handle(), &result).map(|()| umat.into_any()),
            Some(Target::Array(array)) => self.write(&result, array),
            None if self.lazy.is_some() => self.new_umat(result, dst),
            None => self.write(&result, Array::like(self.py, &result)?),
        }
    }

    /// Several results as a tuple. Those that go to arrays are computed together.
    pub fn outputs<'a>(&mut self, results: impl IntoIterator<Item = (Input, OptionalArg<'a, 'a>)>) -> Result<Object> {
        let (mut objects, mut arrays) = (Vec::new(), Vec::new());
        for (result, dst) in results {
            let result = without_lone_channel(result)?;
            let array = match self.target(dst)?.filter(|target| target.fits(&result)) {
                Some(Target::Array(array)) => array,
                None if self.lazy.is_none() => Array::like(self.py, &result)?,
                _ => {
                    objects.push(self.output(result, dst)?);
                    continue;
                }
            };
            objects.push(array.object.clone_ref(self.py));
            arrays.push((result, array));
        }
        self.compute(|| array::write_all(arrays.iter().map(|(image, array)| (image, array))))?;
        Ok(PyTuple::new(self.py, objects)?.into_any().unbind())
    }

    /// Computes results together into new arrays, whatever their rank.
    pub fn arrays(&self, results: &[Image]) -> Result<Vec<Object>> {
        let arrays = results.iter().map(|result| Array::like(self.py, result)).collect::<Result<Vec<_>>>()?;
        self.compute(|| array::write_all(results.iter().zip(&arrays)))?;
        Ok(arrays.into_iter().map(|array| array.object).collect())
    }

    /// Replaces the pixels of `dst`, for functions that only work in place.
    pub fn update(&mut self, dst: Arg, mask: OptionalArg, new: impl FnOnce(Input) -> Result<Input>) -> Result<Object> {
        let old = match self.target(Some(dst))? {
            Some(Target::UMat(umat)) => self.read_umat(umat.get().handle())?,
            Some(Target::Array(array)) => self.borrow(array)?,
            None => return Array::to_read(dst).and_then(|_| refuse!("cannot write to an array of foreign byte order")),
        };
        let (shape, dtype, new) = (old.shape(), old.dtype(), new(old)?);
        // Anything else would become a new UMat, which must not read a borrowed array.
        assert!((new.shape(), new.dtype()) == (shape, dtype), "an update keeps the size and the type");
        self.masked_output(new, Some(dst), mask)
    }

    #[inline]
    fn target(&self, dst: OptionalArg) -> Result<Option<Target>> {
        let Some(dst) = dst else { return Ok(None) };
        if let Ok(umat) = dst.cast_exact::<UMat>() {
            return Ok(Some(Target::UMat(umat.clone().unbind())));
        }
        match Array::of(dst) {
            Some(array) if !array.is_writable => refuse!("the output array is read-only"),
            // Programs pass 0 for no output, as in `normalize(src, 0, ...)`, and cv2 lets them.
            None if dst.extract::<i64>().is_err() => Array::to_read(dst).map(|_| None),
            array => Ok(array.map(Target::Array)),
        }
    }

    /// Computes `result` into an array that it fits.
    #[inline]
    pub fn write(&mut self, result: &Image, array: Array) -> Result<Object> {
        self.is_large |= array.view.elements() >= LARGE_ELEMENTS;
        self.compute(|| array::write_all([(result, &array)].into_iter()))?;
        Ok(array.object)
    }

    /// Writes `result` into a UMat.
    pub fn assign(&mut self, target: Handle, result: &Image) -> Result<()> {
        let target = self.read_umat(target)?;
        self.compute(|| target.assign(result))?;
        self.settle(&target)
    }

    /// `result` as a UMat, whatever its rank. As in cv2, a `dst` that does not fit is made to hold it.
    pub fn new_umat(&mut self, result: Input, dst: OptionalArg) -> Result<Object> {
        let lazy = self.lazy.expect("only a lazy call owns its inputs");
        let result = match lazy.device {
            Some(device) if raw::placement(&result).is_none() => result.to_device(device)?,
            _ => result,
        };
        self.settle(&result)?;
        let handle = Handle::new(result, lazy.stands_in);
        match dst.and_then(|dst| dst.cast_exact::<UMat>().ok()).filter(|dst| !dst.get().handle().stands_in) {
            Some(dst) => {
                dst.get().replace(handle);
                Ok(dst.clone().into_any().unbind())
            }
            None => self.value(UMat::from(handle)),
        }
    }

    /// Work on memory that others can write cannot wait, and doing it now is cheaper than copying that memory.
    fn settle(&self, result: &Image) -> Result<()> {
        if self.shared.is_empty() { Ok(()) } else { self.compute(|| result.compute()) }
    }
}

impl Target {
    #[inline]
    fn fits(&self, result: &Image) -> bool {
        let own = match self {
            Target::Array(array) => (array.view.shape(), array.view.0.dtype),
            Target::UMat(umat) => {
                let image = umat.get().handle().image;
                (image.shape(), image.dtype())
            }
        };
        own == (result.shape(), result.dtype())
    }
}

/// cv2 gives one channel no axis of its own.
#[inline]
fn without_lone_channel(image: Input) -> Result<Input> {
    Ok(if image.rank() == 3 && image.shape().channels == 1 { image.with_rank(2)? } else { image })
}
