//! Histogram equalisation, of a whole image or tile by tile. The tables are built on the image's own device.

use super::arithmetic::binary;
use super::build::{self, Value, apply};
use super::filter::filter;
use super::histogram::{counts, levels_of};
use super::layout::padded;
use super::linear::FixedPointSum;
use super::lut::look_up;
use super::reducers::Combine;
use crate::dtype::with_type;
use crate::error::{Result, ensure};
use crate::formula::{Fold, Formula, formula};
use crate::lanes::{Lane, Lanes, V};
use crate::shape::{BATCH, CHANNELS, COLS, Dims, IndexMap, MAX_EXTENT, ROWS, elements};
use crate::{Arithmetic, Border, DType, Image, Margins};

/// Counts are summed in rows of this many bins: one row for `U8`, and as many rows for `U16`.
const ROW_BINS: usize = 256;

/// The options of [`Image::clahe`]. The defaults are OpenCV's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clahe {
    /// How many times the mean count of a tile a bin may hold. From 0 down there is no limit.
    pub clip_limit: f64,
    /// The number of tiles across and down.
    pub tiles: [usize; 2],
}

impl Default for Clahe {
    fn default() -> Self {
        Clahe { clip_limit: 40.0, tiles: [8, 8] }
    }
}

formula! {
    OrLargest[] "equalize_hist" cost 2 |sum: u32, (): ()| -> u32 {
        sum.eq(0).select(u32::MAX, sum)
    }

    /// `darkest` is the count of the lowest level that occurs. An image of one level keeps it.
    Equalized[] "equalize_hist" cost 16 |([sum, darkest], level): ([u32; 2], i32), pixels: u32| -> u8 {
        let scale = V::<L, f32>::new(255.0) / (pixels - darkest).max(1).cast::<f32>();
        let spread = (sum.max(darkest) - darkest).cast::<f32>() * scale;
        pixels.eq(darkest).select::<f32>(level.cast::<f32>(), spread).saturate()
    }

    Entry[] "equalize_hist" cost 3 |(level, item): (u8, i32), (): ()| -> i32 {
        item * ROW_BINS as i32 + level.cast::<i32>()
    }

    /// What was clipped off is shared evenly, and the remainder goes to every `step`th bin from the first.
    /// `sum` runs over the clipped counts up to this bin, and `kept` over all of them.
    TileTable[T: Lane] "clahe" cost 36 |([sum, kept], [high, low]): ([u32; 2], [i32; 2]), ([pixels, bits], scale): ([u32; 2], f32)| -> T {
        let (level, levels) = (high * ROW_BINS as i32 + low, V::<L, u32>::new(1) << bits);
        let (each, remainder) = ((pixels - kept) >> bits, ((pixels - kept) & (levels - 1)).cast::<f32>());
        let step = (levels.cast::<f32>() / remainder.max(1.0)).floor();
        let extra = ((level.cast::<f32>() / step).floor() + 1.0).min(remainder).cast::<u32>();
        ((sum + each * (level + 1).cast::<u32>() + extra).cast::<f32>() * scale).saturate()
    }

    /// The entry for a level in the table of the nearest tile up and to the left. See [`tile_tables`] for the order.
    FirstCorner[T: Lane] "clahe" cost 22 |(level, [item, y, x]): (T, [i32; 3]), (per_pixel, [down, across, levels]): ([f32; 2], [i32; 3])| -> i32 {
        let (top, left) = (in_tiles(y, per_pixel[0]).max(0.0).floor(), in_tiles(x, per_pixel[1]).max(0.0).floor());
        ((item * down + top.cast::<i32>()) * levels + level.cast::<i32>()) * across + left.cast::<i32>()
    }

    Pack[] "clahe" cost 10 |[a, b, c, d]: [u8; 4], (): ()| -> u32 {
        a.cast::<u32>() | (b.cast::<u32>() << 8) | (c.cast::<u32>() << 16) | (d.cast::<u32>() << 24)
    }

    Unpack[] "clahe" cost 8 |word: u32, (): ()| -> [u8; 4] {
        [word.cast(), (word >> 8).cast(), (word >> 16).cast(), (word >> 24).cast()]
    }

    Blend[T: Lane] "clahe" cost 36 |([a, b, c, d], [y, x]): ([T; 4], [i32; 2]), [per_row, per_col, last_row, last_col]: [f32; 4]| -> T {
        let (down, across) = (in_tiles(y, per_row), in_tiles(x, per_col));
        let (upper, lower) = (between(a.cast(), b.cast(), across, last_col), between(c.cast(), d.cast(), across, last_col));
        between(upper, lower, down, last_row).saturate()
    }
}

