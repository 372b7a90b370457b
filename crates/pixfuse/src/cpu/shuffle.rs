//! Gathers the columns that a resampler reads, with byte shuffles that are worked out once and reused for every row.

use super::moves::{Pixels, Weave};
use crate::formula::FOLD_OVERREAD_ELEMENTS;
use crate::graph::Footprints;
use crate::settings::SimdLevel;
use crate::shape::{Axis, MAX_PLANES};
use fearless_simd::{Simd, dispatch, prelude::*, u8x16};
use lru::LruCache;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

/// Plans that each thread remembers, and their bytes in all.
const KEPT_PLANS: std::num::NonZeroUsize = std::num::NonZeroUsize::new(64).unwrap();
const KEPT_PLAN_BYTES: usize = 4 << 20;

/// Consecutive source bytes are plainly copied from this many on.
const MIN_RUN_BYTES: usize = 256;

const MAX_VECTOR_BYTES: usize = 64;

/// One shuffle: a vector of output from two consecutive vectors of source. What follows overwrites its unused end.
struct Chunk {
    from: usize,
    to: usize,
    /// Where its mask starts. Most repeat, and sharing them spares the cache.
    mask: usize,
}

/// Bytes that are copied as they lie.
struct Run {
    from: usize,
    to: Range<usize>,
}

pub(super) struct ColumnPlan {
    /// The source columns that are read.
    pub source: Range<isize>,
    /// Tap by tap, a weight for each element.
    pub weights: Vec<u8>,
    pub weight_stride: usize,
    /// Where the taps simply take turns along the source, as when halving, this splits it in one go.
    weave: Option<Weave>,
    chunks: Vec<Chunk>,
    masks: Vec<u8>,
    /// Whether one vector of source is enough for every chunk, as when enlarging.
    is_narrow: bool,
    /// The first chunk of each tap, and the end of the last.
    tap_starts: Vec<usize>,
    /// Only a resampler with one tap has these, or any output bytes that take its constant.
    runs: Vec<Run>,
    fills: Vec<Range<usize>>,
    output_bytes: usize,
    pixel_bytes: usize,
}

