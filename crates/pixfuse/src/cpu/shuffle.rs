//! Gathers the columns that a resampler reads, with byte shuffles that are worked out once and reused for every row.

use crate::formula::FOLD_OVERREAD_ELEMENTS;
use crate::graph::Footprints;
use crate::settings::SimdLevel;
use crate::shape::Axis;
use fearless_simd::{Simd, dispatch, prelude::*, u8x16};
use lru::LruCache;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

/// Plans that each thread remembers, and the largest that it does.
const KEPT_PLANS: std::num::NonZeroUsize = std::num::NonZeroUsize::new(32).unwrap();
const KEPT_PLAN_BYTES: usize = 1 << 20;

/// One shuffle: a vector of output from two consecutive vectors of source. What follows overwrites its unused end.
struct Chunk {
    from: usize,
    to: usize,
}

pub(super) struct ColumnPlan {
    /// The source columns that are read.
    pub source: Range<isize>,
    /// Tap by tap, a weight for each element.
    pub weights: Vec<u8>,
    pub weight_stride: usize,
    chunks: Vec<Chunk>,
    masks: Vec<u8>,
    /// The first chunk of each tap, and the end of the last.
    tap_starts: Vec<usize>,
}

fn vector_bytes(level: SimdLevel) -> usize {
    if level == SimdLevel::Avx512 { 64 } else { 16 }
}

impl ColumnPlan {
    /// `sizes` are the bytes of a source pixel, the elements in it, and the bytes of a weight.
    pub fn get(
        level: SimdLevel,
        footprints: &Footprints,
        output: Axis,
        columns: Range<isize>,
        sizes: [usize; 3],
    ) -> Rc<Self> {
        type Key = (u64, isize, i32, usize, [usize; 3], usize);
        thread_local!(static PLANS: RefCell<LruCache<Key, Rc<ColumnPlan>>> = RefCell::new(LruCache::new(KEPT_PLANS)));
        let (first, width) = (output.start as isize + output.step as isize * columns.start, vector_bytes(level));
        let key = (footprints.id, first, output.step, columns.len(), sizes, width);
        PLANS.with_borrow_mut(|plans| plans.get(&key).cloned()).unwrap_or_else(|| {
            let outputs: Vec<usize> =
                (0..columns.len() as isize).map(|x| (first + output.step as isize * x) as usize).collect();
            let plan = Rc::new(ColumnPlan::new(footprints, &outputs, sizes, width));
            if plan.masks.len() + plan.weights.len() <= KEPT_PLAN_BYTES {
                PLANS.with_borrow_mut(|plans| plans.put(key, plan.clone()));
            }
            plan
        })
    }

    fn new(
        footprints: &Footprints,
        outputs: &[usize],
        [pixel_bytes, packed, weight_bytes]: [usize; 3],
        width: usize,
    ) -> Self {
        let positions = |tap: usize| outputs.iter().map(move |&output| footprints.position(tap, output));
        let all = (0..footprints.taps).flat_map(positions);
        let source = all.clone().min().unwrap_or(0)..all.max().map_or(0, |last| last + 1);
        let weight_stride = outputs.len() * packed + FOLD_OVERREAD_ELEMENTS;
        let (mut weights, mut chunks, mut masks, mut tap_starts) = (Vec::new(), Vec::new(), Vec::new(), vec![0]);
        for tap in 0..footprints.taps {
            let first_bytes = positions(tap).map(|position| (position - source.start) as usize * pixel_bytes);
            let bytes: Vec<usize> = first_bytes.flat_map(|first| first..first + pixel_bytes).collect();
            let mut to = 0;
            while to < bytes.len() {
                let (mut low, mut high, mut taken) = (bytes[to], bytes[to], 0);
                for &byte in bytes[to..].iter().take(width) {
                    if high.max(byte) - low.min(byte) >= 2 * width {
                        break;
                    }
                    (low, high, taken) = (low.min(byte), high.max(byte), taken + 1);
                }
                masks.extend(bytes[to..to + taken].iter().map(|byte| (byte - low) as u8));
                chunks.push(Chunk { from: low, to });
                masks.resize(chunks.len() * width, 0);
                to += taken;
            }
            tap_starts.push(chunks.len());
            if let Some(all) = &footprints.weights {
                let of_tap = &all.host().as_bytes()[tap * footprints.extent * weight_bytes..];
                for &output in outputs {
                    (0..packed)
                        .for_each(|_| weights.extend_from_slice(&of_tap[output * weight_bytes..][..weight_bytes]));
                }
                weights.resize((tap + 1) * weight_stride * weight_bytes, 0);
            }
        }
        ColumnPlan { source, weights, weight_stride, chunks, masks, tap_starts }
    }

    /// # Safety
    /// `source` points to the first of the plan's source columns, and `output` has room for its outputs. Both have 128
    /// more bytes after that. `level` is the one that the plan was made for.
    pub unsafe fn gather(&self, level: SimdLevel, tap: usize, source: *const u8, output: *mut u8) {
        #[inline(always)]
        unsafe fn run<S: Simd, V: SimdBase<S, Element = u8, ByteVector = V>>(
            simd: S,
            chunks: &[Chunk],
            masks: &[u8],
            source: *const u8,
            output: *mut u8,
        ) {
            for (chunk, mask) in chunks.iter().zip(masks.chunks_exact(V::LEN)) {
                // SAFETY: chunks start inside the rows, and the slack covers the rest.
                let (from, to) = unsafe {
                    (
                        std::slice::from_raw_parts(source.add(chunk.from), 2 * V::LEN),
                        std::slice::from_raw_parts_mut(output.add(chunk.to), V::LEN),
                    )
                };
                let (low, high) = (V::from_slice(simd, &from[..V::LEN]), V::from_slice(simd, &from[V::LEN..]));
                low.concat_swizzle_dyn(high, V::from_slice(simd, mask)).store_slice(to);
            }
        }
        #[inline(always)]
        unsafe fn run_widest<S: Simd>(simd: S, chunks: &[Chunk], masks: &[u8], source: *const u8, output: *mut u8) {
            // SAFETY: passed on from the caller.
            unsafe {
                match S::u8s::LEN {
                    64 => run::<S, S::u8s>(simd, chunks, masks, source, output),
                    _ => run::<S, u8x16<S>>(simd, chunks, masks, source, output),
                }
            }
        }
        let first = self.tap_starts[tap];
        let (chunks, masks) =
            (&self.chunks[first..self.tap_starts[tap + 1]], &self.masks[first * vector_bytes(level)..]);
        // SAFETY: passed on from the caller.
        dispatch!(level.token(), simd => unsafe { run_widest(simd, chunks, masks, source, output) });
    }
}
