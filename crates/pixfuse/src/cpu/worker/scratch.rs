//! Works out the columns that each stage of a job covers, and shares out the job's scratch.

use super::{StepState, Worker};
use crate::cpu::program::Ring;
use crate::cpu::shuffle::ColumnPlan;
use crate::cpu::streaming::LINE_BYTES;
use crate::cpu::transpose::BLOCK_ROWS;
use crate::formula::FOLD_OVERREAD_ELEMENTS;
use crate::plan::pass::{Kind, Plane, Sink};
use crate::shape::{Axis, COLS, ROWS};
use std::ops::Range;

/// Rows in the scratch.
#[derive(Clone, Copy, Default)]
pub(super) struct Rows {
    /// Where the stage's first column of row 0 lies.
    pub offset: usize,
    pub row_bytes: usize,
}

impl Worker<'_> {
    fn state(&mut self, step: usize) -> &mut StepState {
        self.states.resize_with(self.program.pass.steps.len(), StepState::default);
        &mut self.states[step]
    }

    fn need_columns(&mut self, plane: Plane, columns: Range<isize>) {
        let needed = &mut self.stages[self.program.stage_of[plane.step()]].columns;
        *needed = if Range::is_empty(needed) {
            columns
        } else {
            needed.start.min(columns.start)..needed.end.max(columns.end)
        };
    }

    /// Gives the rows of each ring, and the bytes of scratch in all.
    pub(super) fn lay_out(&mut self) -> (Vec<Rows>, usize) {
        let (program, pass) = (self.program, self.program.pass);
        let mut used = (program.strip_pixels * program.scratch_bytes_per_pixel).next_multiple_of(LINE_BYTES);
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
                        if let Some(slide) = program.slide(step_index) {
                            self.state(step_index).rows = Some(reserve(1, columns.len(), 0, pixel_bytes));
                            self.state(step_index).sliding = reserve(1, slide.state_bytes(columns.len()), 0, 1).offset;
                        }
                        let radius = orientation.order(window.radius)[1] as isize;
                        let bounds =
                            self.bounds(program.stage_of[step.inputs[0].step()], COLS).expect("filters have bounds");
                        bounds.start.max(columns.start - radius)..bounds.end.min(columns.end + radius)
                    }
                    Kind::Resample { call, footprints, output, item_step } if output.from as usize == COLS => {
                        let (own_bytes, pixel_bytes) = (pixel_bytes, program.pixel_bytes(step.inputs[0].step()));
                        let weight_bytes = call.as_ref().map_or(0, |call| call.kernel.weight.size());
                        let sizes = [pixel_bytes, pass.packed, weight_bytes];
                        let output = Axis { start: output.start + item_step * self.batch as i32, ..*output };
                        let plan = ColumnPlan::get(program.level, footprints, output, columns.clone(), sizes);
                        let needed = plan.source.clone();
                        self.state(step_index).rows = Some(match program.can_stay_in_place(step_index) {
                            true => reserve(1, columns.len(), 0, own_bytes),
                            false => reserve(footprints.taps, columns.len(), 0, pixel_bytes),
                        });
                        self.state(step_index).columns = Some(plan);
                        needed
                    }
                    Kind::Resample { .. } => columns.clone(),
                    Kind::Sample { .. } => {
                        self.state(step_index).rows = Some(reserve(1, program.squares(step_index).room(), 0, 1));
                        continue;
                    }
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
        if (0..pass.sinks.len()).any(|sink| program.streams(sink)) {
            // The margin holds the end of the previous strip.
            let staging = |sink: &Sink| {
                let (planes, size) = (sink.planes.len(), program.pixel_bytes(sink.planes[0].step()));
                let rows = if sink.target.layout.strides[COLS] == size as isize { planes } else { 1 };
                reserve(rows, program.strip_pixels, 1, size * planes / rows)
            };
            self.staging = pass.sinks.iter().map(staging).collect();
        }
        // The extra row of each ring holds its constant border.
        let rows = |ring: &Ring| {
            let (rows, columns) = (program.stages[ring.stage].rows, self.stages[ring.stage].columns.len());
            reserve(rows + 1, columns, ring.margin, program.pixel_bytes(ring.plane.step()))
        };
        (program.rings.iter().map(rows).collect(), used)
    }
}
