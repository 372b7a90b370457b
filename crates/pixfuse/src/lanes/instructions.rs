//! The instructions of AVX2 and AVX-512 that `fearless_simd` lacks.
//!
//! Only the loops of a level name its [`Instructions`], and they run only on a CPU that has it.
#![allow(unsafe_code)]

use fearless_simd::{Avx2, Avx512, Simd};
use std::arch::x86_64::*;

/// The same bits as another type of the same size. Other sizes occur only in branches that constants rule out.
#[inline(always)]
pub(crate) fn same<A: Copy, B: Copy>(value: A) -> B {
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

/// Short of registers, the compiler finishes one chain of instructions before it starts the next, and the CPU then waits.
#[inline]
#[target_feature(enable = "avx2")]
fn in_step_256([mut a, mut b, mut c, mut d]: [__m256; 4]) -> [__m256; 4] {
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!(
            "/* {} {} {} {} */", inout(ymm_reg) a, inout(ymm_reg) b, inout(ymm_reg) c, inout(ymm_reg) d,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    [a, b, c, d]
}

pub(crate) trait Instructions: Simd {
    const IS_AVX512: bool;

    fn proof() -> Self;
    /// Loads one element of `size` bytes for each lane of `lane` bytes.
    unsafe fn load_widened(from: *const u8, size: usize, signed: bool, lane: usize) -> Self::u8s;
    /// Stores the low `size` bytes of each lane of `lane` bytes.
    unsafe fn store_narrowed(to: *mut u8, value: Self::u8s, size: usize, lane: usize);
    /// In each block of 16 bytes, the lanes of `a` and then of `b`, each in half its `lane` bytes, which hold its value.
    fn pack(a: Self::u8s, b: Self::u8s, signed: bool, lane: usize) -> Self::u8s;
    /// Puts the lanes of two or four `registers` in order, after they were packed into one.
    fn sort_packed(packed: Self::u8s, registers: usize) -> Self::u8s;
    /// The same values, all of which are now computed before any is used.
    fn in_step(values: [Self::u8s; 4]) -> [Self::u8s; 4];
    /// To the nearest integer, or `i32::MIN` if there is none.
    fn round(x: Self::f32s) -> Self::i32s;
    fn mul_high(a: Self::u32s, b: Self::u32s) -> Self::u32s;
    fn mul_high_halves(a: Self::u16s, b: Self::u16s) -> Self::u16s;
    /// The products over 2^15, rounded half up.
    fn mul_rounded(a: Self::i16s, b: Self::i16s) -> Self::i16s;
    /// The sum of the products of each two neighbouring lanes.
    fn sum_products(a: Self::i16s, b: Self::i16s) -> Self::i32s;
    /// The sum of each two neighbouring lanes.
    fn sum_pairs(bytes: Self::u8s) -> Self::i16s;
    /// The sum of each eight neighbouring lanes, followed by a 0.
    fn sum_eights(bytes: Self::u8s) -> Self::i32s;
    /// In each block of 16 bytes, the lanes of `a` and `b` in turn: those of the lower halves, then of the upper.
    fn zip_in_blocks(a: Self::i16s, b: Self::i16s) -> [Self::i16s; 2];
    /// In each block, the even lanes of `a` and then of `b`; and the same for the odd ones.
    fn unzip_in_blocks(a: Self::u32s, b: Self::u32s) -> [Self::u32s; 2];
}

/// The methods that differ between the levels only in the names of their intrinsics.
macro_rules! alike {
    ($round:ident $mul_rounded:ident $sum_products:ident $sum_pairs:ident $distances:ident $splat:ident $low:ident $high:ident $shuffle:ident) => {
        alike! {
            round(x: f32s) -> Self::i32s = $round(same(x));
            mul_rounded(a: i16s, b: i16s) -> Self::i16s = $mul_rounded(same(a), same(b));
            sum_products(a: i16s, b: i16s) -> Self::i32s = $sum_products(same(a), same(b));
            sum_pairs(bytes: u8s) -> Self::i16s = $sum_pairs(same(bytes), $splat(1));
            sum_eights(bytes: u8s) -> Self::i32s = $distances(same(bytes), $splat(0));
            zip_in_blocks(a: i16s, b: i16s) -> [Self::i16s; 2] = [$low(same(a), same(b)), $high(same(a), same(b))];
            unzip_in_blocks(a: u32s, b: u32s) -> [Self::u32s; 2] =
                [$shuffle::<0x88>(same(a), same(b)), $shuffle::<0xdd>(same(a), same(b))];
        }
    };
    ($($name:ident($($argument:ident: $vector:ident),*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($argument: Self::$vector),*) -> $result {
            // SAFETY: see the module's note.
            same(unsafe { $body })
        }
    )*};
}

impl Instructions for Avx512 {
    const IS_AVX512: bool = true;

    alike! {
        _mm512_cvtps_epi32 _mm512_mulhrs_epi16 _mm512_madd_epi16 _mm512_maddubs_epi16 _mm512_sad_epu8
        _mm512_set1_epi8 _mm512_unpacklo_epi16 _mm512_unpackhi_epi16 _mm512_shuffle_ps
    }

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
            same(match (signed, lane) {
                (false, 2) => _mm512_packus_epi16(same(a), same(b)),
                (true, 2) => _mm512_packs_epi16(same(a), same(b)),
                (false, _) => _mm512_packus_epi32(same(a), same(b)),
                (true, _) => _mm512_packs_epi32(same(a), same(b)),
            })
        }
    }

    #[inline(always)]
    fn sort_packed(packed: Self::u8s, registers: usize) -> Self::u8s {
        // SAFETY: see the module's note.
        same(unsafe {
            match registers {
                2 => _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), same(packed)),
                _ => _mm512_permutexvar_epi32(
                    _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15),
                    same(packed),
                ),
            }
        })
    }

    #[inline(always)]
    fn in_step(values: [Self::u8s; 4]) -> [Self::u8s; 4] {
        values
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

    alike! {
        _mm256_cvtps_epi32 _mm256_mulhrs_epi16 _mm256_madd_epi16 _mm256_maddubs_epi16 _mm256_sad_epu8
        _mm256_set1_epi8 _mm256_unpacklo_epi16 _mm256_unpackhi_epi16 _mm256_shuffle_ps
    }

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
            same(match (signed, lane) {
                (false, 2) => _mm256_packus_epi16(same(a), same(b)),
                (true, 2) => _mm256_packs_epi16(same(a), same(b)),
                (false, _) => _mm256_packus_epi32(same(a), same(b)),
                (true, _) => _mm256_packs_epi32(same(a), same(b)),
            })
        }
    }

    #[inline(always)]
    fn sort_packed(packed: Self::u8s, registers: usize) -> Self::u8s {
        // SAFETY: see the module's note.
        same(unsafe {
            match registers {
                2 => _mm256_permute4x64_epi64::<0xd8>(same(packed)),
                _ => _mm256_permutevar8x32_epi32(same(packed), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)),
            }
        })
    }

    #[inline(always)]
    fn in_step(values: [Self::u8s; 4]) -> [Self::u8s; 4] {
        // SAFETY: see the module's note.
        same(unsafe { in_step_256(same(values)) })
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
