//! Brings a strip of a stored image into planes.

use super::Worker;
use crate::cpu::moves::{self, Pixels};
use crate::cpu::transpose::{self, BLOCK_ROWS};
use crate::plan::pass::{Access, Plane};
use crate::shape::{COLS, ROWS};

impl Worker<'_> {
    pub(super) fn in_source(&self, plane: Plane, access: &Access, row: isize, column: isize) -> *mut u8 {
        let offset = self.offset(&access.layout, row, column) + plane.index as isize * access.plane_stride;
        self.program.sources[plane.step()].0.wrapping_offset(offset)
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
