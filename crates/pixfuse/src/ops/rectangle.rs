//! Sums, minima and maxima over a rectangle around each pixel, at a cost that grows with the logarithm of its sides
//! at most.
//!
//! A long span is combined from a few shorter ones, and those in turn. Floats are never subtracted, so a float sum is the
//! same wherever a band or a tile starts, and a NaN reaches only the windows that hold it.

use super::arithmetic::binary;
use super::build::{self, Value};
use super::filter::{check_window, filter};
use super::layout::padded;
use super::reducers::Combine;
use crate::error::Result;
use crate::shape::{CHANNELS, COLS, MAX_PLANES, ROWS};
use crate::{Arithmetic, Border, DType, Margins};

/// Spans up to this long are read tap by tap.
const DIRECT_TAPS: usize = 11;

/// A further step costs about as much as this many taps.
const STEP_TAPS: usize = 4;

/// Consecutive positions on one axis, counted from the output's own.
#[derive(Clone, Copy)]
struct Span {
    axis: usize,
    first: i32,
    count: usize,
    combine: Combine,
    /// The type of the result.
    dtype: DType,
}

impl Span {
    fn fold(self, value: &Value, offsets: impl Iterator<Item = i32>, border: Border) -> Result<Value> {
        let taps: Vec<_> = offsets.map(|offset| if self.axis == ROWS { [offset, 0] } else { [0, offset] }).collect();
        let (call, weights) = (self.combine.over_window(value.dtype, self.dtype), vec![1u8; taps.len()]);
        filter(call, std::slice::from_ref(value), taps, weights, border)
    }

    /// How many shorter spans to combine, and their length. That is odd, so that they are symmetric.
    fn parts(self) -> (usize, usize) {
        let overlapping = self.combine != Combine::Sum;
        let length =
            |parts: usize| if overlapping { self.count.div_ceil(parts) | 1 } else { (self.count / parts - 1) | 1 };
        let cost = |&parts: &usize| {
            let (length, rest) = (length(parts), self.count.saturating_sub(parts * length(parts)));
            let inner = if length <= DIRECT_TAPS { length } else { (2 + STEP_TAPS / 2) * length.ilog2() as usize };
            parts + inner + if rest > 0 { rest + STEP_TAPS } else { 0 }
        };
        let parts = (3..=9).filter(|parts| self.count >= 3 * parts).min_by_key(cost).expect("the span is long");
        (parts, length(parts))
    }

    /// The border must be one under which shorter spans continue as the image does.
    fn combined(self, value: &Value, border: Border) -> Result<Value> {
        let end = self.first + self.count as i32;
        if self.count <= DIRECT_TAPS {
            return self.fold(value, self.first..end, border);
        }
        let (parts, length) = self.parts();
        let (half, covered) = (length as i32 / 2, self.first + (parts * length) as i32);
        let inner = Span { first: -half, count: length, ..self }.combined(value, border)?;
        let centres = (self.first..covered.min(end)).step_by(length).map(|first| (first + half).min(end - 1 - half));
        let most = self.fold(&inner, centres, border)?;
        if covered >= end { Ok(most) } else { binary(Arithmetic::Add, &most, &self.fold(value, covered..end, border)?) }
    }

    fn apply(self, value: &Value, border: Border) -> Result<Value> {
        let (before, after) = (-self.first as usize, (self.first + self.count as i32 - 1) as usize);
        let continues = match border {
            Border::Reflect | Border::Reflect101 => true,
            // A part that is moved in to the edge stays within the window.
            Border::Replicate => self.combine != Combine::Sum && before.abs_diff(after) <= 1,
            _ => false,
        };
        let is_on_cpu = build::is_on_cpu(value) && value.dims[CHANNELS] <= MAX_PLANES;
        if is_on_cpu && self.combine == Combine::Sum && matches!(self.dtype, DType::U16 | DType::I32) {
            // There, sums of integers slide.
            return self.fold(value, self.first..self.first + self.count as i32, border);
        }
        if self.count <= DIRECT_TAPS || continues || value.bytes() == 0 {
            return self.combined(value, border);
        }
        let margins = match self.axis {
            ROWS => Margins { top: before, bottom: after, ..Margins::default() },
            _ => Margins { left: before, right: after, ..Margins::default() },
        };
        let result = self.combined(&padded(value, margins, border)?, Border::Replicate)?;
        build::part(&result, self.axis, before, value.dims[self.axis])
    }
}

/// The narrowest type in which `count` elements of `dtype` are summed, exactly if they are integers.
fn sum_type(dtype: DType, count: usize) -> DType {
    let Some((min, max)) = dtype.integer_range() else { return dtype };
    let holds = |wide: &DType| {
        let (least, most) = wide.integer_range().expect("all are integers");
        min.saturating_mul(count as i64) >= least && max.saturating_mul(count as i64) <= most
    };
    [DType::U16, DType::I32].into_iter().find(holds).unwrap_or(DType::I64)
}

/// Combines the (width, height) window whose (x, y) cell `anchor` lies on each pixel. Sums come in a wider type.
pub(super) fn over_rectangle(
    name: &str,
    value: &Value,
    combine: Combine,
    size: [usize; 2],
    anchor: [usize; 2],
    border: Border,
) -> Result<Value> {
    size.into_iter().try_for_each(|side| check_window(name, [0, side / 2]))?;
    let (source, mut value, mut area) = (value.dtype, value.clone(), 1);
    for (axis, count, anchor) in [(ROWS, size[1], anchor[1]), (COLS, size[0], anchor[0])] {
        let (dtype, gain) = if combine == Combine::Sum { (sum_type(source, area * count), area) } else { (source, 1) };
        if count > 1 {
            let input = super::convert::convert(&value, combine.window_input(value.dtype, dtype))?;
            let span = Span { axis, first: -(anchor as i32), count, combine, dtype };
            value = span.apply(&input, border.map_constant(|fill| source.nearest(fill) * gain as f64))?;
        }
        area *= count;
    }
    Ok(value)
}
