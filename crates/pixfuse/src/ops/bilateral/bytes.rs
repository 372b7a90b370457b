//! The CPU's form of the 8-bit filter: weights are rounded to 16 bits and summed exactly.
//!
//! That lets AVX-512 fetch them from tables and sum four taps in an instruction, at under half the time of the float
//! form, while every other level computes the same weights and gives the same bytes.
#![allow(unsafe_code)]

use super::super::build::Value;
use super::super::filter::filter;
use super::{Bilateral, exponent_per_square, spatial_exponent};
use crate::error::Result;
use crate::formula::{Fold, Formula, formula};
use crate::lanes::{Float, Lanes, Of, V};

const ONE: i32 = 0xffff;

/// With more taps the sums could overflow.
const MAX_TAPS: usize = 252;

/// A table has up to this many pages of 128 distances; a byte permute reads one page.
const MAX_PAGES: usize = 4;
const PAGE: usize = 128;

#[inline(always)]
fn weight<L: Lanes>(distance: V<L, i32>, spatial: V<L, f32>, per_square: V<L, f32>) -> V<L, i32> {
    let distance = distance.cast::<f32>();
    (distance * per_square).fma(distance, spatial).exp2_weight(true).fma(ONE as f32, f32::ROUNDER).to_bits() & ONE
}

formula! {
    Weights[] "bilateral" cost 20 |distance: i32, [spatial, per_square]: [f32; 2]| -> [u8; 2] {
        let weight = weight(distance, spatial, per_square);
        [weight.cast(), (weight >> 8).cast()]
    }
}

/// Values are summed less 128, as signed bytes. The second parameter is the number of pages in each table, or 0.
struct Average<const C: usize>;

impl<const C: usize> Fold for Average<C> {
    const NAME: &'static str = "bilateral";
    const COST: u32 = 2 + 3 * C as u32;
    type In = [u8; C];
    type Weight = f32;
    type Params = (f32, i32);
    type State = ([i32; C], i32);
    type Out = [u8; C];

    #[inline(always)]
    fn start<L: Lanes>(_: Of<L, Self::Params>) -> Of<L, Self::State> {
        ([V::new(0); C], V::new(0))
    }

    #[inline(always)]
    fn tap<L: Lanes>(
        (mut sums, total): Of<L, Self::State>,
        centre: [V<L, u8>; C],
        values: [V<L, u8>; C],
        spatial: V<L, f32>,
        (per_square, _): Of<L, Self::Params>,
    ) -> Of<L, Self::State> {
        let mut distance = V::new(0);
        for channel in 0..C {
            let difference = values[channel].cast::<i32>() - centre[channel].cast::<i32>();
            distance = distance + if C == 1 { difference } else { difference.abs() };
        }
        let weight = weight(distance, spatial, per_square);
        for channel in 0..C {
            sums[channel] = sums[channel] + (values[channel].cast::<i32>() - 128) * weight;
        }
        (sums, total + weight)
    }

