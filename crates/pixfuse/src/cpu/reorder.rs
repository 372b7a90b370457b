//! Turns interleaved pixels into others with one shuffle, for a pass that only reorders, drops, adds or mirrors them.
//! With AVX-512, splitting and merging is as quick.

use super::moves::Pixels;
use crate::plan::pass::{Access, Kind, Pass, SinkKind};
use crate::settings::SimdLevel;
use crate::shape::COLS;
use fearless_simd::{dispatch, prelude::*, u8x16};

const BYTES: usize = 16;

/// Picks a zero.
const NONE: u8 = 0x80;

pub(super) struct Reorder {
    /// The step that loads.
    pub load: usize,
    from: Pixels,
    to_bytes: usize,
    /// The pixels of each shuffle.
    pixels: usize,
    /// For each byte that is written, the one that it copies or `NONE`, and the bits of a constant.
    picks: [u8; BYTES],
    constants: [u8; BYTES],
}

impl Reorder {
    pub fn of(level: SimdLevel, pass: &Pass) -> Option<Reorder> {
        let [sink] = &pass.sinks[..] else { return None };
        let mut varying = pass.steps.iter().enumerate().filter(|(_, step)| !matches!(step.kind, Kind::Constant(_)));
        let (Some((load, step)), None) = (varying.next(), varying.next()) else { return None };
        let (Kind::Load(source), SinkKind::Store) = (&step.kind, sink.kind) else { return None };
        let size = step.dtype.size();
        let pixels = |access: &Access, planes: usize| Pixels {
            stride: access.layout.strides[COLS],
            plane_stride: access.plane_stride,
            size,
            planes,
        };
        let (from, to) = (pixels(source, step.planes), pixels(&sink.target, sink.planes.len()));
        let suits = |pixels: Pixels| pixels.planes > 1 && pixels.is_interleaved() && pixels.planes * size <= BYTES;
        if level != SimdLevel::Avx2 || !suits(from) || !suits(to) || to.stride < 0 || to.plane_stride < 0 {
            return None;
        }
        let (from_bytes, to_bytes) = (from.planes * size, to.planes * size);
        let (pixels, mut picks, mut constants) = (BYTES / from_bytes.max(to_bytes), [NONE; BYTES], [0; BYTES]);
        for byte in 0..pixels * to_bytes {
            let (pixel, plane) = (byte / to_bytes, sink.planes[byte % to_bytes / size]);
            if let Kind::Constant(bits) = pass.steps[plane.step()].kind {
                constants[byte] = bits.to_le_bytes()[byte % size];
                continue;
            }
            let start = if from.stride < 0 { BYTES - (pixel + 1) * from_bytes } else { pixel * from_bytes };
            let place =
                if from.plane_stride < 0 { from.planes - 1 - plane.index as usize } else { plane.index as usize };
            picks[byte] = (start + place * size + byte % size) as u8;
        }
        Some(Reorder { load, from, to_bytes, pixels, picks, constants })
    }

    /// # Safety
    /// Both have `count` pixels, and they do not overlap.
    pub unsafe fn run(&self, level: SimdLevel, from: *mut u8, to: *mut u8, count: usize) {
        let (stride, from_bytes) = (self.from.stride, self.from.stride.unsigned_abs());
        // A vector may reach into later pixels, so the last ones go through copies with room around them.
        let done = count
            .saturating_sub(BYTES.div_ceil(self.to_bytes.min(from_bytes)))
            .next_multiple_of(self.pixels)
            .min(count);
        let (mut source, mut target, rest) = ([0u8; 4 * BYTES], [0u8; 3 * BYTES], count - done);
        // SAFETY: passed on from the caller. No pixel is over twice as large as the other, so the rest fits.
        unsafe {
            let next = from.wrapping_offset(done as isize * stride);
            let (lowest, copy) = (self.from.lowest(next, rest), source.as_mut_ptr().add(BYTES));
            lowest.copy_to_nonoverlapping(copy, rest * from_bytes);
            self.shuffle(level, from, to, done);
            self.shuffle(level, copy.wrapping_add(next.addr().wrapping_sub(lowest.addr())), target.as_mut_ptr(), rest);
            target.as_ptr().copy_to_nonoverlapping(to.add(done * self.to_bytes), rest * self.to_bytes);
        }
    }

    /// It touches a whole vector from the first pixel of each shuffle on.
    unsafe fn shuffle(&self, level: SimdLevel, from: *mut u8, to: *mut u8, count: usize) {
        let &Reorder { from: layout @ Pixels { stride, .. }, to_bytes, pixels, picks, constants, .. } = self;
        let first = layout.lowest(from, 1).wrapping_offset(if stride < 0 { -stride - BYTES as isize } else { 0 });
        dispatch!(level.token(), simd => {
            let (picks, constants) = (u8x16::from_slice(simd, &picks), u8x16::from_slice(simd, &constants));
            let (first, to, steps) = (first, to, [pixels as isize * stride, (pixels * to_bytes) as isize]);
            for vector in 0..count.div_ceil(pixels) as isize {
                // SAFETY: passed on from the caller.
                unsafe {
                    let bytes = u8x16::load_array(simd, first.offset(vector * steps[0]).cast::<[u8; BYTES]>().read());
                    let picked = bytes.swizzle_dyn_precise(picks) | constants;
                    to.offset(vector * steps[1]).cast::<[u8; BYTES]>().write(picked.to_array());
                }
            }
        });
    }
}
