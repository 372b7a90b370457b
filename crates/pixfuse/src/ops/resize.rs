//! Resizing.

use super::build::{Value, work_type};
use super::convert::convert;
use super::filter::resample;
use super::linear::WeightedSum;
use crate::error::{Result, ensure};
use crate::formula::Fold;
use crate::graph::Footprints;
use crate::lanes::{Float, Lane};
use crate::memory::Buffer;
use crate::shape::{COLS, ROWS, check_size};
use crate::{DType, Image};
use lru::LruCache;
use std::cell::RefCell;
use std::sync::Arc;

/// Footprints that each thread remembers, and the most positions in one. A video is resized the same way every frame.
const KEPT_FOOTPRINTS: std::num::NonZeroUsize = std::num::NonZeroUsize::new(16).unwrap();
const KEPT_EXTENT: usize = 1 << 16;

/// How [`Image::resize`] finds values between pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Interpolation {
    /// From the two nearest pixels each way, with no smoothing when shrinking: OpenCV's `INTER_LINEAR`.
    #[default]
    Linear,
}

/// The size that [`Image::resize`] gives.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum ResizeTo {
    Size {
        width: usize,
        height: usize,
    },
    /// The size is rounded, but positions follow the exact factors.
    Factors {
        across: f64,
        down: f64,
    },
}

/// One axis of a resize: from `source` positions to `extent`, each `step` source pixels from the last.
#[derive(Clone, Copy)]
struct Stretch {
    axis: usize,
    source: usize,
    extent: usize,
    step: f64,
}

impl Stretch {
    fn linear<F: Float>(self) -> Footprints {
        let centre = |output: usize| ((output as f64 + 0.5) * self.step - 0.5).clamp(0.0, self.source as f64 - 1.0);
        let taps = || (0..2).flat_map(|tap| (0..self.extent).map(move |output| (tap, centre(output))));
        // A tap of no weight repeats the other, so that it brings in no NaN from outside the footprint.
        let positions =
            taps().map(|(tap, centre)| if tap == 0 { centre.floor() } else { centre.ceil() } as i32).collect();
        let weights = taps().map(|(tap, centre)| F::of(if tap == 0 { 1.0 - centre.fract() } else { centre.fract() }));
        Footprints::new("resize", self.axis, 2, positions, Some(Buffer::from_vec(weights.collect())))
    }

    fn footprints<F: Float>(self, interpolation: Interpolation) -> Arc<Footprints> {
        type Key = ([usize; 3], u64, DType, Interpolation);
        thread_local!(static KEPT: RefCell<LruCache<Key, Arc<Footprints>>> = RefCell::new(LruCache::new(KEPT_FOOTPRINTS)));
        let make = || match interpolation {
            Interpolation::Linear => Arc::new(self.linear::<F>()),
        };
        let key = ([self.axis, self.source, self.extent], self.step.to_bits(), F::DTYPE, interpolation);
        if self.extent > KEPT_EXTENT {
            make()
        } else {
            KEPT.with_borrow_mut(|kept| kept.get_or_insert(key, make).clone())
        }
    }
}

fn stretched<T: Lane, F: Float>(
    value: &Value,
    [down, across]: [Stretch; 2],
    interpolation: Interpolation,
) -> Result<Value> {
    let rows = resample(WeightedSum::<T, F, F>::with(F::of(-0.0)), value, down.footprints::<F>(interpolation))?;
    resample(WeightedSum::<F, F, T>::with_varying_weights(F::of(-0.0)), &rows, across.footprints::<F>(interpolation))
}

impl<'a> Image<'a> {
    /// The image at another size, with pixel centres aligned and edges replicated: OpenCV's `resize`, within one level.
    ///
    /// Fails if the image or the result would be empty.
    ///
    /// ```
    /// # use pixfuse::{Image, Interpolation, ResizeTo};
    /// let row = Image::from_slice(&[0u8, 100], (1, 2))?;
    /// let wider = row.resize(ResizeTo::Size { width: 4, height: 1 }, Interpolation::Linear)?;
    /// assert_eq!(wider.to_vec::<u8>()?, [0, 25, 75, 100]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn resize(&self, to: ResizeTo, interpolation: Interpolation) -> Result<Image<'a>> {
        let (value, shape) = (self.value()?, self.shape());
        let sized =
            |axis, source: usize, extent: usize| Stretch { axis, source, extent, step: source as f64 / extent as f64 };
        let scaled = |axis, source: usize, factor: f64| Stretch {
            axis,
            source,
            extent: (source as f64 * factor).round_ties_even() as usize,
            step: 1.0 / factor,
        };
        let axes = match to {
            ResizeTo::Size { width, height } => [sized(ROWS, shape.rows, height), sized(COLS, shape.cols, width)],
            ResizeTo::Factors { across, down } => [scaled(ROWS, shape.rows, down), scaled(COLS, shape.cols, across)],
        };
        ensure!(
            axes.iter().all(|axis| axis.source > 0 && axis.extent > 0),
            "resize: {shape} to {to:?} has no pixels on one side"
        );
        check_size([shape.batch, axes[0].extent, axes[1].extent, shape.channels])?;
        if axes.iter().all(|axis| axis.source == axis.extent) {
            return self.copy();
        }
        self.result(match value.dtype {
            DType::U8 => stretched::<u8, f32>(&value, axes, interpolation)?,
            DType::U16 => stretched::<u16, f32>(&value, axes, interpolation)?,
            DType::I16 => stretched::<i16, f32>(&value, axes, interpolation)?,
            dtype if work_type([dtype]) == DType::F32 => {
                convert(&stretched::<f32, f32>(&convert(&value, DType::F32)?, axes, interpolation)?, dtype)?
            }
            dtype => convert(&stretched::<f64, f64>(&convert(&value, DType::F64)?, axes, interpolation)?, dtype)?,
        })
    }
}
