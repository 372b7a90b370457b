//! Lays a pass out for the CPU.
//!
//! Steps that work on the same row at the same time form a *stage*, which runs strip by strip through scratch that
//! stays in L1. Where a window reads other rows, the stage behind it keeps its latest rows in a *ring*.

use super::jobs::ORDERED_COLUMNS;
use super::reorder::Reorder;
use super::sliding::Slide;
use super::squares::Squares;
use super::{Table, pairs, prefetch, streaming};
use crate::graph::PADDING;
use crate::ops::build::SELECT;
use crate::plan::pass::{Access, Apron, Kind, Pass, Plane, Sink, SinkKind, Step};
use crate::plan::snapshot::Snapshot;
use crate::settings::{self, SimdLevel};
use crate::shape::{COLS, MAX_PLANES, ROWS, elements};
use smallvec::{SmallVec, smallvec};

/// A strip's scratch should leave most of a 32 KiB L1 cache to the streams that pass through it. Rings flush
/// that cache anyway, so with those it may be twice this.
const STRIP_BYTES: usize = 12 << 10;
const STRIP_PIXELS: std::ops::RangeInclusive<usize> = 256..=4096;

/// While a strip is computed, the hardware fetches about this much of the next by itself.
const BURST_BYTES: usize = 4 << 10;

/// A pass that moves this much leaves nothing in cache for the next.
const CACHED_BYTES: usize = 22 << 20;
const STREAMED_ROW_BYTES: isize = 1024;
const LIGHT_COST: usize = 12;

pub(super) type PerStep<T> = SmallVec<[T; 8]>;

/// Memory that threads write in disjoint parts, or only read.
#[derive(Clone, Copy)]
pub(super) struct Shared(pub *mut u8);

// SAFETY: jobs cover disjoint rectangles of each output.
unsafe impl Sync for Shared {}

/// Where a step writes a plane.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Home {
    /// Nowhere: readers get a pointer to where it already lies.
    InPlace,
    /// In the strip scratch, this many bytes a pixel from its start.
    Scratch(usize),
    Ring(usize),
    /// Straight in the target of a sink.
    Output {
        sink: usize,
        plane: usize,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Update {
    /// As any step does, since only earlier ones read the target.
    Plain,
    OfFirstInput,
    /// It only copies under a mask.
    Masked,
}

pub(super) struct Ring {
    pub plane: Plane,
    pub stage: usize,
    /// Pixels of room to the left and right of each row.
    pub margin: usize,
    pub shortcut: Option<Shortcut>,
}

/// Where a ring's rows already lie, so that they need not be copied into it.
#[derive(Clone, Copy)]
pub(super) enum Shortcut {
    /// In the memory that this plane is loaded from.
    Source(Plane),
    /// Behind this step, which only reorders rows.
    Remapped(usize),
}

/// A filter's tap, or its centre, in the rows and columns of the pass.
pub(super) struct Tap {
    pub down: isize,
    pub right: isize,
    /// 0 for the centre, and then the fold's order.
    pub place: usize,
}

/// What is worked out once for a step.
enum Prepared<'a> {
    Nothing,
    Table(Table),
    /// From the top down.
    Window(Vec<Tap>),
    Slide(Slide),
    Squares(Box<Squares<'a>>),
}

#[derive(Default)]
pub(super) struct Stage {
    pub frame: usize,
    pub steps: PerStep<usize>,
    /// Whether it asks for its memory ahead.
    pub prefetches: bool,
    /// Its filters, resamplers and transposed loads, which have to be pointed at each row.
    pub aimed: SmallVec<[usize; 4]>,
    /// Its rings that have a border to their left and right.
    pub bordered: SmallVec<[usize; 4]>,
    /// The filters and resamplers among them.
    pub windows: SmallVec<[usize; 4]>,
    /// Planes of the same row that other stages compute.
    pub imports: SmallVec<[Plane; 4]>,
    /// One ring of each stage that those come from.
    pub imported_rings: SmallVec<[usize; 4]>,
    /// The number of rows that its rings hold.
    pub rows: usize,
}

pub(super) struct Program<'a> {
    pub pass: &'a Pass,
    pub level: SimdLevel,
    /// Stage 0 feeds the sinks, and each stage comes before those that it reads.
    pub stages: SmallVec<[Stage; 2]>,
    pub stage_of: PerStep<usize>,
    pub homes: PerStep<[Home; MAX_PLANES]>,
    pub rings: SmallVec<[Ring; 4]>,
    /// The first element of each load's source, and of each sink's target.
    pub sources: PerStep<Shared>,
    pub targets: SmallVec<[Shared; 4]>,
    /// Whether outputs are written past the caches, where their layout allows.
    streams: bool,
    /// Whether the one output is also an input, element for element.
    in_place: bool,
    /// How the last step of such a pass writes over that input, unless it goes through scratch.
    pub update: Option<Update>,
    /// The whole of a pass that only moves channels.
    pub reorder: Option<Reorder>,
    /// The address at which each load's buffer ends.
    pub source_ends: PerStep<usize>,
    prepared: Vec<Prepared<'a>>,
    pub strip_pixels: usize,
    pub scratch_bytes_per_pixel: usize,
    pub reduced_planes: usize,
    /// Whether reductions are taken in blocks of a fixed width.
    pub has_ordered_blocks: bool,
}

