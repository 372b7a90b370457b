//! Runs one job. Asking a stage for a row asks the stages behind it for theirs, and a ring that has the row answers.

mod code;
mod rings;
mod scratch;
mod steady;
mod strips;
mod tape;
mod totals;
mod transposed;
mod windows;

use super::histogram::Counts;
use super::jobs::{Job, Jobs};
use super::moves::{self, fill_pixels};
use super::prefetch::{self, Stream};
use super::program::Program;
use super::shuffle::ColumnPlan;
use super::streaming::{self, LINE_BYTES};
use crate::error::Result;
use crate::formula::{Partial, Taps};
use crate::memory::HostMemory;
use crate::plan::pass::{Kind, Plane, SinkKind};
use crate::shape::{BATCH, CHANNELS, COLS, Layout, ROWS};
use code::{Instruction, Track};
use rings::RingState;
use scratch::Rows;
use smallvec::SmallVec;
use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use windows::Reach;

/// A thread keeps its scratch between jobs up to this size.
const KEPT_SCRATCH_BYTES: usize = 8 << 20;

/// What a filter, a resampler, a sampler or a transposed load keeps for the current row.
#[derive(Default)]
struct StepState {
    /// Those that `taps` refers to.
    pointers: Vec<*const u8>,
    taps: Taps,
    /// One for each input of a filter.
    reaches: SmallVec<[Reach; 1]>,
    columns: Option<Rc<ColumnPlan>>,
    /// A row for each tap of a column resampler, a block of transposed rows, or a sampler's room.
    rows: Option<Rows>,
    /// The rows in that block, or those that a filter last reached.
    block: Range<isize>,
    /// The stage's first column in the row that it has ready.
    aimed: *mut u8,
    /// The place in the scratch of what a sliding filter keeps.
    sliding: usize,
    /// Where a step that gives a whole row at once puts it, if not in its own.
    home: Option<Track>,
}

#[derive(Default)]
struct StageState {
    columns: Range<isize>,
    strip_pixels: usize,
    /// Its parts of the worker's lists.
    instructions: Range<usize>,
    moving: Range<usize>,
    streams: Range<usize>,
}

struct Worker<'a> {
    program: &'a Program<'a>,
    batch: isize,
    channel: isize,
    scratch: *mut u8,
    stages: Vec<StageState>,
    rings: Vec<RingState>,
    /// The row in each slot of each stage's rings.
    tags: Vec<isize>,
    states: Vec<StepState>,
    /// For each sink that is streamed, a strip for each plane.
    staging: Vec<Rows>,
    instructions: Vec<Instruction<'a>>,
    operands: Vec<*mut u8>,
    /// The operands that move with the row or the strip.
    moving: Vec<(usize, Track)>,
    streams: Vec<Stream>,
    /// For each of the job's blocks across, those of each reduced plane.
    partials: Vec<Partial>,
    counts: Vec<Counts>,
    /// The operand that holds the mask of an update in place, where a strip of zeros leaves nothing to do.
    mask: Option<usize>,
}

pub(super) fn run(program: &Program, jobs: &Jobs, index: usize, totals: &[AtomicU64]) -> Result<()> {
    thread_local!(static SCRATCH: Cell<Option<HostMemory>> = const { Cell::new(None) });
    let job = jobs.get(index);
    let mut worker = Worker::new(program, jobs, &job);
    if program.only_transposes() {
        // SAFETY: the job lies inside the pass.
        unsafe { worker.transpose(&job) };
        return Ok(());
    }
    let (rings, bytes) = worker.lay_out();
    let scratch = match SCRATCH.take().filter(|scratch| scratch.as_bytes().len() >= bytes + LINE_BYTES) {
        Some(scratch) => scratch,
        None => HostMemory::zeroed(bytes + LINE_BYTES)?,
    };
    worker.scratch = scratch.start().map_addr(|address| address.next_multiple_of(LINE_BYTES));
    // SAFETY: the scratch has the size that `lay_out` asked for, and the job lies inside the pass.
    let outcome = unsafe {
        worker.open_rings(&rings);
        worker.open_windows();
        worker.fill_uniforms();
        (0..program.stages.len()).for_each(|stage| worker.compile(stage));
        worker.find_streams();
        worker.begin_totals(&job);
        let mut steady = worker.steady_rows(&job.rows);
        jobs.for_each_row(&job, |row| {
            if !steady.as_mut().is_some_and(|steady| worker.play(steady, row)) {
                worker.compute_row(0, row);
            }
            worker.end_block(jobs, &job, row, totals);
        })
    };
    // SAFETY: as above.
    unsafe { worker.add_counts(jobs.count() == jobs.outer) };
    if !worker.staging.is_empty() {
        streaming::finish();
    }
    SCRATCH.set(Some(scratch).filter(|scratch| scratch.as_bytes().len() <= KEPT_SCRATCH_BYTES));
    outcome
}

