//! Brings a strip of a stored image into planes.

use super::Worker;
use crate::cpu::jobs::Job;
use crate::cpu::moves::{self, Pixels};
use crate::cpu::transpose::{self, BLOCK_ROWS};
use crate::plan::pass::{Access, Plane};
use crate::shape::{COLS, MAX_PLANES, ROWS};

impl Worker<'_> {
    pub(super) fn in_source(&self, plane: Plane, access: &Access, row: isize, column: isize) -> *mut u8 {
        let offset = self.offset(&access.layout, row, column) + plane.index as isize * access.plane_stride;
        self.program.sources[plane.step()].0.wrapping_offset(offset)
    }

    /// Does all of a pass that [only transposes](crate::cpu::program::Program::only_transposes).
    pub(super) unsafe fn transpose(&self, job: &Job) {
        let (program, sink) = (self.program, &self.program.pass.sinks[0]);
        let access = program.pass.steps[0].source().expect("the step is a load");
        let (strides, row_bytes) =
            ([ROWS, COLS].map(|axis| access.layout.strides[axis]), sink.target.layout.strides[ROWS]);
        let size = program.pixel_bytes(0);
        let block_rows = crate::cpu::tune(0, transpose::BLOCK_ROWS);
        for top in job.rows.clone().step_by(block_rows) {
            let extent = [block_rows.min((job.rows.end - top) as usize), job.cols.len()];
            let (from, to) = (
                self.in_source(sink.planes[0], access, top, job.cols.start),
                self.in_target(0, 0, top, job.cols.start),
            );
            // SAFETY: passed on from the caller.
            unsafe { transpose::block(program.level, from, strides, extent, size, to, row_bytes) };
        }
    }

    pub(super) unsafe fn load(&mut self, index: usize, access: &Access, row: isize, column: isize, pixels: usize) {
        let (program, planes) = (self.program, self.program.pass.steps[index].planes);
        let (first, size) = (Plane { step: index as u32, index: 0 }, program.pixel_bytes(index));
        let start = self.in_source(first, access, row, column);
        let mut source = Pixels { start, stride: access.layout.strides[COLS], plane_stride: access.plane_stride, size };
        // SAFETY: these pixels lie in the load's view, and a block only covers rows inside the frame.
        unsafe {
            if program.can_stay_in_place(index) {
                return (0..planes).for_each(|plane| self.forward(index, plane, source.plane(plane), pixels * size));
            }
            let (step, packed) = (&program.pass.steps[index], program.pass.packed);
            if packed > 1 && step.repeats_over_channels() {
                let (element, copies) = (step.dtype.size(), [start.cast_const(); MAX_PLANES]);
                let (start, stride) = (self.pointers[index][0], size as isize);
                let target = Pixels { start, stride, plane_stride: element as isize, size: element };
                return moves::merge(program.level, &copies[..packed], target, pixels);
            }
            if let Some(rows) = self.states.get(index).and_then(|state| state.rows) {
                let stage = program.stage_of[index];
                let (columns, block) = (self.stages[stage].columns.clone(), self.scratch.add(rows.offset));
                if !self.states[index].block.contains(&row) {
                    let (bounds, top) = (self.bounds(stage, ROWS).expect("checked"), row & !(BLOCK_ROWS as isize - 1));
                    let range = bounds.start.max(top)..bounds.end.min(top + BLOCK_ROWS as isize);
                    let corner = self.in_source(first, access, range.start, columns.start);
                    let (strides, extent) =
                        ([access.layout.strides[ROWS], source.stride], [range.len(), columns.len()]);
                    let row_bytes = rows.row_bytes as isize;
                    transpose::block(program.level, corner, strides, extent, planes * size, block, row_bytes);
                    self.states[index].block = range;
                }
                let offset = (row - self.states[index].block.start) as usize * rows.row_bytes;
                source.start = block.add(offset + (column - columns.start) as usize * planes * size);
                source.stride = (planes * size) as isize;
            }
            moves::split(program.level, source, &self.pointers[index][..planes], pixels);
        }
    }
}
