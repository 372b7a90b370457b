//! Keeps a job's running values for reductions and histograms, and hands them over.

use super::Worker;
use crate::cpu::histogram::Counts;
use crate::cpu::jobs::{Job, Jobs};
use crate::formula::ReduceKernel;
use crate::plan::pass::{Pass, SinkKind};
use crate::shape::COLS;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The reducer of each reduced plane.
fn reducers(pass: &Pass) -> impl Iterator<Item = &'static ReduceKernel> {
    pass.sinks.iter().flat_map(|sink| {
        let kernel = if let SinkKind::Reduce(kernel) = sink.kind { Some(kernel) } else { None };
        sink.planes.iter().filter_map(move |_| kernel)
    })
}

impl Worker<'_> {
    pub(super) fn begin_totals(&mut self, job: &Job) {
        let pass = self.program.pass;
        for _ in 0..job.blocks {
            self.partials.extend(reducers(pass).map(|kernel| kernel.begin(pass.packed)));
        }
        for sink in &pass.sinks {
            if let SinkKind::Histogram { bins } = sink.kind {
                self.counts.extend(sink.planes.iter().map(|_| Counts::new(bins)));
            }
        }
    }

    /// Records the totals of the reductions, if `row` is the last of a block.
    #[inline(always)]
    pub(super) fn end_block(&mut self, jobs: &Jobs, job: &Job, row: isize, totals: &[AtomicU64]) {
        if self.partials.is_empty() || !jobs.ends_block(job, row) {
            return;
        }
        let (program, packed) = (self.program, self.program.pass.packed);
        let (first, per_result) = jobs.place_of_totals(job, row);
        for instruction in &self.instructions[self.stages[0].instructions.clone()] {
            let super::code::Action::Reduce(kernel, plane, _) = instruction.action else { continue };
            for block in 0..job.blocks {
                let partial = &mut self.partials[block * program.reduced_planes + plane];
                for (channel, &total) in kernel.end(program.level, partial, packed)[..packed].iter().enumerate() {
                    totals[(plane * packed + channel) * per_result + first + block].store(total, Relaxed);
                }
            }
        }
    }

    /// Adds the job's counts to the histograms.
    pub(super) unsafe fn add_counts(&self, is_alone: bool) {
        let sinks = &self.program.pass.sinks;
        let histograms = sinks.iter().enumerate().filter(|(_, sink)| matches!(sink.kind, SinkKind::Histogram { .. }));
        let planes = histograms.flat_map(|(index, sink)| (0..sink.planes.len()).map(move |plane| (index, plane)));
        for ((sink, plane), counts) in planes.zip(&self.counts) {
            // SAFETY: the target has an aligned `u32` for each bin.
            unsafe {
                counts.add_to(self.in_target(sink, plane, 0).origin, sinks[sink].target.layout.strides[COLS], is_alone)
            };
        }
    }
}