/// A position in tiles, from the centre of the first.
#[inline(always)]
fn in_tiles<L: Lanes>(position: V<L, i32>, per_pixel: V<L, f32>) -> V<L, f32> {
    position.cast::<f32>() * per_pixel - 0.5
}

/// Outside the centres of the first and the `last` tile there is nothing after.
#[inline(always)]
fn between<L: Lanes>(before: V<L, f32>, after: V<L, f32>, position: V<L, f32>, last: V<L, f32>) -> V<L, f32> {
    let weight = position - position.floor();
    before * (-weight + 1.0) + (position.ge(0.0) & position.lt(last)).select::<f32>(after, before) * weight
}

/// The value with other extents, and its elements in the same order.
fn shaped(value: &Value, dims: Dims) -> Result<Value> {
    if value.dims == dims { Ok(value.clone()) } else { build::reshape(value, dims) }
}

/// Sums along an axis of [`ROW_BINS`] positions, each over those from the first to `skip` before its own.
fn sums_along(counts: &Value, axis: usize, skip: i32) -> Result<Value> {
    // Two windows of 16 take an eighth of the additions of one of 256. With the wide one first they share a pass.
    const TAPS: i32 = ROW_BINS.isqrt() as i32;
    [(TAPS, 0), (1, skip)].into_iter().try_fold(counts.clone(), |sums, (stride, skip)| {
        let taps =
            (0..TAPS).map(|tap| -tap * stride - skip).map(|back| if axis == ROWS { [back, 0] } else { [0, back] });
        let call = FixedPointSum::<u32, u32, u32, 0>::with(());
        filter(call, &[sums], taps.collect(), vec![1u32; TAPS as usize], Border::ZERO)
    })
}

/// The counts up to and including each bin, in rows of [`ROW_BINS`], from histograms of one row.
fn running_sums(counts: &Value) -> Result<Value> {
    let [batch, _, bins, channels] = counts.dims;
    let in_rows = sums_along(&shaped(counts, [batch, bins / ROW_BINS, ROW_BINS, channels])?, COLS, 0)?;
    if bins == ROW_BINS {
        return Ok(in_rows);
    }
    binary(Arithmetic::Add, &in_rows, &sums_along(&build::part(&in_rows, COLS, ROW_BINS - 1, 1)?, ROWS, 1)?)
}

/// All of a value as the one row that a look-up reads.
fn as_table(value: &Value) -> Result<Value> {
    shaped(value, [1, 1, elements(value.dims), 1])
}

/// One table for each tile, in the order: item, row of tiles, level, column of tiles.
fn tile_tables(whole_tiles: &Value, [across, down]: [usize; 2], levels: usize, clip_limit: f64) -> Result<Value> {
    let [batch, rows, cols, _] = whole_tiles.dims;
    let (height, width, dtype) = (rows / down, cols / across, whole_tiles.dtype);
    // With rows of tiles as a batch and columns of tiles as channels, each tile has a plain histogram.
    let cut = shaped(whole_tiles, [batch * down, height, across, width])?;
    let tiles =
        cut.view(IndexMap::permutation([BATCH, ROWS, CHANNELS, COLS]), [batch * down, height, width, across])?;
    let (mut counts, pixels) = (counts(&tiles, levels)?, height * width);
    if clip_limit > 0.0 {
        let limit = (clip_limit * pixels as f64 / levels as f64).floor().max(1.0);
        counts = binary(Arithmetic::Min, &counts, &build::constant_like(&counts, limit)?)?;
    }
    let sums = running_sums(&counts)?;
    let kept = build::part(&build::part(&sums, ROWS, sums.dims[ROWS] - 1, 1)?, COLS, ROW_BINS - 1, 1)?;
    let params = ([pixels as u32, levels.ilog2()], dtype.white() as f32 / pixels as f32);
    let inputs = [&sums, &kept, &build::position(sums.dims, ROWS)?, &build::position(sums.dims, COLS)?];
    as_table(&apply(with_type!(dtype, T in [u8, u16] => TileTable::<T>::with(params)), &inputs)?)
}

/// The entries at `first`, and for the same level in the tiles to its right, below it, and both.
fn corners(first: &Value, table: &Value, row_of_tiles: usize) -> Result<Vec<Value>> {
    let around = |first: &Value| {
        let entry = |offset: usize| {
            look_up(&binary(Arithmetic::Add, first, &build::constant_like(first, offset as f64)?)?, table)
        };
        [0, 1, row_of_tiles, row_of_tiles + 1].into_iter().map(entry).collect::<Result<Vec<_>>>()
    };
    if table.dtype != DType::U8 {
        return around(first);
    }
    // Four bytes fit one entry, so that a pixel takes one gather.
    let packed = apply(Pack::with(()), &around(&build::position(table.dims, COLS)?)?.iter().collect::<Vec<_>>())?;
    build::channels(&apply(Unpack::with(()), &[&look_up(first, &packed)?])?)
}

