//! The least and greatest values of an image, and where they are.

use super::build::{self, Value, apply};
use super::convert::convert;
use super::logic::test;
use super::reducers::Combine;
use super::statistics::{LONG_ROW, Number, Selection, numbers, rows_as_items};
use crate::dtype::with_type;
use crate::error::{Result, ensure};
use crate::formula::{Formula, formula};
use crate::lanes::{Lane, Lanes, Scalar, V};
use crate::memory::Stored;
use crate::shape::{BATCH, COLS, ROWS};
use crate::{Comparison, DType, Device, Image, cpu};

/// The least and greatest values of an image, and where each first occurs in row-major order, as `(x, y)`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Extremes {
    pub min: f64,
    pub max: f64,
    pub min_at: (usize, usize),
    pub max_at: (usize, usize),
}

/// Turns the bits of a float into an integer in the same order, and back.
#[inline(always)]
fn in_order<L: Lanes>(bits: V<L, i32>) -> V<L, i32> {
    bits ^ ((bits >> 31) & i32::MAX)
}

formula! {
    Place[I: Lane] "min_max_loc" cost 3 |(found, [x, y]): (u8, [i32; 2]), width: I| -> I {
        found.ne(0).select(y.cast::<I>() * width + x.cast::<I>(), I::MAX)
    }

    /// A value above its place, so that the least of the first keys is the first minimum, and of the second the maximum.
    Keys[T: Lane] "min_max_loc" cost 12 |(x, place): (T, i32), (): ()| -> [i64; 2] {
        let rank = if T::IS_FLOAT { in_order((x.cast::<f32>() + 0.0).to_bits()) } else { x.cast::<i32>() };
        let (place, is_skipped) = (place.cast::<u32>().cast::<i64>(), x.is_nan());
        [
            is_skipped.select(i64::MAX, (rank.cast::<i64>() << 32) | place),
            is_skipped.select(i64::MAX, ((!rank).cast::<i64>() << 32) | place),
        ]
    }
}

impl Selection {
    /// The minimum and the maximum with their places, in one pass. The type has to fit `I32` or be `F32`.
    fn by_keys(&self) -> Result<[(Number, Option<usize>); 2]> {
        let (dims, dtype) = (self.value.dims, self.value.dtype);
        let work = if matches!(dtype, DType::U8 | DType::F32) { dtype } else { DType::I32 };
        let places = build::positions_times(dims, [0, dims[COLS] as isize, 1, 0])?;
        let keys = apply(
            with_type!(work, T in [u8, i32, f32] => Keys::<T>::with(())),
            &[&convert(&self.value, work)?, &places],
        )?;
        let least = numbers(&[Combine::Min.pixels(&self.or(&keys, f64::INFINITY)?)?])?.concat();
        Ok([0, 1].map(|side| {
            let Number::Whole(key) = least[side] else { unreachable!("keys are integers") };
            let rank = (key >> 32) as i32 ^ -(side as i32);
            let real = in_order::<Scalar>(V(rank)).reinterpret::<f32>().0;
            let value = if dtype.is_float() { Number::Real(real.into()) } else { Number::Whole(rank.into()) };
            (value, (key != i64::MAX).then_some(key as u32 as usize))
        }))
    }

    /// The same for an unmasked image in host memory, if the CPU can search it with no plan.
    fn in_memory(&self) -> Option<[(Number, Option<usize>); 2]> {
        let (base, map) = self.value.base();
        let stored = base.as_stored().filter(|stored| self.mask.is_none() && stored.buffer.device() == Device::Cpu)?;
        let stored = Stored { layout: stored.layout.through(map), ..stored };
        with_type!(self.value.dtype, T => {
            Some(cpu::extremes::<T>(&stored, self.value.dims)?.map(|(value, place)| (Number::of(value), place)))
        })
    }

    fn rows(&self, first: usize, count: usize) -> Result<Selection> {
        let part = |value: &Value| build::part(&build::broadcast(value, self.value.dims)?, ROWS, first, count);
        Ok(Selection { value: part(&self.value)?, mask: self.mask.as_ref().map(part).transpose()? })
    }

