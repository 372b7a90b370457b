//! Splits and merges channels with AVX-512's byte permutes, at twice the speed of what the compiler makes of the plain
//! loops in `moves`. Up to four vectors go in and as many come out, each picked from the inputs by a fixed table.

use super::moves::Pixels;
use crate::settings::SimdLevel;
use crate::shape::MAX_PLANES;

const VECTOR_BYTES: usize = 64;

/// For each output vector, the input byte that each of its bytes takes.
type Picks = [[u8; VECTOR_BYTES]; MAX_PLANES];

const SPLIT: usize = 0;
const SPLIT_REVERSED: usize = 1;
const MERGE: usize = 2;

/// By direction, log2 of the element size, and planes less one.
static PICKS: [[[Picks; MAX_PLANES]; 4]; 3] = {
    let mut all = [[[[[0; VECTOR_BYTES]; MAX_PLANES]; MAX_PLANES]; 4]; 3];
    let mut case = 0;
    while case < 4 * MAX_PLANES {
        let (power, planes) = (case / MAX_PLANES, case % MAX_PLANES + 1);
        let (size, mut planar) = (1 << power, 0);
        while planar < planes * VECTOR_BYTES {
            let (plane, byte) = (planar / VECTOR_BYTES, planar % VECTOR_BYTES);
            let (pixel, mirrored) = (byte / size, (VECTOR_BYTES - 1 - byte) / size);
            let interleaved = (pixel * planes + plane) * size + byte % size;
            all[SPLIT][power][planes - 1][plane][byte] = interleaved as u8;
            all[SPLIT_REVERSED][power][planes - 1][plane][byte] =
                ((mirrored * planes + plane) * size + byte % size) as u8;
            all[MERGE][power][planes - 1][interleaved / VECTOR_BYTES][interleaved % VECTOR_BYTES] = planar as u8;
            planar += 1;
        }
        case += 1;
    }
    all
};

type Loop = unsafe fn(&Permutation, *mut u8, *const *mut u8, usize);

/// A split or a merge, worked out for one layout of pixels.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(super) struct Permutation {
    run: Loop,
    picks: &'static Picks,
    pixels: Pixels,
}

impl Permutation {
    /// `None` unless the CPU has the permutes and the layout suits them.
    pub fn new(level: SimdLevel, pixels: Pixels, splits: bool) -> Option<Permutation> {
        let direction = match (splits, pixels.stride < 0) {
            (true, true) => SPLIT_REVERSED,
            (_, false) if pixels.planes == 1 => return None,
            (true, false) => SPLIT,
            (false, false) => MERGE,
            (false, true) => return None,
        };
        let run = *LOOPS.get(usize::from(splits)).filter(|_| level == SimdLevel::Avx512 && pixels.is_interleaved())?;
        let picks = &PICKS[direction][pixels.size.ilog2() as usize][pixels.planes - 1];
        Some(Permutation { run: run[pixels.planes - 1], picks, pixels })
    }

    /// False if the strips are shorter than a vector.
    ///
    /// # Safety
    /// As for `Pixels::split` or `Pixels::merge`.
    #[inline(always)]
    pub unsafe fn run(&self, start: *mut u8, strips: *const *mut u8, count: usize) -> bool {
        let fits = count * self.pixels.size >= VECTOR_BYTES;
        if fits {
            // SAFETY: passed on from the caller.
            unsafe { (self.run)(self, self.pixels.lowest(start, count), strips, count * self.pixels.size) };
        }
        fits
    }
}

#[cfg(not(target_arch = "x86_64"))]
const LOOPS: &[[Loop; MAX_PLANES]] = &[];

#[cfg(target_arch = "x86_64")]
const LOOPS: &[[Loop; MAX_PLANES]] = &[
    [permute::<1, false>, permute::<2, false>, permute::<3, false>, permute::<4, false>],
    [permute::<1, true>, permute::<2, true>, permute::<3, true>, permute::<4, true>],
];

/// Each strip has `bytes`, and the interleaved pixels start at `lowest`.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx512f,avx512bw,avx512vbmi")]
#[allow(clippy::needless_range_loop)]
unsafe fn permute<const N: usize, const SPLITS: bool>(
    &Permutation { picks, pixels, .. }: &Permutation,
    lowest: *mut u8,
    strips: *const *mut u8,
    bytes: usize,
) {
    use std::arch::x86_64::*;
    let last = bytes - VECTOR_BYTES;
    let (first, step) = if pixels.stride < 0 { (last * N, -(N as isize)) } else { (0, N as isize) };
    let (mut planar, mut tables, mut is_upper) = ([lowest; N], [_mm512_setzero_si512(); N], [0; N]);
    // SAFETY: every vector lies inside the pixels and strips that the caller vouches for.
    unsafe {
        for plane in 0..N {
            planar[plane] = *strips.add(if pixels.plane_stride < 0 { N - 1 - plane } else { plane });
            tables[plane] = _mm512_loadu_si512(picks[plane].as_ptr().cast());
            is_upper[plane] = _mm512_movepi8_mask(tables[plane]);
        }
        let mut next = 0;
        while next < bytes {
            // The last vector overlaps the one before it.
            let offset = next.min(last);
            let interleaved = lowest.add(first).offset(offset as isize * step);
            let place = |vector: usize, is_planar: bool| match is_planar {
                true => planar[vector].add(offset),
                false => interleaved.add(vector * VECTOR_BYTES),
            };
            let mut inputs = tables;
            for input in 0..N {
                inputs[input] = _mm512_loadu_si512(place(input, !SPLITS).cast());
            }
            for output in 0..N {
                let (pick, upper) = (tables[output], is_upper[output]);
                let lower = _mm512_permutex2var_epi8(inputs[0], pick, inputs[1 % N]);
                let picked = match N {
                    3 => _mm512_mask_permutexvar_epi8(lower, upper, pick, inputs[2 % N]),
                    4 => {
                        _mm512_mask_mov_epi8(lower, upper, _mm512_permutex2var_epi8(inputs[2 % N], pick, inputs[3 % N]))
                    }
                    _ => lower,
                };
                _mm512_storeu_si512(place(output, SPLITS).cast(), picked);
            }
            next += VECTOR_BYTES;
        }
    }
}
