//! Splits and merges channels with byte permutes, at twice the speed of what the compiler makes of the plain loops in
//! `moves`. Up to four vectors go in and as many come out, each picked from the inputs by a fixed table.

use super::moves::Pixels;
use crate::settings::SimdLevel;
use crate::shape::MAX_PLANES;

const VECTOR_BYTES: usize = 64;
const HALF_BYTES: usize = 16;

/// For each output vector, the input byte that each of its bytes takes.
type Picks = [[u8; VECTOR_BYTES]; MAX_PLANES];

const SPLIT: usize = 0;
const SPLIT_REVERSED: usize = 1;
const MERGE: usize = 2;

/// For AVX-512, and for the halves of AVX2's vectors, which it permutes apart.
static PICKS: [[[[Picks; MAX_PLANES]; 4]; 3]; 2] = [picks(VECTOR_BYTES), picks(HALF_BYTES)];

/// By direction, log2 of the element size, and planes less one.
const fn picks(width: usize) -> [[[Picks; MAX_PLANES]; 4]; 3] {
    let mut all = [[[[[0; VECTOR_BYTES]; MAX_PLANES]; MAX_PLANES]; 4]; 3];
    let mut case = 0;
    while case < 4 * MAX_PLANES {
        let (power, planes) = (case / MAX_PLANES, case % MAX_PLANES + 1);
        let (size, mut planar) = (1 << power, 0);
        while planar < planes * width {
            let (plane, byte) = (planar / width, planar % width);
            let (pixel, mirrored) = (byte / size, (width - 1 - byte) / size);
            let interleaved = (pixel * planes + plane) * size + byte % size;
            all[SPLIT][power][planes - 1][plane][byte] = interleaved as u8;
            all[SPLIT_REVERSED][power][planes - 1][plane][byte] =
                ((mirrored * planes + plane) * size + byte % size) as u8;
            all[MERGE][power][planes - 1][interleaved / width][interleaved % width] = planar as u8;
            planar += 1;
        }
        case += 1;
    }
    all
}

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
            (true, false) if pixels.planes == 1 => return None,
            (true, false) => SPLIT,
            (false, false) => MERGE,
            (false, true) => return None,
        };
        let kind = [SimdLevel::Avx512, SimdLevel::Avx2]
            .iter()
            .position(|&own| own == level)
            .filter(|_| pixels.is_interleaved())?;
        let run = LOOPS.get(kind)?[usize::from(splits)][pixels.planes - 1]?;
        Some(Permutation {
            run,
            picks: &PICKS[kind][direction][pixels.size.ilog2() as usize][pixels.planes - 1],
            pixels,
        })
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

/// By level, then merges and splits, then planes less one.
#[cfg(not(target_arch = "x86_64"))]
const LOOPS: &[[[Option<Loop>; MAX_PLANES]; 2]] = &[];

#[cfg(target_arch = "x86_64")]
const LOOPS: &[[[Option<Loop>; MAX_PLANES]; 2]] = &[
    [
        [None, Some(permute::<2, false>), Some(permute::<3, false>), Some(permute::<4, false>)],
        [Some(permute::<1, true>), Some(permute::<2, true>), Some(permute::<3, true>), Some(permute::<4, true>)],
    ],
    [
        // The compiler merges two or four planes well.
        [None, None, Some(in_halves::<3, false>), None],
        [
            Some(in_halves::<1, true>),
            Some(in_halves::<2, true>),
            Some(in_halves::<3, true>),
            Some(in_halves::<4, true>),
        ],
    ],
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

/// As [`permute`]. The lower halves of the vectors hold one run of pixels, and the upper halves the next.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
#[allow(clippy::needless_range_loop)]
unsafe fn in_halves<const N: usize, const SPLITS: bool>(
    &Permutation { picks, pixels, .. }: &Permutation,
    lowest: *mut u8,
    strips: *const *mut u8,
    bytes: usize,
) {
    use crate::lanes::each;
    use std::arch::x86_64::*;
    super::align_stack();
    let (first, step) = if pixels.stride < 0 { ((bytes - HALF_BYTES) * N, -(N as isize)) } else { (0, N as isize) };
    // SAFETY: every vector lies inside the pixels and strips that the caller vouches for.
    unsafe {
        let planar = pixels.in_order::<N>(std::slice::from_raw_parts(strips, N));
        // A byte from another input gets its top bit set, and so gives 0.
        let tables = each!(N, output => each!(N, input => {
            let picks = _mm256_broadcastsi128_si256(_mm_loadu_si128(picks[output].as_ptr().cast()));
            _mm256_adds_epu8(_mm256_sub_epi8(picks, _mm256_set1_epi8((input * HALF_BYTES) as i8)), _mm256_set1_epi8(0x70))
        }));
        for next in (0..bytes).step_by(2 * HALF_BYTES) {
            let offset = next.min(bytes - 2 * HALF_BYTES);
            let [low, high] = each!(2, half => lowest.add(first).offset((offset + half * HALF_BYTES) as isize * step).cast::<__m128i>());
            let inputs = each!(N, input => match SPLITS {
                true => _mm256_loadu2_m128i(high.add(input), low.add(input)),
                false => _mm256_loadu_si256(planar[input].add(offset).cast()),
            });
            for output in 0..N {
                let mut picked = _mm256_setzero_si256();
                for input in 0..N {
                    picked = _mm256_or_si256(picked, _mm256_shuffle_epi8(inputs[input], tables[output][input]));
                }
                match SPLITS {
                    true => _mm256_storeu_si256(planar[output].add(offset).cast(), picked),
                    false => _mm256_storeu2_m128i(high.add(output), low.add(output), picked),
                }
            }
        }
    }
}
