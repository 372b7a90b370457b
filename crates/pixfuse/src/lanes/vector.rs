//! Lanes in `K` SIMD registers of elements `W`. A narrower integer is held sign- or zero-extended.
#![allow(unsafe_code)]

use super::array::each;
use super::instructions::{Instructions, same};
use super::{Binary, Comparison, CpuLanes, Float, Lane, Lanes, Logic, Scalar, Unary, V};
use crate::DType;
use fearless_simd::{Simd, SimdIntElement, prelude::*};
use std::arch::x86_64::*;
use std::marker::PhantomData;

/// Evaluates `$body` with `$R` the register of the float type `$T`.
macro_rules! in_floats {
    ($T:ty, $R:ident => $body:expr) => {
        if const { size_of::<$T>() == 8 } {
            type $R<S> = <S as Simd>::f64s;
            same($body)
        } else {
            type $R<S> = <S as Simd>::f32s;
            same($body)
        }
    };
}

#[derive(Clone, Copy)]
pub(crate) struct Vector<S, W, const K: usize>(PhantomData<(S, W)>);

type Register<S, W> = <W as SimdIntElement>::Native<S>;
type RegisterMask<S, W> = <Register<S, W> as SimdBase<S>>::Mask;

impl<S: Instructions, W: SimdIntElement + Lane, const K: usize> Vector<S, W, K> {
    #[inline(always)]
    fn splat<T: Lane>(value: T) -> Register<S, W> {
        Register::<S, W>::splat(S::proof(), W::from_word(value.to_word()))
    }

    /// Restores the extension of a `T` after arithmetic that may have left its range.
    #[inline(always)]
    fn wrap<T: Lane>(a: Register<S, W>) -> Register<S, W> {
        let spare = 8 * size_of::<W>().saturating_sub(size_of::<T>()) as u32;
        match T::IS_SIGNED {
            _ if spare == 0 => a,
            true => same((a << spare).cast_signed() >> spare),
            false => a & Self::splat(T::MAX),
        }
    }

    /// The primitives that have no instruction, one lane at a time.
    #[inline(always)]
    fn by_lane<T: Lane>(mut a: Register<S, W>, b: Register<S, W>, op: impl Fn(T, T) -> T) -> Register<S, W> {
        for (a, b) in a.as_mut_slice().iter_mut().zip(b.as_slice()) {
            *a = W::from_word(op(T::from_word(a.to_word()), T::from_word(b.to_word())).to_word());
        }
        a
    }

    #[inline(always)]
    fn unary_one<T: Lane>(op: Unary, a: Register<S, W>) -> Register<S, W> {
        match (op, T::IS_FLOAT) {
            (Unary::Neg, true) => in_floats!(T, R => -same::<_, R<S>>(a)),
            (Unary::Abs, true) => in_floats!(T, R => same::<_, R<S>>(a).abs()),
            (Unary::Sqrt, _) => in_floats!(T, R => same::<_, R<S>>(a).sqrt()),
            (Unary::Rint, _) => in_floats!(T, R => same::<_, R<S>>(a).round_ties_even()),
            (Unary::Floor, _) => in_floats!(T, R => same::<_, R<S>>(a).floor()),
            (Unary::Neg, false) => Self::wrap::<T>(Self::splat(0u8) - a),
            (Unary::Abs, false) if T::IS_SIGNED => Self::wrap::<T>(same(a.cast_signed().abs())),
            (Unary::CountOnes, _) if size_of::<T>() == size_of::<W>() => a.count_ones(),
            (Unary::Not, _) => Self::wrap::<T>(!a),
            _ => Self::by_lane(a, a, |a, _| T::unary(op, a)),
        }
    }

