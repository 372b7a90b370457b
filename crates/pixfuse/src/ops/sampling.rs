//! Values of an image at any positions, which every warp is made of.

use super::arithmetic::binary;
use super::build::{self, Value, apply, work_type};
use super::convert::convert;
use super::interpolation::{Interpolation, cubic_weights, lanczos_weights};
use super::lut::look_up;
use crate::dtype::with_type;
use crate::error::{Result, ensure};
use crate::formula::{Call, Formula, formula};
use crate::graph::{Node, Op, Sampler};
use crate::lanes::{Float, Lane, Lanes, V};
use crate::shape::{Axis, BATCH, CHANNELS, COLS, IndexMap, ROWS, with_extent};
use crate::{Arithmetic, Border, DType, Image, Shape};
use std::ops::Range;
use std::sync::Arc;

/// Positions are held within this, so that a square around one has no overflow.
const FARTHEST: f32 = 1_073_741_824.0;

/// OpenCV rounds some positions to this many steps between pixels.
const STEPS: usize = 32;

/// How a warp reads its source.
#[derive(Clone, Copy, Debug)]
pub struct Sampling<'s, 'a> {
    /// As in OpenCV, positions are rounded to 1/32 of a pixel for `Lanczos4`, and for `Linear` on `I16` and `F64`.
    pub interpolation: Interpolation,
    /// Zeros by default.
    pub border: Border,
    /// An image with the result's shape and type that shows instead of the border: OpenCV's `BORDER_TRANSPARENT`.
    pub backdrop: Option<&'s Image<'a>>,
}

impl Default for Sampling<'_, '_> {
    fn default() -> Self {
        Sampling { interpolation: Interpolation::Linear, border: Border::ZERO, backdrop: None }
    }
}

/// Every position passes through this. NaN lands far outside.
#[inline(always)]
pub(super) fn limited<L: Lanes>(position: V<L, f32>) -> V<L, f32> {
    position.clamp(-FARTHEST, FARTHEST)
}

#[inline(always)]
fn in_steps<L: Lanes>(position: V<L, f32>) -> V<L, f32> {
    (position * STEPS as f32).rint() * (1.0 / STEPS as f32)
}

formula! {
    Nearest[] "sample" cost 4 |[x, y]: [f32; 2], [right, down]: [i32; 2]| -> [i32; 2] {
        [x.rint().cast_inside::<i32>() + right, y.rint().cast_inside::<i32>() + down]
    }

    Corner[] "sample" cost 6 |[x, y]: [f32; 2], [right, down]: [i32; 2]| -> [i32; 2] {
        [x.floor().cast_inside::<i32>() + right, y.floor().cast_inside::<i32>() + down]
    }

    InSteps[] "sample" cost 3 |position: f32, (): ()| -> f32 {
        in_steps(position)
    }

    Step[] "sample" cost 4 |position: f32, (): ()| -> u8 {
        ((position - position.floor()) * STEPS as f32).saturate()
    }

    CubicWeights[] "sample" cost 12 |position: f32, (): ()| -> [f32; 4] {
        cubic_weights(position - position.floor())
    }

    pub(crate) Bilinear[T: Lane] "sample" cost 19 |([a, b, c, d], [x, y]): ([T; 4], [f32; 2]), (): ()| -> T {
        let (right, down) = ((x - x.floor()).cast::<T::Work>(), (y - y.floor()).cast::<T::Work>());
        let (top, bottom) = ((b.work() - a.work()).fma(right, a.work()), (d.work() - c.work()).fma(right, c.work()));
        (bottom - top).in_step().fma(down, top).in_step().saturate()
    }

    /// The weights are those of four columns, then of four rows.
    FourByFour[T: Lane, F: Float] "sample" cost 52 |(taps, weights): ([T; 16], [f32; 8]), (): ()| -> F {
        let mut total = V::new(F::ZERO);
        for row in 0..4 {
            let mut sum = V::new(F::ZERO);
            for column in 0..4 {
                sum = taps[4 * row + column].cast::<F>().fma(weights[column].cast::<F>(), sum);
            }
            total = sum.fma(weights[4 + row].cast::<F>(), total);
        }
        total
    }
}

/// Applies a sampler. The inputs are the column and the row of each square, and whatever else its formula takes.
pub(super) fn squares(source: &Value, sampler: Sampler, inputs: &[Value]) -> Result<Value> {
    let dtype = sampler.call.as_ref().map_or(source.dtype, |call| call.kernel.dtype);
    let dims = with_extent(inputs[0].dims, CHANNELS, source.dims[CHANNELS]);
    // Strip loops trust these types.
    let given = std::iter::repeat_n(source, sampler.side.pow(2)).chain(&inputs[2..]).map(|input| input.dtype);
    assert!(
        sampler.call.as_ref().is_none_or(|call| call.kernel.input_types().eq(given)),
        "wrong input types for a sampler"
    );
    Node::record(Op::Sample(Arc::new(sampler)), [source].into_iter().chain(inputs).cloned().collect(), dims, dtype)
}

