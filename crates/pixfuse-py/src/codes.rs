//! OpenCV's numeric codes that several functions share. Their names are in `python/pixfuse/_constants.py`.

use crate::error::{Result, lack, refuse};
use pixfuse::{Border, DType};
use pyo3::prelude::*;

/// The default of `dtype`.
pub const SAME_TYPE: i64 = -1;
pub const OFF: Switch = Switch(false);
pub const ON: Switch = Switch(true);
pub const BORDER_CONSTANT: i64 = 0;
pub const BORDER_DEFAULT: i64 = 4;
pub const BORDER_TRANSPARENT: i64 = 5;
const BORDER_ISOLATED: i64 = 16;

/// The low bits of a type code hold the depth, and the rest the channels less one.
const DEPTH_BITS: i64 = 5;

/// A bool, which cv2 also takes as a number.
#[derive(Clone, Copy)]
pub struct Switch(pub bool);

impl FromPyObject<'_, '_> for Switch {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Switch> {
        object.extract::<bool>().or_else(|_| object.extract::<i64>().map(|number| number != 0)).map(Switch)
    }
}

/// The element type and the channels of a code such as `CV_8UC3`.
pub fn element_type(code: i64) -> Result<(DType, usize)> {
    let dtype = match code & ((1 << DEPTH_BITS) - 1) {
        _ if code < 0 => refuse!("{code} is not a type code"),
        0 => DType::U8,
        1 => DType::I8,
        2 => DType::U16,
        3 => DType::I16,
        4 => DType::I32,
        5 => DType::F32,
        6 => DType::F64,
        7 => DType::F16,
        8 => lack!("the element type CV_16BF"),
        9 => DType::Bool,
        10 => lack!("the element type CV_64U"),
        11 => DType::I64,
        12 => DType::U32,
        _ => refuse!("{code} is not a type code"),
    };
    Ok((dtype, (code >> DEPTH_BITS) as usize + 1))
}

/// A `dtype` argument; `None` keeps the input's type.
#[inline]
pub fn depth(code: i64) -> Result<Option<DType>> {
    if code < 0 { Ok(None) } else { Ok(Some(element_type(code)?.0)) }
}

/// A `borderType` argument. A view is always isolated here, so that flag changes nothing.
pub fn border(code: i64, colour: [f64; 4]) -> Result<Border> {
    Ok(match code & !BORDER_ISOLATED {
        BORDER_CONSTANT => Border::Constant(colour),
        1 => Border::Replicate,
        2 => Border::Reflect,
        3 => Border::Wrap,
        4 => Border::Reflect101,
        BORDER_TRANSPARENT => lack!("BORDER_TRANSPARENT outside a warp"),
        _ => refuse!("{code} is not a border type"),
    })
}

/// A size, position or count.
pub fn count(name: &str, value: i64) -> Result<usize> {
    usize::try_from(value).or_else(|_| refuse!("{name} cannot be negative, but is {value}"))
}

/// A (width, height), or any other pair of counts.
pub fn size(name: &str, [across, down]: [i64; 2]) -> Result<[usize; 2]> {
    Ok([count(name, across)?, count(name, down)?])
}
