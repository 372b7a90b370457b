//! Runs one job. Asking a stage for a row asks the stages behind it for theirs, and a ring that has the row answers.

mod loads;
mod rings;
mod scratch;
mod sinks;
mod windows;

use super::histogram::Counts;
use super::jobs::{Job, Jobs};
use super::moves::{self, fill_pixels};
use super::prefetch::{self, Stream};
use super::program::{Home, PerStep, Program};
use super::shuffle::ColumnPlan;
use crate::error::Result;
use crate::formula::{MAX_INPUTS, Partial, Taps};
use crate::memory::HostMemory;
use crate::plan::pass::{Kind, Plane, SinkKind};
use crate::shape::{BATCH, CHANNELS, COLS, Layout, MAX_PLANES, ROWS};
use rings::{RingState, Slots};
use scratch::{LINE_BYTES, Rows};
use smallvec::{SmallVec, smallvec};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;

/// A thread keeps its scratch between jobs up to this size.
const KEPT_SCRATCH_BYTES: usize = 8 << 20;

/// What a filter, a resampler, a sampler or a transposed load keeps for the current row.
#[derive(Default)]
struct StepState {
    /// See [`Taps::rows`].
    taps: Vec<*const u8>,
    weights: *const u8,
    columns: Option<Rc<ColumnPlan>>,
    /// A row for each tap of a column resampler, a block of transposed rows, or a sampler's room.
    rows: Option<Rows>,
    /// The rows in that block, or those that a filter last reached.
    block: Range<isize>,
}

/// A plane whose place moves along with the strip: in a source, a ring or an output.
struct Cursor {
    plane: Plane,
    /// The stage's first column in row 0, or in slot 0 of a ring.
    origin: *mut u8,
    row_bytes: isize,
    /// Those of a ring.
    slots: Option<Slots>,
    pixel_bytes: usize,
}

#[derive(Default)]
struct StageState {
    columns: Range<isize>,
    cursors: SmallVec<[Cursor; 4]>,
    streams: SmallVec<[Stream; 4]>,
    /// The row in each slot of the stage's rings.
    tags: SmallVec<[isize; 8]>,
}

struct Worker<'a> {
    program: &'a Program<'a>,
    batch: isize,
    channel: isize,
    scratch: *mut u8,
    stages: SmallVec<[StageState; 2]>,
    rings: Vec<RingState>,
    states: Vec<StepState>,
    /// Where each plane lies for the current strip.
    pointers: PerStep<[*mut u8; MAX_PLANES]>,
    partials: Vec<Partial>,
    counts: Vec<Counts>,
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
    unsafe {
        worker.open_rings(&rings);
        worker.prepare_stages();
        for row in job.rows.clone() {
            worker.compute_row(0, row);
            worker.end_block(jobs, &job, row, totals);
        }
        worker.add_counts();
    }
    SCRATCH.set(Some(scratch).filter(|scratch| scratch.as_bytes().len() <= KEPT_SCRATCH_BYTES));
    Ok(())
}