    #[inline(always)]
    fn float_binary<T: Lane>(op: Binary, a: Register<S, W>, b: Register<S, W>) -> Register<S, W> {
        in_floats!(T, R => {
            let (x, y): (R<S>, R<S>) = (same(a), same(b));
            match op {
                Binary::Add => x + y,
                Binary::Sub => x - y,
                Binary::Mul => x * y,
                Binary::Div => x / y,
                // On x86 these give the second operand for a NaN or equal zeros, as the primitives do.
                Binary::Min => x.min(y),
                Binary::Max => x.max(y),
                _ => same(Self::by_lane(a, b, |a, b| T::binary(op, a, b))),
            }
        })
    }

    #[inline(always)]
    fn integer_binary<T: Lane>(op: Binary, a: Register<S, W>, b: Register<S, W>) -> Register<S, W> {
        let (is_narrow, shift) = (size_of::<W>() < 4, b.as_slice()[0].to_word() as u32);
        match (op, T::IS_SIGNED) {
            (Binary::Shl, _) if is_narrow => Self::wrap::<T>(a << shift),
            (Binary::Shr, false) if is_narrow => a >> shift,
            (Binary::Shr, true) if is_narrow => same(a.cast_signed() >> shift),
            (Binary::Add, _) => Self::wrap::<T>(a + b),
            (Binary::Sub, _) => Self::wrap::<T>(a - b),
            (Binary::Mul, _) => Self::wrap::<T>(a * b),
            (Binary::And, _) => a & b,
            (Binary::Or, _) => a | b,
            (Binary::Xor, _) => a ^ b,
            (Binary::Shl, _) => Self::wrap::<T>(a << b),
            (Binary::Shr, false) => a >> b,
            (Binary::Min, false) => a.min(b),
            (Binary::Max, false) => a.max(b),
            (Binary::Shr, true) => same(a.cast_signed() >> b.cast_signed()),
            (Binary::Min, true) => same(a.cast_signed().min(b.cast_signed())),
            (Binary::Max, true) => same(a.cast_signed().max(b.cast_signed())),
            (Binary::SaturatingAdd, false) if size_of::<T>() == size_of::<W>() => a.saturating_add(b),
            (Binary::SaturatingAdd, false) => (a + b).min(Self::splat(T::MAX)),
            (Binary::MulHigh, _) if size_of::<T>() == 2 => same(S::mul_high_halves(same(a), same(b))),
            (Binary::MulHigh, _) => same(S::mul_high(same(a), same(b))),
            _ => Self::by_lane(a, b, |a, b| T::binary(op, a, b)),
        }
    }

    #[inline(always)]
    fn cast_one<A: Lane, B: Lane>(a: Register<S, W>) -> Register<S, W> {
        match (A::DTYPE, B::DTYPE) {
            _ if const { A::DTYPE as u8 == B::DTYPE as u8 } => a,
            (DType::F64, _) | (_, DType::F64) => {
                Self::by_lane(a, a, |a: B, _| Scalar::cast::<A, B>(A::from_word(a.to_word())))
            }
            (DType::U32, DType::F32) => same(S::f32s::float_from(same::<_, S::u32s>(a))),
            (_, DType::F32) => same(S::f32s::float_from(same::<_, S::i32s>(a))),
            (DType::F32, DType::U32) => same(S::u32s::truncate_from(same::<_, S::f32s>(a))),
            (DType::F32, _) => same(S::i32s::truncate_from(same::<_, S::f32s>(a))),
            _ if const { size_of::<A>() < size_of::<B>() && (B::IS_SIGNED || !A::IS_SIGNED) } => a,
            _ => Self::wrap::<B>(a),
        }
    }
}

#[inline(always)]
fn compare<S: Simd, R: SimdBase<S>>(op: Comparison, a: R, b: R) -> R::Mask {
    match op {
        Comparison::Eq => a.simd_eq(b),
        Comparison::Ne => !a.simd_eq(b),
        Comparison::Lt => a.simd_lt(b),
        Comparison::Le => a.simd_le(b),
    }
}

