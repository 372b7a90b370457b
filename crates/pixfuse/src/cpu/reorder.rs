//! Turns interleaved pixels into others with one shuffle, for a pass that only reorders, drops, adds or mirrors them.
//! With AVX-512, splitting and merging is as quick.

use super::moves::Pixels;
use crate::plan::pass::{Access, Kind, Pass, SinkKind};
use crate::settings::SimdLevel;
use crate::shape::COLS;
use fearless_simd::{dispatch, prelude::*, u8x16};

const BYTES: usize = 16;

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
        let &Reorder { from: layout @ Pixels { stride, .. }, to_bytes, pixels, picks, constants, .. } = self;
        let first = layout.lowest(from, 1).wrapping_offset(if stride < 0 { -stride - BYTES as isize } else { 0 });
        // A vector may reach into later pixels, but not past the last.
        let vectors = count.saturating_sub(BYTES.div_ceil(to_bytes.min(stride.unsigned_abs()))).div_ceil(pixels);
        // SAFETY: passed on from the caller.
        unsafe {
            dispatch!(level.token(), simd => {
                let (picks, constants) = (u8x16::from_slice(simd, &picks), u8x16::from_slice(simd, &constants));
                let is_constant = picks.simd_eq(NONE);
                let (first, to, steps) = (first, to, [pixels as isize * stride, (pixels * to_bytes) as isize]);
                for vector in 0..vectors as isize {
                    let bytes = u8x16::load_array(simd, first.offset(vector * steps[0]).cast::<[u8; BYTES]>().read());
                    let picked = is_constant.select(constants, bytes.swizzle_dyn(picks));
                    to.offset(vector * steps[1]).cast::<[u8; BYTES]>().write(picked.to_array());
                }
            });
            for pixel in vectors * pixels..count {
                for (byte, (&pick, &constant)) in picks.iter().zip(&constants).take(to_bytes).enumerate() {
                    let picked = first.wrapping_offset(pixel as isize * stride + pick as isize);
                    *to.add(pixel * to_bytes + byte) = if pick == NONE { constant } else { *picked };
                }
            }
        }
    }
}
