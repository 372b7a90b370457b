//! cv2's UMat constructors.

use super::{Handle, UMat};
use crate::array::Array;
use crate::call::{Arg, Call};
use crate::codes::{count, element_type};
use crate::error::{Result, raise, refuse};
use crate::operand::Family;
use crate::runtime::device_named;
use pixfuse::{DType, Image, Rect};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyString;

pub fn construct(call: &mut Call, args: &[Bound<'_, PyAny>], device: Option<&str>) -> Result<Handle> {
    let parent = args.first().and_then(|first| first.cast_exact::<UMat>().ok()).map(|umat| umat.get().handle());
    let is_array = args.first().is_some_and(Bound::is_instance_of::<numpy::PyUntypedArray>);
    let image = match (args, parent) {
        ([source, name], _) if device.is_none() && (name.is_instance_of::<PyString>() || name.is_none()) => {
            return construct(call, std::slice::from_ref(source), name.extract()?);
        }
        ([_], Some(parent)) if device.is_none() && !parent.stands_in => return Ok(parent),
        ([_], Some(parent)) => {
            let (image, device) = (call.read_umat(parent)?, device_named(device)?);
            call.compute(|| image.to_device(device))?
        }
        ([_, region @ ..], Some(parent)) if device.is_none() => {
            return Ok(parent.view(parent.image.crop(rectangle(region, &parent.image)?)?));
        }
        ([array], None) => {
            let (array, device) = (Array::to_read(array)?, device_named(device)?);
            call.py.detach(|| array.to_image(Some(device)))?
        }
        ([array, region @ ..], None) if is_array => {
            let whole = construct(call, std::slice::from_ref(array), device)?;
            return Ok(whole.view(whole.image.crop(rectangle(region, &whole.image)?)?));
        }
        (_, None) => blank(call, args)?.to_device(device_named(device)?)?,
        _ => refuse!("UMat: a region stays on its parent's device"),
    };
    Ok(Handle::new(image, false))
}

/// `()`, `(rows, cols, type[, colour])` or `((width, height), type[, colour])`.
fn blank(call: &mut Call, args: &[Bound<'_, PyAny>]) -> Result<Image<'static>> {
    let ([cols, rows], code, colour): ([i64; 2], Arg, _) = match args {
        [] => return Ok(Image::zeros((0, 0), DType::U8)?),
        [size, code, colour @ ..] if size.len().is_ok() => (size.extract()?, code, colour),
        [rows, cols, code, colour @ ..] => ([cols.extract()?, rows.extract()?], code, colour),
        _ => raise!(PyTypeError, "UMat takes an array, a UMat and a region, or a size and a type"),
    };
    let (dtype, channels) = element_type(code.extract()?)?;
    let colour = colour.first().map(|colour| call.scalar(colour, Family::Arithmetic)).transpose()?;
    Ok(Image::filled((count("rows", rows)?, count("cols", cols)?, channels), dtype, colour.unwrap_or(0.0.into()))?)
}

/// `(x, y, width, height)`, or ranges of rows and of columns, apart or in one list.
fn rectangle(region: &[Bound<'_, PyAny>], image: &Image) -> Result<Rect> {
    let shape = image.shape();
    // An empty tuple is cv2's `Range::all()`.
    let range = |range: Arg, extent: usize| -> Result<[i64; 2]> {
        Ok(if range.len()? == 0 { [0, extent as i64] } else { range.extract()? })
    };
    let ([top, bottom], [left, right]) = match region {
        [rows, cols] => (range(rows, shape.rows)?, range(cols, shape.cols)?),
        [one] if one.len()? == 4 => {
            let [x, y, width, height]: [i64; 4] = one.extract()?;
            ([y, y.saturating_add(height)], [x, x.saturating_add(width)])
        }
        [one] => match one.extract::<[[i64; 2]; 2]>() {
            Ok([rows, cols]) => (rows, cols),
            Err(_) => (range(one, shape.rows)?, [0, shape.cols as i64]),
        },
        _ => raise!(PyTypeError, "UMat: a region is (x, y, width, height), or a range of rows and one of columns"),
    };
    let (width, height) = (count("width", right.saturating_sub(left))?, count("height", bottom.saturating_sub(top))?);
    Ok(Rect { x: count("x", left)?, y: count("y", top)?, width, height })
}
