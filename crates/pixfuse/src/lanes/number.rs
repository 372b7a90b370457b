//! The Rust number types that lanes hold, and the primitives on one number of each.
#![allow(unsafe_code)]

use super::{Binary, Unary};
use crate::Element;
use std::fmt::Debug;

/// A type that a lane can hold.
pub(crate) trait Lane: Element + Default + PartialOrd + Debug {
    const ZERO: Self;
    const ONE: Self;
    /// Minus infinity for floats.
    const MIN: Self;
    /// Infinity for floats.
    const MAX: Self;
    const IS_FLOAT: bool = Self::DTYPE.is_float();
    const IS_SIGNED: bool = !matches!(Self::DTYPE.integer_range(), Some((0, _)));

    /// The float type in which scaled arithmetic is done; see [`crate::DType::work`].
    type Work: Float;
    /// An integer type of the same size.
    type Bits: Lane;

    fn unary(op: Unary, a: Self) -> Self;
    fn binary(op: Binary, a: Self, b: Self) -> Self;

    /// Wraps to an integer type, or rounds to a float type.
    fn from_i64(value: i64) -> Self;
    /// # Safety
    /// For an integer type, `value` must be inside its range.
    unsafe fn from_f32(value: f32) -> Self;
    /// # Safety
    /// As for `from_f32`.
    unsafe fn from_f64(value: f64) -> Self;
    /// # Safety
    /// A float must be inside the range of an integer `B`.
    unsafe fn cast<B: Lane>(self) -> B;

    /// The bits, sign-extended for signed integers.
    fn to_word(self) -> u64;
    fn from_word(word: u64) -> Self;
}

pub(crate) trait Float: Lane {
    /// 1.5 times the power of two at which floats step by 1: adding it rounds, and leaves the integer in the low bits.
    const ROUNDER: Self;

    fn of(value: f64) -> Self;
    fn fma(a: Self, b: Self, c: Self) -> Self;
}

macro_rules! integer_lanes {
    ($($t:ty, $work:ty;)*) => {$(
        impl Lane for $t {
            const ZERO: $t = 0;
            const ONE: $t = 1;
            const MIN: $t = <$t>::MIN;
            const MAX: $t = <$t>::MAX;
            type Work = $work;
            type Bits = $t;

            #[inline(always)]
            fn unary(op: Unary, a: $t) -> $t {
                match op {
                    Unary::Neg => a.wrapping_neg(),
                    Unary::Abs => if a < Self::ZERO { a.wrapping_neg() } else { a },
                    Unary::Not => !a,
                    Unary::CountOnes => a.count_ones() as $t,
                    _ => unreachable!("a float primitive on integers"),
                }
            }

            #[inline(always)]
            fn binary(op: Binary, a: $t, b: $t) -> $t {
                match op {
                    Binary::Add => a.wrapping_add(b),
                    Binary::Sub => a.wrapping_sub(b),
                    Binary::Mul => a.wrapping_mul(b),
                    Binary::Div => a.checked_div(b).unwrap_or(0),
                    Binary::Rem => a.checked_rem(b).unwrap_or(0),
                    Binary::Min => if a < b { a } else { b },
                    Binary::Max => if a > b { a } else { b },
                    Binary::And => a & b,
                    Binary::Or => a | b,
                    Binary::Xor => a ^ b,
                    Binary::Shl => a.wrapping_shl(b as u32),
                    Binary::Shr => a.wrapping_shr(b as u32),
                    Binary::SaturatingAdd => a.saturating_add(b),
                    Binary::SaturatingSub => a.saturating_sub(b),
                    Binary::MulHigh => ((a as u64).wrapping_mul(b as u64) >> <$t>::BITS.min(32)) as $t,
                    Binary::Pow | Binary::Atan2 => unreachable!("a float primitive on integers"),
                }
            }

            #[inline(always)]
            fn from_i64(value: i64) -> $t {
                value as $t
            }

            #[inline(always)]
            unsafe fn from_f32(value: f32) -> $t {
                // SAFETY: the caller keeps the value in range. A checked cast does not vectorise.
                unsafe { value.to_int_unchecked() }
            }

            #[inline(always)]
            unsafe fn from_f64(value: f64) -> $t {
                // SAFETY: as above.
                unsafe { value.to_int_unchecked() }
            }

            #[inline(always)]
            unsafe fn cast<B: Lane>(self) -> B {
                B::from_i64(self as i64)
            }

            #[inline(always)]
            fn to_word(self) -> u64 {
                self as u64
            }

            #[inline(always)]
            fn from_word(word: u64) -> $t {
                word as $t
            }
        }
    )*};
}
integer_lanes!(u8, f32; i8, f32; u16, f32; i16, f32; u32, f64; i32, f64; i64, f64;);

macro_rules! float_lanes {
    ($($t:ty, $bits:ty, $from:ident;)*) => {$(
        impl Lane for $t {
            const ZERO: $t = 0.0;
            const ONE: $t = 1.0;
            const MIN: $t = <$t>::NEG_INFINITY;
            const MAX: $t = <$t>::INFINITY;
            type Work = $t;
            type Bits = $bits;

            #[inline(always)]
            fn unary(op: Unary, a: $t) -> $t {
                match op {
                    Unary::Neg => -a,
                    Unary::Abs => a.abs(),
                    Unary::Sqrt => a.sqrt(),
                    Unary::Rint => a.round_ties_even(),
                    Unary::Floor => a.floor(),

                    Unary::Sin => a.sin(),
                    Unary::Cos => a.cos(),
                    Unary::Not | Unary::CountOnes => unreachable!("an integer primitive on floats"),
                }
            }

            #[inline(always)]
            fn binary(op: Binary, a: $t, b: $t) -> $t {
                match op {
                    Binary::Add => a + b,
                    Binary::Sub => a - b,
                    Binary::Mul => a * b,
                    Binary::Div => a / b,
                    Binary::Rem => a % b,
                    Binary::Min => if a < b { a } else { b },
                    Binary::Max => if a > b { a } else { b },
                    Binary::Pow => a.powf(b),
                    Binary::Atan2 => a.atan2(b),
                    _ => unreachable!("an integer primitive on floats"),
                }
            }

            #[inline(always)]
            fn from_i64(value: i64) -> $t {
                value as $t
            }

            #[inline(always)]
            unsafe fn from_f32(value: f32) -> $t {
                value as $t
            }

            #[inline(always)]
            unsafe fn from_f64(value: f64) -> $t {
                value as $t
            }

            #[inline(always)]
            unsafe fn cast<B: Lane>(self) -> B {
                // SAFETY: the caller's promise is the one `$from` asks for.
                unsafe { B::$from(self) }
            }

            #[inline(always)]
            fn to_word(self) -> u64 {
                self.to_bits() as u64
            }

            #[inline(always)]
            fn from_word(word: u64) -> $t {
                <$t>::from_bits(word as _)
            }
        }

        impl Float for $t {
            const ROUNDER: $t = (3u64 << (<$t>::MANTISSA_DIGITS - 2)) as $t;

            #[inline(always)]
            fn of(value: f64) -> $t {
                value as $t
            }

            #[inline(always)]
            fn fma(a: $t, b: $t, c: $t) -> $t {
                a.mul_add(b, c)
            }
        }
    )*};
}
float_lanes!(f32, i32, from_f32; f64, i64, from_f64;);
