//! Lanes that are plain arrays, one [`Scalar`] each, for the compiler to pack into whatever vectors there are.
#![allow(unsafe_code)]

use super::{Binary, Comparison, CpuLanes, Float, Lane, Lanes, Logic, Scalar, Unary};

const COUNT: usize = 16;

#[derive(Clone, Copy)]
pub(crate) struct Array;

/// An array of `$value` for each `$lane`. Unlike `array::from_fn`, it is always inlined.
macro_rules! each {
    ($count:expr, $lane:ident => $value:expr) => {{
        let $lane = 0;
        let mut all = [$value; $count];
        #[allow(clippy::needless_range_loop)]
        for $lane in 1..$count {
            all[$lane] = $value;
        }
        all
    }};
}
#[cfg(target_arch = "x86_64")]
pub(crate) use each;

impl Lanes for Array {
    type Value<T: Lane> = [T; COUNT];
    type Mask = [bool; COUNT];

    #[inline(always)]
    fn constant<T: Lane>(value: T) -> [T; COUNT] {
        [value; COUNT]
    }

    #[inline(always)]
    fn unary<T: Lane>(op: Unary, a: [T; COUNT]) -> [T; COUNT] {
        each!(COUNT, i => T::unary(op, a[i]))
    }

    #[inline(always)]
    fn binary<T: Lane>(op: Binary, a: [T; COUNT], b: [T; COUNT]) -> [T; COUNT] {
        each!(COUNT, i => T::binary(op, a[i], b[i]))
    }

    #[inline(always)]
    fn fma<T: Float>(a: [T; COUNT], b: [T; COUNT], c: [T; COUNT]) -> [T; COUNT] {
        each!(COUNT, i => T::fma(a[i], b[i], c[i]))
    }

    #[inline(always)]
    fn compare<T: Lane>(op: Comparison, a: [T; COUNT], b: [T; COUNT]) -> Self::Mask {
        each!(COUNT, i => Scalar::compare(op, a[i], b[i]))
    }

    #[inline(always)]
    fn logic(op: Logic, a: Self::Mask, b: Self::Mask) -> Self::Mask {
        each!(COUNT, i => Scalar::logic(op, a[i], b[i]))
    }

    #[inline(always)]
    fn not(mask: Self::Mask) -> Self::Mask {
        each!(COUNT, i => !mask[i])
    }

    #[inline(always)]
    fn select<T: Lane>(mask: Self::Mask, yes: [T; COUNT], no: [T; COUNT]) -> [T; COUNT] {
        each!(COUNT, i => Scalar::select(mask[i], yes[i], no[i]))
    }

    #[inline(always)]
    fn cast<A: Lane, B: Lane>(a: [A; COUNT]) -> [B; COUNT] {
        each!(COUNT, i => Scalar::cast::<A, B>(a[i]))
    }

    #[inline(always)]
    fn reinterpret<A: Lane, B: Lane>(a: [A; COUNT]) -> [B; COUNT] {
        each!(COUNT, i => Scalar::reinterpret::<A, B>(a[i]))
    }
}

impl CpuLanes for Array {
    const COUNT: usize = COUNT;

    #[inline(always)]
    unsafe fn load<T: Lane>(from: *const T) -> [T; COUNT] {
        // SAFETY: passed on from the caller.
        unsafe { from.cast::<[T; COUNT]>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store<T: Lane>(to: *mut T, value: [T; COUNT]) {
        // SAFETY: passed on from the caller.
        unsafe { to.cast::<[T; COUNT]>().write_unaligned(value) }
    }
}