/// Reads a source at [`limited`] (x, y) positions, which have one channel each.
struct Reader<'v> {
    source: &'v Value,
    positions: &'v [Value; 2],
    border: Border,
    /// The position of the source's first pixel.
    origin: [i32; 2],
}

/// The least and the greatest x, then y, that any position has.
pub(super) type Reach = [[f64; 2]; 2];

pub(super) const ANYWHERE: Reach = [[f64::NEG_INFINITY, f64::INFINITY]; 2];

/// The part of an axis that holds all the taps around positions from `low` to `high`, or what stands in for them.
fn part_in_reach([low, high]: [f64; 2], extent: usize, border: Border) -> Range<usize> {
    // More than the widest kernel reaches.
    const SPARE: f64 = 8.0;
    let (low, high, end) = (low - SPARE, high + SPARE, extent as f64);
    let (first, last) = (low.min(2.0 * end - high - SPARE).min(end - 1.0), high.max(SPARE - low).max(1.0));
    let wraps = border == Border::Wrap && (low < 0.0 || high > end);
    if wraps || !(high - low).is_finite() { 0..extent } else { first as usize..extent.min(last as usize) }
}

impl Reader<'_> {
    /// Squares whose corner lies `shift` right of and below the pixel that `corner` gives.
    fn square(
        &self,
        corner: fn([i32; 2]) -> Call,
        shift: [i32; 2],
        side: usize,
        call: Option<Call>,
        others: &[Value],
    ) -> Result<Value> {
        let corner = corner([0, 1].map(|axis| shift[axis] - self.origin[axis]));
        let corner = apply(corner, &[&self.positions[0], &self.positions[1]])?;
        let sampler = Sampler { name: "sample", side, call, border: self.border };
        squares(self.source, sampler, &[&build::channels(&corner)?, others].concat())
    }

    /// The weighted sum of 4×4 pixels whose corner lies this far right of and below each position's pixel.
    fn four_by_four(&self, corner: [i32; 2], across: &[Value], down: &[Value]) -> Result<Value> {
        let call = with_type!(self.source.dtype, T in [u8, u16, i16, f32, f64] => {
            FourByFour::<T, <T as Lane>::Work>::with(())
        });
        self.square(Corner::with, corner, 4, Some(call), &[across, down].concat())
    }

    fn lanczos(&self) -> Result<Value> {
        let weights: Vec<[f64; 8]> = (0..STEPS).map(|step| lanczos_weights(step as f64 / STEPS as f64)).collect();
        let tables = (0..8).map(|tap| build::along(COLS, weights.iter().map(|weights| weights[tap] as f32).collect()));
        let (tables, mut weights): (Vec<Value>, _) = (tables.collect(), Vec::new());
        for position in self.positions {
            let step = apply(Step::with(()), &[position])?;
            weights.push(tables.iter().map(|table| look_up(&step, table)).collect::<Result<Vec<_>>>()?);
        }
        let quarters = [[0, 0], [4, 0], [0, 4], [4, 4]].map(|[right, down]: [usize; 2]| {
            self.four_by_four([right as i32 - 3, down as i32 - 3], &weights[0][right..][..4], &weights[1][down..][..4])
        });
        quarters.into_iter().reduce(|a, b| binary(Arithmetic::Add, &a?, &b?)).expect("there are four")
    }

    fn read(&self, interpolation: Interpolation) -> Result<Value> {
        let dtype = self.source.dtype;
        if matches!(interpolation, Interpolation::Nearest | Interpolation::NearestExact) {
            return self.square(Nearest::with, [0; 2], 1, None, &[]);
        }
        let tuned = if matches!(dtype, DType::U8 | DType::U16 | DType::I16) { dtype } else { work_type([dtype]) };
        let mut positions = self.positions.clone();
        if interpolation == Interpolation::Lanczos4
            || interpolation != Interpolation::Cubic && matches!(dtype, DType::I16 | DType::F64)
        {
            positions = [apply(InSteps::with(()), &[&positions[0]])?, apply(InSteps::with(()), &[&positions[1]])?];
        }
        let border = self.border.map_constant(|fill| dtype.nearest(fill));
        let reader = Reader { source: &convert(self.source, tuned)?, positions: &positions, border, ..*self };
        let weights = |axis: usize| build::channels(&apply(CubicWeights::with(()), &[&positions[axis]])?);
        let result = match interpolation {
            Interpolation::Cubic => reader.four_by_four([-1, -1], &weights(0)?, &weights(1)?)?,
            Interpolation::Lanczos4 => reader.lanczos()?,
            _ => {
                let call = with_type!(tuned, T in [u8, u16, i16, f32, f64] => Bilinear::<T>::with(()));
                reader.square(Corner::with, [0; 2], 2, Some(call), &positions)?
            }
        };
        convert(&result, dtype)
    }
}

