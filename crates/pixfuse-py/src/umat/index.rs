//! NumPy's indexing, as far as it can stay lazy: basic indices, and assignment under a mask.

use super::{Handle, UMat};
use crate::array::{Array, Extents, descr_of, is_numpy_scalar};
use crate::call::{Arg, Call, Input};
use crate::error::{Result, raise};
use pixfuse::numpy::{self, Term, Ufunc};
use pixfuse::{DType, Image, Index, raw};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyInt, PySlice, PyTuple};
use smallvec::{SmallVec, smallvec};

/// The view that a basic index selects, and whether NumPy would give a scalar for it. `None` for any other index.
pub fn basic_view(image: &Image<'static>, key: Arg) -> Result<Option<(Image<'static>, bool)>> {
    let items: SmallVec<[Bound<PyAny>; 4]> =
        key.cast::<PyTuple>().map_or_else(|_| smallvec![key.clone()], |tuple| tuple.iter().collect());
    let is_ellipsis = |item: &Bound<PyAny>| item.is(key.py().Ellipsis());
    let ellipses = items.iter().filter(|item| is_ellipsis(item)).count();
    let named = items.iter().filter(|item| !item.is_none()).count() - ellipses;
    if ellipses > 1 || named > image.rank() {
        return Ok(None);
    }
    let (mut indices, mut axes) = (SmallVec::<[Index; 4]>::new(), image.extents().enumerate());
    for item in &items {
        if item.is_none() {
            indices.push(Index::NewAxis);
        } else if is_ellipsis(item) {
            let whole = |(_, count)| Index::Slice { start: 0, count, step: 1 };
            indices.extend(axes.by_ref().take(image.rank() - named).map(whole));
        } else {
            let (axis, extent) = axes.next().expect("they were counted");
            let Some(index) = along_axis(item, axis, extent)? else { return Ok(None) };
            indices.push(index);
        }
    }
    let rank = indices.iter().filter(|index| !matches!(index, Index::At(_))).count() + axes.len();
    Ok(if rank > 4 { None } else { Some((image.index(&indices)?, rank == 0 && ellipses == 0)) })
}

fn along_axis(item: Arg, axis: usize, extent: usize) -> Result<Option<Index>> {
    if let Ok(slice) = item.cast::<PySlice>() {
        let found = slice.indices(extent as isize)?;
        return Ok(Some(Index::Slice {
            start: found.start.max(0) as usize,
            count: found.slicelength,
            step: found.step,
        }));
    }
    let is_integer = item.is_exact_instance_of::<PyInt>() || is_numpy_scalar(item);
    let Some(position) = is_integer.then(|| item.extract::<isize>().ok()).flatten() else { return Ok(None) };
    if !(-(extent as isize)..extent as isize).contains(&position) {
        raise!(PyIndexError, "index {position} is out of bounds for axis {axis} with size {extent}");
    }
    Ok(Some(Index::At(position.rem_euclid(extent as isize) as usize)))
}

/// A value to assign, cast as NumPy would, without the leading axes of extent 1 beyond `rank`.
fn source(call: &mut Call, value: Arg, dtype: DType, rank: usize) -> Result<Input> {
    let mut image = match value.is_exact_instance_of::<UMat>() || Array::of(value).is_some() {
        true => call.image(value)?.cast(dtype)?,
        false => call.image(&call.py.import("numpy")?.call_method1("asarray", (value, descr_of(call.py, dtype)))?)?,
    };
    while image.rank() > rank && image.extents().next() == Some(1) {
        image = image.index(&[Index::At(0)])?;
    }
    Ok(image)
}

/// Fails as NumPy does on a read-only array.
pub fn check_writable(image: &Image) -> Result<()> {
    if raw::Loan::of(image).is_some_and(|loan| !loan.is_writable()) {
        raise!(PyValueError, "assignment destination is read-only");
    }
    Ok(())
}

/// `target[key] = value`. False if only NumPy can do it.
pub fn assign(call: &mut Call, target: Handle, key: Arg, value: Arg) -> Result<bool> {
    check_writable(&target.image)?;
    if let Some((view, _)) = basic_view(&target.image, key)? {
        let value = source(call, value, view.dtype(), view.rank())?;
        let value = match value.broadcast_to(&view.extents().collect::<Extents>()) {
            Ok(value) => value,
            Err(error) => raise!(PyValueError, "{error}"),
        };
        return call.assign(target.view(view), &value).map(|()| true);
    }
    let is_mask = match key.cast_exact::<UMat>() {
        Ok(umat) => umat.get().handle().image.dtype() == DType::Bool,
        Err(_) => Array::of(key).is_some_and(|array| array.view.0.dtype == DType::Bool),
    };
    if !is_mask {
        return Ok(false);
    }
    let (mask, extents) = (call.image(key)?, target.image.extents().collect::<Extents>());
    let Some(pixel) = extents.strip_prefix(&*mask.extents().collect::<Extents>()) else { return Ok(false) };
    // Anything larger has a value for each selected position.
    let Ok(value) = source(call, value, target.image.dtype(), pixel.len())?.broadcast_to(pixel) else {
        return Ok(false);
    };
    let kept = mask.extents().map(|count| Index::Slice { start: 0, count, step: 1 });
    let mask = mask.index(&kept.chain(pixel.iter().map(|_| Index::NewAxis)).collect::<Vec<_>>())?;
    let result = numpy::apply(Ufunc::Where, &[mask, value, call.read_umat(target.clone())?].map(Term::Array))?;
    call.assign(target, &result).map(|()| true)
}
