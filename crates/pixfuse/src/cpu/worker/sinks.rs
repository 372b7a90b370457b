//! Hands strips to stores, reductions and histograms.

use super::Worker;
use crate::cpu::jobs::{Job, Jobs};
use crate::cpu::moves::{self, Pixels};
use crate::plan::pass::SinkKind;
use crate::shape::{COLS, MAX_PLANES};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

impl Worker<'_> {
    pub(super) fn in_target(&self, sink: usize, plane: usize, row: isize, column: isize) -> *mut u8 {
        let target = &self.program.pass.sinks[sink].target;
        let offset = self.offset(&target.layout, row, column) + plane as isize * target.plane_stride;
        self.program.targets[sink].0.wrapping_offset(offset)
    }

    pub(super) unsafe fn run_sinks(&mut self, row: isize, column: isize, pixels: usize) {
        let (program, level) = (self.program, self.program.level);
        let (mut partials, mut counts) = (0.., 0..);
        for &index in &program.busy_sinks {
            let (sink, list) = (&program.pass.sinks[index], &mut [MaybeUninit::uninit(); MAX_PLANES]);
            let planes = self.gather(&sink.planes, list);
            // SAFETY: each plane holds `pixels` pixels, and so does a store's target from this position.
            unsafe {
                match sink.kind {
                    SinkKind::Store => {
                        let (start, size) =
                            (self.in_target(index, 0, row, column), program.pixel_bytes(sink.planes[0].step()));
                        let (stride, plane_stride) = (sink.target.layout.strides[COLS], sink.target.plane_stride);
                        moves::merge(level, planes, Pixels { start, stride, plane_stride, size }, pixels);
                    }
                    SinkKind::Reduce(kernel) => {
                        for (&plane, partial) in planes.iter().zip(&mut partials) {
                            kernel.add(level, &mut self.partials[partial], plane, pixels, program.pass.packed);
                        }
                    }
                    SinkKind::Histogram { .. } => {
                        for (&plane, slot) in planes.iter().zip(&mut counts) {
                            self.counts[slot].add(plane, program.pass.dtype(sink.planes[0]), pixels);
                        }
                    }
                }
            }
        }
    }

    /// Records the totals of the reductions, if `row` is the last of a block.
    pub(super) fn end_block(&mut self, jobs: &Jobs, job: &Job, row: isize, totals: &[AtomicU64]) {
        if self.partials.is_empty() || !(row as usize + 1).is_multiple_of(jobs.block_rows) && row + 1 != job.rows.end {
            return;
        }
        let (pass, mut partials, mut reduction) = (self.program.pass, self.partials.iter_mut(), 0);
        for sink in &pass.sinks {
            let SinkKind::Reduce(kernel) = sink.kind else { continue };
            for partial in partials.by_ref().take(sink.planes.len()) {
                for channel in 0..pass.packed {
                    let total = kernel.end(partial, channel, pass.packed);
                    totals[jobs.block_index(reduction, job, row)].store(total, Relaxed);
                    reduction += 1;
                }
                kernel.clear(partial, pass.packed);
            }
        }
    }

    /// Adds the job's counts to the histograms.
    pub(super) unsafe fn add_counts(&self) {
        let sinks = &self.program.pass.sinks;
        let histograms = sinks.iter().enumerate().filter(|(_, sink)| matches!(sink.kind, SinkKind::Histogram { .. }));
        let planes = histograms.flat_map(|(index, sink)| (0..sink.planes.len()).map(move |plane| (index, plane)));
        for ((sink, plane), counts) in planes.zip(&self.counts) {
            // SAFETY: the target has an aligned `u32` for each bin.
            unsafe { counts.add_to(self.in_target(sink, plane, 0, 0), sinks[sink].target.layout.strides[COLS]) };
        }
    }
}
