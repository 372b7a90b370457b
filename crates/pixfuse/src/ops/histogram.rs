//! Histograms.

use super::build::{self, Value, apply};
use super::convert::{cast, convert};
use crate::dtype::with_type;
use crate::error::{Result, ensure, invalid, unsupported};
use crate::formula::{Formula, formula};
use crate::graph::{Node, Op};
use crate::lanes::Lane;
use crate::shape::{BATCH, CHANNELS, COLS, ROWS, with_extent};
use crate::{DType, Image, Shape};
use smallvec::smallvec;
use std::ops::Range;

/// Each CPU thread counts into 16 bytes for each bin.
const MAX_BINS: usize = 1 << 24;

/// One axis of [`Image::calc_hist`]: `bins` equal bins over `range`, for the values of one channel.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct HistogramAxis {
    pub channel: usize,
    pub bins: usize,
    pub range: Range<f64>,
}

formula! {
    /// Values outside the range get bin -1, which is not counted. The products are rounded as OpenCV's are, since
    /// that decides the bin of a value on an edge.
    Bin[] "histogram" cost 34 |x: f64, [low, high, scale, last]: [f64; 4]| -> i32 {
        (x.ge(low) & x.lt(high)).select::<f64>((x * scale - low * scale).min(last), -1.0).cast()
    }

    /// The bin so far with one more axis, or -1 if either is outside.
    Joint[T: Lane] "histogram" cost 5 |(so_far, bin): (i32, T), bins: i32| -> i32 {
        let bin = bin.cast::<i32>();
        ((so_far | bin).ge(0) & bin.lt(bins)).select(so_far * bins + bin, -1)
    }
}

/// The bin of each element. Those outside the range get a number that, taken as unsigned, is past the last bin.
fn bins_of(value: &Value, bins: usize, range: &Range<f64>) -> Result<Value> {
    let width = range.end - range.start;
    ensure!((1..=MAX_BINS).contains(&bins), "histogram: it takes 1 to {MAX_BINS} bins, not {bins}");
    ensure!(width > 0.0 && width.is_finite(), "histogram: the range {range:?} must be finite and not empty");
    if matches!(value.dtype, DType::U8 | DType::U16) && *range == (0.0..bins as f64) {
        return Ok(value.clone());
    }
    let call = Bin::with([range.start, range.end, bins as f64 / width, bins as f64 - 1.0]);
    let found = apply(call, &[&convert(value, DType::F64)?])?;
    // From bytes to bytes, it all becomes a table that needs no gather.
    if value.dtype.size() == 1 && bins < 256 { cast(&found, DType::U8) } else { Ok(found) }
}

/// The `U32` counts of the numbers below `bins`, in one row for each batch item, channel by channel.
pub(super) fn counts(indices: &Value, bins: usize) -> Result<Value> {
    let [batch, rows, cols, channels] = indices.dims;
    ensure!(
        u32::try_from(rows * cols).is_ok(),
        "histogram: the counts of a {} image may not fit 32 bits",
        Shape::from(indices.dims)
    );
    let dims = [batch, 1, bins, channels];
    match indices.bytes() {
        0 => build::constant(dims, DType::U32, 0.0.into()),
        _ => Node::record(Op::Histogram, smallvec![indices.clone()], dims, DType::U32),
    }
}

/// How many values a gray image of `U8` or `U16` can hold. Fails for any other image.
pub(super) fn levels_of(name: &str, image: &Image) -> Result<usize> {
    let (dtype, channels) = (image.dtype(), image.shape().channels);
    ensure!(
        matches!(dtype, DType::U8 | DType::U16) && channels == 1,
        "{name}: it takes one channel of u8 or u16, not {channels} of {dtype}; convert the image first"
    );
    Ok(1 << (8 * dtype.size()))
}

impl<'a> Image<'a> {
    /// Counts the values of each channel in `bins` equal bins over `range`; values outside it, and NaN, are skipped.
    ///
    /// The result is `U32`, with one row of `bins` columns and the image's channels, for each item of a batch. Fails
    /// for an empty range, for more than 2^24 bins, and for an image of 2^32 pixels or more.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// let image = Image::from_slice(&[0u8, 63, 64, 255], (2, 2))?;
    /// assert_eq!(image.histogram(4, 0.0..256.0)?.to_vec::<u32>()?, [2, 1, 0, 1]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn histogram(&self, bins: usize, range: Range<f64>) -> Result<Image<'a>> {
        self.result(counts(&bins_of(&self.value()?, bins, &range)?, bins)?)
    }

    /// The joint histogram of some channels, over the pixels where `mask` is not zero: OpenCV's `calcHist`.
    ///
    /// The result is `U32`. One axis runs along its columns, two along its rows and columns, and a third along its
    /// channels; each item of a batch has its own. A single image may have four axes, the first along the batch. With
    /// several axes the work is started now. Fails as [`histogram`](Image::histogram) does, for the bins of all axes
    /// together, and for a channel that the image lacks.
    ///
    /// ```
    /// # use pixfuse::{HistogramAxis, Image};
    /// let pairs = Image::from_slice(&[0u8, 200, 10, 250, 130, 0], (1, 3, 2))?;
    /// let halves = |channel| HistogramAxis { channel, bins: 2, range: 0.0..256.0 };
    /// assert_eq!(pairs.calc_hist(&[halves(0), halves(1)], None)?.to_vec::<u32>()?, [0, 2, 1, 0]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn calc_hist(&self, axes: &[HistogramAxis], mask: Option<&Image<'a>>) -> Result<Image<'a>> {
        let plane = with_extent(self.shape().dims(), CHANNELS, 1);
        let places: &[usize] = match axes.len() {
            0 => return Err(invalid!("histogram: it needs at least one axis")),
            1 => &[COLS],
            2 => &[ROWS, COLS],
            3 => &[ROWS, COLS, CHANNELS],
            4 if plane[BATCH] == 1 => &[BATCH, ROWS, COLS, CHANNELS],
            count => return Err(unsupported!("histogram: {count} axes do not fit an image of results")),
        };
        let bins = |axis: &HistogramAxis| bins_of(&self.channel(axis.channel)?.value()?, axis.bins, &axis.range);
        let bins = axes.iter().map(bins).collect::<Result<Vec<_>>>()?;
        let total = axes.iter().fold(1usize, |total, axis| total.saturating_mul(axis.bins));
        ensure!(total <= MAX_BINS, "histogram: it takes 1 to {MAX_BINS} bins in all, not {total}");
        let indices = if let ([only], None) = (&bins[..], mask) {
            only.clone()
        } else {
            let constant = |number: f64| build::constant(plane, DType::I32, number.into());
            let start = match mask {
                Some(mask) => build::select(&build::mask(mask, plane)?, &constant(0.0)?, &constant(-1.0)?)?,
                None => constant(0.0)?,
            };
            bins.iter().zip(axes).try_fold(start, |so_far, (bin, axis)| {
                apply(with_type!(bin.dtype, T in [u8, u16, i32] => Joint::<T>::with(axis.bins as i32)), &[&so_far, bin])
            })?
        };
        let (flat, mut dims) = (counts(&indices, total)?, [plane[BATCH], 1, 1, 1]);
        places.iter().zip(axes).for_each(|(&place, axis)| dims[place] = axis.bins);
        let rank = if self.rank() == 4 { 4 } else { axes.len() as u8 };
        Ok(Image::of(if dims == flat.dims { flat } else { build::reshape(&flat, dims)? }, rank))
    }
}