impl<'a> Worker<'a> {
    fn new(program: &'a Program, jobs: &Jobs, job: &Job) -> Worker<'a> {
        let (batch, channel) = jobs.split_outer(job.outer);
        let stage = |rows| StageState { tags: smallvec![isize::MIN; rows], ..StageState::default() };
        let mut worker = Worker {
            program,
            batch,
            channel,
            scratch: std::ptr::null_mut(),
            stages: program.stages.iter().map(|each| stage(each.rows)).collect(),
            rings: Vec::new(),
            states: Vec::new(),
            pointers: smallvec![[std::ptr::null_mut(); MAX_PLANES]; program.pass.steps.len()],
            partials: Vec::new(),
            counts: Vec::new(),
        };
        worker.stages[0].columns = job.cols.clone();
        for sink in &program.pass.sinks {
            let planes = sink.planes.iter();
            match sink.kind {
                SinkKind::Store => {}
                SinkKind::Reduce(kernel) => worker.partials.extend(planes.map(|_| kernel.begin(program.pass.packed))),
                SinkKind::Histogram { bins } => worker.counts.extend(planes.map(|_| Counts::new(bins))),
            }
        }
        worker
    }

    fn bounds(&self, stage: usize, axis: usize) -> Option<Range<isize>> {
        Some(self.program.pass.frames[self.program.stages[stage].frame].bounds.as_ref()?[axis - ROWS].clone())
    }

    fn offset(&self, layout: &Layout, row: isize, column: isize) -> isize {
        let strides = &layout.strides;
        self.batch * strides[BATCH] + self.channel * strides[CHANNELS] + row * strides[ROWS] + column * strides[COLS]
    }

    fn pointer(&self, plane: Plane) -> *const u8 {
        self.pointers[plane.step()][plane.index as usize]
    }

    #[inline(always)]
    fn gather<'list>(&self, planes: &[Plane], list: &'list mut [MaybeUninit<*const u8>]) -> &'list [*const u8] {
        let list = &mut list[..planes.len()];
        for (pointer, &plane) in list.iter_mut().zip(planes) {
            pointer.write(self.pointer(plane));
        }
        // SAFETY: every element was just written.
        unsafe { list.assume_init_ref() }
    }

    fn cursor(&self, plane: Plane, column: isize) -> Option<Cursor> {
        let (program, pass) = (self.program, self.program.pass);
        let (origin, row_bytes, slots) = match (program.home(plane), &pass.steps[plane.step()].kind) {
            (Home::Ring(ring), _) => {
                let ring = &self.rings[ring];
                (ring.at(0, column), ring.row_bytes, Some(ring.slots))
            }
            (Home::Output { sink, plane }, _) => {
                (self.in_target(sink, plane, 0, column), pass.sinks[sink].target.layout.strides[ROWS], None)
            }
            (Home::InPlace, Kind::Load(access)) => {
                (self.in_source(plane, access, 0, column), access.layout.strides[ROWS], None)
            }
            _ => return None,
        };
        Some(Cursor { plane, origin, row_bytes, slots, pixel_bytes: program.pixel_bytes(plane.step()) })
    }

    /// The memory outside the scratch that a stage runs through.
    fn streams(&self, stage: usize) -> impl Iterator<Item = Stream> {
        let (program, pass) = (self.program, self.program.pass);
        let loads = program.stages[stage].steps.iter().filter_map(|&index| match &pass.steps[index].kind {
            Kind::Load(access) => Some((program.sources[index].0, &access.layout)),
            _ => None,
        });
        let sinks = pass.sinks.iter().zip(&program.targets);
        let stores = sinks.filter(move |(sink, _)| stage == 0 && matches!(sink.kind, SinkKind::Store));
        let all = loads.chain(stores.map(|(sink, target)| (target.0, &sink.target.layout)));
        all.filter_map(|(start, layout)| Stream::new(start.wrapping_offset(self.offset(layout, 0, 0)), layout))
    }

    /// Points each plane at its scratch, fills those that never change, and finds what moves with the strip.
    unsafe fn prepare_stages(&mut self) {
        let (program, pass) = (self.program, self.program.pass);
        for (index, step) in pass.steps.iter().enumerate() {
            for (pointer, home) in self.pointers[index].iter_mut().zip(program.homes[index]) {
                if let Home::Scratch(offset) = home {
                    *pointer = self.scratch.wrapping_add(offset * program.strip_pixels);
                }
            }
            let (size, pixels) = (step.dtype.size(), program.strip_pixels);
            // SAFETY: each has a strip of scratch, and a uniform load reads one pixel.
            unsafe {
                match &step.kind {
                    Kind::Constant(word) => fill_pixels(self.pointers[index][0], &[*word], size, pixels * pass.packed),
                    Kind::Load(access) if program.is_uniform(index) => self.load(index, access, 0, 0, pixels),
                    _ => {}
                }
            }
        }
        for (index, stage) in program.stages.iter().enumerate() {
            let planes = |&step: &usize| {
                (0..pass.steps[step].planes as u32).map(move |index| Plane { step: step as u32, index })
            };
            let planes = stage.steps.iter().flat_map(planes).chain(stage.imports.iter().copied());
            self.stages[index].cursors =
                planes.filter_map(|plane| self.cursor(plane, self.stages[index].columns.start)).collect();
            if stage.busy_steps.len() + usize::from(index == 0) * program.reductions >= prefetch::FROM_STEPS {
                self.stages[index].streams = self.streams(index).collect();
            }
        }
    }

    unsafe fn compute_row(&mut self, stage_index: usize, row: isize) {
        let program = self.program;
        let (stage, columns) = (&program.stages[stage_index], self.stages[stage_index].columns.clone());
        // SAFETY: `lay_out` gave each stage the columns that its readers need, and `size_rings` keeps their rows.
        unsafe {
            for &plane in &stage.imports {
                self.fetch_computed(program.ring_of(plane), row);
            }
            for &step in &stage.windows {
                self.aim_window(step, row, columns.start);
            }
            let mut column = columns.start;
            while column < columns.end {
                let done = (column - columns.start) as usize;
                let pixels = program.strip_pixels.min(columns.len() - done);
                for cursor in &self.stages[stage_index].cursors {
                    let row = cursor.slots.map_or(row, |slots| slots.of(row) as isize);
                    let offset = row * cursor.row_bytes + (done * cursor.pixel_bytes) as isize;
                    self.pointers[cursor.plane.step()][cursor.plane.index as usize] =
                        cursor.origin.wrapping_offset(offset);
                }
                let end = column + pixels as isize;
                let next = if end < columns.end { (row, end) } else { (row + 1, columns.start) };
                let share = stage.prefetch_share.min(columns.len());
                for (position, &step) in stage.busy_steps.iter().enumerate() {
                    for stream in &self.stages[stage_index].streams {
                        stream.prefetch(next.0, next.1 + (position * share) as isize, share);
                    }
                    self.run_step(step, row, column, done, pixels);
                }
                if stage_index == 0 {
                    self.run_sinks(row, column, pixels);
                }
                column = end;
            }
            for &ring in &stage.bordered {
                self.rings[ring].fill_margins(row);
            }
        }
    }

    /// Runs a step on a strip that starts `done` pixels into its stage's columns.
    #[inline]
    unsafe fn run_step(&mut self, index: usize, row: isize, column: isize, done: usize, pixels: usize) {
        let (program, pass, level) = (self.program, self.program.pass, self.program.level);
        let (step, count, pixel_bytes) = (&pass.steps[index], pixels * pass.packed, program.pixel_bytes(index));
        let (outputs, list) = (&self.pointers[index][..step.planes], &mut [MaybeUninit::uninit(); MAX_INPUTS]);
        let window = |count: usize, weight_stride: usize| {
            let state = &self.states[index];
            Taps { rows: state.taps.as_ptr(), count, weights: state.weights, weight_stride }
        };
        // SAFETY: every plane holds `pixels` pixels from its pointer, and no step's outputs share its inputs' scratch.
        unsafe {
            match &step.kind {
                Kind::Pointwise(call) => call.run(level, self.gather(&step.inputs, list), outputs, count),
                Kind::Load(access) => self.load(index, access, row, column, pixels),
                Kind::Position(layout) => {
                    let first = layout.offset + self.offset(layout, row, column);
                    moves::count_up(level, outputs[0], first as i32, layout.strides[COLS] as i32, count);
                }
                Kind::Lookup { .. } => {
                    program.table(index).look_up(level, self.pointer(step.inputs[0]), outputs[0], count);
                }
                Kind::Apron(_) => self.forward(index, 0, self.pointer(step.inputs[0]), pixels * pixel_bytes),
                Kind::Filter { call, window: taps, .. } => {
                    call.run(level, window(taps.taps.len(), 1), done * pass.packed, outputs, count);
                }
                Kind::Resample { call: Some(call), footprints, .. } => {
                    let stride =
                        self.states[index].columns.as_ref().map_or(footprints.extent, |plan| plan.weight_stride);
                    call.run(level, window(footprints.taps, stride), done * pass.packed, outputs, count);
                }
                Kind::Resample { call: None, .. } => self.copy_tap(index, done, pixels),
                Kind::Sample { source, .. } => {
                    let corner = program.sources[index].0.wrapping_offset(self.offset(&source.layout, 0, 0));
                    let room = self.scratch.add(self.states[index].rows.expect("laid out").offset);
                    program.squares(index).run(level, corner, self.gather(&step.inputs, list), outputs, pixels, room);
                }
                Kind::Constant(_) => unreachable!("constants are filled once for each job"),
            }
        }
    }

    /// Gives a plane whose bytes already lie side by side at `source`.
    unsafe fn forward(&mut self, step: usize, plane: usize, source: *const u8, bytes: usize) {
        let pointer = &mut self.pointers[step][plane];
        if self.program.homes[step][plane] == Home::InPlace {
            *pointer = source.cast_mut();
        } else if pointer.cast_const() != source {
            // SAFETY: the caller vouches for the source, and a home has room for a strip.
            unsafe { source.copy_to_nonoverlapping(*pointer, bytes) };
        }
    }
}
