//! Adds each two neighbouring pixels of bytes as they lie, which halves a row several times as fast as gathering them.

use crate::ops::PairSum;
use crate::plan::pass::{Kind, Pass, Step};
use crate::settings::SimdLevel;
use crate::shape::MAX_PLANES;
use fearless_simd::{Simd, dispatch, prelude::*, u8x16, u16x8};
use std::any::TypeId;

pub(super) fn suits(pass: &Pass, step: &Step) -> bool {
    let Kind::Resample { call: Some(call), output, .. } = &step.kind else { return false };
    call.kernel.id == TypeId::of::<PairSum>() && output.step == 1 && pass.packed <= MAX_PLANES
}

/// Puts the bytes of each sum side by side, for pixels of each size.
static PICKS: [[u8; 16]; MAX_PLANES] = {
    let (mut picks, mut place) = ([[0; 16]; MAX_PLANES], 0);
    while place < 16 * MAX_PLANES {
        let (channels, sum, side) = (place / 16 + 1, place % 16 / 2, place % 2);
        picks[place / 16][place % 16] = (((sum / channels * 2 + side) * channels + sum % channels) % 16) as u8;
        place += 1;
    }
    picks
};

/// # Safety
/// `from` has two bytes for each of `count` sums and 64 more, and `to` has room for the sums.
pub(super) unsafe fn sum(level: SimdLevel, from: *const u8, to: *mut u16, count: usize, channels: usize) {
    // SAFETY: passed on from the caller.
    dispatch!(level.token(), simd => unsafe { sum_with(simd, from, to, count, channels) })
}

#[inline(always)]
unsafe fn sum_with<S: Simd>(simd: S, from: *const u8, to: *mut u16, count: usize, channels: usize) {
    let picks = u8x16::from_slice(simd, &PICKS[channels - 1]);
    // SAFETY: passed on from the caller.
    unsafe {
        // A block of 16 bytes holds only 12 of three channels.
        match channels {
            3 => in_steps::<S, u16x8<S>>(from, to, count, 6, picks),
            _ => in_steps::<S, S::u16s>(from, to, count, S::u16s::LEN, S::u8s::block_splat(picks)),
        }
    }
}

/// Each vector gives `step` sums, and the next overwrites the rest.
#[inline(always)]
unsafe fn in_steps<S: Simd, W: SimdInt<S, Element = u16>>(
    from: *const u8,
    to: *mut u16,
    count: usize,
    step: usize,
    picks: W::Bytes,
) {
    let mut done = 0;
    // SAFETY: passed on from the caller.
    unsafe {
        macro_rules! sums {
            () => {{
                let pairs = from.add(2 * done).cast::<W>().read_unaligned().swizzle_dyn_within_blocks(picks);
                (pairs & 0xff) + (pairs >> 8u32)
            }};
        }
        while done + W::LEN <= count {
            to.add(done).cast::<W>().write_unaligned(sums!());
            done += step;
        }
        while done < count {
            sums!().as_slice().as_ptr().cast::<u8>().copy_to_nonoverlapping(to.add(done).cast(), 2 * (count - done));
            done += step;
        }
    }
}
