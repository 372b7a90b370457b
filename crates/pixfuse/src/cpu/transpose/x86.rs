//! Tiles for AVX2 and AVX-512. Each 16-byte part of a register is loaded from a row of its own, so the turn needs
//! no shuffle across parts, and every store is a whole register.

use super::Turn;
use std::arch::x86_64::*;

const PART_BYTES: usize = 16;

pub(super) trait Register: Copy {
    /// Part `i` comes from `start + i * stride`.
    unsafe fn load(start: *const u8, stride: isize) -> Self;
    /// Interleaves elements of `size` bytes within each part.
    unsafe fn zip(a: Self, b: Self, size: usize) -> (Self, Self);
}

macro_rules! zip {
    ($($size:pat => $low:ident $high:ident,)*) => {
        #[inline(always)]
        unsafe fn zip(a: Self, b: Self, size: usize) -> (Self, Self) {
            // SAFETY: the caller runs on a CPU with these registers.
            unsafe { match size { $($size => ($low(a, b), $high(a, b)),)* } }
        }
    };
}

impl Register for __m256i {
    #[inline(always)]
    unsafe fn load(start: *const u8, stride: isize) -> Self {
        // SAFETY: passed on from the caller.
        unsafe { _mm256_loadu2_m128i(start.offset(stride).cast(), start.cast()) }
    }

    zip! {
        1 => _mm256_unpacklo_epi8 _mm256_unpackhi_epi8,
        2 => _mm256_unpacklo_epi16 _mm256_unpackhi_epi16,
        4 => _mm256_unpacklo_epi32 _mm256_unpackhi_epi32,
        _ => _mm256_unpacklo_epi64 _mm256_unpackhi_epi64,
    }
}

impl Register for __m512i {
    #[inline(always)]
    unsafe fn load(start: *const u8, stride: isize) -> Self {
        // SAFETY: passed on from the caller.
        unsafe {
            let (low, high) = (__m256i::load(start, stride), __m256i::load(start.offset(2 * stride), stride));
            _mm512_inserti64x4::<1>(_mm512_castsi256_si512(low), high)
        }
    }

    zip! {
        1 => _mm512_unpacklo_epi8 _mm512_unpackhi_epi8,
        2 => _mm512_unpacklo_epi16 _mm512_unpackhi_epi16,
        4 => _mm512_unpacklo_epi32 _mm512_unpackhi_epi32,
        _ => _mm512_unpacklo_epi64 _mm512_unpackhi_epi64,
    }
}

/// False if the block is smaller than a tile.
#[inline(always)]
pub(super) unsafe fn tiles<R: Register, const PIXEL: usize>(turn: Turn) -> bool {
    let (side, lines) = (PART_BYTES / PIXEL, size_of::<R>() / PIXEL);
    if turn.lines < lines || turn.length < side {
        return false;
    }
    // The last tile in each direction overlaps the one before it.
    for line in (0..turn.lines).step_by(lines).map(|line| line.min(turn.lines - lines)) {
        for pixel in (0..turn.length).step_by(side).map(|pixel| pixel.min(turn.length - side)) {
            // SAFETY: the tile lies inside the block.
            unsafe {
                let (corner, mut rows) = (turn.source_at(line, pixel), [std::mem::zeroed::<R>(); PART_BYTES]);
                for (index, row) in rows[..side].iter_mut().enumerate() {
                    *row =
                        R::load(corner.offset(index as isize * turn.source_stride), side as isize * turn.source_stride);
                }
                super::turn_square!(rows, side, |a, b| R::zip(a, b, PIXEL));
                for (index, &row) in rows[..side].iter().enumerate() {
                    turn.target_at(pixel + index, line).cast::<R>().write_unaligned(row);
                }
            }
        }
    }
    true
}