impl<'a> Worker<'a> {
    fn new(program: &'a Program, jobs: &Jobs, job: &Job) -> Worker<'a> {
        let ((batch, channel), steps) = (jobs.split_outer(job.outer), program.pass.steps.len());
        let mut stages: Vec<_> = program.stages.iter().map(|_| StageState::default()).collect();
        stages[0].columns = job.cols.clone();
        Worker {
            program,
            batch,
            channel,
            scratch: std::ptr::null_mut(),
            stages,
            rings: Vec::with_capacity(program.rings.len()),
            tags: Vec::new(),
            states: Vec::new(),
            staging: Vec::new(),
            instructions: Vec::with_capacity(steps + 1),
            operands: Vec::with_capacity(4 * steps),
            moving: Vec::with_capacity(2 * steps),
            streams: Vec::new(),
            partials: Vec::new(),
            counts: Vec::new(),
            mask: None,
        }
    }

    fn bounds(&self, stage: usize, axis: usize) -> Option<Range<isize>> {
        Some(self.program.pass.frames[self.program.stages[stage].frame].bounds.as_ref()?[axis - ROWS].clone())
    }

    fn offset(&self, layout: &Layout, row: isize, column: isize) -> isize {
        let strides = &layout.strides;
        self.batch * strides[BATCH] + self.channel * strides[CHANNELS] + row * strides[ROWS] + column * strides[COLS]
    }

    fn instructions_per_row(&self) -> usize {
        self.stages
            .iter()
            .map(|stage| stage.instructions.len() * stage.columns.len().div_ceil(stage.strip_pixels))
            .sum()
    }

    /// Fills a strip for each plane that is the same throughout the job.
    unsafe fn fill_uniforms(&self) {
        let (program, packed, pixels) = (self.program, self.program.pass.packed, self.program.strip_pixels);
        for (index, step) in program.pass.steps.iter().enumerate().filter(|(index, _)| program.is_uniform(*index)) {
            for plane in (0..step.planes as u32).map(|plane| Plane { step: index as u32, index: plane }) {
                let (strip, size) = (self.track(plane, 0).origin, step.dtype.size());
                // SAFETY: each has a strip of scratch, and a uniform load reads one pixel.
                unsafe {
                    match &step.kind {
                        Kind::Constant(word) => fill_pixels(strip, &[*word], size, pixels * packed),
                        Kind::Pattern(colour) => fill_pixels(strip, &colour[..packed], size, pixels),
                        _ => {
                            let elements = if step.repeats_over_channels() { 1 } else { packed };
                            self.in_source(plane, 0).origin.copy_to_nonoverlapping(strip, elements * size);
                            moves::repeat(strip, elements * size, pixels * packed / elements);
                        }
                    }
                }
            }
        }
    }

    /// Notes the memory that each stage asks for ahead. A lone stage asks for its next strip. Otherwise each asks for its
    /// next row, a little with every instruction of every stage, so that memory works while they all compute.
    fn find_streams(&mut self) {
        let (program, pass) = (self.program, self.program.pass);
        if self.instructions.len() < prefetch::FROM_INSTRUCTIONS && self.staging.is_empty()
            || self.instructions.len() == 1
        {
            return;
        }
        for (index, stage) in program.stages.iter().enumerate().filter(|(_, stage)| stage.prefetches) {
            let loads = stage.steps.iter().filter(|&&step| matches!(pass.steps[step].kind, Kind::Load(_)));
            let loads = loads.map(|&step| self.in_source(Plane { step: step as u32, index: 0 }, 0));
            let is_stored = |&sink: &usize| matches!(pass.sinks[sink].kind, SinkKind::Store) && !program.streams(sink);
            let stores = (0..pass.sinks.len()).filter(|_| index == 0).filter(is_stored);
            let tracks = loads.chain(stores.map(|sink| self.in_target(sink, 0, 0)));
            let StageState { columns, strip_pixels, instructions, .. } = &self.stages[index];
            let (pixels, instructions) = match self.stages.len() {
                1 => (columns.len().min(*strip_pixels), instructions.len()),
                _ => (columns.len(), self.instructions_per_row()),
            };
            let stream = |track: Track| {
                let row_bytes = self.in_row(&track, 1).addr().wrapping_sub(track.origin.addr());
                Stream::new(track.origin, [row_bytes as isize, track.pixel_bytes], pixels, instructions)
            };
            let streams: SmallVec<[Stream; 4]> = tracks.filter_map(stream).collect();
            self.stages[index].streams = self.streams.len()..self.streams.len() + streams.len();
            self.streams.extend(streams);
        }
    }
}
