//! Blends squares of two by two that lie wholly inside their source, straight from there into registers.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code, unused_variables))]

use crate::formula::Call;
use crate::settings::SimdLevel;

/// Shorter runs do not fill the registers.
pub(super) const MIN_PIXELS: usize = 64;

/// Squares of interleaved pixels.
pub(super) struct Run<'a> {
    /// The first pixel of the source's first and second row.
    pub rows: [*const u8; 2],
    pub offsets: &'a [i32],
    pub positions: [*const f32; 2],
    pub outputs: &'a [*mut u8],
}

/// The run has at least [`MIN_PIXELS`], and each pair of pixels may be read up to a power of two bytes.
pub(super) type Blend = unsafe fn(&Run);

/// The loop that stands in for a sampler's formula on so many channels, if there is one.
pub(super) fn find(level: SimdLevel, call: &Call, channels: usize) -> Option<Blend> {
    #[cfg(target_arch = "x86_64")]
    match level {
        SimdLevel::Avx512 => return x86::find::<fearless_simd::Avx512>(call, channels),
        SimdLevel::Avx2 => return x86::find::<fearless_simd::Avx2>(call, channels),
        SimdLevel::Baseline => {}
    }
    None
}

#[cfg(target_arch = "x86_64")]
#[allow(clippy::needless_range_loop)]
mod x86 {
    use super::{Blend, Run};
    use crate::formula::{Call, Formula};
    use crate::lanes::{CpuLanes, Instructions, Lane, V, Vector, each, same};
    use crate::ops::Bilinear;
    use fearless_simd::prelude::*;
    use std::any::TypeId;

    type Four<S> = Vector<S, u32, 4>;

    /// The 32-bit words of two pixels of four floats.
    const MAX_WORDS: usize = 8;

    pub(super) fn find<S: Instructions>(call: &Call, channels: usize) -> Option<Blend> {
        fn of<S: Instructions, T: Lane>(call: &Call, channels: usize) -> Option<Blend> {
            let loops: [Option<Blend>; 4] =
                [Some(blend::<S, T, 1>), None, Some(blend::<S, T, 3>), Some(blend::<S, T, 4>)];
            loops[channels - 1].filter(|_| call.kernel.id == TypeId::of::<Bilinear<T>>())
        }
        of::<S, u8>(call, channels).or(of::<S, u16>(call, channels)).or(of::<S, f32>(call, channels))
    }

    /// The words in the first `bytes` at each offset. Plain loads are as quick as a gather, and on some CPUs far quicker.
    #[inline(always)]
    unsafe fn fetch<S: Instructions>(
        row: *const u8,
        offsets: *const i32,
        bytes: usize,
        words: &mut [S::u32s; MAX_WORDS],
    ) {
        // SAFETY: there is an offset for each lane, and the bytes may be rounded up.
        unsafe {
            let at = |lane: usize| row.offset(*offsets.add(lane) as isize);
            for lane in 0..if bytes <= 4 { S::u32s::LEN } else { 0 } {
                words[0].as_mut_slice()[lane] = match bytes {
                    2 => at(lane).cast::<u16>().read_unaligned().into(),
                    _ => at(lane).cast::<u32>().read_unaligned(),
                };
            }
            for pair in 0..if bytes > 4 { bytes.div_ceil(8) } else { 0 } {
                let mut halves = [S::u64s::splat(S::proof(), 0); 2];
                for lane in 0..S::u32s::LEN {
                    halves[lane / 2 % 2].as_mut_slice()[lane / 4 * 2 + lane % 2] =
                        at(lane).cast::<u64>().add(pair).read_unaligned();
                }
                [words[2 * pair], words[2 * pair + 1]] = S::unzip_in_blocks(same(halves[0]), same(halves[1]));
            }
        }
    }

    #[inline(always)]
    fn element<S: Instructions, T: Lane>(words: &[[S::u32s; MAX_WORDS]; 4], index: usize) -> V<Four<S>, T> {
        let byte = index * size_of::<T>();
        let word = V::<Four<S>, u32>(each!(4, register => same(words[register][byte / 4])));
        (word >> (byte % 4 * 8) as u32).cast::<T::Bits>().reinterpret()
    }

    unsafe fn blend<S: Instructions, T: Lane, const C: usize>(run: &Run) {
        // SAFETY: the needs stated on `Blend`. The last set of lanes overlaps the one before it.
        S::proof().vectorize(
            #[inline(always)]
            || unsafe {
                let Run { rows, offsets, positions, outputs } = *run;
                let outputs = each!(C, channel => outputs[channel].cast::<T>());
                let mut pairs = [[[S::u32s::splat(S::proof(), 0); MAX_WORDS]; 4]; 2];
                for step in 0..offsets.len().div_ceil(Four::<S>::COUNT) {
                    let first = (step * Four::<S>::COUNT).min(offsets.len() - Four::<S>::COUNT);
                    for register in 0..4 {
                        let offsets = offsets.as_ptr().add(first + register * S::u32s::LEN);
                        for row in 0..2 {
                            fetch::<S>(rows[row], offsets, 2 * C * size_of::<T>(), &mut pairs[row][register]);
                        }
                    }
                    let position = each!(2, axis => V(Four::<S>::load(positions[axis].add(first))));
                    macro_rules! for_channels {
                        ($($channel:literal)*) => {$(if $channel < C {
                            let taps = each!(4, tap => element::<S, T>(&pairs[tap / 2], tap % 2 * C + $channel));
                            Four::<S>::store(outputs[$channel % C].add(first), Bilinear::<T>::apply::<Four<S>>((taps, position), ()).0);
                        })*};
                    }
                    for_channels!(0 1 2 3);
                }
            },
        );
    }
}