    /// The first place, counted row by row, where the selection equals `target`, or one past them all.
    fn first_place(&self, target: &Value) -> Result<Value> {
        let dims = self.value.dims;
        let found = self.or(&test(Comparison::Equal, &self.value, target, DType::U8, 1)?, 0.0)?;
        let call = match dims[ROWS] * dims[COLS] < i32::MAX as usize {
            true => Place::<i32>::with(dims[COLS] as i32),
            false => Place::<i64>::with(dims[COLS] as i64),
        };
        Combine::Min.pixels(&apply(call, &[&found, &build::position(dims, COLS)?, &build::position(dims, ROWS)?])?)
    }

    /// The extremes of a selection of one item and one channel.
    fn locate_extremes(&self, device: Device) -> Result<Option<Extremes>> {
        let ([_, rows, cols, _], [for_min, for_max]) = (self.value.dims, self.extremes()?);
        let extremes = |[min, max]: [Number; 2], places: [Option<usize>; 2]| {
            let [min_at, max_at] = places.map(|place| place.map(|place| (place % cols, place / cols)));
            Some(Extremes { min: min.real(), max: max.real(), min_at: min_at?, max_at: max_at? })
        };
        if let Some([min, max]) = (device == Device::Cpu).then(|| self.in_memory()).flatten() {
            return Ok(extremes([min.0, max.0], [min.1, max.1]));
        }
        let within = |place: Number, rows: usize| Some(place.real() as usize).filter(|&place| place < rows * cols);
        let (dtype, is_one_pass) = (self.value.dtype, device != Device::Cpu || cols < LONG_ROW || rows < LONG_ROW);
        if is_one_pass && (dtype == DType::F32 || DType::I32.holds(dtype)) && rows * cols < i32::MAX as usize {
            let [min, max] = self.by_keys()?;
            return Ok(extremes([min.0, max.0], [min.1, max.1]));
        }
        if is_one_pass {
            let (min, max) = (Combine::Min.pixels(&for_min)?, Combine::Max.pixels(&for_max)?);
            let found = numbers(&[self.first_place(&min)?, self.first_place(&max)?, min, max])?.concat();
            return Ok(extremes([found[2], found[3]], [within(found[0], rows), within(found[1], rows)]));
        }
        // With the extremes of each row, only one row has to be read again.
        let of_rows =
            [Combine::Min.pixels(&rows_as_items(&for_min)?)?, Combine::Max.pixels(&rows_as_items(&for_max)?)?];
        let (mut values, mut places) = ([Number::Whole(0); 2], [None; 2]);
        for (side, bounds) in numbers(&of_rows)?.iter().enumerate() {
            let is_beyond = |a: Number, b: Number| if side == 0 { a < b } else { a > b };
            let row = (1..rows).fold(0, |best, row| if is_beyond(bounds[row], bounds[best]) { row } else { best });
            let target = build::part(&of_rows[side], BATCH, row, 1)?;
            // A row with nothing selected reports the type's limit, which may tie with a real value further down.
            for count in [1, rows - row] {
                if places[side].is_none() {
                    let place = numbers(&[self.rows(row, count)?.first_place(&target)?])?[0][0];
                    places[side] = within(place, count).map(|place| row * cols + place);
                }
            }
            values[side] = bounds[row];
        }
        Ok(extremes(values, places))
    }
}

impl Image<'_> {
    /// The extremes of each batch item of a one-channel image where `mask` is not zero: OpenCV's `minMaxLoc`.
    /// NaN is skipped, and an item with nothing left gives `None`.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// let found = Image::from_slice(&[f32::NAN, 7.0, 2.0, 7.0], (2, 2))?.min_max_loc(None)?[0].unwrap();
    /// assert_eq!((found.min, found.min_at, found.max, found.max_at), (2.0, (0, 1), 7.0, (1, 0)));
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn min_max_loc(&self, mask: Option<&Image>) -> Result<Vec<Option<Extremes>>> {
        let (all, shape) = (Selection::new(self, mask)?, self.shape());
        ensure!(
            shape.channels == 1,
            "min_max_loc: it takes one channel, not {}; take one with channel()",
            shape.channels
        );
        crate::settings::check()?;
        let of_item = |item: usize| {
            let part = |value: &Value| build::part(&build::broadcast(value, all.value.dims)?, BATCH, item, 1);
            Selection { value: part(&all.value)?, mask: all.mask.as_ref().map(part).transpose()? }
                .locate_extremes(self.device())
        };
        (0..shape.batch).map(of_item).collect()
    }
}
