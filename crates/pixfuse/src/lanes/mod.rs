//! The primitives that formulas are written over.
//!
//! A formula is a generic function of [`V`] values, and the lanes that it is given decide what it becomes:
//!
//! - [`Scalar`]: the body of a plain loop, which the compiler vectorises. That is best for short formulas.
//! - `Vector`: several SIMD registers in step, which hides the latency of long formulas and keeps a fold's state out of
//!   memory. [`Array`] stands in for it for folds of 64-bit types and at the baseline level.
//! - [`Text`]: a C function.
//!
//! Every primitive gives the same bits in all of them, unless its comment says otherwise.

mod array;
mod bundle;
mod convert;
#[cfg(target_arch = "x86_64")]
mod instructions;
pub(crate) mod math;
mod number;
mod scalar;
mod survey;
mod text;
#[cfg(target_arch = "x86_64")]
mod vector;

pub(crate) use array::Array;
pub(crate) use bundle::{Bundle, Of, Sink, Source};
pub(crate) use number::{Float, Lane};
pub(crate) use scalar::Scalar;
pub(crate) use survey::Survey;
pub(crate) use text::{F64_FUNCTION, Text, c_function, c_literal, c_type};

#[cfg(target_arch = "x86_64")]
pub(crate) use {
    array::each,
    instructions::{Instructions, same},
    vector::Vector,
};

use std::ops;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unary {
    Neg,
    Abs,
    Not,
    CountOnes,
    Sqrt,
    Rint,
    Floor,
    // The f64 maths library, whose last bits differ between devices.
    Sin,
    Cos,
}

/// Integer arithmetic wraps. Divisors must not be 0, nor -1 for a signed type, and shifts stay below the width.
/// A fold without 32-bit values shifts all its lanes alike: AVX2 has nothing else for narrow ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    /// `a < b ? a : b`
    Min,
    /// `a > b ? a : b`
    Max,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    /// For 8- and 16-bit types.
    SaturatingAdd,
    /// For 8- and 16-bit types.
    SaturatingSub,
    /// The upper half of a `u16` or `u32` product.
    MulHigh,
    // The f64 maths library again.
    Pow,
    Atan2,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Logic {
    And,
    Or,
    Xor,
}

/// A way to carry out primitives.
pub(crate) trait Lanes: Copy + 'static {
    type Value<T: Lane>: Copy;
    type Mask: Copy;

    fn constant<T: Lane>(value: T) -> Self::Value<T>;
    fn unary<T: Lane>(op: Unary, a: Self::Value<T>) -> Self::Value<T>;
    fn binary<T: Lane>(op: Binary, a: Self::Value<T>, b: Self::Value<T>) -> Self::Value<T>;
    fn fma<T: Float>(a: Self::Value<T>, b: Self::Value<T>, c: Self::Value<T>) -> Self::Value<T>;
    fn compare<T: Lane>(op: Comparison, a: Self::Value<T>, b: Self::Value<T>) -> Self::Mask;
    fn logic(op: Logic, a: Self::Mask, b: Self::Mask) -> Self::Mask;
    fn not(mask: Self::Mask) -> Self::Mask;
    fn select<T: Lane>(mask: Self::Mask, yes: Self::Value<T>, no: Self::Value<T>) -> Self::Value<T>;
    /// Integers wrap and floats round to nearest. A float must already be inside the range of an integer target.
    fn cast<A: Lane, B: Lane>(a: Self::Value<A>) -> Self::Value<B>;
    /// The same bits as another type of the same size.
    fn reinterpret<A: Lane, B: Lane>(a: Self::Value<A>) -> Self::Value<B>;

    /// A hint that a long chain of instructions goes through `value`, so that its registers should keep pace.
    #[inline(always)]
    fn in_step<T: Lane>(value: Self::Value<T>) -> Self::Value<T> {
        value
    }

    /// False only if no lane is set. A formula may then take a shorter way to the same bits.
    #[inline(always)]
    fn may_be(_: Self::Mask) -> bool {
        true
    }

    /// `a` limited to `low..=high`; NaN gives `low`. A zero equal to a limit may take either sign.
    #[inline(always)]
    fn clamp<T: Lane>(a: Self::Value<T>, low: Self::Value<T>, high: Self::Value<T>) -> Self::Value<T> {
        Self::binary(Binary::Min, Self::binary(Binary::Max, a, low), high)
    }

    /// `x` rounded and saturated; NaN gives 0.
    #[inline(always)]
    fn nearest_byte(x: V<Self, f32>) -> V<Self, u8> {
        x.round_small()
    }

    /// `x` less the nearest integer, for `x` in -126..=0.
    #[inline(always)]
    fn fraction(x: V<Self, f32>) -> V<Self, f32> {
        math::fraction(x)
    }

    /// `value` times 2 to the integer nearest `x`, for `x` in -126..=0 and a normal result.
    #[inline(always)]
    fn times_power_of_two(value: V<Self, f32>, x: V<Self, f32>) -> V<Self, f32> {
        math::times_power_of_two(value, x)
    }

    /// `value` near 1 times 2 to the whole `exponent` in -160..=130, rounded once.
    #[inline(always)]
    fn scaled(value: V<Self, f32>, exponent: V<Self, f32>) -> V<Self, f32> {
        math::scaled(value, exponent)
    }

    /// `finite` where `x` is positive and finite, and elsewhere the logarithm of `x`.
    #[inline(always)]
    fn with_special_logarithms(x: V<Self, f32>, finite: V<Self, f32>) -> V<Self, f32> {
        math::with_special_logarithms(x, finite)
    }

    /// 2^x for x <= 0, to a relative error of about 1e-4 (`fine`: 3e-7). Devices may differ within that.
    #[inline(always)]
    fn exp2_weight(x: V<Self, f32>, fine: bool) -> V<Self, f32> {
        math::exp2_weight(x, fine)
    }
}

