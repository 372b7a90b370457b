//! Affine warps that neither turn nor shear, which treat each axis by itself and so need no reads at scattered places.

use super::build::{self, Value};
use super::layout::extended;
use super::matrices::Affine;
use super::resampling::{in_both_axes, tabulate};
use super::sampling::limited;
use super::warp::Warp;
use crate::dtype::with_type;
use crate::error::Result;
use crate::formula::Fold;
use crate::graph::Footprints;
use crate::lanes::{Lane, Lanes, Scalar, V};
use crate::shape::{COLS, MAX_LISTED, ROWS};
use crate::{Border, DType, Interpolation};
use std::marker::PhantomData;

/// Fewer rows do not repay the tables for the columns.
const MIN_ROWS: usize = 32;

/// Goes from its first tap, whose weight is negative, so far towards its second. Along the columns and then the rows,
/// that is the arithmetic of any other linear warp.
struct Between<T, Out>(PhantomData<(T, Out)>);

impl<T: Lane, Out: Lane> Fold for Between<T, Out> {
    const NAME: &'static str = "warp_affine";
    const COST: u32 = 3;
    const TAPS: Option<usize> = Some(2);
    type In = T;
    type Weight = f32;
    type Params = ();
    type State = f32;
    type Out = Out;

    #[inline(always)]
    fn start<L: Lanes>(_: ()) -> V<L, f32> {
        V::new(0.0)
    }

    #[inline(always)]
    fn tap<L: Lanes>(first: V<L, f32>, _: V<L, T>, value: V<L, T>, weight: V<L, f32>, _: ()) -> V<L, f32> {
        let value = value.cast::<f32>();
        weight.lt(0.0).select(value, (value - first).fma(weight, first))
    }

    #[inline(always)]
    fn finish<L: Lanes>(value: V<L, f32>, _: V<L, T>, _: ()) -> V<L, Out> {
        value.saturate()
    }
}

/// Where the outputs along an axis lie in the source.
#[derive(Clone, Copy)]
struct Line {
    first: f64,
    step: f64,
    count: usize,
}

impl Line {
    fn at(self, output: usize) -> f32 {
        limited::<Scalar>(V((output as f32).mul_add(self.step as f32, self.first as f32))).0
    }

    fn is_whole_shift(self) -> bool {
        self.step == 1.0 && self.first.fract() == 0.0 && self.first.abs() <= MAX_LISTED as f64
    }

    fn stays_inside(self, extent: usize) -> bool {
        [0, self.count - 1].iter().all(|&end| (0.0..(extent - 1) as f64).contains(&self.at(end).into()))
    }
}

/// The warp by a matrix that takes the result's positions to the source's, if it is of a kind that is handled here.
pub(super) fn upright_warp(source: &Value, matrices: &[Affine], options: Warp) -> Result<Option<Value>> {
    let &[[across, 0.0, left, 0.0, down, top]] = matrices else { return Ok(None) };
    let lines = [
        Line { first: top, step: down, count: options.size[1] },
        Line { first: left, step: across, count: options.size[0] },
    ];
    let is_listed =
        |line: &Line| (1..=MAX_LISTED).contains(&line.count) && (line.first as f32 + line.step as f32).is_finite();
    let (sampling, is_huge) = (options.sampling, source.dims[ROWS].max(source.dims[COLS]) >= MAX_LISTED);
    // Work in pieces refuses a warp whatever its matrix.
    if !lines.iter().all(is_listed)
        || sampling.backdrop.is_some()
        || source.bytes() == 0
        || is_huge
        || source.is_unbound
    {
        return Ok(None);
    }
    if lines.iter().all(|line| line.is_whole_shift()) {
        let reach = lines.map(|line| line.first as isize..line.first as isize + line.count as isize);
        return extended(source, reach, sampling.border).map(Some);
    }
    // A resampler's taps have to be neighbours, which they are not where the image wraps.
    let suits = sampling.interpolation == Interpolation::Linear
        && sampling.border != Border::Wrap
        && matches!(source.dtype, DType::U8 | DType::U16 | DType::F32)
        && lines[0].count >= MIN_ROWS
        && build::is_on_cpu(source);
    suits.then(|| blended(source, lines, sampling.border)).transpose()
}

fn blended(source: &Value, lines: [Line; 2], border: Border) -> Result<Value> {
    // One pixel of a constant border stands for all of it.
    let is_constant = matches!(border, Border::Constant(_));
    let margins =
        [ROWS, COLS].map(|axis| isize::from(is_constant && !lines[axis - ROWS].stays_inside(source.dims[axis])));
    let reach = [ROWS, COLS].map(|axis| -margins[axis - ROWS]..source.dims[axis] as isize + margins[axis - ROWS]);
    let (source, border) = (extended(source, reach, border)?, if is_constant { Border::Replicate } else { border });
    let footprints = |axis: usize, weights| {
        let (line, margin, extent) = (lines[axis - ROWS], margins[axis - ROWS], source.dims[axis] as isize);
        let footprint = |output: usize, taps: &mut [(usize, f64)]| {
            let position = line.at(output);
            let place = |tap: isize| {
                border.index(position.floor() as isize + margin + tap, extent).expect("it is not constant") as usize
            };
            taps.copy_from_slice(&[(place(0), -1.0), (place(1), (position - position.floor()).into())]);
        };
        let key = (
            axis,
            [line.first, line.step].map(f64::to_bits),
            line.count,
            margin,
            extent,
            std::mem::discriminant(&border),
        );
        Footprints::remembered("warp_affine", key, || Footprints {
            name: "warp_affine",
            ..tabulate(axis, line.count, 2, weights, footprint)
        })
    };
    with_type!(source.dtype, T in [u8, u16, f32] => {
        in_both_axes::<Between<T, f32>, Between<f32, T>>(&source, ((), ()), None, true, &footprints)
    })
}
