//! Resizing, of a whole image or of many rectangles in it.

use super::build::{self, Value};
use super::interpolation::{Interpolation, cubic_weights, lanczos_weights, linear_footprint};
use super::linear::{FixedPointSum, FractionSum, PairSum, SplitSum};
use super::resampling::{FootprintsOf, Weights, in_both_axes, in_floats, tabulate};
use crate::error::{Result, ensure};
use crate::graph::Footprints;
use crate::lanes::{Scalar, V};
use crate::shape::{BATCH, COLS, MAX_LISTED, ROWS, check_size, with_extent};
use crate::{DType, Image, Rect};
use std::sync::Arc;

/// Each tap of a [`FractionSum`] loses up to 1/256 of a level.
const MAX_FRACTION_TAPS: usize = 32;

/// From this many rectangles on, a GPU works out their footprints itself.
const MANY_CROPS: usize = 8;

/// The size that [`Image::resize`] gives.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum ResizeTo {
    Size {
        width: usize,
        height: usize,
    },
    /// The size is rounded, but positions follow the exact factors, except with `NearestExact`.
    Factors {
        across: f64,
        down: f64,
    },
}

/// One axis of a resize: from `source` positions that start at `first`, to outputs that are `factor` times as dense.
#[derive(Clone, Copy)]
struct Stretch {
    first: usize,
    source: usize,
    factor: f64,
    step: f64,
    /// Whether the other axis or this one is enlarged, which changes what `Area` does.
    grows: bool,
}

impl Stretch {
    /// For the rows, then the columns.
    fn both(first: [usize; 2], source: [usize; 2], factors: [f64; 2]) -> [Stretch; 2] {
        let grows = factors.iter().any(|&factor| factor > 1.0);
        [0, 1].map(|axis| Stretch {
            first: first[axis],
            source: source[axis],
            factor: factors[axis],
            step: 1.0 / factors[axis],
            grows,
        })
    }

    fn taps(self, interpolation: Interpolation) -> usize {
        let is_whole = (self.step - self.step.round()).abs() < 1e-9;
        match interpolation {
            Interpolation::Nearest | Interpolation::NearestExact => 1,
            Interpolation::Area if !self.grows && is_whole => self.step.round().min(self.source as f64) as usize,
            Interpolation::Area if !self.grows => (self.step.ceil() + 1.0).min(self.source as f64) as usize,
            Interpolation::Linear | Interpolation::LinearExact | Interpolation::Area => 2,
            Interpolation::Cubic => 4,
            Interpolation::Lanczos4 => 8,
        }
    }

    fn inside(self, position: f64) -> usize {
        self.first + (position as usize).min(self.source - 1)
    }

    /// Gives the taps of an output. Spare taps repeat a position, so that they bring in no NaN from outside.
    #[inline(always)]
    fn footprint(self, interpolation: Interpolation, output: usize, taps: &mut [(usize, f64)]) {
        let (step, output) = (self.step, output as f64);
        let centre = (output + 0.5) * step - 0.5;
        let (whole, past) = (centre.floor(), centre - centre.floor());
        if let (Interpolation::Linear | Interpolation::LinearExact, [left, right]) = (interpolation, &mut *taps) {
            let [first, second, past] = linear_footprint::<Scalar>(V(output), V(step), V((self.source - 1) as f64));
            (*left, *right) = ((self.inside(first.0), 1.0 - past.0), (self.inside(second.0), past.0));
            return;
        }
        let mut place = |first: f64, weights: &mut dyn Iterator<Item = f64>| {
            let mut used = 0;
            for (tap, weight) in taps.iter_mut().zip(weights) {
                (*tap, used) = ((self.inside(first + used as f64), weight), used + 1);
            }
            let heaviest = taps[..used].iter().fold(taps[0], |best, &tap| if tap.1 > best.1 { tap } else { best }).0;
            taps.iter_mut()
                .enumerate()
                .filter(|(at, tap)| *at >= used || tap.1 == 0.0)
                .for_each(|(_, tap)| *tap = (heaviest, 0.0));
        };
        match interpolation {
            Interpolation::Nearest => place(output * step, &mut [1.0].into_iter()),
            Interpolation::NearestExact => place((output + 0.5) * step, &mut [1.0].into_iter()),
            Interpolation::Linear | Interpolation::LinearExact => unreachable!("these have two taps"),
            Interpolation::Cubic => {
                place(whole - 1.0, &mut cubic_weights(V::<Scalar, f64>(past)).into_iter().map(|w| w.0))
            }
            Interpolation::Lanczos4 => place(whole - 3.0, &mut lanczos_weights(past).into_iter()),
            Interpolation::Area if self.grows => {
                let first = (output * step).floor();
                let past = (output + 1.0 - (first + 1.0) * self.factor).max(0.0).fract();
                place(first, &mut [1.0 - past, past].into_iter())
            }
            Interpolation::Area => {
                // An edge that rounding put just beside a pixel's belongs on it.
                let snapped = |edge: f64| if (edge - edge.round()).abs() < 1e-6 { edge.round() } else { edge };
                let (low, high) = (snapped(output * step), snapped((output + 1.0) * step).min(self.source as f64));
                let share = |pixel: usize| (high.min(pixel as f64 + 1.0) - low.max(pixel as f64)) / (high - low);
                place(low.floor(), &mut (low as usize..high.ceil() as usize).map(share))
            }
        }
    }
}