impl<'a> Program<'a> {
    pub fn new(pass: &'a Pass, snapshot: &Snapshot, in_place: bool) -> Program<'a> {
        let first = |access: &Access| {
            let buffer = access.place.buffer(snapshot).expect("earlier passes stored it");
            buffer.host().start().wrapping_offset(access.layout.offset)
        };
        let reduced = pass.sinks.iter().filter(|sink| matches!(sink.kind, SinkKind::Reduce(_)));
        let level = settings::simd_level();
        let mut program = Program {
            pass,
            level,
            stages: SmallVec::new(),
            stage_of: smallvec![0; pass.steps.len()],
            homes: smallvec![[Home::InPlace; MAX_PLANES]; pass.steps.len()],
            rings: SmallVec::new(),
            sources: smallvec![Shared(std::ptr::null_mut()); pass.steps.len()],
            targets: pass.sinks.iter().map(|sink| Shared(first(&sink.target))).collect(),
            in_place,
            update: None,
            reorder: Reorder::of(level, pass).filter(|_| !in_place),
            streams: !in_place && streaming::IS_AVAILABLE && repays_streaming(level, pass),
            source_ends: smallvec![0; pass.steps.len()],
            prepared: Vec::with_capacity(pass.steps.len()),
            strip_pixels: 0,
            scratch_bytes_per_pixel: 0,
            reduced_planes: reduced.map(|sink| sink.planes.len()).sum(),
            has_ordered_blocks: pass.order_matters(),
        };
        for (index, step) in pass.steps.iter().enumerate() {
            if let Some(access) = step.source() {
                let memory = access.place.buffer(snapshot).expect("earlier passes stored it").host().as_bytes();
                (program.sources[index], program.source_ends[index]) =
                    (Shared(first(access)), memory.as_ptr_range().end.addr());
            }
            program.prepared.push(match &step.kind {
                Kind::Lookup { table, entries } => {
                    let (index_type, size) = (pass.dtype(step.inputs[0]), step.dtype.size());
                    // SAFETY: the table's view has that many entries, and the snapshot keeps it alive.
                    Prepared::Table(unsafe { Table::new(first(table), table.layout, *entries, index_type, size) })
                }
                _ if let Some(slide) = Slide::of(pass, step) => Prepared::Slide(slide),
                Kind::Filter { window, orientation, .. } => {
                    let offsets = [[0; 2]].iter().chain(&window.taps).map(|&offset| orientation.offset(offset));
                    let tap =
                        |(place, [down, right]): (usize, [i32; 2])| Tap { down: down as _, right: right as _, place };
                    let mut taps: Vec<Tap> = offsets.enumerate().map(tap).collect();
                    taps.sort_by_key(|tap| tap.down);
                    Prepared::Window(taps)
                }
                Kind::Sample { .. } => Prepared::Squares(Box::new(Squares::new(program.level, step))),
                _ => Prepared::Nothing,
            });
        }
        program.form_stages();
        program.give_rings();
        program.size_rings();
        program.find_shortcuts();
        program.update = program.find_update();
        if !in_place || program.update.is_some() {
            program.write_outputs_directly();
        }
        program.give_scratch();
        program.find_work();
        program
    }

    pub fn table(&self, step: usize) -> &Table {
        let Prepared::Table(table) = &self.prepared[step] else { unreachable!("the step is a look-up") };
        table
    }

    pub fn window(&self, step: usize) -> &[Tap] {
        let Prepared::Window(window) = &self.prepared[step] else { unreachable!("the step is a filter") };
        window
    }

    pub fn slide(&self, step: usize) -> Option<&Slide> {
        if let Prepared::Slide(slide) = &self.prepared[step] { Some(slide) } else { None }
    }

    pub fn squares(&self, step: usize) -> &Squares<'a> {
        let Prepared::Squares(squares) = &self.prepared[step] else { unreachable!("the step is a sampler") };
        squares
    }

