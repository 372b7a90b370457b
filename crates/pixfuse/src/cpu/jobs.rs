//! Cuts a pass into rectangles for the threads.

use super::program::{Program, Ring};
use super::transpose::BLOCK_ROWS;
use crate::error::Result;
use crate::interrupt::Watch;
use crate::plan::pass::{Kind, SinkKind};
use crate::settings;
use crate::shape::{BATCH, CHANNELS, COLS, ROWS, elements};
use std::ops::Range;

/// Waking a thread costs tens of microseconds, so each should get at least this much work.
const MIN_NANOSECONDS_PER_THREAD: f64 = 35_000.0;

/// A rough model of a Zen 5 core, enough to tell small work from large.
const NANOSECONDS_PER_COST: f64 = 0.1 / 16.0;
const NANOSECONDS_PER_BYTE: f64 = 0.012;

/// More jobs than threads, so that one that starts late or runs slowly holds nobody up.
const JOBS_PER_THREAD: usize = 4;

/// The rings of one job should stay inside L2.
const RING_BYTES: usize = 512 << 10;
const MIN_COLUMNS: usize = 256;

/// A transposed load touches one source row for each column, and their cache lines and pages should stay at hand.
const TRANSPOSED_COLUMNS: usize = 128;

/// Reductions are combined from blocks of this many rows. With the limits on columns, no running value can overflow,
/// and float sums have the same order in every pass.
const REDUCTION_ROWS: usize = 16;
const REDUCTION_COLUMNS: usize = 1 << 17;
pub(super) const ORDERED_COLUMNS: usize = 1024;
const MOST_ORDERED_BLOCKS: usize = 8;

/// A job, or a run of its rows, should take about this long at most, so that a caller can be interrupted.
const LONGEST_JOB_NANOSECONDS: f64 = 10e6;

pub(super) struct Job {
    pub outer: usize,
    /// The blocks of a reduction that it has side by side.
    pub blocks: usize,
    first_block: usize,
    pub rows: Range<isize>,
    pub cols: Range<isize>,
}

pub(super) struct Jobs {
    pub threads: usize,
    /// Batch items times channels on an axis of their own.
    pub outer: usize,
    /// The size of each block of a reduction. The rows are a power of two.
    block_rows: usize,
    block_columns: usize,
    blocks_across: usize,
    blocks: usize,
    nanoseconds_per_pixel: f64,
    watch: Watch,
    channels: usize,
    height: usize,
    width: usize,
    band_rows: usize,
    column_width: usize,
}

