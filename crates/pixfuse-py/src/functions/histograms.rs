//! Histograms, and equalising by them.

use crate::call::{Arg, Call, Object, OptionalArg, Parameter, functions};
use crate::codes::{OFF, Switch, count, size};
use crate::error::{Result, guard, refuse};
use pixfuse::{Clahe, DType, HistogramAxis};
use pyo3::prelude::*;

/// Contrast-limited adaptive histogram equalisation, made by `createCLAHE`.
#[pyclass(module = "pixfuse", name = "CLAHE")]
pub struct Equalizer(Clahe);

#[pymethods]
impl Equalizer {
    /// Equalises one channel of uint8 or uint16, tile by tile.
    #[pyo3(signature = (src, dst = None))]
    fn apply(this: &Bound<'_, Self>, src: Arg, dst: OptionalArg) -> PyResult<Object> {
        // Copied, so that another thread can change the settings while this one works.
        let options = this.borrow().0;
        Call::run(this.py(), |call| {
            src.announce(call);
            dst.announce(call);
            let image = call.image(src)?;
            let result = call.compute(|| image.clahe(options))?;
            call.output(result, dst)
        })
    }

    /// How many times the mean count of a tile a bin may hold.
    fn getClipLimit(&self) -> f64 {
        self.0.clip_limit
    }

    /// Sets the limit on contrast; 0 removes it.
    fn setClipLimit(&mut self, clipLimit: f64) {
        self.0.clip_limit = clipLimit;
    }

    /// The number of tiles across and down.
    fn getTilesGridSize(&self) -> (usize, usize) {
        self.0.tiles.into()
    }

    /// Sets the number of tiles across and down.
    fn setTilesGridSize(&mut self, tileGridSize: [i64; 2]) -> PyResult<()> {
        guard(|| size("tileGridSize", tileGridSize).map(|tiles| self.0.tiles = tiles))
    }

    /// Does nothing, since no buffers are kept between calls.
    fn collectGarbage(&self) {}
}

functions! {
    /// The float32 histogram of the listed channels, numbered across `images`, with an axis of equal bins for each.
    ///
    /// `ranges` has a low and a high end for each axis. Only pixels where `mask` is not zero are counted.
    fn calcHist(
        call, images: Arg, channels: Vec<i64>, mask: OptionalArg, histSize: Vec<i64>, ranges: Option<Vec<f64>>,
        hist: OptionalArg = None, accumulate: Switch = OFF,
    ) {
        let (images, mask) = (call.images(images)?, call.optional_image(mask)?);
        let image = pixfuse::merge(&images.iter().collect::<Vec<_>>())?;
        let channels = if channels.is_empty() { (0..histSize.len() as i64).collect() } else { channels };
        let ranges = match ranges.unwrap_or_default() {
            ranges if ranges.is_empty() && image.dtype() == DType::U8 => [0.0, 256.0].repeat(histSize.len()),
            ranges => ranges,
        };
        if channels.len() != histSize.len() || ranges.len() != 2 * histSize.len() {
            refuse!("calcHist: each of the {} entries of histSize needs a channel and two ends in ranges", histSize.len());
        }
        let axis = |axis: usize| {
            // cv2 holds the ends in float32.
            let [low, high] = [0, 1].map(|end| f64::from(ranges[2 * axis + end] as f32));
            let (channel, bins) = (count("a channel", channels[axis])?, count("histSize", histSize[axis])?);
            Ok(HistogramAxis { channel, bins, range: low..high })
        };
        let axes = (0..histSize.len()).map(axis).collect::<Result<Vec<_>>>()?;
        let mut counts = call.compute(|| image.calc_hist(&axes, mask.as_ref()))?.convert(DType::F32)?;
        if let Some(earlier) = call.optional_image(hist.filter(|_| accumulate.0))? {
            let is_column = axes.len() == 1 && earlier.shape().rows == axes[0].bins;
            counts = if is_column { counts.transpose()? } else { counts }.add(&earlier)?;
        }
        call.output(counts, hist)
    }

    /// Spreads the levels of one channel of uint8 so that its cumulative histogram is as straight as it can be.
    fn equalizeHist(call, src: Arg, dst: OptionalArg = None) {
        let image = call.image(src)?;
        let result = call.compute(|| image.equalize_hist())?;
        call.output(result, dst)
    }

    /// An object whose `apply` equalises tile by tile. By default the limit is 40 and there are 8 by 8 tiles.
    fn createCLAHE(call, clipLimit: Option<f64> = None, tileGridSize: Option<[i64; 2]> = None) {
        let usual = Clahe::default();
        let tiles = tileGridSize.map_or(Ok(usual.tiles), |tiles| size("tileGridSize", tiles))?;
        call.value(Equalizer(Clahe { clip_limit: clipLimit.unwrap_or(usual.clip_limit), tiles }))
    }
}