    pub fn apron(&self, plane: Plane) -> Option<&'a Apron> {
        if let Kind::Apron(apron) = &self.pass.steps[plane.step()].kind { Some(apron) } else { None }
    }

    pub fn pixel_bytes(&self, step: usize) -> usize {
        self.pass.steps[step].dtype.size() * self.pass.packed
    }

    pub fn home(&self, plane: Plane) -> Home {
        self.homes[plane.step()][plane.index as usize]
    }

    fn set_home(&mut self, plane: Plane, home: Home) {
        self.homes[plane.step()][plane.index as usize] = home;
    }

    /// The ring of an apron or of an imported plane.
    pub fn ring_of(&self, plane: Plane) -> usize {
        match self.home(plane) {
            Home::Ring(ring) => ring,
            _ => unreachable!("every plane that leaves its stage has a ring"),
        }
    }

    /// Whether a step gives the same pixel throughout a job. It fills one strip, which every stage reads.
    pub fn is_uniform(&self, step: usize) -> bool {
        match &self.pass.steps[step].kind {
            Kind::Constant(_) | Kind::Pattern(_) => true,
            Kind::Load(access) => access.layout.strides[ROWS..=COLS] == [0, 0],
            _ => false,
        }
    }

    /// Groups steps by frame, and by the most windows that lie between them and a sink.
    fn form_stages(&mut self) {
        let steps = &self.pass.steps;
        let is_window = |index: usize| matches!(steps[index].kind, Kind::Filter { .. } | Kind::Resample { .. });
        let mut depths: PerStep<usize> = smallvec![0; steps.len()];
        let mut settled = !self.pass.has_windows();
        while !std::mem::replace(&mut settled, true) {
            for (index, step) in steps.iter().enumerate().rev() {
                for input in &step.inputs {
                    depths[input.step()] = depths[input.step()].max(depths[index] + usize::from(is_window(index)));
                }
            }
            // The planes of one resampler share rings, so they have to ask for their rows together.
            let resamplers = || (0..steps.len()).filter(|&index| matches!(steps[index].kind, Kind::Resample { .. }));
            for (a, b) in resamplers().flat_map(|a| resamplers().map(move |b| (a, b))) {
                if steps[a].entry == steps[b].entry && depths[a] < depths[b] {
                    (depths[a], settled) = (depths[b], false);
                }
            }
        }
        let mut keys: PerStep<(usize, usize)> =
            (0..steps.len()).map(|index| (depths[index], steps[index].frame)).collect();
        keys.push((0, 0));
        keys.sort_unstable();
        keys.dedup();
        self.stages = keys.iter().map(|&(_, frame)| Stage { frame, rows: 1, ..Stage::default() }).collect();
        for (index, step) in steps.iter().enumerate() {
            let stage = keys.partition_point(|key| *key < (depths[index], step.frame));
            self.stage_of[index] = stage;
            if !self.is_uniform(index) {
                self.stages[stage].steps.push(index);
            }
            if is_window(index) {
                self.stages[stage].windows.push(index);
            }
        }
    }

    fn add_ring(&mut self, plane: Plane, margin: usize) {
        self.set_home(plane, Home::Ring(self.rings.len()));
        self.rings.push(Ring { plane, stage: self.stage_of[plane.step()], margin, shortcut: None });
    }

    fn give_rings(&mut self) {
        let pass = self.pass;
        for (index, step) in pass.steps.iter().enumerate() {
            if let Kind::Apron(apron) = &step.kind {
                self.add_ring(Plane { step: index as u32, index: 0 }, apron.radius[1]);
                // The input is computed straight into the ring where it can be.
                let input = step.inputs[0];
                let same_stage = self.stage_of[input.step()] == self.stage_of[index];
                if same_stage && self.home(input) == Home::InPlace && !self.is_uniform(input.step()) {
                    self.set_home(input, self.homes[index][0]);
                }
            }
        }
        let same_row = pass
            .steps
            .iter()
            .enumerate()
            .filter(|(_, step)| !matches!(step.kind, Kind::Filter { .. } | Kind::Resample { .. }));
        let step_reads = same_row.flat_map(|(index, step)| step.inputs.iter().map(move |&input| (Some(index), input)));
        let sink_reads = pass.sinks.iter().flat_map(|sink| sink.planes.iter().map(|&plane| (None, plane)));
        for (reader, plane) in step_reads.chain(sink_reads) {
            let stage = reader.map_or(0, |step| self.stage_of[step]);
            if self.stage_of[plane.step()] != stage
                && !self.is_uniform(plane.step())
                && !self.stages[stage].imports.contains(&plane)
            {
                self.stages[stage].imports.push(plane);
                if self.home(plane) == Home::InPlace {
                    self.add_ring(plane, 0);
                }
            }
        }
    }

    /// A row stays in its ring while anything that asked for it may still read it.
    fn size_rings(&mut self) {
        /// How a stage is read: by which other, over how many rows, and whether through a resampler.
        type Read = (usize, usize, bool);
        let mut reads: SmallVec<[SmallVec<[Read; 4]>; 4]> = smallvec![SmallVec::new(); self.stages.len()];
        // The rows of each stage that one row of its frame's first stage can ask for.
        let mut reach: PerStep<usize> = smallvec![1; self.stages.len()];
        for index in 0..self.stages.len() {
            if let Some(&(reader, ..)) = reads[index].first() {
                let through = |&(reader, rows, _): &Read| reach[reader] + rows - 1;
                let resampled = reads[index][0].2;
                let one_reader = reads[index].iter().all(|read| read.0 == reader);
                let all_rows = reads[index].iter().map(through).max().unwrap_or(1);
                let own_rows = reads[index].iter().map(|read| read.1).max().unwrap_or(1);
                reach[index] = if resampled { 1 } else { all_rows };
                let stage = &mut self.stages[index];
                let height = self.pass.frames[stage.frame].bounds.as_ref().map_or(usize::MAX, |bounds| bounds[0].len());
                stage.rows = height.min(if one_reader { own_rows } else { all_rows });
            }
            let stage = &self.stages[index];
            stage.imports.iter().for_each(|plane| reads[self.stage_of[plane.step()]].push((index, 1, false)));
            for step in stage.windows.iter().map(|&step| &self.pass.steps[step]) {
                let (rows, resampled) = match &step.kind {
                    Kind::Filter { window, orientation, .. } => (2 * orientation.order(window.radius)[0] + 1, false),
                    Kind::Resample { footprints, output, .. } if output.from as usize == ROWS => {
                        (footprints.taps, true)
                    }
                    _ => (1, true),
                };
                step.inputs.iter().for_each(|input| reads[self.stage_of[input.step()]].push((index, rows, resampled)));
            }
        }
    }

    fn find_shortcuts(&mut self) {
        for index in 0..self.rings.len() {
            let Ring { plane, stage, margin: 0, .. } = self.rings[index] else { continue };
            let Some(&input) = self.apron(plane).and(self.pass.steps[plane.step()].inputs.first()) else { continue };
            self.rings[index].shortcut = match &self.pass.steps[input.step()].kind {
                Kind::Load(_) if self.can_stay_in_place(input.step()) => Some(Shortcut::Source(input)),
                // The ring behind it holds one row.
                Kind::Resample { call: None, output, .. }
                    if output.from as usize == ROWS && self.stages[stage].rows == 1 =>
                {
                    Some(Shortcut::Remapped(input.step()))
                }
                _ => None,
            };
        }
    }

    fn write_outputs_directly(&mut self) {
        for (index, sink) in self.pass.sinks.iter().enumerate().filter(|(_, sink)| matches!(sink.kind, SinkKind::Store))
        {
            for (position, &plane) in sink.planes.iter().enumerate() {
                let contiguous = sink.target.layout.strides[COLS] == self.pixel_bytes(plane.step()) as isize;
                let is_streamed_as_it_lies = self.streams(index) && self.can_stay_in_place(plane.step());
                if contiguous
                    && self.home(plane) == Home::InPlace
                    && !self.is_uniform(plane.step())
                    && !is_streamed_as_it_lies
                {
                    self.set_home(plane, Home::Output { sink: index, plane: position });
                }
            }
        }
    }

    /// Whether the pass is one transposed load, whose blocks can be turned straight into the target.
    pub fn only_transposes(&self) -> bool {
        matches!((&self.pass.steps[..], &self.pass.sinks[..]), ([load], [sink]) if load.is_transposed_load(self.pass.packed)
            && (load.planes, sink.planes.len()) == (1, 1) && matches!(self.homes[0][0], Home::Output { .. }))
    }

    /// The two loads of a pass that only reduces the distances between them, if its reducer can read them itself.
    pub fn reduced_pair(&self) -> Option<&[Plane]> {
        let (
            [_, _, Step { kind: Kind::Pointwise(call), inputs, .. }],
            [Sink { kind: SinkKind::Reduce(kernel), planes, .. }],
        ) = (&self.pass.steps[..], &self.pass.sinks[..])
        else {
            return None;
        };
        let is_in_place = (0..2).all(|step| self.can_stay_in_place(step) && !self.is_uniform(step));
        let is_distance = crate::ops::is_byte_distance(call) && planes[..] == [Plane { step: 2, index: 0 }];
        (kernel.takes_pairs(self.level) && is_distance && is_in_place).then_some(inputs)
    }

    /// The mask of a pass that updates its output in place and keeps the pixels where that is zero.
    pub fn mask_of_update(&self) -> Option<Plane> {
        let (pass, sink) = (self.pass, self.pass.sinks.first().filter(|_| self.in_place)?);
        let address = |plane: Plane| {
            let access =
                pass.steps[plane.step()].source().filter(|_| matches!(pass.steps[plane.step()].kind, Kind::Load(_)))?;
            Some((
                self.sources[plane.step()].0.wrapping_offset(plane.index as isize * access.plane_stride),
                access.layout.strides[COLS],
            ))
        };
        let mask_of = |(plane, position): (&Plane, isize)| {
            let step = &pass.steps[plane.step()];
            let Kind::Pointwise(call) = &step.kind else { return None };
            let own = self.targets[0].0.wrapping_offset(position * sink.target.plane_stride);
            (call.kernel.name == SELECT && address(step.inputs[2])?.0 == own && address(step.inputs[0])?.1 == 1)
                .then(|| step.inputs[0])
        };
        let masks = sink.planes.iter().zip(0..).map(mask_of);
        masks.reduce(|a, b| a.filter(|_| a == b)).flatten()
    }

    /// The load of a masked copy's mask, if the copy can read one byte for each packed pixel where it lies.
    pub fn unspread_mask(&self) -> Option<Plane> {
        let (steps, is_packed) = (&self.pass.steps, self.pass.packed > 1);
        let mask = (is_packed && self.update == Some(Update::Masked)).then(|| self.mask_of_update()).flatten()?;
        let readers = steps.iter().flat_map(|step| &step.inputs).filter(|input| input.step == mask.step);
        (steps[mask.step()].repeats_over_channels() && readers.count() == 1).then_some(mask)
    }

    fn find_update(&self) -> Option<Update> {
        let (steps, sink) = (&self.pass.steps, self.pass.sinks.first().filter(|_| self.in_place)?);
        let Step { kind: Kind::Pointwise(call), inputs, planes: 1, .. } = steps.last()? else { return None };
        let is_target = |old: &Plane| match &steps[old.step()].kind {
            Kind::Load(access) => {
                self.sources[old.step()].0.wrapping_offset(old.index as isize * access.plane_stride)
                    == self.targets[0].0
            }
            _ => false,
        };
        let is_contiguous = sink.target.layout.strides[COLS] == self.pixel_bytes(steps.len() - 1) as isize;
        match inputs.iter().rposition(is_target) {
            _ if !is_contiguous || sink.planes.len() != 1 || sink.planes[0].step() != steps.len() - 1 => None,
            None => Some(Update::Plain),
            Some(0) if call.kernel.updates && self.level != SimdLevel::Baseline => Some(Update::OfFirstInput),
            Some(2) if call.kernel.name == SELECT => Some(Update::Masked),
            Some(_) => None,
        }
    }

    /// Whether a sink is written past the caches.
    pub fn streams(&self, sink: usize) -> bool {
        let Sink { kind, planes, target } = &self.pass.sinks[sink];
        let (size, stride) = (self.pixel_bytes(planes[0].step()) as isize, target.layout.strides[COLS]);
        let is_dense = stride == size || (stride, target.plane_stride) == (size * planes.len() as isize, size);
        self.streams
            && is_dense
            && matches!(kind, SinkKind::Store)
            && stride * self.pass.extent[COLS] as isize >= STREAMED_ROW_BYTES
    }

    /// Whether a step's planes already lie side by side somewhere.
    pub fn can_stay_in_place(&self, index: usize) -> bool {
        let step = &self.pass.steps[index];
        match &step.kind {
            Kind::Load(access) => access.layout.strides[COLS] == self.pixel_bytes(index) as isize,
            Kind::Resample { call, .. } => call.is_none() || pairs::suits(self.pass, step),
            _ => self.slide(index).is_some(),
        }
    }

    fn find_work(&mut self) {
        let pass = self.pass;
        for (index, ring) in self.rings.iter().enumerate().filter(|(_, ring)| ring.margin > 0) {
            self.stages[ring.stage].bordered.push(index);
        }
        // Without a resampler all stages go row by row, and any of them can hide the wait for another's memory.
        let in_step = !pass.steps.iter().any(|step| matches!(step.kind, Kind::Resample { .. }));
        let whole_cost = pass.steps.iter().map(Step::cost).sum();
        for index in 0..self.stages.len() {
            let mut rings: SmallVec<[usize; 4]> =
                self.stages[index].imports.iter().map(|&plane| self.ring_of(plane)).collect();
            rings.dedup_by_key(|ring| self.rings[*ring].stage);
            let (mut cost, mut bytes, mut aimed) =
                (0, if index == 0 { pass.stored_bytes() } else { 0 }, self.stages[index].windows.clone());
            for &own in &self.stages[index].steps {
                let step = &pass.steps[own];
                (cost, bytes) = (cost + step.cost(), bytes + step.loaded_bytes());
                aimed.extend(step.is_transposed_load(pass.packed).then_some(own));
            }
            let stage = &mut self.stages[index];
            (stage.imported_rings, stage.aimed) = (rings, aimed);
            let reads_in_bursts = self.streams && stage.steps.iter().any(|&step| pass.steps[step].planes > 1);
            let cost = if in_step { whole_cost } else { cost };
            stage.prefetches = bytes > 0 && (reads_in_bursts || cost >= prefetch::FROM_COST_PER_BYTE * bytes);
        }
    }

    /// Hands out strip scratch, reusing that of planes that have been read for the last time.
    fn give_scratch(&mut self) {
        let steps = &self.pass.steps;
        let mut last_read: PerStep<[usize; MAX_PLANES]> = (0..steps.len()).map(|index| [index; MAX_PLANES]).collect();
        let step_reads = steps.iter().enumerate().map(|(index, step)| (index, &step.inputs));
        for (reader, planes) in step_reads.chain(self.pass.sinks.iter().map(|sink| (usize::MAX, &sink.planes))) {
            planes.iter().for_each(|plane| last_read[plane.step()][plane.index as usize] = reader);
        }
        let mut total = 0;
        for (index, step) in steps.iter().enumerate() {
            for plane in 0..if self.is_uniform(index) { step.planes } else { 0 } {
                self.homes[index][plane] = Home::Scratch(total);
                total += self.pixel_bytes(index);
            }
        }
        // The offset and size of each slot. Stages never interleave, so they share them.
        let mut slots: PerStep<(usize, usize)> = SmallVec::new();
        for stage in 0..self.stages.len() {
            let mut free_from: PerStep<usize> = smallvec![0; slots.len()];
            for position in 0..self.stages[stage].steps.len() {
                let index = self.stages[stage].steps[position];
                let size = self.pixel_bytes(index);
                for plane in 0..if self.can_stay_in_place(index) { 0 } else { steps[index].planes } {
                    if self.homes[index][plane] != Home::InPlace {
                        continue;
                    }
                    let fits = |slot: usize| slots[slot].1 == size && free_from[slot] <= index;
                    let slot = (0..slots.len()).find(|&slot| fits(slot)).unwrap_or_else(|| {
                        slots.push((total, size));
                        total += size;
                        slots.len() - 1
                    });
                    free_from.resize(slots.len(), 0);
                    free_from[slot] = last_read[index][plane].saturating_add(1);
                    self.homes[index][plane] = Home::Scratch(slots[slot].0);
                }
            }
        }
        self.scratch_bytes_per_pixel = total;
        let loads =
            steps.iter().enumerate().filter(|(index, _)| !self.is_uniform(*index)).map(|(_, step)| step.loaded_bytes());
        let widest = loads.fold(self.pass.stored_bytes(), usize::max) * self.pass.packed;
        let fitting = (STRIP_BYTES * if self.rings.is_empty() { 1 } else { 2 } / total.max(1)).min(if self.streams {
            BURST_BYTES / widest.max(1)
        } else {
            usize::MAX
        });
        let most = if self.has_ordered_blocks { ORDERED_COLUMNS } else { *STRIP_PIXELS.end() };
        let pixels: usize = 1 << fitting.clamp(*STRIP_PIXELS.start(), most).ilog2();
        self.strip_pixels = pixels.min(self.pass.extent[COLS].next_multiple_of(*STRIP_PIXELS.start()));
    }
}

