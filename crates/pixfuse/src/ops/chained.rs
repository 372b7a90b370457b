//! The formulas that the CPU strings together in registers. Listing one here only makes it quicker.

use super::{arithmetic, convert, math, numpy};
use crate::formula::links;

links!(pub(crate) Chained {
    0 numpy::Add<f32>,
    1 numpy::Subtract<f32>,
    2 numpy::Multiply<f32>,
    3 numpy::Divide<f32>,
    4 numpy::Minimum<f32>,
    5 numpy::Maximum<f32>,
    6 numpy::Negative<f32>,
    7 numpy::Absolute<f32>,
    8 numpy::Rint<f32>,
    9 arithmetic::Add<f32>,
    10 arithmetic::Subtract<f32>,
    11 arithmetic::AbsDiff<f32>,
    12 arithmetic::Min<f32>,
    13 arithmetic::Max<f32>,
    14 arithmetic::Multiply<f32>,
    15 arithmetic::Divide<f32>,
    16 arithmetic::Weighted<f32>,
    17 convert::Scale<f32, f32>,
    18 math::Sqrt<f32>,
});