/// Lanes that the CPU runs.
#[allow(unsafe_code)]
pub(crate) trait CpuLanes: Lanes {
    const COUNT: usize;

    /// # Safety
    /// There are `COUNT` elements at `from`, at any alignment.
    unsafe fn load<T: Lane>(from: *const T) -> Self::Value<T>;
    /// # Safety
    /// There is room for `COUNT` elements at `to`, at any alignment.
    unsafe fn store<T: Lane>(to: *mut T, value: Self::Value<T>);
}

/// A value of element type `T` inside a formula.
#[derive(Clone, Copy)]
pub(crate) struct V<L: Lanes, T: Lane>(pub L::Value<T>);

/// A condition inside a formula.
#[derive(Clone, Copy)]
pub(crate) struct Mask<L: Lanes>(L::Mask);

/// A value or a constant, so that formulas can write `x * 0.5`.
pub(crate) trait Operand<L: Lanes, T: Lane>: Copy {
    fn value(self) -> V<L, T>;
}

impl<L: Lanes, T: Lane> Operand<L, T> for V<L, T> {
    #[inline(always)]
    fn value(self) -> V<L, T> {
        self
    }
}

impl<L: Lanes, T: Lane> Operand<L, T> for T {
    #[inline(always)]
    fn value(self) -> V<L, T> {
        V(L::constant(self))
    }
}

macro_rules! unary_methods {
    ($($name:ident $op:ident),*) => {$(
        #[inline(always)]
        pub fn $name(self) -> Self {
            V(L::unary(Unary::$op, self.0))
        }
    )*};
}

macro_rules! binary_methods {
    ($($name:ident $op:ident),*) => {$(
        #[inline(always)]
        pub fn $name(self, other: impl Operand<L, T>) -> Self {
            V(L::binary(Binary::$op, self.0, other.value().0))
        }
    )*};
}

macro_rules! comparison_methods {
    ($($name:ident $op:ident),*) => {$(
        #[inline(always)]
        pub fn $name(self, other: impl Operand<L, T>) -> Mask<L> {
            Mask(L::compare::<T>(Comparison::$op, self.0, other.value().0))
        }
    )*};
}

impl<L: Lanes, T: Lane> V<L, T> {
    unary_methods!(abs Abs, count_ones CountOnes);
    binary_methods!(min Min, max Max, mul_high MulHigh);
    comparison_methods!(eq Eq, ne Ne, lt Lt, le Le);

    #[inline(always)]
    pub fn new(constant: T) -> Self {
        constant.value()
    }

    #[inline(always)]
    pub fn gt(self, other: impl Operand<L, T>) -> Mask<L> {
        other.value().lt(self)
    }

    #[inline(always)]
    pub fn ge(self, other: impl Operand<L, T>) -> Mask<L> {
        other.value().le(self)
    }

    /// See [`Lanes::in_step`].
    #[inline(always)]
    pub fn in_step(self) -> Self {
        V(L::in_step::<T>(self.0))
    }

    #[inline(always)]
    pub fn is_nan(self) -> Mask<L> {
        self.ne(self)
    }

    #[inline(always)]
    pub fn clamp(self, low: impl Operand<L, T>, high: impl Operand<L, T>) -> Self {
        V(L::clamp::<T>(self.0, low.value().0, high.value().0))
    }

    #[inline(always)]
    pub fn reinterpret<B: Lane>(self) -> V<L, B> {
        V(L::reinterpret::<T, B>(self.0))
    }
}

impl<L: Lanes, T: Float> V<L, T> {
    unary_methods!(sqrt Sqrt, rint Rint, floor Floor);

    /// `self * factor + addend`, rounded once on every device.
    #[inline(always)]
    pub fn fma(self, factor: impl Operand<L, T>, addend: impl Operand<L, T>) -> Self {
        V(L::fma::<T>(self.0, factor.value().0, addend.value().0))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<L: Lanes, T: Lane, R: Operand<L, T>> ops::$trait<R> for V<L, T> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: R) -> Self {
                V(L::binary(Binary::$op, self.0, other.value().0))
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Rem rem Rem);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor, Shl shl Shl, Shr shr Shr);

impl<L: Lanes, T: Lane> ops::Neg for V<L, T> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        V(L::unary(Unary::Neg, self.0))
    }
}

impl<L: Lanes, T: Lane> ops::Not for V<L, T> {
    type Output = Self;
    #[inline(always)]
    fn not(self) -> Self {
        V(L::unary(Unary::Not, self.0))
    }
}

impl<L: Lanes> Mask<L> {
    /// See [`Lanes::may_be`].
    #[inline(always)]
    pub fn may_be(self) -> bool {
        L::may_be(self.0)
    }

    #[inline(always)]
    pub fn select<T: Lane>(self, yes: impl Operand<L, T>, no: impl Operand<L, T>) -> V<L, T> {
        V(L::select(self.0, yes.value().0, no.value().0))
    }
}

macro_rules! mask_operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<L: Lanes> ops::$trait for Mask<L> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Mask(L::logic(Logic::$op, self.0, other.0))
            }
        }
    )*};
}
mask_operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl<L: Lanes> ops::Not for Mask<L> {
    type Output = Self;
    #[inline(always)]
    fn not(self) -> Self {
        Mask(L::not(self.0))
    }
}