pub(super) fn outgrows_caches(pass: &Pass) -> bool {
    let moved = pass.steps.iter().map(Step::loaded_bytes).sum::<usize>() + pass.stored_bytes();
    elements(pass.extent) * pass.packed * moved >= CACHED_BYTES
}

/// Streaming measured slower where reads are most of the traffic, or half of it with next to no arithmetic between the
/// bursts. Older CPUs do not compute during a burst, so there it also loses to any other arithmetic on plain elements.
/// Padding copies whole rows, which the C library already does well.
fn repays_streaming(level: SimdLevel, pass: &Pass) -> bool {
    let (loaded, stored) = (pass.steps.iter().map(Step::loaded_bytes).sum::<usize>(), pass.stored_bytes());
    let is_recent = level == SimdLevel::Avx512;
    let has_planes = pass.steps.iter().any(|step| step.planes > 1 && (is_recent || matches!(step.kind, Kind::Load(_))));
    let arithmetic: usize = pass.steps.iter().filter(|step| !matches!(step.kind, Kind::Load(_))).map(Step::cost).sum();
    let pads = |step: &Step| matches!(&step.kind, Kind::Resample { footprints, .. } if footprints.name == PADDING);
    outgrows_caches(pass)
        && (stored > loaded
            || has_planes
            || stored == loaded && (arithmetic == 0 || is_recent && arithmetic > LIGHT_COST))
        && !pass.steps.iter().any(pads)
        && !pass.steps.iter().any(|step| step.is_transposed_load(pass.packed))
}
