//! Weighted sums along one axis and then the other, which every resize is made of.

use super::build::{Value, work_type};
use super::convert::convert;
use super::filter::resample;
use super::linear::WeightedSum;
use crate::DType;
use crate::dtype::with_type;
use crate::error::Result;
use crate::formula::Fold;
use crate::graph::Footprints;
use crate::lanes::{Float, Lane, Scalar, V};
use crate::memory::Buffer;
use crate::shape::{COLS, ROWS};
use std::sync::Arc;

/// How weights are stored: as floats, or as integers of a type with so many fraction bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Weights {
    Float(DType),
    Fixed(DType, u32),
}

/// The footprints of `extent` outputs. `footprint` gives each tap of an output its source position and its weight;
/// those positions lie within `taps` consecutive ones.
pub(super) fn tabulate(
    axis: usize,
    extent: usize,
    taps: usize,
    weights: Weights,
    footprint: impl Fn(usize, &mut [(usize, f64)]),
) -> Footprints {
    let (Weights::Float(dtype) | Weights::Fixed(dtype, _)) = weights;
    let one = if let Weights::Fixed(_, bits) = weights { f64::from(1u32 << bits) } else { 1.0 };
    with_type!(dtype, W in [u16, u32, f32, f64] => {
        let (mut positions, mut values) = (vec![0; taps * extent], vec![W::ZERO; taps * extent]);
        let mut own = vec![(0, 0.0); taps];
        for output in 0..extent {
            footprint(output, &mut own);
            for (tap, &(position, weight)) in own.iter().enumerate() {
                positions[tap * extent + output] = position as i32;
                values[tap * extent + output] = V::<Scalar, f64>(weight * one).saturate::<W>().0;
            }
        }
        Footprints::new("resize", axis, taps, positions, Some(Buffer::from_vec(values)))
    })
}

/// Gives the footprints along an axis, with weights stored in the given way.
pub(super) type FootprintsOf<'f> = &'f dyn Fn(usize, Weights) -> Arc<Footprints>;

/// Resamples with fold `A` and then `B`. Columns are the slower axis, so they should go where there are fewer rows.
pub(super) fn in_both_axes<A: Fold, B: Fold>(
    value: &Value,
    params: (A::Params, B::Params),
    fraction_bits: Option<u32>,
    columns_first: bool,
    footprints: FootprintsOf,
) -> Result<Value> {
    let stored_as = |dtype: DType| fraction_bits.map_or(Weights::Float(dtype), |bits| Weights::Fixed(dtype, bits));
    let (first, second, axes) = match columns_first {
        true => (A::with_varying_weights(params.0), B::with(params.1), [COLS, ROWS]),
        false => (A::with(params.0), B::with_varying_weights(params.1), [ROWS, COLS]),
    };
    [first, second].into_iter().zip(axes).try_fold(value.clone(), |value, (call, axis)| {
        let footprints = footprints(axis, stored_as(call.kernel.weight));
        resample(call, &value, footprints)
    })
}

/// Resamples both axes in floats, and rounds to the value's own type once.
pub(super) fn in_floats(value: &Value, rows_grow: bool, footprints: FootprintsOf) -> Result<Value> {
    fn run<T: Lane, F: Float>(value: &Value, rows_grow: bool, footprints: FootprintsOf) -> Result<Value> {
        let (input, zero) = (convert(value, T::DTYPE)?, F::of(-0.0));
        let result = in_both_axes::<WeightedSum<T, F, F>, WeightedSum<F, F, T>>(
            &input,
            (zero, zero),
            None,
            rows_grow,
            footprints,
        );
        convert(&result?, value.dtype)
    }
    match value.dtype {
        DType::U8 => run::<u8, f32>(value, rows_grow, footprints),
        DType::U16 => run::<u16, f32>(value, rows_grow, footprints),
        DType::I16 => run::<i16, f32>(value, rows_grow, footprints),
        dtype if work_type([dtype]) == DType::F32 => run::<f32, f32>(value, rows_grow, footprints),
        _ => run::<f64, f64>(value, rows_grow, footprints),
    }
}
