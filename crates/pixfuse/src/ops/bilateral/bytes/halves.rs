//! Computes the weights of four taps at a time in 16-bit lanes, and sums two taps in an instruction.
#![allow(clippy::needless_range_loop)]

use super::{Curve, weight_in_parts};
use crate::formula::{OwnLanes, Taps};
use crate::lanes::{CpuLanes, Instructions, Of, V, Vector, each, same};
use fearless_simd::{prelude::*, u8x16};

/// A register for each of four taps.
type Quad<S> = Vector<S, u16, 4>;

/// `power` halved so often, and rounded. AVX2 cannot shift such lanes apart, so this multiplies by -2^(15 - halvings).
#[inline(always)]
fn halved<S: Instructions>(power: S::u16s, halvings: S::u16s) -> S::i16s {
    const BYTES: [u8; 16] = [0, 0, 0, 0, 0, 0, 0, 0, 0x80, 0xc0, 0xe0, 0xf0, 0xf8, 0xfc, 0xfe, 0xff];
    let picks = same::<_, S::u8s>(halvings * 0x0101 + 0x0800).min(15);
    let factor = S::u8s::block_splat(u8x16::from_slice(S::proof(), &BYTES)).swizzle_dyn_within_blocks(picks);
    S::mul_rounded(-same::<_, S::i16s>(power), same(factor))
}

/// Sums of the lower and the upper half of each block, in the order of their pixels.
#[inline(always)]
fn sorted<S: Instructions>(halves: [S::i32s; 2]) -> V<OwnLanes<S>, i32> {
    let mut sorted = halves;
    for block in 0..S::i32s::LEN / 2 {
        let (to, from) = (4 * block, &halves[block % 2].as_slice()[block / 2 * 4..][..4]);
        sorted[to / S::i32s::LEN].as_mut_slice()[to % S::i32s::LEN..][..4].copy_from_slice(from);
    }
    V(same(sorted))
}

/// The state of `Average` after all taps, for the pixels from `x`.
#[inline(always)]
pub(super) unsafe fn sums<S: Instructions, const C: usize>(
    taps: Taps,
    x: usize,
    curve: Curve,
) -> Of<OwnLanes<S>, ([i32; C], i32)> {
    let (zero, ones) = (S::i32s::splat(S::proof(), 0), S::i16s::splat(S::proof(), 1));
    let (mut sums, mut total) = ([[zero; 2]; C], [zero; 2]);
    // SAFETY: the rows may be read past their end.
    unsafe {
        macro_rules! pixels {
            ($place:expr, $channel:expr) => {
                same::<_, S::i16s>(Vector::<S, u16, 1>::load((*taps.rows.add($place * C + $channel)).add(x)))
            };
        }
        let centres = each!(C, channel => pixels!(0, channel));
        for first in (0..taps.count).step_by(4) {
            let mut distances = [same::<_, S::i16s>(zero); 4];
            for tap in 0..4 {
                for channel in 0..C {
                    distances[tap] += (pixels!(1 + first + tap, channel) - centres[channel]).abs();
                }
            }
            let spatial = V::new(taps.weights.cast::<u16>().add(first).read_unaligned());
            let [powers, halvings] =
                weight_in_parts::<Quad<S>>(V(same(distances)), spatial, each!(3, i => V::new(curve[i])));
            let weights = each!(4, tap => halved::<S>(same(powers.0[tap]), same(halvings.0[tap])));
            let pairs = [S::zip_in_blocks(weights[0], weights[1]), S::zip_in_blocks(weights[2], weights[3])];
            for half in 0..2 {
                total[half] += S::sum_products(pairs[0][half], ones) + S::sum_products(pairs[1][half], ones);
            }
            for channel in 0..C {
                for pair in 0..2 {
                    let values = S::zip_in_blocks(
                        pixels!(1 + first + 2 * pair, channel),
                        pixels!(2 + first + 2 * pair, channel),
                    );
                    for half in 0..2 {
                        sums[channel][half] += S::sum_products(values[half], pairs[pair][half]);
                    }
                }
            }
        }
    }
    let total = sorted::<S>(total);
    (each!(C, channel => sorted::<S>(sums[channel]) - (total << 7)), total)
}