impl<S: Instructions, W: SimdIntElement + Lane, const K: usize> Lanes for Vector<S, W, K> {
    type Value<T: Lane> = [Register<S, W>; K];
    type Mask = [RegisterMask<S, W>; K];

    #[inline(always)]
    fn constant<T: Lane>(value: T) -> Self::Value<T> {
        assert!(size_of::<T>() <= size_of::<W>(), "a formula's inner values are no wider than its widest argument");
        [Self::splat(value); K]
    }

    #[inline(always)]
    fn unary<T: Lane>(op: Unary, a: Self::Value<T>) -> Self::Value<T> {
        each!(K, i => Self::unary_one::<T>(op, a[i]))
    }

    #[inline(always)]
    fn binary<T: Lane>(op: Binary, a: Self::Value<T>, b: Self::Value<T>) -> Self::Value<T> {
        each!(K, i => if const { T::IS_FLOAT } { Self::float_binary::<T>(op, a[i], b[i]) } else { Self::integer_binary::<T>(op, a[i], b[i]) })
    }

    #[inline(always)]
    fn fma<T: Float>(a: Self::Value<T>, b: Self::Value<T>, c: Self::Value<T>) -> Self::Value<T> {
        each!(K, i => in_floats!(T, R => same::<_, R<S>>(a[i]).mul_add_precise(same::<_, R<S>>(b[i]), same::<_, R<S>>(c[i]))))
    }

    #[inline(always)]
    fn compare<T: Lane>(op: Comparison, a: Self::Value<T>, b: Self::Value<T>) -> Self::Mask {
        each!(K, i => match (T::IS_FLOAT, T::IS_SIGNED) {
            (true, _) => in_floats!(T, R => compare::<S, R<S>>(op, same(a[i]), same(b[i]))),
            (false, true) => same(compare(op, a[i].cast_signed(), b[i].cast_signed())),
            (false, false) => compare(op, a[i], b[i]),
        })
    }

    #[inline(always)]
    fn logic(op: Logic, a: Self::Mask, b: Self::Mask) -> Self::Mask {
        each!(K, i => match op {
            Logic::And => a[i] & b[i],
            Logic::Or => a[i] | b[i],
            Logic::Xor => a[i] ^ b[i],
        })
    }

    #[inline(always)]
    fn not(mask: Self::Mask) -> Self::Mask {
        each!(K, i => !mask[i])
    }

    #[inline(always)]
    fn select<T: Lane>(mask: Self::Mask, yes: Self::Value<T>, no: Self::Value<T>) -> Self::Value<T> {
        each!(K, i => mask[i].select(yes[i], no[i]))
    }

    #[inline(always)]
    fn cast<A: Lane, B: Lane>(a: Self::Value<A>) -> Self::Value<B> {
        assert!(size_of::<B>() <= size_of::<W>(), "a formula's inner values are no wider than its widest argument");
        each!(K, i => Self::cast_one::<A, B>(a[i]))
    }

    #[inline(always)]
    fn reinterpret<A: Lane, B: Lane>(a: Self::Value<A>) -> Self::Value<B> {
        each!(K, i => Self::wrap::<B>(a[i]))
    }

    #[inline(always)]
    fn in_step<T: Lane>(value: Self::Value<T>) -> Self::Value<T> {
        if K == 4 { same(S::in_step(same(value))) } else { value }
    }

    #[inline(always)]
    fn may_be(mask: Self::Mask) -> bool {
        let mut any = mask[0];
        for &more in &mask[1..] {
            any |= more;
        }
        any.any_true()
    }

    /// The minimum keeps a NaN, which converts to a negative number.
    #[inline(always)]
    fn nearest_byte(x: V<Self, f32>) -> V<Self, u8> {
        let limited = V::<Self, f32>::new(255.0).min(x);
        V(V::<Self, i32>(each!(K, i => same(S::round(same(limited.0[i]))))).max(0).0)
    }

