//! Lanes in `K` SIMD registers of elements `W`. A narrower integer is held sign- or zero-extended.
//!
//! Only the strip loops of a level name its [`Instructions`], and they run only on a CPU that has it.
#![allow(unsafe_code)]

use super::array::each;
use super::{Binary, Comparison, CpuLanes, Float, Lane, Lanes, Logic, Unary, V};
use crate::DType;
use fearless_simd::{Avx2, Avx512, Simd, SimdIntElement, prelude::*};
use std::arch::x86_64::*;
use std::marker::PhantomData;

/// The same bits as another type of the same size. Other sizes occur only in branches that constants rule out.
#[inline(always)]
fn same<A: Copy, B: Copy>(value: A) -> B {
    assert!(size_of::<A>() == size_of::<B>());
    // SAFETY: only vectors and masks pass through here, and any bits are valid for them.
    unsafe { std::mem::transmute_copy(&value) }
}

/// The intrinsic is a product of widened lanes, which the compiler leaves widened when a factor is outside the loop.
macro_rules! mul_high_halves {
    ($name:ident, $feature:literal, $vector:ty, $class:ident) => {
        #[inline]
        #[target_feature(enable = $feature)]
        fn $name(a: $vector, b: $vector) -> $vector {
            let high;
            // SAFETY: the instruction only touches these registers.
            unsafe {
                std::arch::asm!(
                    "vpmulhuw {}, {}, {}", lateout($class) high, in($class) a, in($class) b,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            high
        }
    };
}
mul_high_halves!(mul_high_512, "avx512bw", __m512i, zmm_reg);
mul_high_halves!(mul_high_256, "avx2", __m256i, ymm_reg);

/// What `fearless_simd` lacks.
pub(crate) trait Instructions: Simd {
    const IS_AVX512: bool;

    fn proof() -> Self;
    /// Loads one element of `size` bytes for each lane of `lane` bytes.
    unsafe fn load_widened(from: *const u8, size: usize, signed: bool, lane: usize) -> Self::u8s;
    /// Stores the low `size` bytes of each lane of `lane` bytes.
    unsafe fn store_narrowed(to: *mut u8, value: Self::u8s, size: usize, lane: usize);
    /// The lanes of `a` and then of `b`, each in half its `lane` bytes, which hold its value.
    fn pack(a: Self::u8s, b: Self::u8s, signed: bool, lane: usize) -> Self::u8s;
    fn mul_high(a: Self::u32s, b: Self::u32s) -> Self::u32s;
    fn mul_high_halves(a: Self::u16s, b: Self::u16s) -> Self::u16s;
}

impl Instructions for Avx512 {
    const IS_AVX512: bool = true;

    #[inline(always)]
    fn proof() -> Self {
        // SAFETY: see the module's note.
        unsafe { Avx512::assume_supported() }
    }

    #[inline(always)]
    unsafe fn load_widened(from: *const u8, size: usize, signed: bool, lane: usize) -> Self::u8s {
        // SAFETY: the caller has one element for each lane.
        unsafe {
            match (size, signed, lane) {
                (1, false, 2) => same(_mm512_cvtepu8_epi16(_mm256_loadu_si256(from.cast()))),
                (1, true, 2) => same(_mm512_cvtepi8_epi16(_mm256_loadu_si256(from.cast()))),
                (1, false, _) => same(_mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast()))),
                (1, true, _) => same(_mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast()))),
                (_, false, _) => same(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast()))),
                (_, true, _) => same(_mm512_cvtepi16_epi32(_mm256_loadu_si256(from.cast()))),
            }
        }
    }

    #[inline(always)]
    unsafe fn store_narrowed(to: *mut u8, value: Self::u8s, size: usize, lane: usize) {
        // SAFETY: the caller has room for one element of each lane.
        unsafe {
            match (size, lane) {
                (1, 2) => _mm256_storeu_si256(to.cast(), _mm512_cvtepi16_epi8(same(value))),
                (1, _) => _mm_storeu_si128(to.cast(), _mm512_cvtepi32_epi8(same(value))),
                _ => _mm256_storeu_si256(to.cast(), _mm512_cvtepi32_epi16(same(value))),
            }
        }
    }

    #[inline(always)]
    fn pack(a: Self::u8s, b: Self::u8s, signed: bool, lane: usize) -> Self::u8s {
        // SAFETY: see the module's note.
        unsafe {
            let packed = match (signed, lane) {
                (false, 2) => _mm512_packus_epi16(same(a), same(b)),
                (true, 2) => _mm512_packs_epi16(same(a), same(b)),
                (false, _) => _mm512_packus_epi32(same(a), same(b)),
                (true, _) => _mm512_packs_epi32(same(a), same(b)),
            };
            same(_mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), packed))
        }
    }

    #[inline(always)]
    fn mul_high(a: Self::u32s, b: Self::u32s) -> Self::u32s {
        // SAFETY: see the module's note.
        unsafe {
            let odd = _mm512_mul_epu32(_mm512_shuffle_epi32::<0xf5>(same(a)), _mm512_shuffle_epi32::<0xf5>(same(b)));
            same(_mm512_mask_shuffle_epi32::<0xf5>(odd, 0x5555, _mm512_mul_epu32(same(a), same(b))))
        }
    }

    #[inline(always)]
    fn mul_high_halves(a: Self::u16s, b: Self::u16s) -> Self::u16s {
        // SAFETY: see the module's note.
        same(unsafe { mul_high_512(same(a), same(b)) })
    }
}