/// Applies `call` to the 4×4 pixels around each [`limited`] position, row by row, and to the position itself.
pub(super) fn around(source: &Value, positions: &[Value; 2], border: Border, call: Call) -> Result<Value> {
    Reader { source, positions, border, origin: [0; 2] }.square(Corner::with, [-1; 2], 4, Some(call), positions)
}

/// The source at [`limited`] (x, y) positions, of one shape with one channel.
pub(super) fn sample(
    name: &str,
    source: &Value,
    positions: [Value; 2],
    reach: Reach,
    sampling: Sampling,
) -> Result<Value> {
    let (Sampling { interpolation, border, backdrop }, shape) = (sampling, Shape::from(source.dims));
    ensure!(shape.rows > 0 && shape.cols > 0, "{name}: a {shape} image has no pixels to read");
    let batch = build::common_dims(name, [source, &positions[0]].map(|value| [value.dims[BATCH], 1, 1, 1]))?[BATCH];
    let dims = with_extent(positions[0].dims, BATCH, batch);
    let positions = &[build::broadcast(&positions[0], dims)?, build::broadcast(&positions[1], dims)?];
    // Pending work is then only done where it is read.
    let [cols, rows] =
        [(COLS, reach[0]), (ROWS, reach[1])].map(|(axis, reach)| part_in_reach(reach, source.dims[axis], border));
    let first = |axis: usize, part: &Range<usize>| Axis { start: part.start as i32, ..Axis::along(axis) };
    let map = IndexMap::IDENTITY.with(ROWS, first(ROWS, &rows)).with(COLS, first(COLS, &cols));
    let source = &source.view(map, [shape.batch, rows.len(), cols.len(), shape.channels])?;
    let origin = [cols.start as i32, rows.start as i32];
    let Some(backdrop) = backdrop else {
        if let Border::Constant(colour) = border {
            build::colour(source.dims, source.dtype, colour.into())?;
        }
        return Reader { source, positions, border, origin }.read(interpolation);
    };
    let (backdrop, wanted) =
        (backdrop.value()?, (source.dtype, Shape::from(with_extent(dims, CHANNELS, shape.channels))));
    let given = (backdrop.dtype, Shape::from(backdrop.dims));
    ensure!(given == wanted, "{name}: the backdrop must be {} {}, not {} {}", wanted.0, wanted.1, given.0, given.1);
    if interpolation == Interpolation::Lanczos4 {
        // OpenCV blends nothing into this one.
        let call = Covered::with([shape.cols, shape.rows].map(|extent| extent as i32));
        let inside = Reader { source, positions, border: Border::Reflect101, origin }.read(interpolation)?;
        return build::select(&apply(call, &[&positions[0], &positions[1]])?, &inside, &backdrop);
    }
    // The backdrop takes the weight of the taps that fall outside.
    let work = work_type([source.dtype]);
    let zeros = build::broadcast(&build::constant([1; 4], work, 0.0.into())?, with_extent(source.dims, CHANNELS, 1))?;
    let outside =
        Reader { source: &zeros, positions, border: Border::Constant([1.0; 4]), origin }.read(interpolation)?;
    let inside =
        Reader { source: &convert(source, work)?, positions, border: Border::ZERO, origin }.read(interpolation)?;
    let call = with_type!(work, F in floats => Over::<F>::with(()));
    convert(&apply(call, &[&inside, &outside, &convert(&backdrop, work)?])?, source.dtype)
}

formula! {
    Covered[] "sample" cost 12 |[x, y]: [f32; 2], [cols, rows]: [i32; 2]| -> u8 {
        let (x, y) = (in_steps(x).floor().cast_inside::<i32>(), in_steps(y).floor().cast_inside::<i32>());
        (x.ge(0) & x.lt(cols) & y.ge(0) & y.lt(rows)).select(1u8, 0u8)
    }

    Over[F: Float] "sample" cost 3 |[inside, outside, backdrop]: [F; 3], (): ()| -> F {
        outside.eq(F::ZERO).select(inside, backdrop.fma(outside, inside))
    }
}
