//! Runs one job. Asking a stage for a row asks the stages behind it for theirs, and a ring that has the row answers.

use super::histogram::Counts;
use super::jobs::{Job, Jobs, REDUCTION_ROWS};
use super::moves::{self, Pixels, fill};
use super::prefetch::{self, Stream};
use super::program::{Home, PerStep, Program};
use super::shuffle::ColumnPlan;
use super::transpose::{self, BLOCK_ROWS};
use crate::Border;
use crate::error::Result;
use crate::formula::{FOLD_OVERREAD_ELEMENTS, MAX_INPUTS, Partial, Taps};
use crate::memory::HostMemory;
use crate::plan::pass::{Access, Apron, Kind, Plane, SinkKind};
use crate::shape::{BATCH, CHANNELS, COLS, Layout, MAX_PLANES, ROWS};
use smallvec::{SmallVec, smallvec};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const LINE_BYTES: usize = 64;

/// A thread keeps its scratch between jobs up to this size.
const KEPT_SCRATCH_BYTES: usize = 8 << 20;

/// The rows of a ring, or other scratch rows, for one job.
#[derive(Clone, Copy, Default)]
struct Rows {
    /// Where pixel `first_column` of row 0 lies in the scratch.
    offset: usize,
    row_bytes: usize,
}

/// What a filter, a resampler or a transposed load keeps for the current row.
#[derive(Default)]
struct StepState {
    /// See [`Taps::rows`].
    taps: Vec<*const u8>,
    /// The rows of one input of a filter.
    fetched: Vec<*const u8>,
    weights: *const u8,
    columns: Option<Rc<ColumnPlan>>,
    /// A row for each tap of a column resampler, or a block of transposed rows.
    rows: Option<Rows>,
    block: Range<isize>,
}

/// A plane whose place moves along with the strip: in a source, a ring or an output.
struct Cursor {
    plane: Plane,
    /// The stage's first column in row 0, or in slot 0 of a ring.
    origin: *mut u8,
    row_bytes: isize,
    /// The slots of a ring, or 0.
    slots: usize,
    pixel_bytes: usize,
}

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
    stages: SmallVec<[StageState; 4]>,
    rings: SmallVec<[Rows; 8]>,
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
    let bytes = worker.lay_out() + LINE_BYTES;
    let scratch = match SCRATCH.take().filter(|scratch| scratch.as_bytes().len() >= bytes) {
        Some(scratch) => scratch,
        None => HostMemory::zeroed(bytes)?,
    };
    worker.scratch = scratch.start().map_addr(|address| address.next_multiple_of(LINE_BYTES));
    // SAFETY: the scratch has the size that `lay_out` asked for, and the job lies inside the pass.
    unsafe { worker.run(jobs, &job, totals) };
    SCRATCH.set(Some(scratch).filter(|scratch| scratch.as_bytes().len() <= KEPT_SCRATCH_BYTES));
    Ok(())
}