impl<'a> Image<'a> {
    /// Spreads the levels of each batch item so that its cumulative histogram is as straight as it can be, from 0 to
    /// 255: OpenCV's `equalizeHist`. Nothing leaves the device. Fails unless the image is one channel of `U8`.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// let dull = Image::from_slice(&[100u8, 101, 102, 109], (2, 2))?;
    /// assert_eq!(dull.equalize_hist()?.to_vec::<u8>()?, [0, 85, 170, 255]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn equalize_hist(&self) -> Result<Image<'a>> {
        let (value, shape) = (self.value()?, self.shape());
        ensure!(
            (value.dtype, shape.channels) == (DType::U8, 1),
            "equalize_hist: it takes one channel of u8, not {} of {}; convert the image first",
            shape.channels,
            value.dtype
        );
        ensure!(shape.batch <= MAX_EXTENT / ROW_BINS, "equalize_hist: a batch of {} is too large", shape.batch);
        if value.bytes() == 0 {
            return self.copy();
        }
        let sums = running_sums(&counts(&value, ROW_BINS)?)?;
        let darkest = Combine::Min.pixels(&apply(OrLargest::with(()), &[&sums])?)?;
        let call = Equalized::with((shape.rows * shape.cols) as u32);
        let table = as_table(&apply(call, &[&sums, &darkest, &build::position(sums.dims, COLS)?])?)?;
        let entries = match shape.batch {
            1 => value,
            _ => apply(Entry::with(()), &[&value, &build::position(value.dims, BATCH)?])?,
        };
        self.result(look_up(&entries, &table)?)
    }

    /// Equalises each tile with a limit on contrast, and blends between the tiles: OpenCV's `CLAHE::apply`.
    ///
    /// Unless the tiles fit exactly both ways, their histograms are of the image mirrored outwards at the right and the
    /// bottom. The tables are started now, and nothing leaves the device. Fails unless the image is one channel of
    /// `U8` or `U16`, for a limit that is NaN, and for no tiles or so many that their tables have 2^31 entries.
    ///
    /// ```
    /// # use pixfuse::{Clahe, Image};
    /// let dull = Image::from_slice(&[100u8, 101, 102, 109], (2, 2))?;
    /// let one_tile = Clahe { clip_limit: 0.0, tiles: [1, 1] };
    /// assert_eq!(dull.clahe(one_tile)?.to_vec::<u8>()?, [64, 128, 191, 255]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn clahe(&self, options: Clahe) -> Result<Image<'a>> {
        let (value, levels) = (self.value()?, levels_of("clahe", self)?);
        let (Clahe { clip_limit, tiles: [across, down] }, [batch, rows, cols, _]) = (options, value.dims);
        let entries = [across, down, batch.max(1)].into_iter().fold(levels, usize::saturating_mul);
        ensure!((1..=MAX_EXTENT).contains(&entries), "clahe: {across}x{down} tiles are none, or too many");
        ensure!(!clip_limit.is_nan(), "clahe: the clip limit is NaN");
        if value.bytes() == 0 {
            return self.copy();
        }
        // Where only one side is uneven, OpenCV still lengthens the other by a pixel for each tile.
        let margins = match (rows % down, cols % across) {
            (0, 0) => Margins::default(),
            (below, beside) => Margins { bottom: down - below, right: across - beside, ..Margins::default() },
        };
        let whole_tiles = padded(&value, margins, Border::Reflect101)?;
        let table = tile_tables(&whole_tiles, options.tiles, levels, clip_limit)?;

        let per_pixel = [whole_tiles.dims[ROWS] / down, whole_tiles.dims[COLS] / across].map(|side| 1.0 / side as f32);
        let [item, y, x] = [BATCH, ROWS, COLS].map(|axis| build::position(value.dims, axis));
        let (y, x, counts) = (y?, x?, [down, across, levels].map(|count| count as i32));
        let (first, blend) = with_type!(value.dtype, T in [u8, u16] => (
            FirstCorner::<T>::with((per_pixel, counts)),
            Blend::<T>::with([per_pixel[0], per_pixel[1], down as f32 - 1.0, across as f32 - 1.0]),
        ));
        let corners = corners(&apply(first, &[&value, &item?, &y, &x])?, &table, levels * across)?;
        self.result(apply(blend, &corners.iter().chain([&y, &x]).collect::<Vec<_>>())?)
    }
}