    #[inline(always)]
    fn fraction(x: V<Self, f32>) -> V<Self, f32> {
        if !S::IS_AVX512 {
            return super::math::fraction(x);
        }
        // SAFETY: these lanes are only used on a CPU that has their instructions.
        // The mode rounds to nearest and raises no exceptions.
        V(each!(K, i => same(unsafe { _mm512_reduce_ps::<0x08>(same(x.0[i])) })))
    }

    #[inline(always)]
    fn scaled(value: V<Self, f32>, exponent: V<Self, f32>) -> V<Self, f32> {
        if !S::IS_AVX512 {
            return super::math::scaled(value, exponent);
        }
        // SAFETY: these lanes are only used on a CPU that has their instructions.
        V(each!(K, i => same(unsafe { _mm512_scalef_ps(same(value.0[i]), same(exponent.0[i])) })))
    }

    #[inline(always)]
    fn with_special_logarithms(x: V<Self, f32>, finite: V<Self, f32>) -> V<Self, f32> {
        if !S::IS_AVX512 {
            return super::math::with_special_logarithms(x, finite);
        }
        // A digit for each class, from the right: two NaNs, zero, one, the infinities, negative, positive.
        // 0 keeps `finite`, 3 gives NaN, and 4 and 5 the infinities.
        const ANSWERS: i32 = 0x0353_0433;
        // SAFETY: these lanes are only used on a CPU that has their instructions.
        let fixed: V<Self, f32> = V(each!(K, i => same(unsafe {
            _mm512_fixupimm_ps::<0>(same(finite.0[i]), same(x.0[i]), _mm512_set1_epi32(ANSWERS))
        })));
        // Its NaN has the sign set.
        fixed.is_nan().select(f32::NAN, fixed)
    }

    #[inline(always)]
    fn times_power_of_two(value: V<Self, f32>, x: V<Self, f32>) -> V<Self, f32> {
        if !S::IS_AVX512 {
            return super::math::times_power_of_two(value, x);
        }
        let whole = x - Self::fraction(x);
        // SAFETY: these lanes are only used on a CPU that has their instructions.
        V(each!(K, i => same(unsafe { _mm512_scalef_ps(same(value.0[i]), same(whole.0[i])) })))
    }
}

impl<S: Instructions, W: SimdIntElement + Lane, const K: usize> CpuLanes for Vector<S, W, K> {
    const COUNT: usize = K * Register::<S, W>::LEN;

    #[inline(always)]
    unsafe fn load<T: Lane>(from: *const T) -> Self::Value<T> {
        // SAFETY: passed on from the caller.
        each!(K, i => unsafe {
            let from = from.add(i * Register::<S, W>::LEN);
            match size_of::<T>() == size_of::<W>() {
                true => from.cast::<Register<S, W>>().read_unaligned(),
                false => same(S::load_widened(from.cast(), size_of::<T>(), T::IS_SIGNED, size_of::<W>())),
            }
        })
    }

    #[inline(always)]
    unsafe fn store<T: Lane>(to: *mut T, value: Self::Value<T>) {
        let (mut registers, mut count, mut lane): ([S::u8s; K], _, _) =
            (each!(K, i => same(value[i])), K, size_of::<W>());
        for _ in 0..2 {
            if lane > size_of::<T>() && count % 2 == 0 {
                for pair in 0..count / 2 {
                    registers[pair] = S::pack(registers[2 * pair], registers[2 * pair + 1], T::IS_SIGNED, lane);
                }
                (count, lane) = (count / 2, lane / 2);
            }
        }
        for (index, &register) in registers[..count].iter().enumerate() {
            let register = if count < K { S::sort_packed(register, K / count) } else { register };
            // SAFETY: passed on from the caller.
            unsafe {
                let to = to.add(index * Self::COUNT / count);
                match size_of::<T>() == lane {
                    true => to.cast::<S::u8s>().write_unaligned(register),
                    false => S::store_narrowed(to.cast(), register, size_of::<T>(), lane),
                }
            }
        }
    }
}
