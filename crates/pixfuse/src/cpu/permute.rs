//! Splits and merges channels with AVX-512's byte permutes, at twice the speed of what the compiler makes of the plain
//! loops in `moves`. Up to four vectors go in and as many come out, each picked from the inputs by a fixed table.

use crate::settings::SimdLevel;
use crate::shape::MAX_PLANES;
use fearless_simd::{Simd, dispatch, prelude::*, u8x64};

pub(super) const VECTOR_BYTES: usize = 64;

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

/// Vectors that advance together: `starts[i] + step * offset`.
#[derive(Clone, Copy)]
struct Streams {
    starts: [*mut u8; MAX_PLANES],
    step: isize,
}

impl Streams {
    #[inline(always)]
    fn planar(strips: impl Fn(usize) -> *mut u8, planes: usize) -> Streams {
        Streams { starts: std::array::from_fn(|plane| strips(plane.min(planes - 1))), step: 1 }
    }

    #[inline(always)]
    fn interleaved(start: *mut u8, step: isize) -> Streams {
        Streams { starts: std::array::from_fn(|vector| start.wrapping_add(vector * VECTOR_BYTES)), step }
    }
}

/// # Safety
/// As for `moves::split`, with at least a vector in each strip, on a CPU with AVX-512.
#[inline(always)]
pub(super) unsafe fn split(source: *mut u8, reversed: bool, strips: &[*mut u8], size: usize, count: usize) {
    let (planes, bytes) = (strips.len(), count * size);
    let (direction, from) = match reversed {
        true => (
            SPLIT_REVERSED,
            Streams::interleaved(source.wrapping_add((bytes - VECTOR_BYTES) * planes), -(planes as isize)),
        ),
        false => (SPLIT, Streams::interleaved(source, planes as isize)),
    };
    // SAFETY: passed on from the caller.
    unsafe { run(direction, size, planes, from, Streams::planar(|plane| strips[plane], planes), bytes) }
}

/// # Safety
/// As for `moves::merge`, with at least a vector in each strip, on a CPU with AVX-512.
#[inline(always)]
pub(super) unsafe fn merge(strips: &[*const u8], target: *mut u8, size: usize, count: usize) {
    let (planes, from) = (strips.len(), Streams::planar(|plane| strips[plane].cast_mut(), strips.len()));
    // SAFETY: passed on from the caller.
    unsafe { run(MERGE, size, planes, from, Streams::interleaved(target, planes as isize), count * size) }
}

#[inline(always)]
unsafe fn run(direction: usize, size: usize, planes: usize, from: Streams, to: Streams, bytes: usize) {
    let picks = &PICKS[direction][size.ilog2() as usize][planes - 1];
    // SAFETY: passed on from the caller.
    dispatch!(SimdLevel::Avx512.token(), simd => unsafe {
        match planes {
            _ if !is_wide(simd) => unreachable!("the caller checked for AVX-512"),
            1 => permute::<_, 1>(simd, picks, from, to, bytes),
            2 => permute::<_, 2>(simd, picks, from, to, bytes),
            3 => permute::<_, 3>(simd, picks, from, to, bytes),
            _ => permute::<_, 4>(simd, picks, from, to, bytes),
        }
    });
}

#[inline(always)]
fn is_wide<S: Simd>(_: S) -> bool {
    S::u8s::LEN == VECTOR_BYTES
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn permute<S: Simd, const N: usize>(simd: S, picks: &Picks, from: Streams, to: Streams, bytes: usize) {
    let mut tables = [u8x64::splat(simd, 0); N];
    for output in 0..N {
        tables[output] = u8x64::from_slice(simd, &picks[output]);
    }
    let mut next = 0;
    while next < bytes {
        // The last vector overlaps the one before it.
        let offset = next.min(bytes - VECTOR_BYTES) as isize;
        let mut inputs = tables;
        for input in 0..N {
            // SAFETY: the vector lies inside the pixels that the caller vouches for.
            inputs[input] = u8x64::from_slice(simd, unsafe {
                std::slice::from_raw_parts(from.starts[input].offset(offset * from.step), VECTOR_BYTES)
            });
        }
        for output in 0..N {
            let pick = tables[output];
            let mut picked = inputs[0].concat_swizzle_dyn(inputs[1 % N], pick & 127);
            if N > 2 {
                let upper = if N == 3 {
                    inputs[2 % N].swizzle_dyn(pick & 63)
                } else {
                    inputs[2 % N].concat_swizzle_dyn(inputs[3 % N], pick & 127)
                };
                picked = pick.simd_gt(127).select(upper, picked);
            }
            // SAFETY: as above.
            picked.store_slice(unsafe {
                std::slice::from_raw_parts_mut(to.starts[output].offset(offset * to.step), VECTOR_BYTES)
            });
        }
        next += VECTOR_BYTES;
    }
}