impl Instructions for Avx2 {
    const IS_AVX512: bool = false;

    #[inline(always)]
    fn proof() -> Self {
        // SAFETY: see the module's note.
        unsafe { Avx2::assume_supported() }
    }

    #[inline(always)]
    unsafe fn load_widened(from: *const u8, size: usize, signed: bool, lane: usize) -> Self::u8s {
        // SAFETY: the caller has one element for each lane.
        unsafe {
            match (size, signed, lane) {
                (1, false, 2) => same(_mm256_cvtepu8_epi16(_mm_loadu_si128(from.cast()))),
                (1, true, 2) => same(_mm256_cvtepi8_epi16(_mm_loadu_si128(from.cast()))),
                (1, false, _) => same(_mm256_cvtepu8_epi32(_mm_loadu_si64(from))),
                (1, true, _) => same(_mm256_cvtepi8_epi32(_mm_loadu_si64(from))),
                (_, false, _) => same(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()))),
                (_, true, _) => same(_mm256_cvtepi16_epi32(_mm_loadu_si128(from.cast()))),
            }
        }
    }

    #[inline(always)]
    unsafe fn store_narrowed(to: *mut u8, value: Self::u8s, size: usize, lane: usize) {
        // Each half of the register packs its own elements into its first bytes.
        let picks = const {
            let mut picks = [[0u8; 32]; 3];
            let mut byte = 0;
            while byte < 32 {
                let at = byte as u8 % 16;
                (picks[0][byte], picks[1][byte], picks[2][byte]) =
                    (at * 2 % 16, at * 4 % 16, (at / 2 * 4 + at % 2) % 16);
                byte += 1;
            }
            picks
        }[lane / 4 * size];
        // SAFETY: the caller has room for one element of each lane.
        unsafe {
            let packed = _mm256_shuffle_epi8(same(value), same(picks));
            let (low, high) = (_mm256_castsi256_si128(packed), _mm256_extracti128_si256::<1>(packed));
            match lane / size {
                2 => _mm_storeu_si128(to.cast(), _mm_unpacklo_epi64(low, high)),
                _ => _mm_storeu_si64(to, _mm_unpacklo_epi32(low, high)),
            }
        }
    }

    #[inline(always)]
    fn pack(a: Self::u8s, b: Self::u8s, signed: bool, lane: usize) -> Self::u8s {
        // SAFETY: see the module's note.
        unsafe {
            let packed = match (signed, lane) {
                (false, 2) => _mm256_packus_epi16(same(a), same(b)),
                (true, 2) => _mm256_packs_epi16(same(a), same(b)),
                (false, _) => _mm256_packus_epi32(same(a), same(b)),
                (true, _) => _mm256_packs_epi32(same(a), same(b)),
            };
            same(_mm256_permute4x64_epi64::<0xd8>(packed))
        }
    }

    #[inline(always)]
    fn mul_high(a: Self::u32s, b: Self::u32s) -> Self::u32s {
        // SAFETY: see the module's note.
        unsafe {
            let odd = _mm256_mul_epu32(_mm256_shuffle_epi32::<0xf5>(same(a)), _mm256_shuffle_epi32::<0xf5>(same(b)));
            same(_mm256_blend_epi32::<0xaa>(_mm256_shuffle_epi32::<0xf5>(_mm256_mul_epu32(same(a), same(b))), odd))
        }
    }

    #[inline(always)]
    fn mul_high_halves(a: Self::u16s, b: Self::u16s) -> Self::u16s {
        // SAFETY: see the module's note.
        same(unsafe { mul_high_256(same(a), same(b)) })
    }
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
        let float: S::f32s = same(a);
        match (op, T::IS_FLOAT) {
            (Unary::Neg, true) => same(-float),
            (Unary::Abs, true) => same(float.abs()),
            (Unary::Sqrt, _) => same(float.sqrt()),
            (Unary::Rint, _) => same(float.round_ties_even()),
            (Unary::Floor, _) => same(float.floor()),
            (Unary::Neg, false) => Self::wrap::<T>(Self::splat(0u8) - a),
            (Unary::Abs, false) if T::IS_SIGNED => Self::wrap::<T>(same(a.cast_signed().abs())),
            (Unary::Not, _) => Self::wrap::<T>(!a),
            _ => Self::by_lane(a, a, |a, _| T::unary(op, a)),
        }
    }

    #[inline(always)]
    fn float_binary(op: Binary, a: Register<S, W>, b: Register<S, W>) -> Register<S, W> {
        let (x, y): (S::f32s, S::f32s) = (same(a), same(b));
        same(match op {
            Binary::Add => x + y,
            Binary::Sub => x - y,
            Binary::Mul => x * y,
            Binary::Div => x / y,
            // On x86 these give the second operand for a NaN or equal zeros, as the primitives do.
            Binary::Min => x.min(y),
            Binary::Max => x.max(y),
            _ => same(Self::by_lane(a, b, |a, b| f32::binary(op, a, b))),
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
            (Binary::MulHigh, _) if size_of::<T>() == 2 => same(S::mul_high_halves(same(a), same(b))),
            (Binary::MulHigh, _) => same(S::mul_high(same(a), same(b))),
            _ => Self::by_lane(a, b, |a, b| T::binary(op, a, b)),
        }
    }

    #[inline(always)]
    fn cast_one<A: Lane, B: Lane>(a: Register<S, W>) -> Register<S, W> {
        match (A::DTYPE, B::DTYPE) {
            (DType::F32, DType::F32) => a,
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
        each!(K, i => if const { T::IS_FLOAT } { Self::float_binary(op, a[i], b[i]) } else { Self::integer_binary::<T>(op, a[i], b[i]) })
    }

    #[inline(always)]
    fn fma<T: Float>(a: Self::Value<T>, b: Self::Value<T>, c: Self::Value<T>) -> Self::Value<T> {
        each!(K, i => same(same::<_, S::f32s>(a[i]).mul_add_precise(same::<_, S::f32s>(b[i]), same::<_, S::f32s>(c[i]))))
    }

    #[inline(always)]
    fn compare<T: Lane>(op: Comparison, a: Self::Value<T>, b: Self::Value<T>) -> Self::Mask {
        each!(K, i => match (T::IS_FLOAT, T::IS_SIGNED) {
            (true, _) => same(compare::<S, S::f32s>(op, same(a[i]), same(b[i]))),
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
    fn fraction(x: V<Self, f32>) -> V<Self, f32> {
        if !S::IS_AVX512 {
            return super::math::fraction(x);
        }
        // SAFETY: see the module's note. The mode rounds to nearest and raises no exceptions.
        V(each!(K, i => same(unsafe { _mm512_reduce_ps::<0x08>(same(x.0[i])) })))
    }

    #[inline(always)]
    fn scaled(value: V<Self, f32>, exponent: V<Self, f32>) -> V<Self, f32> {
        if !S::IS_AVX512 {
            return super::math::scaled(value, exponent);
        }
        // SAFETY: see the module's note.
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
        // SAFETY: see the module's note.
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
        // SAFETY: see the module's note.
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
