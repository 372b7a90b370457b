//! Weighted sums over taps, which linear filters and resamplers are made of.

use crate::formula::Fold;
use crate::lanes::{Float, Lane, Lanes, V};
use std::marker::PhantomData;

/// A sum in the float type `F`, which starts from its parameter and is rounded and saturated at the end.
pub(super) struct WeightedSum<T, F, Out>(PhantomData<(T, F, Out)>);

impl<T: Lane, F: Float, Out: Lane> Fold for WeightedSum<T, F, Out> {
    const NAME: &'static str = "convolve";
    const COST: u32 = 2;
    const IS_TUNED: bool = T::IS_FLOAT && Out::IS_FLOAT;
    type In = T;
    type Weight = F;
    type Params = F;
    type State = F;
    type Out = Out;

    #[inline(always)]
    fn start<L: Lanes>(offset: V<L, F>) -> V<L, F> {
        offset
    }

    #[inline(always)]
    fn tap<L: Lanes>(sum: V<L, F>, _: V<L, T>, value: V<L, T>, weight: V<L, F>, _: V<L, F>) -> V<L, F> {
        value.cast::<F>().fma(weight, sum)
    }

    #[inline(always)]
    fn finish<L: Lanes>(sum: V<L, F>, _: V<L, T>, _: V<L, F>) -> V<L, Out> {
        sum.saturate()
    }
}

/// An exact sum in the integer type `W`, with `SHIFT` fraction bits that are rounded off at the end, halves up.
/// The weights must keep the sum inside `W` and the result inside `Out`.
pub(super) struct FixedPointSum<T, W, Out, const SHIFT: u32>(PhantomData<(T, W, Out)>);

impl<T: Lane, W: Lane, Out: Lane, const SHIFT: u32> Fold for FixedPointSum<T, W, Out, SHIFT> {
    const NAME: &'static str = "convolve";
    const COST: u32 = 2;
    const IS_TUNED: bool = size_of::<W>() == 2;
    type In = T;
    type Weight = W;
    type Params = ();
    type State = W;
    type Out = Out;

    #[inline(always)]
    fn start<L: Lanes>(_: ()) -> V<L, W> {
        V::new(W::from_i64((1 << SHIFT) >> 1))
    }

    #[inline(always)]
    fn tap<L: Lanes>(sum: V<L, W>, _: V<L, T>, value: V<L, T>, weight: V<L, W>, _: ()) -> V<L, W> {
        sum + value.cast::<W>() * weight
    }

    #[inline(always)]
    fn finish<L: Lanes>(sum: V<L, W>, _: V<L, T>, _: ()) -> V<L, Out> {
        (sum >> W::from_i64(SHIFT.into())).cast()
    }
}

/// As [`FixedPointSum`] with 32 fraction bits, half in the values and half in weights that add up to one. The upper and
/// the lower halves of the values have a sum each, as 64-bit lanes are several times slower.
pub(super) struct SplitSum;

impl Fold for SplitSum {
    const NAME: &'static str = "convolve";
    const COST: u32 = 6;
    type In = u32;
    type Weight = u32;
    type Params = ();
    type State = [u32; 2];
    type Out = u16;

    #[inline(always)]
    fn start<L: Lanes>(_: ()) -> [V<L, u32>; 2] {
        [V::new(1 << 15), V::new(0)]
    }

    #[inline(always)]
    fn tap<L: Lanes>(
        [upper, lower]: [V<L, u32>; 2],
        _: V<L, u32>,
        value: V<L, u32>,
        weight: V<L, u32>,
        _: (),
    ) -> [V<L, u32>; 2] {
        [upper + (value >> 16) * weight, lower + (value & 0xffff) * weight]
    }

    #[inline(always)]
    fn finish<L: Lanes>([upper, lower]: [V<L, u32>; 2], _: V<L, u32>, _: ()) -> V<L, u16> {
        ((upper + (lower >> 16)) >> 16).cast()
    }
}

/// A sum of bytes, or of 16-bit values with eight fraction bits, under weights with sixteen. Each product is cut to
/// eight fraction bits, which keeps all the work in 16-bit lanes. It starts from its parameter.
pub(super) struct FractionSum<T, Out>(PhantomData<(T, Out)>);

impl<T: Lane, Out: Lane> Fold for FractionSum<T, Out> {
    const NAME: &'static str = "convolve";
    const COST: u32 = 1;
    const IS_TUNED: bool = true;
    type In = T;
    type Weight = u16;
    type Params = u16;
    type State = u16;
    type Out = Out;

    #[inline(always)]
    fn start<L: Lanes>(offset: V<L, u16>) -> V<L, u16> {
        offset
    }

    #[inline(always)]
    fn tap<L: Lanes>(sum: V<L, u16>, _: V<L, T>, value: V<L, T>, weight: V<L, u16>, _: V<L, u16>) -> V<L, u16> {
        sum + (value.cast::<u16>() << (16 - 8 * size_of::<T>() as u16)).mul_high(weight)
    }

    #[inline(always)]
    fn finish<L: Lanes>(sum: V<L, u16>, _: V<L, T>, _: V<L, u16>) -> V<L, Out> {
        (sum >> (16 - 8 * size_of::<Out>() as u16)).cast()
    }
}

/// The sum of columns 2x and 2x + 1, counted from any first one. It takes no other footprints, so the CPU can ignore them.
pub(crate) struct PairSum;

impl Fold for PairSum {
    const NAME: &'static str = "convolve";
    const COST: u32 = 1;
    type In = u8;
    type Weight = u16;
    type Params = ();
    type State = u16;
    type Out = u16;

    #[inline(always)]
    fn start<L: Lanes>(_: ()) -> V<L, u16> {
        V::new(0)
    }

    #[inline(always)]
    fn tap<L: Lanes>(sum: V<L, u16>, _: V<L, u8>, value: V<L, u8>, _: V<L, u16>, _: ()) -> V<L, u16> {
        sum + value.cast::<u16>()
    }

    #[inline(always)]
    fn finish<L: Lanes>(sum: V<L, u16>, _: V<L, u8>, _: ()) -> V<L, u16> {
        sum
    }
}