impl Jobs {
    pub fn new(program: &Program) -> Jobs {
        let pass = program.pass;
        let (height, width, outer) = (pass.extent[ROWS], pass.extent[COLS], pass.extent[BATCH] * pass.extent[CHANNELS]);
        let nanoseconds = nanoseconds(program);
        let threads = settings::threads().min((nanoseconds / MIN_NANOSECONDS_PER_THREAD) as usize).max(1);
        let counts = pass.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Histogram { .. }));
        let per_thread = if threads == 1 || counts { 1 } else { JOBS_PER_THREAD };
        let wanted = (threads * per_thread).max((nanoseconds / LONGEST_JOB_NANOSECONDS) as usize).div_ceil(outer);

        let (mut widest, mut row_multiple, mut halo) = (width, 1, 0);
        if !program.rings.is_empty() {
            let column_bytes = |ring: &Ring| program.pixel_bytes(ring.plane.step()) * program.stages[ring.stage].rows;
            let ring_bytes: usize = program.rings.iter().map(column_bytes).sum();
            let reach =
                pass.halos().into_iter().fold([0; 2], |most, halo| [most[0].max(halo[0]), most[1].max(halo[1])]);
            (widest, halo) = ((RING_BYTES / ring_bytes).max(MIN_COLUMNS).max(8 * reach[1]), reach[0]);
        }
        if pass.steps.iter().any(|step| step.is_transposed_load(pass.packed)) {
            (widest, row_multiple) = (widest.min(TRANSPOSED_COLUMNS), BLOCK_ROWS);
        }
        widest = (0..pass.steps.len())
            .filter_map(|step| program.slide(step))
            .map(|slide| slide.widest())
            .fold(widest, usize::min);
        let block_rows = if pass.rows_are_items { 1 } else { REDUCTION_ROWS };
        if program.reduced_planes > 0 {
            (widest, row_multiple) = (widest.min(REDUCTION_COLUMNS), row_multiple.max(block_rows));
        }
        if program.has_ordered_blocks {
            widest = widest.next_multiple_of(ORDERED_COLUMNS).min(MOST_ORDERED_BLOCKS * ORDERED_COLUMNS);
        }
        let mut columns = width.div_ceil(widest);
        // Bands recompute their halo, so they are kept tall while there are enough for all threads.
        let most_bands = (height / (16 * halo).max(1)).max(threads.div_ceil(columns * outer)).min(height);
        let bands = wanted.div_ceil(columns).min(most_bands).max(1);
        let band_rows = height.div_ceil(bands).next_multiple_of(row_multiple);
        if halo == 0 {
            columns = columns.max(wanted.div_ceil(height.div_ceil(band_rows)));
        }
        let column_width =
            width.div_ceil(columns).next_multiple_of(if program.has_ordered_blocks { ORDERED_COLUMNS } else { 128 });
        let block_columns = if program.has_ordered_blocks { ORDERED_COLUMNS } else { column_width };
        let blocks_across = width.div_ceil(block_columns);
        Jobs {
            threads,
            outer,
            block_rows,
            block_columns,
            blocks_across,
            blocks: height.div_ceil(block_rows) * blocks_across,
            nanoseconds_per_pixel: nanoseconds / elements(pass.extent) as f64,
            watch: Watch::default(),
            channels: pass.extent[CHANNELS],
            height,
            width,
            band_rows,
            column_width,
        }
    }

    fn columns(&self) -> usize {
        self.width.div_ceil(self.column_width)
    }

    fn bands(&self) -> usize {
        self.height.div_ceil(self.band_rows)
    }

    pub fn count(&self) -> usize {
        self.outer * self.bands() * self.columns()
    }

    pub fn get(&self, index: usize) -> Job {
        let (column, rest) = (index % self.columns(), index / self.columns());
        let (band, outer) = (rest % self.bands(), rest / self.bands());
        let part =
            |index: usize, size: usize, all: usize| (index * size) as isize..all.min((index + 1) * size) as isize;
        let (rows, cols) = (part(band, self.band_rows, self.height), part(column, self.column_width, self.width));
        Job {
            outer,
            first_block: cols.start as usize / self.block_columns,
            blocks: cols.len().div_ceil(self.block_columns),
            rows,
            cols,
        }
    }

    /// The batch item and the channel.
    pub fn split_outer(&self, outer: usize) -> (isize, isize) {
        ((outer / self.channels) as isize, (outer % self.channels) as isize)
    }

    /// How many blocks each result of a reduction is combined from.
    pub fn reduction_blocks(&self) -> usize {
        self.blocks
    }

    #[inline(always)]
    pub fn ends_block(&self, job: &Job, row: isize) -> bool {
        (row as usize + 1) & (self.block_rows - 1) == 0 || row + 1 == job.rows.end
    }

    /// Where the total of the job's first block in `row` goes, and how far on that of the next reduced channel does.
    #[inline(always)]
    pub fn place_of_totals(&self, job: &Job, row: isize) -> (usize, usize) {
        let block = (row as usize >> self.block_rows.trailing_zeros()) * self.blocks_across + job.first_block;
        (job.outer * self.blocks + block, self.outer * self.blocks)
    }

    /// Calls `work` for each of a job's rows, unless the caller is interrupted.
    #[inline(always)]
    pub fn for_each_row(&self, job: &Job, mut work: impl FnMut(isize)) -> Result<()> {
        let per_row = self.nanoseconds_per_pixel * job.cols.len() as f64;
        let at_once = ((LONGEST_JOB_NANOSECONDS / per_row) as isize).clamp(1, job.rows.len() as isize);
        job.rows.clone().step_by(at_once as usize).try_for_each(|first| {
            (first..job.rows.end.min(first + at_once)).for_each(&mut work);
            self.watch.after(per_row * at_once as f64)
        })
    }
}

/// An estimate of the time that the pass takes on one thread.
fn nanoseconds(program: &Program) -> f64 {
    let pass = program.pass;
    // What a resampler reads is larger or smaller than what it gives.
    let mut scales = vec![1.0; pass.frames.len()];
    let mut time = 0.0;
    for step in pass.steps.iter().rev() {
        let scale = scales[step.frame];
        match &step.kind {
            Kind::Load(_) => time += scale * NANOSECONDS_PER_BYTE * step.loaded_bytes() as f64,
            Kind::Filter { .. } => scales[pass.steps[step.inputs[0].step()].frame] = scale,
            Kind::Resample { footprints, .. } => {
                let outputs = footprints.extent / footprints.items;
                let spread = match footprints.weights {
                    Some(_) => footprints.position(0, 0).abs_diff(footprints.position(0, outputs - 1)) + 1,
                    None => outputs,
                };
                scales[pass.steps[step.inputs[0].step()].frame] = scale * spread as f64 / outputs as f64;
            }
            _ => {}
        }
        time += scale * NANOSECONDS_PER_COST * step.cost() as f64;
    }
    for sink in &pass.sinks {
        let bytes =
            if matches!(sink.kind, SinkKind::Histogram { .. }) { 32 } else { pass.dtype(sink.planes[0]).size() };
        time += NANOSECONDS_PER_BYTE * (sink.planes.len() * bytes) as f64;
    }
    time * (elements(pass.extent) * pass.packed) as f64
}