impl<'a> Worker<'a> {
    fn new(program: &'a Program, jobs: &Jobs, job: &Job) -> Worker<'a> {
        let (batch, channel) = jobs.split_outer(job.outer);
        let stage = |rows| StageState {
            columns: 0..0,
            cursors: SmallVec::new(),
            streams: SmallVec::new(),
            tags: smallvec![isize::MIN; rows],
        };
        let mut worker = Worker {
            program,
            batch,
            channel,
            scratch: std::ptr::null_mut(),
            stages: program.stages.iter().map(|each| stage(each.rows)).collect(),
            rings: SmallVec::new(),
            states: Vec::new(),
            pointers: smallvec![[std::ptr::null_mut(); MAX_PLANES]; program.pass.steps.len()],
            partials: Vec::new(),
            counts: Vec::new(),
        };
        worker.stages[0].columns = job.cols.clone();
        for sink in &program.pass.sinks {
            match sink.kind {
                SinkKind::Store => {}
                SinkKind::Reduce(kernel) => worker.partials.extend(sink.planes.iter().map(|_| kernel.begin())),
                SinkKind::Histogram { bins } => worker.counts.extend(sink.planes.iter().map(|_| Counts::new(bins))),
            }
        }
        worker
    }

    fn state(&mut self, step: usize) -> &mut StepState {
        self.states.resize_with(self.program.pass.steps.len(), StepState::default);
        &mut self.states[step]
    }

    fn bounds(&self, stage: usize, axis: usize) -> Option<Range<isize>> {
        Some(self.program.pass.frames[self.program.stages[stage].frame].bounds.as_ref()?[axis - ROWS].clone())
    }

    fn need_columns(&mut self, plane: Plane, columns: Range<isize>) {
        let needed = &mut self.stages[self.program.stage_of[plane.step()]].columns;
        *needed = if Range::is_empty(needed) {
            columns
        } else {
            needed.start.min(columns.start)..needed.end.max(columns.end)
        };
    }

    /// Works out the columns of each stage, and gives the bytes of scratch that they take.
    fn lay_out(&mut self) -> usize {
        let (program, pass) = (self.program, self.program.pass);
        let mut used = program.strip_pixels * program.scratch_bytes_per_pixel;
        let mut reserve = |rows: usize, pixels: usize, margin: usize, pixel_bytes: usize| {
            let margin = (margin * pixel_bytes).next_multiple_of(LINE_BYTES);
            let slack = FOLD_OVERREAD_ELEMENTS * pixel_bytes / pass.packed;
            // An odd number of lines keeps the rows of a window in different cache sets.
            let row_bytes = ((2 * margin + pixels * pixel_bytes + slack).div_ceil(LINE_BYTES) | 1) * LINE_BYTES;
            let offset = used + margin;
            used += rows * row_bytes;
            Rows { offset, row_bytes }
        };
        for (index, stage) in program.stages.iter().enumerate() {
            let columns = self.stages[index].columns.clone();
            stage.imports.iter().for_each(|&plane| self.need_columns(plane, columns.clone()));
            for &step_index in &stage.steps {
                let (step, pixel_bytes) = (&pass.steps[step_index], program.pixel_bytes(step_index));
                let needed = match &step.kind {
                    Kind::Filter { window, orientation, .. } => {
                        let radius = orientation.order(window.radius)[1] as isize;
                        let bounds =
                            self.bounds(program.stage_of[step.inputs[0].step()], COLS).expect("filters have bounds");
                        bounds.start.max(columns.start - radius)..bounds.end.min(columns.end + radius)
                    }
                    Kind::Resample { call, footprints, output } if output.from as usize == COLS => {
                        let pixel_bytes = program.pixel_bytes(step.inputs[0].step());
                        let weight_bytes = call.as_ref().map_or(0, |call| call.kernel.weight.size());
                        let sizes = [pixel_bytes, pass.packed, weight_bytes];
                        let plan = ColumnPlan::get(program.level, footprints, *output, columns.clone(), sizes);
                        let needed = plan.source.clone();
                        self.state(step_index).rows = Some(reserve(footprints.taps, columns.len(), 0, pixel_bytes));
                        self.state(step_index).columns = Some(plan);
                        needed
                    }
                    Kind::Resample { .. } => columns.clone(),
                    _ => {
                        if step.is_transposed_load(pass.packed) && self.bounds(index, ROWS).is_some() {
                            self.state(step_index).rows =
                                Some(reserve(BLOCK_ROWS, columns.len(), 0, step.planes * pixel_bytes));
                        }
                        continue;
                    }
                };
                self.state(step_index);
                step.inputs.iter().for_each(|&input| self.need_columns(input, needed.clone()));
            }
        }
        // The extra row of each ring holds its constant border.
        let rows = |ring: &super::program::Ring| {
            reserve(
                program.stages[ring.stage].rows + 1,
                self.stages[ring.stage].columns.len(),
                ring.margin,
                ring.pixel_bytes,
            )
        };
        self.rings = program.rings.iter().map(rows).collect();
        used
    }

    /// Pixel `column` of a row in a ring; `None` is the row of the constant border.
    fn in_ring(&self, ring: usize, row: Option<isize>, column: isize) -> *mut u8 {
        let (info, rows) = (&self.program.rings[ring], self.rings[ring]);
        let stage = &self.stages[info.stage];
        let slot = row.map_or(stage.tags.len(), |row| slot_of(row, stage.tags.len()));
        let start = self.scratch.wrapping_add(rows.offset + slot * rows.row_bytes);
        start.wrapping_offset((column - stage.columns.start) * info.pixel_bytes as isize)
    }

    fn offset(&self, layout: &Layout, row: isize, column: isize) -> isize {
        let strides = &layout.strides;
        self.batch * strides[BATCH] + self.channel * strides[CHANNELS] + row * strides[ROWS] + column * strides[COLS]
    }

    fn in_target(&self, sink: usize, plane: usize, row: isize, column: isize) -> *mut u8 {
        let target = &self.program.pass.sinks[sink].target;
        let offset = self.offset(&target.layout, row, column) + plane as isize * target.plane_stride;
        self.program.targets[sink].0.wrapping_offset(offset)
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

    fn apron(&self, plane: Plane) -> Option<&'a Apron> {
        match &self.program.pass.steps[plane.step()].kind {
            Kind::Apron(apron) => Some(apron),
            _ => None,
        }
    }

    fn cursor(&self, plane: Plane, column: isize) -> Option<Cursor> {
        let (program, pass) = (self.program, self.program.pass);
        let (origin, row_bytes, slots) = match (program.home(plane), &pass.steps[plane.step()].kind) {
            (Home::Ring(ring), _) => {
                let slots = program.stages[program.rings[ring].stage].rows;
                (self.in_ring(ring, Some(0), column), self.rings[ring].row_bytes as isize, slots)
            }
            (Home::Output { sink, plane }, _) => {
                (self.in_target(sink, plane, 0, column), pass.sinks[sink].target.layout.strides[ROWS], 0)
            }
            (Home::InPlace, Kind::Load(access)) => {
                let offset = self.offset(&access.layout, 0, column) + plane.index as isize * access.plane_stride;
                (program.sources[plane.step()].0.wrapping_offset(offset), access.layout.strides[ROWS], 0)
            }
            _ => return None,
        };
        Some(Cursor { plane, origin, row_bytes, slots, pixel_bytes: program.pixel_bytes(plane.step()) })
    }

    /// The memory outside the scratch that a stage runs through.
    fn streams(&self, stage: usize) -> impl Iterator<Item = Stream> {
        let (program, pass) = (self.program, self.program.pass);
        let loads = program.stages[stage].steps.iter().filter_map(|&index| match &pass.steps[index].kind {
            Kind::Load(access) => Some((program.sources[index], &access.layout)),
            _ => None,
        });
        let stores = pass
            .sinks
            .iter()
            .zip(&program.targets)
            .filter(move |(sink, _)| stage == 0 && matches!(sink.kind, SinkKind::Store));
        let all = loads.chain(stores.map(|(sink, target)| (*target, &sink.target.layout)));
        all.filter_map(|(start, layout)| Stream::new(start.0.wrapping_offset(self.offset(layout, 0, 0)), layout))
    }

    unsafe fn run(&mut self, jobs: &Jobs, job: &Job, totals: &[AtomicU64]) {
        let (program, pass) = (self.program, self.program.pass);
        for (index, step) in pass.steps.iter().enumerate() {
            for (pointer, home) in self.pointers[index].iter_mut().zip(program.homes[index]) {
                if let Home::Scratch(offset) = home {
                    *pointer = self.scratch.wrapping_add(offset * program.strip_pixels);
                }
            }
            let (start, word, pixels) = match &step.kind {
                Kind::Constant(word) => (self.pointers[index][0], *word, program.strip_pixels),
                Kind::Apron(Apron { border: Some(Border::Constant(_)), fill, radius }) => {
                    let columns = self.stages[program.stage_of[index]].columns.clone();
                    let ring = program.ring_of(Plane { step: index as u32, index: 0 });
                    (self.in_ring(ring, None, columns.start - radius[1] as isize), *fill, columns.len() + 2 * radius[1])
                }
                _ => continue,
            };
            // SAFETY: both lie in the scratch, as laid out.
            unsafe { fill(start, word, step.dtype.size(), pixels * pass.packed) };
        }
        for (index, stage) in program.stages.iter().enumerate() {
            let planes = |&step: &usize| {
                (0..pass.steps[step].planes as u32).map(move |index| Plane { step: step as u32, index })
            };
            let planes = stage.steps.iter().flat_map(planes).chain(stage.imports.iter().copied());
            self.stages[index].cursors =
                planes.filter_map(|plane| self.cursor(plane, self.stages[index].columns.start)).collect();
            if stage.busy_steps.len() >= prefetch::FROM_STEPS {
                self.stages[index].streams = self.streams(index).collect();
            }
        }
        for row in job.rows.clone() {
            // SAFETY: the row is in the pass.
            unsafe { self.compute_row(0, row) };
            if program.reductions > 0 && ((row as usize + 1).is_multiple_of(REDUCTION_ROWS) || row + 1 == job.rows.end)
            {
                let kernels = pass.sinks.iter().flat_map(|sink| sink.planes.iter().map(|_| sink.kind));
                let kernels =
                    kernels.filter_map(|kind| if let SinkKind::Reduce(kernel) = kind { Some(kernel) } else { None });
                for (reduction, (kernel, partial)) in kernels.zip(&mut self.partials).enumerate() {
                    let total = kernel.end(&std::mem::replace(partial, kernel.begin()));
                    totals[jobs.block_index(reduction, job, row)].store(total, Relaxed);
                }
            }
        }
        let histograms =
            pass.sinks.iter().enumerate().filter(|(_, sink)| matches!(sink.kind, SinkKind::Histogram { .. }));
        let planes = histograms.flat_map(|(index, sink)| (0..sink.planes.len()).map(move |plane| (index, plane)));
        for ((sink, plane), counts) in planes.zip(&self.counts) {
            // SAFETY: the target has an aligned `u32` for each bin.
            unsafe { counts.add_to(self.in_target(sink, plane, 0, 0), pass.sinks[sink].target.layout.strides[COLS]) };
        }
    }

    /// Makes sure that the ring of `plane` holds `row`, and points to a column in it.
    unsafe fn fetch(&mut self, plane: Plane, row: Option<isize>, column: isize) -> *const u8 {
        let stage = self.program.stage_of[plane.step()];
        if let Some(row) = row {
            let tags = &mut self.stages[stage].tags;
            let slot = slot_of(row, tags.len());
            if std::mem::replace(&mut tags[slot], row) != row {
                // SAFETY: callers ask only for rows inside the stage's frame.
                unsafe { self.compute_row(stage, row) };
            }
        }
        self.in_ring(self.program.ring_of(plane), row, column)
    }

    unsafe fn compute_row(&mut self, stage_index: usize, row: isize) {
        let program = self.program;
        let (stage, columns) = (&program.stages[stage_index], self.stages[stage_index].columns.clone());
        // SAFETY: `lay_out` gave each stage the columns that its readers need, and `size_rings` keeps their rows.
        unsafe {
            for &plane in &stage.imports {
                self.fetch(plane, Some(row), 0);
            }
            for &step in &stage.windows {
                self.aim_window(step, row, columns.start);
            }
            let mut column = columns.start;
            while column < columns.end {
                let pixels = program.strip_pixels.min((columns.end - column) as usize);
                for cursor in &self.stages[stage_index].cursors {
                    let row = if cursor.slots == 0 { row } else { slot_of(row, cursor.slots) as isize };
                    let offset = row * cursor.row_bytes + (column - columns.start) * cursor.pixel_bytes as isize;
                    self.pointers[cursor.plane.step()][cursor.plane.index as usize] =
                        cursor.origin.wrapping_offset(offset);
                }
                let next = if column + (pixels as isize) < columns.end {
                    (row, column + pixels as isize)
                } else {
                    (row + 1, columns.start)
                };
                let share = program.strip_pixels.min(columns.len()).div_ceil(stage.busy_steps.len().max(1));
                for (position, &step) in stage.busy_steps.iter().enumerate() {
                    for stream in &self.stages[stage_index].streams {
                        stream.prefetch(next.0, next.1 + (position * share) as isize, share);
                    }
                    self.run_step(step, row, column, (column - columns.start) as usize, pixels);
                }
                if stage_index == 0 {
                    self.run_sinks(row, column, pixels);
                }
                column += pixels as isize;
            }
            for &apron in &stage.bordered {
                self.fill_margins(Plane { step: apron as u32, index: 0 }, row);
            }
        }
    }

    /// Writes the border beside a row that reaches the edge of its image.
    unsafe fn fill_margins(&self, apron: Plane, row: isize) {
        let ring = self.program.ring_of(apron);
        let (info, border) = (
            &self.program.rings[ring],
            self.apron(apron).and_then(|apron| apron.border).expect("filters have borders"),
        );
        let (bounds, margin) = (self.bounds(info.stage, COLS).expect("filters have bounds"), info.margin as isize);
        let columns = &self.stages[info.stage].columns;
        let left = (columns.start == bounds.start).then(|| bounds.start - margin..bounds.start);
        let right = (columns.end == bounds.end).then(|| bounds.end..bounds.end + margin);
        let (origin, size) = (self.in_ring(ring, Some(row), 0), info.pixel_bytes as isize);
        for column in left.into_iter().chain(right).flatten() {
            let source = match border.index(column - bounds.start, bounds.len() as isize) {
                // A column that no reader needs may mirror one that was not computed.
                Some(index) => {
                    origin.wrapping_offset((bounds.start + index).clamp(columns.start, columns.end - 1) * size)
                }
                None => self.in_ring(ring, None, column),
            };
            // SAFETY: both pixels lie in the ring, margins included.
            unsafe { moves::copy_pixel(source, origin.wrapping_offset(column * size), info.pixel_bytes) };
        }
    }

    /// Fetches the rows that a filter or a resampler reads for `row`, and points its taps at `column`.
    unsafe fn aim_window(&mut self, index: usize, row: isize, column: isize) {
        let (program, step) = (self.program, &self.program.pass.steps[index]);
        let (mut taps, mut rows) =
            (std::mem::take(&mut self.states[index].taps), std::mem::take(&mut self.states[index].fetched));
        let inputs = step.inputs.len();
        // SAFETY: borders and footprints only give rows and columns inside the input's frame.
        unsafe {
            match &step.kind {
                Kind::Filter { window, orientation, .. } => {
                    taps.resize((1 + window.taps.len()) * inputs, std::ptr::null());
                    let radius = orientation.order(window.radius)[0] as isize;
                    for (position, &input) in step.inputs.iter().enumerate() {
                        let bounds = self.bounds(program.stage_of[input.step()], ROWS).expect("filters have bounds");
                        let border = self.apron(input).and_then(|apron| apron.border).expect("filters have borders");
                        let source =
                            |row: isize| Some(bounds.start + border.index(row - bounds.start, bounds.len() as isize)?);
                        rows.clear();
                        for row in row - radius..row + radius + 1 {
                            rows.push(self.fetch(input, source(row), column));
                        }
                        let size = program.pixel_bytes(input.step()) as isize;
                        taps[position] = rows[radius as usize];
                        for (tap, &offset) in taps[inputs + position..].iter_mut().step_by(inputs).zip(&window.taps) {
                            let [down, right] = orientation.offset(offset);
                            *tap = rows[(radius + down as isize) as usize].wrapping_offset(right as isize * size);
                        }
                    }
                    self.states[index].weights = window.weights.host().start();
                }
                Kind::Resample { call, footprints, output } => {
                    taps.resize(1 + footprints.taps, std::ptr::null());
                    if let (Some(plan), Some(rows)) = (self.states[index].columns.clone(), self.states[index].rows) {
                        let source = self.fetch(step.inputs[0], Some(row), plan.source.start);
                        for (tap, pointer) in taps[1..].iter_mut().enumerate() {
                            let gathered = self.scratch.add(rows.offset + tap * rows.row_bytes);
                            plan.gather(program.level, tap, source, gathered);
                            *pointer = gathered;
                        }
                        self.states[index].weights = plan.weights.as_ptr();
                    } else {
                        let position = (output.start as isize + output.step as isize * row) as usize;
                        for (tap, pointer) in taps[1..].iter_mut().enumerate() {
                            *pointer = self.fetch(step.inputs[0], Some(footprints.position(tap, position)), column);
                        }
                        if let (Some(call), Some(weights)) = (call, &footprints.weights) {
                            self.states[index].weights =
                                weights.host().start().add(position * call.kernel.weight.size());
                        }
                    }
                    taps[0] = taps[1];
                }
                _ => unreachable!("only filters and resamplers have windows"),
            }
        }
        (self.states[index].taps, self.states[index].fetched) = (taps, rows);
    }

    /// Runs a step on a strip that starts `done` pixels into its stage's columns.
    #[inline]
    unsafe fn run_step(&mut self, index: usize, row: isize, column: isize, done: usize, pixels: usize) {
        let (program, pass, level) = (self.program, self.program.pass, self.program.level);
        let (step, count, pixel_bytes) = (&pass.steps[index], pixels * pass.packed, program.pixel_bytes(index));
        let outputs = &self.pointers[index][..step.planes];
        let window = |count: usize, weight_stride: usize| {
            let state = &self.states[index];
            Taps { rows: state.taps.as_ptr(), count, weights: state.weights, weight_stride }
        };
        // SAFETY: every plane holds `pixels` pixels from its pointer, and no step's outputs share its inputs' scratch.
        unsafe {
            match &step.kind {
                Kind::Pointwise(call) => {
                    call.run(
                        level,
                        self.gather(&step.inputs, &mut [MaybeUninit::uninit(); MAX_INPUTS]),
                        outputs,
                        count,
                    );
                }
                Kind::Load(access) => self.load(index, access, row, column, pixels),
                Kind::Position(layout) => {
                    let first = layout.offset + self.offset(layout, row, column);
                    moves::count_up(level, outputs[0], first as i32, layout.strides[COLS] as i32, count);
                }
                Kind::Lookup { .. } => {
                    let (_, table) =
                        program.tables.iter().find(|(step, _)| *step == index).expect("made with the program");
                    table.look_up(level, self.pointer(step.inputs[0]), outputs[0], count);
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
                Kind::Resample { call: None, .. } => {
                    self.forward(index, 0, self.states[index].taps[0].add(done * pixel_bytes), pixels * pixel_bytes);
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

    unsafe fn load(&mut self, index: usize, access: &Access, row: isize, column: isize, pixels: usize) {
        let (program, planes) = (self.program, self.program.pass.steps[index].planes);
        let size = program.pixel_bytes(index);
        let start = program.sources[index].0.wrapping_offset(self.offset(&access.layout, row, column));
        let mut source = Pixels { start, stride: access.layout.strides[COLS], plane_stride: access.plane_stride, size };
        // SAFETY: these pixels lie in the load's view, and a block only covers rows inside the frame.
        unsafe {
            if program.can_stay_in_place(index) {
                return (0..planes).for_each(|plane| self.forward(index, plane, source.plane(plane), pixels * size));
            }
            if let Some(rows) = self.states.get(index).and_then(|state| state.rows) {
                let stage = program.stage_of[index];
                let (columns, block) = (self.stages[stage].columns.clone(), self.scratch.add(rows.offset));
                if !self.states[index].block.contains(&row) {
                    let (bounds, first) =
                        (self.bounds(stage, ROWS).expect("checked"), row & !(BLOCK_ROWS as isize - 1));
                    let range = bounds.start.max(first)..bounds.end.min(first + BLOCK_ROWS as isize);
                    let corner =
                        program.sources[index].0.offset(self.offset(&access.layout, range.start, columns.start));
                    let (strides, extent) =
                        ([access.layout.strides[ROWS], source.stride], [range.len(), columns.len()]);
                    transpose::block(program.level, corner, strides, extent, planes * size, block, rows.row_bytes);
                    self.states[index].block = range;
                }
                let offset = (row - self.states[index].block.start) as usize * rows.row_bytes;
                source.start = block.add(offset + (column - columns.start) as usize * planes * size);
                source.stride = (planes * size) as isize;
            }
            moves::split(program.level, source, &self.pointers[index][..planes], pixels);
        }
    }

    unsafe fn run_sinks(&mut self, row: isize, column: isize, pixels: usize) {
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
                            kernel.add(level, &mut self.partials[partial], plane, pixels);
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
}

fn slot_of(row: isize, slots: usize) -> usize {
    if slots == 1 { 0 } else { (row as i32).rem_euclid(slots as i32) as usize }
}