/// A resize with the stretches of each batch item, or one pair for all.
struct Resize<'s> {
    items: &'s [[Stretch; 2]],
    extent: [usize; 2],
    interpolation: Interpolation,
}

impl Resize<'_> {
    fn taps(&self, axis: usize) -> usize {
        self.items.iter().map(|item| item[axis - ROWS].taps(self.interpolation)).max().unwrap_or(1)
    }

    fn halves(&self) -> bool {
        let halves = |(stretch, extent): (&Stretch, usize)| stretch.step == 2.0 && stretch.source == 2 * extent;
        matches!(self.items, [axes] if axes.iter().zip(self.extent).all(halves))
    }

    /// Without `weights`, for copying.
    fn tabulate(&self, axis: usize, weights: Option<Weights>) -> Footprints {
        let (items, extent) = (self.items.len(), self.extent[axis - ROWS]);
        let footprint = |output: usize, taps: &mut [(usize, f64)]| {
            self.items[output / extent][axis - ROWS].footprint(self.interpolation, output % extent, taps)
        };
        let all =
            tabulate(axis, items * extent, self.taps(axis), weights.unwrap_or(Weights::Float(DType::F32)), footprint);
        Footprints { items, weights: weights.and(all.weights.clone()), ..all }
    }

    fn footprints(&self, axis: usize, weights: Option<Weights>) -> Arc<Footprints> {
        let (Stretch { first, source, factor, grows, .. }, extent) =
            (self.items[0][axis - ROWS], self.extent[axis - ROWS]);
        if self.items.len() > 1 {
            return Arc::new(self.tabulate(axis, weights));
        }
        let key = ([axis, first, source, extent], factor.to_bits(), grows, weights, self.interpolation);
        Footprints::remembered("resize", key, || self.tabulate(axis, weights))
    }

    fn apply(&self, name: &str, value: &Value) -> Result<Value> {
        let batch = value.dims[BATCH].max(self.items.len());
        check_size([batch, self.extent[0], self.extent[1], value.dims[3]])?;
        let outputs = self.extent[0].max(self.extent[1]).saturating_mul(self.items.len());
        ensure!(outputs <= MAX_LISTED, "{name}: the limit is {MAX_LISTED} rows or columns in all, not {outputs}");
        let rows_grow = self.items.iter().map(|item| item[0].source).sum::<usize>() < self.items.len() * self.extent[0];
        let footprints: FootprintsOf = &|axis, weights| self.footprints(axis, Some(weights));
        let taps = self.taps(ROWS) + self.taps(COLS);
        let starts = [0, 128 + taps as u16 / 2];
        match (self.interpolation, value.dtype) {
            (Interpolation::Linear, DType::U8) if self.items.len() >= MANY_CROPS && is_on_gpu_with_f64(value)? => {
                let numbers = |axis: &Stretch| [axis.first as f64, (axis.source - 1) as f64, axis.step];
                let items = self.items.iter().flatten().flat_map(numbers).collect();
                super::many_crops::resize(value, items, self.extent, rows_grow, starts)
            }
            (Interpolation::Nearest | Interpolation::NearestExact, _) => {
                build::copy_along(&build::copy_along(value, self.footprints(ROWS, None))?, self.footprints(COLS, None))
            }
            (Interpolation::Linear | Interpolation::LinearExact | Interpolation::Area, DType::U8)
                if self.halves() && build::is_on_cpu(value) =>
            {
                in_both_axes::<PairSum, FixedPointSum<u16, u16, u8, 2>>(value, ((), ()), Some(1), true, footprints)
            }
            (Interpolation::Linear | Interpolation::Area, DType::U8) if taps <= MAX_FRACTION_TAPS => {
                let starts = starts.into();
                in_both_axes::<FractionSum<u8, u16>, FractionSum<u16, u8>>(
                    value,
                    starts,
                    Some(16),
                    rows_grow,
                    footprints,
                )
            }
            (Interpolation::LinearExact, DType::U8) => in_both_axes::<
                FixedPointSum<u8, u16, u16, 0>,
                FixedPointSum<u16, u32, u8, 16>,
            >(value, ((), ()), Some(8), rows_grow, footprints),
            (Interpolation::LinearExact, DType::U16) => in_both_axes::<FixedPointSum<u16, u32, u32, 0>, SplitSum>(
                value,
                ((), ()),
                Some(16),
                rows_grow,
                footprints,
            ),
            _ => in_floats(value, rows_grow, footprints),
        }
    }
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
        let shape = self.shape();
        let source = [shape.rows, shape.cols];
        let (extent, factors) = match to {
            ResizeTo::Size { width, height } => ([height, width], ratios(source, [height, width])),
            ResizeTo::Factors { across, down } => (
                [0, 1].map(|axis| (source[axis] as f64 * [down, across][axis]).round_ties_even() as usize),
                [down, across],
            ),
        };
        ensure!(!source.contains(&0) && !extent.contains(&0), "resize: {shape} to {to:?} has no pixels on one side");
        if source == extent {
            return self.copy();
        }
        // In this mode alone, OpenCV follows the rounded size.
        let factors = if interpolation == Interpolation::NearestExact { ratios(source, extent) } else { factors };
        let items = &[Stretch::both([0; 2], source, factors)];
        self.result(Resize { items, extent, interpolation }.apply("resize", &self.value()?)?)
    }

    /// A batch of each rectangle cropped and [resized](Image::resize) to (width, height), in one pass.
    ///
    /// The image is one frame, or a batch with an item for each rectangle. Fails if a rectangle is empty or leaves it.
    ///
    /// ```
    /// # use pixfuse::{Image, Interpolation, Rect};
    /// let row = Image::from_slice(&[0u8, 100, 50, 70], (1, 4))?;
    /// let halves = [0, 2].map(|x| Rect { x, y: 0, width: 2, height: 1 });
    /// assert_eq!(row.crop_resize(&halves, [1, 1], Interpolation::Area)?.to_vec::<u8>()?, [50, 60]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn crop_resize(&self, rects: &[Rect], size: [usize; 2], interpolation: Interpolation) -> Result<Image<'a>> {
        let (value, shape, extent) = (self.value()?, self.shape(), [size[1], size[0]]);
        ensure!(!size.contains(&0), "crop_resize: a size of {size:?} has no pixels");
        ensure!([1, rects.len()].contains(&shape.batch), "crop_resize: {} rectangles do not fit {shape}", rects.len());
        let stretches = |&rect: &Rect| {
            let (first, source) = ([rect.y, rect.x], [rect.height, rect.width]);
            let fits =
                |axis: usize| source[axis] > 0 && first[axis].saturating_add(source[axis]) <= value.dims[ROWS + axis];
            ensure!(fits(0) && fits(1), "crop_resize: {rect:?} is empty or leaves a {shape} image");
            Ok(Stretch::both(first, source, ratios(source, extent)))
        };
        let items = &rects.iter().map(stretches).collect::<Result<Vec<_>>>()?;
        if rects.is_empty() {
            let dims = [0, extent[0], extent[1], shape.channels];
            return Ok(Image::of(build::constant(dims, value.dtype, 0.0.into())?.alias_on(value.device)?, 4));
        }
        let frames = build::broadcast(&value, with_extent(value.dims, BATCH, rects.len()))?;
        Ok(Image::of(Resize { items, extent, interpolation }.apply("crop_resize", &frames)?, 4))
    }
}

fn ratios(source: [usize; 2], extent: [usize; 2]) -> [f64; 2] {
    [0, 1].map(|axis| extent[axis] as f64 / source[axis] as f64)
}

fn is_on_gpu_with_f64(value: &Value) -> Result<bool> {
    let gpu = crate::evaluate::device_for(value.device).gpu()?;
    Ok(gpu.is_some_and(|gpu| crate::gpu::Capabilities::of(gpu.info()).has_f64))
}
