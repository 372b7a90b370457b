//! Linear resizing of many rectangles of bytes on a GPU, which works out its own footprints. Listing them on the host
//! would take twenty times as long as the kernel. The bytes are those that the lists give.

use super::build::{self, Value, apply};
use super::interpolation::linear_footprint;
use super::linear::FractionSum;
use super::sampling::squares;
use crate::error::Result;
use crate::formula::{Fold, Formula, formula};
use crate::graph::Sampler;
use crate::lanes::{Lane, Lanes, V};
use crate::shape::{COLS, ROWS};
use crate::{Border, Image};

/// The weights of two pixels, and 0 if the first stands in for the second.
type Pair<L> = [V<L, i32>; 3];

#[inline(always)]
fn blend<L: Lanes, T: Lane, Out: Lane>(
    [a, b]: [V<L, T>; 2],
    [of_a, of_b, gap]: Pair<L>,
    start: V<L, u16>,
) -> V<L, Out> {
    let sum = FractionSum::<T, Out>::tap::<L>(start, a, a, of_a.cast(), start);
    let sum = FractionSum::<T, Out>::tap::<L>(sum, a, gap.eq(0).select::<T>(a, b), of_b.cast(), start);
    FractionSum::<T, Out>::finish::<L>(sum, a, start)
}

formula! {
    /// The first pixel, and then a [`Pair`].
    Footprint[] "resize" cost 19 |(output, [first, last, step]): (i32, [f64; 3]), (): ()| -> [i32; 4] {
        let [left, right, past] = linear_footprint(output.cast(), step, last);
        let (of_left, of_right) = (((-past + 1.0) * 65_536.0).saturate::<u16>(), (past * 65_536.0).saturate::<u16>());
        [(first + left).cast_inside(), of_left.cast(), of_right.cast(), (right - left).cast_inside()]
    }

    Blend[; COLUMNS_FIRST: bool] "resize" cost 19 |([a, b, c, d], pairs): ([u8; 4], [i32; 6]), [first, second]: [u16; 2]| -> u8 {
        let (across, down) = ([pairs[0], pairs[1], pairs[2]], [pairs[3], pairs[4], pairs[5]]);
        let (lines, inner, outer) = if COLUMNS_FIRST { ([[a, b], [c, d]], across, down) } else { ([[a, c], [b, d]], down, across) };
        blend::<L, u16, u8>([blend(lines[0], inner, first), blend(lines[1], inner, first)], outer, second)
    }
}

/// `items` has the first pixel, the last one counted from it, and the step, for each item's rows and then its columns.
/// `starts` are those of the two sums.
pub(super) fn resize(
    frames: &Value,
    items: Vec<f64>,
    extent: [usize; 2],
    columns_first: bool,
    starts: [u16; 2],
) -> Result<Value> {
    let dims = [items.len() / 6, extent[0], extent[1], 1];
    let table = Image::from_vec(items, (dims[0], 1, 6, 1))?.value()?;
    let along = |axis: usize| {
        let [first, last, step] = [0, 1, 2].map(|cell| build::part(&table, COLS, 3 * (axis - ROWS) + cell, 1));
        build::channels(&apply(Footprint::with(()), &[&build::position(dims, axis)?, &first?, &last?, &step?])?)
    };
    let (across, down) = (along(COLS)?, along(ROWS)?);
    let call = if columns_first { Blend::<true>::with(starts) } else { Blend::<false>::with(starts) };
    let sampler = Sampler { name: "resize", side: 2, call: Some(call), border: Border::Replicate };
    squares(frames, sampler, &[&across[..1], &down[..1], &across[1..], &down[1..]].concat())
}
