//! Turns a stage into a list of instructions with their pointers ready, so that a strip costs little more than its loops.

use super::Worker;
use super::rings::Slots;
use crate::DType;
use crate::cpu::Table;
use crate::cpu::masked::MaskedCopy;
use crate::cpu::moves::{Pixels, Weave};
use crate::cpu::program::{Home, Update, outgrows_caches};
use crate::cpu::reorder::Reorder;
use crate::formula::{FoldLoop, FormulaLoop, ReduceKernel};
use crate::plan::pass::{Access, Kind, Plane, SinkKind};
use crate::shape::{COLS, ROWS};
use smallvec::SmallVec;
use std::ops::Range;

pub(super) enum Action<'a> {
    Formula(FormulaLoop<'a>),
    /// With the step that holds its taps.
    Fold(FoldLoop<'a>, usize),
    Lookup(&'a Table),
    /// Counts in these steps from its input's "address".
    CountUp(i32),
    /// Of pixels with this many bytes.
    Copy(usize),
    /// From its second input where its first is not zero, which has this many bytes for each pixel.
    CopyMasked(Box<MaskedCopy>, usize),
    /// Its first operand is the pixels, and the rest are their planes.
    Weave(Weave),
    Reorder(&'a Reorder),
    /// A copy past the caches. From scratch, it keeps the end of each strip for the next.
    Stream {
        pixel_bytes: usize,
        from_scratch: bool,
    },
    /// Its first input is the source's corner, and the second its room.
    Sample(usize),
    /// Into the running values with this number, and whether from beyond the caches.
    Reduce(&'static ReduceKernel, usize, bool),
    /// Into the counts with this number.
    Count(DType, usize),
}

pub(super) struct Instruction<'a> {
    pub action: Action<'a>,
    /// Among the worker's operands: outputs first.
    pub operands: Range<usize>,
    pub outputs: usize,
}

/// How a pointer depends on the row.
#[derive(Clone, Copy)]
pub(super) enum ByRow {
    Stride(isize),
    Slot(Slots, isize),
    /// It is wherever this step was aimed.
    Aimed(usize),
}

/// Where a plane lies for the stage's first column, and the bytes from one pixel to the next.
#[derive(Clone, Copy)]
pub(super) struct Track {
    pub origin: *mut u8,
    pub by_row: ByRow,
    pub pixel_bytes: isize,
}

impl Track {
    /// The same for every strip.
    pub fn fixed(origin: *mut u8) -> Track {
        Track { origin, by_row: ByRow::Stride(0), pixel_bytes: 0 }
    }

    fn is_fixed(&self) -> bool {
        matches!(self, Track { by_row: ByRow::Stride(0), pixel_bytes: 0, .. })
    }
}

impl<'a> Worker<'a> {
    #[inline(always)]
    pub(super) fn in_row(&self, track: &Track, row: isize) -> *mut u8 {
        match track.by_row {
            ByRow::Stride(bytes) => track.origin.wrapping_offset(row * bytes),
            ByRow::Slot(slots, bytes) => track.origin.wrapping_offset(slots.of(row) as isize * bytes),
            ByRow::Aimed(step) => self.states[step].aimed,
        }
    }

    fn through(&self, first: *mut u8, access: &Access, plane: usize, column: isize) -> Track {
        let (offset, strides) = (self.offset(&access.layout, 0, column), access.layout.strides);
        let origin = first.wrapping_offset(offset + plane as isize * access.plane_stride);
        Track { origin, by_row: ByRow::Stride(strides[ROWS]), pixel_bytes: strides[COLS] }
    }

    pub(super) fn in_source(&self, plane: Plane, column: isize) -> Track {
        let access = self.program.pass.steps[plane.step()].source().expect("the step reads memory");
        self.through(self.program.sources[plane.step()].0, access, plane.index as usize, column)
    }

    pub(super) fn in_target(&self, sink: usize, plane: usize, column: isize) -> Track {
        self.through(self.program.targets[sink].0, &self.program.pass.sinks[sink].target, plane, column)
    }

    fn in_scratch(&self, offset: usize) -> Track {
        Track::fixed(self.scratch.wrapping_add(offset))
    }

    /// Where a step that [can stay in place](crate::cpu::program::Program::can_stay_in_place) finds a plane.
    fn found(&self, plane: Plane, column: isize) -> Track {
        let (step, pixel_bytes) = (plane.step(), self.program.pixel_bytes(plane.step()) as isize);
        match self.program.pass.steps[step].kind {
            Kind::Load(_) => self.in_source(plane, column),
            _ => Track { origin: std::ptr::null_mut(), by_row: ByRow::Aimed(step), pixel_bytes },
        }
    }

    pub(super) fn track(&self, plane: Plane, column: isize) -> Track {
        match self.program.home(plane) {
            Home::InPlace => self.found(plane, column),
            Home::Scratch(offset) => self.in_scratch(offset * self.program.strip_pixels),
            Home::Ring(ring) => self.rings[ring].own_track(column),
            Home::Output { sink, plane } if self.program.streams(sink) => self.staged(sink, plane),
            Home::Output { sink, plane } => self.in_target(sink, plane, column),
        }
    }

    /// Where a strip waits to be streamed.
    fn staged(&self, sink: usize, plane: usize) -> Track {
        self.in_scratch(self.staging[sink].offset + plane * self.staging[sink].row_bytes)
    }

    fn push_operand(&mut self, track: Track) {
        self.moving.extend((!track.is_fixed()).then_some((self.operands.len(), track)));
        self.operands.push(track.origin);
    }

    fn emit(&mut self, action: Action<'a>, outputs: usize, operands: &[Track]) {
        let first = self.operands.len();
        operands.iter().for_each(|&track| self.push_operand(track));
        self.instructions.push(Instruction { action, operands: first..self.operands.len(), outputs });
    }

    pub(super) fn compile(&mut self, index: usize) {
        let (program, column) = (self.program, self.stages[index].columns.start);
        let (first, first_moving, first_operand) = (self.instructions.len(), self.moving.len(), self.operands.len());
        program.stages[index].steps.iter().for_each(|&step| self.compile_step(step, column));
        let mut totals = [0; 2];
        (0..program.pass.sinks.len())
            .filter(|_| index == 0)
            .for_each(|sink| self.compile_sink(sink, column, &mut totals));
        if let Some(mask) = program.mask_of_update() {
            self.mask = Some(self.operands.len());
            self.push_operand(self.in_source(mask, column));
        }
        let (instructions, moving) = (first..self.instructions.len(), first_moving..self.moving.len());
        // A lone instruction that needs no scratch has nothing to keep in cache.
        let absent = usize::from(program.update == Some(Update::OfFirstInput));
        let is_lone = instructions.len() == 1 && moving.len() + absent == self.operands.len() - first_operand;
        let stage = &mut self.stages[index];
        stage.strip_pixels = if is_lone && !program.pass.order_matters() { usize::MAX } else { program.strip_pixels };
        (stage.instructions, stage.moving) = (instructions, moving);
    }

    fn compile_step(&mut self, index: usize, column: isize) {
        let (program, step) = (self.program, &self.program.pass.steps[index]);
        let (size, level) = (program.pixel_bytes(index), program.level);
        let planes = || (0..step.planes as u32).map(|plane| Plane { step: index as u32, index: plane });
        let mut operands: SmallVec<[Track; 8]> = planes().map(|plane| self.track(plane, column)).collect();
        let inputs = step.inputs.iter().map(|&input| self.track(input, column));
        let action = match &step.kind {
            Kind::Resample { .. } | Kind::Filter { .. }
                if program.can_stay_in_place(index) && self.states[index].rows.is_some() =>
            {
                // It gives a whole row at once, straight into the ring or the output if that is their home.
                self.states[index].home = Some(operands[0]).filter(|home| !matches!(home.by_row, ByRow::Aimed(_)));
                return;
            }
            _ if program.can_stay_in_place(index) => {
                for (plane, &home) in planes().zip(&operands).filter(|(plane, _)| program.home(*plane) != Home::InPlace)
                {
                    self.emit(Action::Copy(size), 1, &[home, self.found(plane, column)]);
                }
                return;
            }
            Kind::Load(_)
                if program.reorder.is_some() || program.unspread_mask().is_some_and(|mask| mask.step() == index) =>
            {
                return;
            }
            Kind::Pointwise(_) if program.reduced_pair().is_some() => return,
            Kind::Apron(_) if program.home(step.inputs[0]) == program.homes[index][0] => return,
            Kind::Load(access) => {
                let mut source = self.in_source(Plane { step: index as u32, index: 0 }, column);
                let (stride, plane_stride) = (source.pixel_bytes, access.plane_stride);
                let mut pixels = Pixels { stride, plane_stride, size, planes: step.planes };
                if program.pass.packed > 1 && step.repeats_over_channels() {
                    operands.extend(std::iter::repeat_n(source, program.pass.packed));
                    let pixels = Pixels::dense(program.pass.packed, step.dtype.size());
                    return self.emit(Action::Weave(Weave::merging(level, pixels)), 1, &operands);
                }
                if self.states.get(index).is_some_and(|state| state.rows.is_some()) {
                    pixels = Pixels::dense(step.planes, size);
                    source = Track { by_row: ByRow::Aimed(index), pixel_bytes: pixels.stride, ..source };
                }
                operands.insert(0, source);
                return self.emit(Action::Weave(Weave::splitting(level, pixels)), 1, &operands);
            }
            Kind::Filter { call, .. } | Kind::Resample { call: Some(call), .. } => {
                return self.emit(Action::Fold(call.at(level), index), step.planes, &operands);
            }
            Kind::Position(layout) => {
                let (first, strides) = (layout.offset + self.offset(layout, 0, column), layout.strides);
                let origin = std::ptr::without_provenance_mut(first as usize);
                operands.push(Track { origin, by_row: ByRow::Stride(strides[ROWS]), pixel_bytes: strides[COLS] });
                Action::CountUp(strides[COLS] as i32)
            }
            Kind::Sample { .. } => {
                let corner = self.in_source(Plane { step: index as u32, index: 0 }, 0).origin;
                operands
                    .extend([Track::fixed(corner), self.in_scratch(self.states[index].rows.expect("laid out").offset)]);
                Action::Sample(index)
            }
            Kind::Pointwise(call) => match program.update.filter(|_| index + 1 == program.pass.steps.len()) {
                Some(Update::Masked) => {
                    let (mask, each) = match program.unspread_mask() {
                        Some(mask) => (self.in_source(mask, column), 1),
                        None => (self.track(step.inputs[0], column), program.pass.packed),
                    };
                    let action = Action::CopyMasked(Box::new(MaskedCopy::new(size / each)), each);
                    return self.emit(action, 1, &[operands[0], mask, self.track(step.inputs[1], column)]);
                }
                Some(Update::OfFirstInput) => {
                    operands.extend([Track::fixed(std::ptr::null_mut())].into_iter().chain(inputs.skip(1)));
                    return self.emit(Action::Formula(call.at(level)), 1, &operands);
                }
                _ => Action::Formula(call.at(level)),
            },
            Kind::Lookup { .. } => Action::Lookup(program.table(index)),
            Kind::Apron(_) => Action::Copy(size),
            _ => unreachable!("constants are filled once for each job"),
        };
        operands.extend(inputs);
        self.emit(action, step.planes, &operands);
    }

    /// `totals` counts the running values and the histograms so far.
    fn compile_sink(&mut self, index: usize, column: isize, totals: &mut [usize; 2]) {
        let (program, sink) = (self.program, &self.program.pass.sinks[index]);
        let (size, planes) = (program.pixel_bytes(sink.planes[0].step()), sink.planes.len());
        let (stride, plane_stride) = (sink.target.layout.strides[COLS], sink.target.plane_stride);
        if matches!(sink.kind, SinkKind::Store) && stride != size as isize {
            let (pixels, target) = (Pixels { stride, plane_stride, size, planes }, self.in_target(index, 0, column));
            let merged = if program.streams(index) { self.staged(index, 0) } else { target };
            if let Some(reorder) = &program.reorder {
                let source = self.in_source(Plane { step: reorder.load as u32, index: 0 }, column);
                self.emit(Action::Reorder(reorder), 1, &[merged, source]);
            } else {
                let sources = sink.planes.iter().map(|&plane| self.track(plane, column));
                let operands: SmallVec<[Track; 8]> = [merged].into_iter().chain(sources).collect();
                self.emit(Action::Weave(Weave::merging(program.level, pixels)), 1, &operands);
            }
            if program.streams(index) {
                self.emit(Action::Stream { pixel_bytes: planes * size, from_scratch: true }, 1, &[target, merged]);
            }
            return;
        }
        for (position, &plane) in sink.planes.iter().enumerate() {
            let (mut source, target) = (self.track(plane, column), self.in_target(index, position, column));
            let is_home = program.home(plane) == Home::Output { sink: index, plane: position };
            match sink.kind {
                SinkKind::Store if program.streams(index) => {
                    if source.is_fixed() && !is_home {
                        let staged = self.staged(index, position);
                        self.emit(Action::Copy(size), 1, &[staged, std::mem::replace(&mut source, staged)]);
                    }
                    self.emit(
                        Action::Stream { pixel_bytes: size, from_scratch: source.is_fixed() },
                        1,
                        &[target, source],
                    );
                }
                SinkKind::Store if is_home => {}
                SinkKind::Store => self.emit(Action::Copy(size), 1, &[target, source]),
                SinkKind::Reduce(kernel) => {
                    let is_far = program.home(plane) == Home::InPlace && outgrows_caches(program.pass);
                    let inputs = program.reduced_pair().unwrap_or(std::slice::from_ref(&plane)).iter();
                    let inputs: SmallVec<[Track; 2]> = inputs.map(|&input| self.track(input, column)).collect();
                    self.emit(Action::Reduce(kernel, totals[0], is_far), 0, &inputs);
                    totals[0] += 1;
                }
                SinkKind::Histogram { .. } => {
                    self.emit(Action::Count(program.pass.dtype(plane), totals[1]), 0, &[source]);
                    totals[1] += 1;
                }
            }
        }
    }
}
