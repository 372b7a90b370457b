//! Sums of bytes or their squares, four to an instruction. Integers can be added in any order, so this keeps one total
//! for each channel rather than running values.

use super::Reducer;
use crate::lanes::{Instructions, V, Vector, each, same};
use crate::shape::MAX_PLANES;
use fearless_simd::{prelude::*, u8x16};

const MAX_VECTOR_BYTES: usize = 64;

/// The lanes of so many vectors of squares add up to less than 2^31.
const MOST_VECTORS: usize = 512;

/// The sum of the terms in each four bytes, or in each eight if those are `all_alike`.
#[inline(always)]
fn terms<R: Reducer, S: Instructions>(bytes: S::u8s, all_alike: bool) -> S::i32s {
    if const { matches!(R::BYTE_POWER, Some(2)) } {
        let pairs: S::u16s = same(bytes);
        let (even, odd) = (same(pairs & 0xff), same(pairs >> 8u32));
        return S::sum_products(even, even) + S::sum_products(odd, odd);
    }
    let terms = R::term::<Vector<S, u8, 1>, u8>(V(same(bytes)));
    if all_alike {
        return S::sum_eights(same(terms.0));
    }
    S::sum_products(S::sum_pairs(same(terms.0)), S::i16s::splat(S::proof(), 1))
}

/// The distances from `other`, unless that is null.
#[inline(always)]
unsafe fn load<S: Instructions>([input, other]: [*const u8; 2], offset: usize) -> S::u8s {
    // SAFETY: the caller has a vector there in each.
    unsafe {
        let a = input.add(offset).cast::<S::u8s>().read_unaligned();
        if other.is_null() {
            return a;
        }
        let b = other.add(offset).cast::<S::u8s>().read_unaligned();
        a.max(b) - a.min(b)
    }
}

/// Adds `rounds` times `C` vectors of pixels with `C` channels.
#[inline(always)]
unsafe fn add_rounds<R: Reducer, S: Instructions, const C: usize>(
    totals: &mut [u64; MAX_PLANES],
    inputs: [*const u8; 2],
    rounds: usize,
) {
    let (simd, width) = (S::proof(), S::u8s::LEN);
    // Of three vectors, each lane has every channel once. Other counts are grouped in fours within a vector.
    let is_channel = each!(3, channel => S::u8s::from_fn(simd, |lane| (lane % 3) as u8).simd_eq(channel as u8));
    let grouping =
        S::u8s::block_splat(u8x16::from_fn(simd, |at| (at / (4 * C) * (4 * C) + at % 4 * C + at / 4 % C) as u8 % 16));
    let mut sums = [S::i32s::splat(simd, 0); C];
    for round in 0..rounds {
        // SAFETY: passed on from the caller.
        let vectors = each!(C, i => unsafe { load::<S>(inputs, (round * C + i) * width) });
        for i in 0..C {
            let lanes_in = |vector: usize| (i + 3 - vector * width % 3) % 3;
            sums[i] += terms::<R, S>(
                match C {
                    1 => vectors[0],
                    3 => is_channel[lanes_in(0)]
                        .select(vectors[0], is_channel[lanes_in(1)].select(vectors[1 % C], vectors[2 % C])),
                    _ => vectors[i].swizzle_dyn_within_blocks(grouping),
                },
                C % 2 == 1,
            );
        }
    }
    for i in 0..C {
        match C {
            1 | 3 => totals[i] += sums[i].reduce_sum() as u64,
            _ => (0..width / 4).for_each(|lane| totals[lane % C] += sums[i].as_slice()[lane] as u64),
        }
    }
}

#[inline(always)]
unsafe fn add_pixels<R: Reducer, S: Instructions, const C: usize>(
    totals: &mut [u64; MAX_PLANES],
    inputs: [*const u8; 2],
    pixels: usize,
) {
    let (rounds, rest) = (pixels / S::u8s::LEN, pixels % S::u8s::LEN * C);
    let after = |rounds: usize| {
        inputs.map(|input| if input.is_null() { input } else { input.wrapping_add(rounds * C * S::u8s::LEN) })
    };
    // SAFETY: passed on from the caller. The last pixels are padded with zeros, which add nothing.
    unsafe {
        for first in (0..rounds).step_by(MOST_VECTORS) {
            add_rounds::<R, S, C>(totals, after(first), MOST_VECTORS.min(rounds - first));
        }
        if rest > 0 {
            let mut padded = [[[0u8; MAX_VECTOR_BYTES]; C]; 2];
            for (from, to) in after(rounds).into_iter().zip(&mut padded).filter(|(from, _)| !from.is_null()) {
                from.copy_to_nonoverlapping(to.as_mut_ptr().cast(), rest);
            }
            add_rounds::<R, S, C>(totals, [padded[0].as_ptr().cast(), padded[1].as_ptr().cast()], 1);
        }
    }
}

/// Adds the terms of the first input, or of its distances from the second unless that is null.
///
/// # Safety
/// Each input has that many pixels.
#[inline(always)]
pub(super) unsafe fn add<R: Reducer, S: Instructions>(
    totals: &mut [u64; MAX_PLANES],
    inputs: [*const u8; 2],
    pixels: usize,
    channels: usize,
) {
    // SAFETY: passed on from the caller.
    unsafe {
        match channels {
            1 => add_pixels::<R, S, 1>(totals, inputs, pixels),
            2 => add_pixels::<R, S, 2>(totals, inputs, pixels),
            3 => add_pixels::<R, S, 3>(totals, inputs, pixels),
            _ => add_pixels::<R, S, 4>(totals, inputs, pixels),
        }
    }
}
