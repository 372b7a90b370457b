//! Fetches weights from tables with AVX-512's byte permutes, and sums four taps in an instruction.
#![allow(clippy::needless_range_loop)]

use super::PAGE;
use crate::formula::Taps;
use std::arch::x86_64::*;
use std::mem::transmute;

/// Picks four bytes for each of 16 pixels, one from each half of two vectors.
const INTERLEAVE: [[u8; 64]; 2] = {
    let (mut picks, mut byte) = ([[0; 64]; 2], 0);
    while byte < 128 {
        picks[byte / 64][byte % 64] = (byte % 4 * 32 + byte / 4) as u8;
        byte += 1;
    }
    picks
};

/// 32 pixels of four rows, as two vectors in which each pixel's four bytes lie together.
#[inline(always)]
unsafe fn interleaved(rows: [*const u8; 4]) -> [__m512i; 2] {
    // SAFETY: the caller has 32 pixels in each row.
    unsafe {
        let low = _mm512_inserti64x4::<1>(
            _mm512_castsi256_si512(_mm256_loadu_si256(rows[0].cast())),
            _mm256_loadu_si256(rows[1].cast()),
        );
        let high = _mm512_inserti64x4::<1>(
            _mm512_castsi256_si512(_mm256_loadu_si256(rows[2].cast())),
            _mm256_loadu_si256(rows[3].cast()),
        );
        let picks: [__m512i; 2] = transmute(INTERLEAVE);
        [_mm512_permutex2var_epi8(low, picks[0], high), _mm512_permutex2var_epi8(low, picks[1], high)]
    }
}

/// The entries of a table of `PAGES` pages. `upper` marks the distances from 256 on.
#[inline(always)]
unsafe fn look_up<const PAGES: usize>(table: *const u8, distance: __m512i, upper: u64) -> __m512i {
    // SAFETY: the caller's table has that many pages.
    unsafe {
        let mut found = [distance; PAGES];
        for page in 0..PAGES {
            let start = table.add(page * PAGE);
            found[page] = _mm512_permutex2var_epi8(
                _mm512_loadu_si512(start.cast()),
                distance,
                _mm512_loadu_si512(start.add(64).cast()),
            );
        }
        let odd = _mm512_movepi8_mask(distance);
        let lower = _mm512_mask_mov_epi8(found[0], odd, found[1 % PAGES]);
        _mm512_mask_mov_epi8(lower, upper, _mm512_mask_mov_epi8(found[2 % PAGES], odd, found[3 % PAGES]))
    }
}

/// Each channel's sum and the total weight after all taps, for the 32 pixels from `x`.
#[inline(always)]
pub(super) unsafe fn sums<const C: usize, const PAGES: usize>(
    taps: Taps,
    x: usize,
) -> ([[__m512i; 2]; C], [__m512i; 2]) {
    // SAFETY: the rows may be read past their end, and each four taps have a low and a high table.
    unsafe {
        let zero = _mm512_setzero_si512();
        // By vector, then by the low and high byte of the weights.
        let (mut centres, mut sums, mut totals) = ([[zero; 2]; C], [[[zero; 2]; 2]; C], [[zero; 2]; 2]);
        for channel in 0..C {
            centres[channel] = interleaved([(*taps.rows.add(channel)).add(x); 4]);
        }
        for quad in 0..taps.count / 4 {
            let (tables, mut values) = (taps.weights.add(2 * taps.count + quad * 2 * PAGES * PAGE), centres);
            for channel in 0..C {
                let rows = taps.rows.add((1 + 4 * quad) * C + channel);
                values[channel] = interleaved([
                    (*rows).add(x),
                    (*rows.add(C)).add(x),
                    (*rows.add(2 * C)).add(x),
                    (*rows.add(3 * C)).add(x),
                ]);
            }
            for vector in 0..2 {
                let (mut distance, mut upper, mut beyond) = (zero, 0, 0);
                for channel in 0..C {
                    let (a, b) = (values[channel][vector], centres[channel][vector]);
                    let difference = _mm512_sub_epi8(_mm512_max_epu8(a, b), _mm512_min_epu8(a, b));
                    if PAGES <= 2 || channel == 0 {
                        distance = _mm512_adds_epu8(distance, difference);
                    } else {
                        distance = _mm512_add_epi8(distance, difference);
                        let carry = _mm512_cmplt_epu8_mask(distance, difference);
                        (upper, beyond) = (upper | carry, beyond | upper & carry);
                    }
                }
                distance = match PAGES {
                    1 => _mm512_min_epu8(distance, _mm512_set1_epi8(127)),
                    _ => _mm512_mask_set1_epi8(distance, beyond, -1),
                };
                for byte in 0..2 {
                    let weight = look_up::<PAGES>(tables.add(byte * PAGES * PAGE), distance, upper);
                    totals[vector][byte] = _mm512_dpbusd_epi32(totals[vector][byte], weight, _mm512_set1_epi8(1));
                    for channel in 0..C {
                        let signed = _mm512_xor_si512(values[channel][vector], _mm512_set1_epi8(-128));
                        sums[channel][vector][byte] = _mm512_dpbusd_epi32(sums[channel][vector][byte], weight, signed);
                    }
                }
            }
        }
        let mut state = ([joined(totals); C], joined(totals));
        for channel in 0..C {
            state.0[channel] = joined(sums[channel]);
        }
        state
    }
}

#[inline(always)]
unsafe fn joined([first, second]: [[__m512i; 2]; 2]) -> [__m512i; 2] {
    // SAFETY: the caller's CPU has AVX-512.
    unsafe {
        [
            _mm512_add_epi32(first[0], _mm512_slli_epi32::<8>(first[1])),
            _mm512_add_epi32(second[0], _mm512_slli_epi32::<8>(second[1])),
        ]
    }
}
