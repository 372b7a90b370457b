//! Lanes of one number each. Strip loops over them are left to the compiler's vectoriser.
#![allow(unsafe_code)]

use super::{Binary, Comparison, CpuLanes, Float, Lane, Lanes, Logic, Unary};

#[derive(Clone, Copy)]
pub(crate) struct Scalar;

impl Lanes for Scalar {
    type Value<T: Lane> = T;
    type Mask = bool;

    #[inline(always)]
    fn constant<T: Lane>(value: T) -> T {
        value
    }

    #[inline(always)]
    fn unary<T: Lane>(op: Unary, a: T) -> T {
        T::unary(op, a)
    }

    #[inline(always)]
    fn binary<T: Lane>(op: Binary, a: T, b: T) -> T {
        T::binary(op, a, b)
    }

    #[inline(always)]
    fn fma<T: Float>(a: T, b: T, c: T) -> T {
        T::fma(a, b, c)
    }

    #[inline(always)]
    fn compare<T: Lane>(op: Comparison, a: T, b: T) -> bool {
        match op {
            Comparison::Eq => a == b,
            Comparison::Ne => a != b,
            Comparison::Lt => a < b,
            Comparison::Le => a <= b,
        }
    }

    #[inline(always)]
    fn logic(op: Logic, a: bool, b: bool) -> bool {
        match op {
            Logic::And => a & b,
            Logic::Or => a | b,
            Logic::Xor => a ^ b,
        }
    }

    #[inline(always)]
    fn not(mask: bool) -> bool {
        !mask
    }

    #[inline(always)]
    fn select<T: Lane>(mask: bool, yes: T, no: T) -> T {
        std::hint::select_unpredictable(mask, yes, no)
    }

    #[inline(always)]
    fn cast<A: Lane, B: Lane>(a: A) -> B {
        // SAFETY: `convert.rs` is the only caller, and every float that it casts to an integer was clamped.
        unsafe { a.cast() }
    }

    #[inline(always)]
    fn reinterpret<A: Lane, B: Lane>(a: A) -> B {
        B::from_word(a.to_word())
    }
}

impl CpuLanes for Scalar {
    const COUNT: usize = 1;

    #[inline(always)]
    unsafe fn load<T: Lane>(from: *const T) -> T {
        // SAFETY: passed on from the caller.
        unsafe { from.read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store<T: Lane>(to: *mut T, value: T) {
        // SAFETY: passed on from the caller.
        unsafe { to.write_unaligned(value) }
    }
}
