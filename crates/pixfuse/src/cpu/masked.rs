//! Copies pixels under a mask, and leaves runs that it does not select untouched.

use crate::settings::SimdLevel;
use fearless_simd::{Simd, dispatch, prelude::*, u8x16, u8x32};

/// The pixels that are tested together, and the bytes of a vector.
const RUN: usize = 32;

pub(super) struct MaskedCopy {
    /// For each vector of a run, where its 16 bytes of the mask start, and which of them each of its own bytes takes.
    vectors: Vec<(usize, [u8; RUN])>,
}

impl MaskedCopy {
    /// For pixels of this many bytes, each with one byte of the mask.
    pub fn new(pixel_bytes: usize) -> MaskedCopy {
        let (mut pixel, mut left) = (0, pixel_bytes);
        let vector = |_| {
            let first = pixel.min(RUN / 2);
            let pick = |_| {
                let pick = (pixel - first) as u8;
                (pixel, left) = if left == 1 { (pixel + 1, pixel_bytes) } else { (pixel, left - 1) };
                pick
            };
            (first, std::array::from_fn(pick))
        };
        MaskedCopy { vectors: (0..pixel_bytes).map(vector).collect() }
    }

    /// # Safety
    /// All three have `count` pixels.
    pub unsafe fn run(&self, level: SimdLevel, to: *mut u8, [mask, from]: [*const u8; 2], count: usize) {
        let size = self.vectors.len();
        // SAFETY: passed on from the caller.
        unsafe {
            if count >= RUN {
                return dispatch!(level.token(), simd => self.copy_runs(simd, to, [mask, from], count));
            }
            for pixel in (0..count).filter(|&pixel| *mask.add(pixel) != 0) {
                from.add(pixel * size).copy_to(to.add(pixel * size), size);
            }
        }
    }

    /// There is at least one whole run.
    #[inline(always)]
    unsafe fn copy_runs<S: Simd>(&self, simd: S, to: *mut u8, [mask, from]: [*const u8; 2], count: usize) {
        let vectors = &self.vectors[..];
        // SAFETY: passed on from the caller. The last run overlaps the one before it, which changes nothing.
        unsafe {
            macro_rules! load {
                ($vector:ident, $from:expr) => {
                    $vector::load_array(simd, $from.cast::<[u8; _]>().read())
                };
            }
            for run in 0..count.div_ceil(RUN) {
                let pixel = (run * RUN).min(count - RUN);
                let (mask, is_kept) = (mask.add(pixel), load!(u8x32, mask.add(pixel)).simd_eq(0));
                if is_kept.all_true() {
                    continue;
                }
                for (index, (first, picks)) in vectors.iter().enumerate() {
                    let is_kept = match vectors.len() {
                        1 => is_kept,
                        _ => u8x32::block_splat(load!(u8x16, mask.add(*first)))
                            .swizzle_dyn_within_blocks(u8x32::from_slice(simd, picks))
                            .simd_eq(0),
                    };
                    let at = pixel * vectors.len() + index * RUN;
                    let chosen = is_kept.select(load!(u8x32, to.add(at)), load!(u8x32, from.add(at)));
                    to.add(at).cast::<[u8; RUN]>().write(chosen.to_array());
                }
            }
        }
    }
}
