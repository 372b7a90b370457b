//! Histograms.

use super::build::apply;
use super::convert::convert;
use crate::error::{Result, ensure};
use crate::formula::{Formula, formula};
use crate::graph::{Node, Op};
use crate::{DType, Image};
use smallvec::smallvec;
use std::ops::Range;

/// Each CPU thread counts into 16 bytes for each bin.
const MAX_BINS: usize = 1 << 24;

formula! {
    /// Values outside the range get bin -1, which is not counted.
    Bin[] "histogram" cost 34 |x: f64, [low, high, scale, last]: [f64; 4]| -> i32 {
        (x.ge(low) & x.lt(high)).select::<f64>(((x - low) * scale).min(last), -1.0).cast()
    }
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
        let (value, shape, width) = (self.value()?, self.shape(), range.end - range.start);
        ensure!((1..=MAX_BINS).contains(&bins), "histogram: it takes 1 to {MAX_BINS} bins, not {bins}");
        ensure!(width > 0.0 && width.is_finite(), "histogram: the range {range:?} must be finite and not empty");
        ensure!(
            u32::try_from(shape.rows * shape.cols).is_ok(),
            "histogram: the counts of a {shape} image may not fit 32 bits"
        );
        let dims = [shape.batch, 1, bins, shape.channels];
        if value.bytes() == 0 {
            return Image::zeros(dims, DType::U32);
        }
        let indices = match matches!(value.dtype, DType::U8 | DType::U16) && range == (0.0..bins as f64) {
            true => value,
            false => apply(
                Bin::with([range.start, range.end, bins as f64 / width, bins as f64 - 1.0]),
                &[&convert(&value, DType::F64)?],
            )?,
        };
        self.result(Node::record(Op::Histogram, smallvec![indices], dims, DType::U32)?)
    }
}