fn vector_bytes(level: SimdLevel) -> usize {
    if level == SimdLevel::Avx512 { MAX_VECTOR_BYTES } else { 16 }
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
        let key = (footprints.id(), first, output.step, columns.len(), sizes, width);
        PLANS.with_borrow_mut(|plans| plans.get(&key).cloned()).unwrap_or_else(|| {
            let outputs: Vec<usize> =
                (0..columns.len() as isize).map(|x| (first + output.step as isize * x) as usize).collect();
            let plan = Rc::new(ColumnPlan::new(level, footprints, &outputs, sizes));
            PLANS.with_borrow_mut(|plans| {
                plans.put(key, plan.clone());
                while plans
                    .iter()
                    .map(|(_, plan)| size_of_val(&plan.chunks[..]) + plan.masks.len() + plan.weights.len())
                    .sum::<usize>()
                    > KEPT_PLAN_BYTES
                {
                    plans.pop_lru();
                }
            });
            plan
        })
    }

    fn new(
        level: SimdLevel,
        footprints: &Footprints,
        outputs: &[usize],
        [pixel_bytes, packed, weight_bytes]: [usize; 3],
    ) -> Self {
        let width = vector_bytes(level);
        let positions = |tap: usize| outputs.iter().map(move |&output| footprints.position(tap, output));
        let all = (0..footprints.taps).flat_map(positions).filter(|&position| position >= 0);
        let source = all.clone().min().unwrap_or(0)..all.max().unwrap_or(0) + 1;
        let weight_stride = outputs.len() * packed + FOLD_OVERREAD_ELEMENTS;
        let (mut weights, mut chunks, mut masks, mut tap_starts) = (Vec::new(), Vec::new(), Vec::new(), vec![0]);
        let (mut runs, mut fills, mut known_masks, mut is_narrow) =
            (Vec::new(), Vec::new(), foldhash::HashMap::default(), true);
        for tap in 0..footprints.taps {
            // The source of each output byte, which is negative for the constant.
            let mut bytes: Vec<isize> = Vec::with_capacity(outputs.len() * pixel_bytes);
            let first_bytes = positions(tap).map(|position| (position - source.start) * pixel_bytes as isize);
            first_bytes.for_each(|first| bytes.extend(first..first + pixel_bytes as isize));
            let mut to = 0;
            while to < bytes.len() {
                let rest = &bytes[to..];
                let constant = rest.iter().take_while(|&&byte| byte < 0).count();
                let consecutive = || rest.iter().zip(rest[0]..).take_while(|&(&byte, next)| byte == next).count();
                if constant > 0 {
                    fills.push(to..to + constant);
                    to += constant;
                    continue;
                }
                if let Some(length) = (footprints.taps == 1).then(consecutive).filter(|&length| length >= MIN_RUN_BYTES)
                {
                    runs.push(Run { from: rest[0] as usize, to: to..to + length });
                    to += length;
                    continue;
                }
                let (mut low, mut high, mut taken) = (rest[0], rest[0], 0);
                for &byte in rest.iter().take(width) {
                    if byte < 0 || high.max(byte) - low.min(byte) >= 2 * width as isize {
                        break;
                    }
                    (low, high, taken) = (low.min(byte), high.max(byte), taken + 1);
                }
                let picks: [u8; MAX_VECTOR_BYTES] =
                    std::array::from_fn(|at| if at < taken { (rest[at] - low) as u8 } else { 0 });
                let mask = *known_masks.entry(picks).or_insert_with(|| {
                    masks.extend_from_slice(&picks[..width]);
                    masks.len() - width
                });
                chunks.push(Chunk { from: low as usize, to, mask });
                is_narrow &= high - low < width as isize;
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
        let output_bytes = outputs.len() * pixel_bytes;
        let (pixels, first) = (Pixels::dense(footprints.taps, pixel_bytes), source.start);
        let takes_turns =
            |tap: usize| positions(tap).eq((first + tap as isize..).step_by(pixels.planes).take(outputs.len()));
        let weaves =
            (2..=MAX_PLANES).contains(&pixels.planes) && pixels.is_interleaved() && (0..pixels.planes).all(takes_turns);
        ColumnPlan {
            weave: weaves.then(|| Weave::splitting(level, pixels)),
            source,
            weights,
            weight_stride,
            chunks,
            masks,
            is_narrow,
            tap_starts,
            runs,
            fills,
            output_bytes,
            pixel_bytes,
        }
    }

    /// Writes the outputs that take the constant, after [`gather`](Self::gather).
    ///
    /// # Safety
    /// `constant` is a row of it, as long as the plan's source columns, and `output` has room for the outputs.
    pub unsafe fn fill(&self, constant: *const u8, output: *mut u8) {
        let most = self.source.len() * self.pixel_bytes;
        for &Range { mut start, end } in &self.fills {
            while start < end {
                // SAFETY: passed on from the caller.
                unsafe { constant.copy_to_nonoverlapping(output.add(start), most.min(end - start)) };
                start += most;
            }
        }
    }

    /// # Safety
    /// `source` points to the first of the plan's source columns, which have 128 more bytes after them, and each tap
    /// has a row with room for its outputs. `level` is the one that the plan was made for.
    pub unsafe fn gather(&self, level: SimdLevel, source: *const u8, rows: &[*mut u8]) {
        // SAFETY: passed on from the caller.
        unsafe {
            if let Some(weave) = &self.weave {
                return weave.run(source.cast_mut(), rows, self.output_bytes / self.pixel_bytes);
            }
            dispatch!(level.token(), simd => for (tap, &row) in rows.iter().enumerate() {
                self.shuffle_widest(simd, tap, source, row)
            });
            for run in &self.runs {
                source.add(run.from).copy_to_nonoverlapping(rows[0].add(run.to.start), run.to.len());
            }
        }
    }

    #[inline(always)]
    unsafe fn shuffle_widest<S: Simd>(&self, _: S, tap: usize, source: *const u8, output: *mut u8) {
        // SAFETY: passed on from the caller.
        unsafe {
            match S::u8s::LEN {
                MAX_VECTOR_BYTES => self.shuffle::<S, S::u8s>(tap, source, output),
                _ => self.shuffle::<S, u8x16<S>>(tap, source, output),
            }
        }
    }

    #[inline(always)]
    unsafe fn shuffle<S: Simd, V: SimdBase<S, Element = u8, ByteVector = V>>(
        &self,
        tap: usize,
        source: *const u8,
        output: *mut u8,
    ) {
        let (bytes, masks, is_narrow) = (self.output_bytes, self.masks.as_ptr(), self.is_narrow);
        for chunk in &self.chunks[self.tap_starts[tap]..self.tap_starts[tap + 1]] {
            // SAFETY: chunks start inside the rows, and the source's slack covers the rest.
            unsafe {
                let [low, high, mask] =
                    [source.add(chunk.from), source.add(chunk.from + V::LEN), masks.add(chunk.mask)];
                let (low, mask) = (low.cast::<V>().read_unaligned(), mask.cast::<V>().read_unaligned());
                let picked = match is_narrow {
                    true => low.swizzle_dyn(mask),
                    false => low.concat_swizzle_dyn(high.cast::<V>().read_unaligned(), mask),
                };
                if chunk.to + V::LEN <= bytes {
                    picked.store_slice(std::slice::from_raw_parts_mut(output.add(chunk.to), V::LEN));
                } else {
                    let mut last = [0; MAX_VECTOR_BYTES];
                    picked.store_slice(&mut last[..V::LEN]);
                    last.as_ptr().copy_to_nonoverlapping(output.add(chunk.to), bytes - chunk.to);
                }
            }
        }
    }
}
