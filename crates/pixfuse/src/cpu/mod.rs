//! The CPU back end. A pass becomes a [`Program`] of stages; threads take rectangles of it as jobs, and stream each
//! job's rows through the stages.
//!
//! All the pointer arithmetic here rests on one fact: a pass only addresses elements that lie inside its views, which
//! were checked against their buffers when they were made.
#![allow(unsafe_code)]

mod bilinear;
mod chains;
mod chunks;
mod extremes;
mod histogram;
mod jobs;
mod lookup;
mod masked;
mod moves;
mod pairs;
mod permute;
mod prefetch;
mod program;
mod reorder;
mod shuffle;
mod sliding;
mod squares;
mod streaming;
mod threads;
mod transpose;
mod worker;

pub(crate) use extremes::extremes;
pub(crate) use lookup::Table;
pub(crate) use moves::fill_pixels;
pub(crate) use prefetch::prefetch_bytes;
pub(crate) use threads::{copy_bytes, for_each_chunk};

use crate::error::Result;
use crate::plan::pass::{Kind, Pass, SinkKind};
use crate::plan::snapshot::Snapshot;
use crate::plan::{Limits, Objection};
use crate::settings;
use crate::shape::{BATCH, CHANNELS, ROWS};
use jobs::Jobs;
use program::Program;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Every job recomputes this many rows of a filter above and below its band at most.
const MAX_HALO: usize = 128;

pub(crate) fn limits() -> Limits {
    let objection = |pass: &Pass| {
        let halos = pass.has_windows().then(|| pass.halos())?;
        let too_far = |(step, halo): (&crate::plan::pass::Step, &[usize; 2])| {
            matches!(step.kind, Kind::Filter { .. }) && halo[0].max(halo[1]) > MAX_HALO
        };
        pass.steps.iter().zip(&halos).rposition(too_far).map(Objection::Halo)
    };
    Limits {
        fuse: settings::fuse(),
        has_f64: true,
        streams_rows: true,
        max_resample_taps: usize::MAX,
        tables_from_elements: 8192,
        objection: Box::new(objection),
    }
}

/// Runs a pass. `in_place` says that its one output is also an input, element for element.
pub(crate) fn run(pass: &mut Pass, snapshot: &Snapshot, in_place: bool) -> Result<()> {
    chains::form(pass);
    let program = Program::new(pass, snapshot, in_place);
    let jobs = Jobs::new(&program);
    let blocks = jobs.reduction_blocks();
    let totals: Vec<AtomicU64> =
        (0..program.reduced_planes * pass.packed * blocks * jobs.outer).map(|_| AtomicU64::new(0)).collect();
    for sink in pass.sinks.iter().filter(|sink| matches!(sink.kind, SinkKind::Histogram { .. })) {
        let memory = sink.target.place.buffer(snapshot).expect("outputs are allocated first");
        // SAFETY: a histogram owns its whole buffer.
        unsafe { memory.host().start().write_bytes(0, memory.len()) };
    }
    threads::for_each(jobs.count(), jobs.threads, &|job| worker::run(&program, &jobs, job, &totals))?;

    // Blocks are combined in a fixed order, whichever threads computed them.
    let items = if pass.rows_are_items { pass.extent[ROWS] } else { 1 };
    let mut totals = totals.chunks(blocks / items);
    for (sink, base) in pass.sinks.iter().zip(&program.targets) {
        let SinkKind::Reduce(kernel) = sink.kind else { continue };
        let strides = sink.target.layout.strides;
        // One of the two counts is 1, and channels follow each other in both cases.
        for plane in 0..(sink.planes.len() * pass.packed) as isize {
            for (outer, item) in (0..jobs.outer).flat_map(|outer| (0..items as isize).map(move |item| (outer, item))) {
                let blocks = totals.next().expect("one run of blocks for each result");
                let total = blocks.iter().map(|block| block.load(Relaxed)).reduce(kernel.merge).unwrap_or_default();
                let (batch, channel) = jobs.split_outer(outer);
                let offset = batch * strides[BATCH] + item * strides[ROWS] + channel * strides[CHANNELS];
                let target = base.0.wrapping_offset(offset + plane * sink.target.plane_stride);
                // SAFETY: the result has an element for each batch item and channel.
                unsafe { fill_pixels(target, &[total], kernel.total.size(), 1) };
            }
        }
    }
    Ok(())
}

/// Makes the calling function align its frame to a cache line. Otherwise the registers that it spills straddle lines in
/// some processes, depending on where their stack happens to start.
#[inline(always)]
pub(crate) fn align_stack() {
    #[repr(align(64))]
    struct Line(#[allow(dead_code)] u8);
    let mut line = std::mem::MaybeUninit::<Line>::uninit();
    std::hint::black_box(&mut line);
}
