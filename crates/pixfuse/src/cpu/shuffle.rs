//! Gathers the columns that a resampler reads, with byte shuffles that are worked out once and reused for every row.

use super::chunks::{Chunk, MAX_VECTOR_BYTES, Shuffle};
use super::moves::{Pixels, Weave};
use crate::formula::FOLD_OVERREAD_ELEMENTS;
use crate::graph::Footprints;
use crate::settings::SimdLevel;
use crate::shape::{Axis, MAX_PLANES};
use lru::LruCache;
use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;

/// Plans that each thread remembers, and their bytes in all.
const KEPT_PLANS: std::num::NonZeroUsize = std::num::NonZeroUsize::new(64).unwrap();
const KEPT_PLAN_BYTES: usize = 4 << 20;

/// Consecutive source bytes are plainly copied from this many on.
const MIN_RUN_BYTES: usize = 256;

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
    shuffle: Shuffle,
    /// The first chunk of each tap, and the end of the last.
    tap_starts: Vec<usize>,
    /// Only a resampler with one tap has these, or any output bytes that take its constant.
    runs: Vec<Run>,
    fills: Vec<Range<usize>>,
    output_bytes: usize,
    pixel_bytes: usize,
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
        type Key = (u64, isize, i32, usize, [usize; 3], u8);
        thread_local!(static PLANS: RefCell<LruCache<Key, Rc<ColumnPlan>>> = RefCell::new(LruCache::new(KEPT_PLANS)));
        let first = output.start as isize + output.step as isize * columns.start;
        let key = (footprints.id(), first, output.step, columns.len(), sizes, level as u8);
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
        let shuffle = Shuffle::new(level, pixel_bytes);
        let [width, window] = shuffle.reach();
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
                    if byte < 0 || high.max(byte) - low.min(byte) >= window as isize {
                        break;
                    }
                    (low, high, taken) = (low.min(byte), high.max(byte), taken + 1);
                }
                let picks: [u8; MAX_VECTOR_BYTES] =
                    std::array::from_fn(|at| if at < taken { (rest[at] - low) as u8 } else { 0 });
                let mask = *known_masks.entry(picks).or_insert_with(|| {
                    let start = masks.len();
                    shuffle.write_mask(&picks[..width], &mut masks);
                    start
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
            shuffle: if is_narrow { shuffle.narrowed() } else { shuffle },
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
    /// has a row with room for its outputs.
    pub unsafe fn gather(&self, source: *const u8, rows: &[*mut u8]) {
        // SAFETY: passed on from the caller.
        unsafe {
            if let Some(weave) = &self.weave {
                return weave.run(source.cast_mut(), rows, self.output_bytes / self.pixel_bytes);
            }
            for (&row, ends) in rows.iter().zip(self.tap_starts.windows(2)) {
                self.shuffle.run(&self.chunks[ends[0]..ends[1]], &self.masks, source, row, self.output_bytes);
            }
            for run in &self.runs {
                source.add(run.from).copy_to_nonoverlapping(rows[0].add(run.to.start), run.to.len());
            }
        }
    }
}
