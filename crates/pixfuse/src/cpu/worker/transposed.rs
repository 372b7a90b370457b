//! Loads that run down the columns of their source, a block of rows at a time.

use super::Worker;
use crate::cpu::jobs::Job;
use crate::cpu::transpose::{self, BLOCK_ROWS};
use crate::plan::pass::Plane;
use crate::shape::ROWS;
use std::ops::Range;

impl Worker<'_> {
    /// Turns these rows of a load, in its stage's columns, into rows that are `row_bytes` apart.
    unsafe fn turn(&self, index: usize, rows: Range<isize>, to: *mut u8, row_bytes: isize) {
        let (program, step) = (self.program, &self.program.pass.steps[index]);
        let columns = &self.stages[program.stage_of[index]].columns;
        let source = self.in_source(Plane { step: index as u32, index: 0 }, columns.start);
        let strides = [step.source().expect("the step is a load").layout.strides[ROWS], source.pixel_bytes];
        let (corner, size) = (self.in_row(&source, rows.start), step.planes * program.pixel_bytes(index));
        // SAFETY: passed on from the caller.
        unsafe { transpose::block(program.level, corner, strides, [rows.len(), columns.len()], size, to, row_bytes) };
    }

    /// Does all of a pass that [only transposes](crate::cpu::program::Program::only_transposes).
    pub(super) unsafe fn transpose(&self, job: &Job) {
        let (target, row_bytes) =
            (self.in_target(0, 0, job.cols.start), self.program.pass.sinks[0].target.layout.strides[ROWS]);
        let block_rows = 2 * BLOCK_ROWS;
        for top in job.rows.clone().step_by(block_rows) {
            // SAFETY: passed on from the caller.
            unsafe {
                self.turn(0, top..job.rows.end.min(top + block_rows as isize), self.in_row(&target, top), row_bytes)
            };
        }
    }

    pub(super) unsafe fn aim_at_block(&mut self, index: usize, row: isize) {
        let Some(rows) = self.states.get(index).and_then(|state| state.rows) else { return };
        let block = self.scratch.wrapping_add(rows.offset);
        if !self.states[index].block.contains(&row) {
            let bounds = self.bounds(self.program.stage_of[index], ROWS).expect("it has a block only if it has these");
            let top = row & !(BLOCK_ROWS as isize - 1);
            let range = bounds.start.max(top)..bounds.end.min(top + BLOCK_ROWS as isize);
            // SAFETY: the block only covers rows inside the frame, and has room for them.
            unsafe { self.turn(index, range.clone(), block, rows.row_bytes as isize) };
            self.states[index].block = range;
        }
        let state = &mut self.states[index];
        state.aimed = block.wrapping_add((row - state.block.start) as usize * rows.row_bytes);
    }
}