    #[inline(always)]
    fn finish<L: Lanes>(
        (sums, total): Of<L, Self::State>,
        mut centre: [V<L, u8>; C],
        _: Of<L, Self::Params>,
    ) -> [V<L, u8>; C] {
        let inverse = V::<L, f32>::new(1.0) / (total + ONE).cast::<f32>();
        for channel in 0..C {
            let sum = sums[channel] + (centre[channel].cast::<i32>() - 128) * ONE;
            centre[channel] = sum.cast::<f32>().fma(inverse, 128.0).saturate();
        }
        centre
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    unsafe fn taps_with_avx512(
        taps: crate::formula::Taps,
        x: usize,
        params: *const u64,
    ) -> Option<Of<avx512::Words, Self::State>> {
        // SAFETY: the promises made to `FoldCall::run`; `average` put the tables after the weights.
        unsafe {
            match *params.add(1) {
                1 => Some(avx512::sums::<C, 1>(taps, x)),
                2 => Some(avx512::sums::<C, 2>(taps, x)),
                4 if C > 1 => Some(avx512::sums::<C, 4>(taps, x)),
                _ => None,
            }
        }
    }
}

/// Filters one or three `U8` planes. `None` if this form does not suit the window.
pub(super) fn average(planes: &[Value], taps: &[[i32; 2]], options: &Bilateral) -> Option<Result<Value>> {
    // The four quarter turns of a tap are equally far from the centre, so they share a table.
    let turns = |&[y, x]: &[i32; 2]| [[y, x], [x, -y], [-y, -x], [-x, y]];
    if taps.len() > MAX_TAPS || !taps.iter().all(|tap| taps.contains(&turns(tap)[1])) {
        return None;
    }
    let call = match planes.len() {
        1 => Average::<1>::with,
        3 => Average::<3>::with,
        _ => return None,
    };
    let taps: Vec<[i32; 2]> = taps.iter().filter(|[y, x]| *x > 0 && *y >= 0).flat_map(turns).collect();
    let mut weights: Vec<f32> = taps.iter().map(|&tap| spatial_exponent(tap, options.sigma_space) as f32).collect();
    let per_square = exponent_per_square(options.sigma_color) as f32;

    // A weight of 2^-18 rounds to 0. The table's last entry has to be one of those, or the largest distance.
    let reach = ((-18.0 / per_square).sqrt() as usize).saturating_add(1).min(255 * planes.len());
    let pages = Some((reach / PAGE + 1).next_power_of_two()).filter(|&pages| pages <= MAX_PAGES).unwrap_or(0);
    let distances: Vec<i32> = (0..(pages * PAGE) as i32).collect();
    for quad in 0..taps.len() / 4 {
        let bytes = Weights::with([weights[4 * quad], per_square]).map::<i32, u8>(&distances);
        weights.extend(bytes.chunks_exact(4).map(bytemuck::pod_read_unaligned::<f32>));
    }
    Some(filter(call((per_square, pages as i32)), planes, taps, weights, options.border))
}

#[cfg(target_arch = "x86_64")]
#[allow(clippy::needless_range_loop)]
mod avx512 {
    use super::PAGE;
    pub(super) use crate::formula::Avx512Words as Words;
    use crate::formula::Taps;
    use crate::lanes::{Of, V};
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

    /// The state of `Average` after all taps, for the 32 pixels from `x`.
    #[inline(always)]
    pub(super) unsafe fn sums<const C: usize, const PAGES: usize>(taps: Taps, x: usize) -> Of<Words, ([i32; C], i32)> {
        // SAFETY: the rows may be read past their end, and each four taps have a low and a high table.
        unsafe {
            let zero = _mm512_setzero_si512();
            // By vector, then by the low and high byte of the weights.
            let (mut centres, mut sums, mut totals) = ([[zero; 2]; C], [[[zero; 2]; 2]; C], [[zero; 2]; 2]);
            for channel in 0..C {
                centres[channel] = interleaved([(*taps.rows.add(channel)).add(x); 4]);
            }
            for quad in 0..taps.count / 4 {
                let (tables, mut values) = (taps.weights.add(4 * taps.count + quad * 2 * PAGES * PAGE), centres);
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
                            sums[channel][vector][byte] =
                                _mm512_dpbusd_epi32(sums[channel][vector][byte], weight, signed);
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
    unsafe fn joined([first, second]: [[__m512i; 2]; 2]) -> V<Words, i32> {
        // SAFETY: a value of these lanes is two such registers.
        unsafe {
            let whole = [
                _mm512_add_epi32(first[0], _mm512_slli_epi32::<8>(first[1])),
                _mm512_add_epi32(second[0], _mm512_slli_epi32::<8>(second[1])),
            ];
            V(transmute::<[__m512i; 2], [fearless_simd::u32x16<fearless_simd::Avx512>; 2]>(whole))
        }
    }
}
