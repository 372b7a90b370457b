//! Points the taps of filters and resamplers at the rows that they read.

use super::Worker;
use crate::cpu::program::Home;
use crate::plan::pass::Kind;
use crate::shape::ROWS;

impl Worker<'_> {
    /// Fetches the rows that a step reads for `row`, and points its taps at `column`.
    pub(super) unsafe fn aim_window(&mut self, index: usize, row: isize, column: isize) {
        let mut taps = std::mem::take(&mut self.states[index].taps);
        // SAFETY: borders and footprints only give rows and columns inside the input's frame.
        unsafe {
            match &self.program.pass.steps[index].kind {
                Kind::Filter { window, .. } => {
                    self.aim_filter(index, row, column, &mut taps);
                    self.states[index].weights = window.weights.host().start();
                }
                _ if self.states[index].columns.is_some() => self.aim_at_columns(index, row, &mut taps),
                _ => self.aim_at_rows(index, row, column, &mut taps),
            }
        }
        self.states[index].taps = taps;
    }

    unsafe fn aim_filter(&mut self, index: usize, row: isize, column: isize, taps: &mut Vec<*const u8>) {
        let (program, inputs) = (self.program, &self.program.pass.steps[index].inputs);
        let window = program.window(index);
        taps.resize(window.len() * inputs.len(), std::ptr::null());
        let reach = row + window[0].down..row + window[window.len() - 1].down + 1;
        let follows =
            std::mem::replace(&mut self.states[index].block, reach.clone()) == (reach.start - 1..reach.end - 1);
        for (position, &input) in inputs.iter().enumerate() {
            let (ring, border) = (program.ring_of(input), program.apron(input).and_then(|apron| apron.border));
            let (bounds, border) = self.bounds(program.rings[ring].stage, ROWS).zip(border).expect("filters have both");
            let source = |row: isize| Some(bounds.start + border.index(row - bounds.start, bounds.len() as isize)?);
            if !follows {
                // Stages further back keep few rows, and would compute them over and over for taps with gaps.
                for row in reach.start.max(bounds.start)..reach.end.min(bounds.end) {
                    // SAFETY: the row is inside the frame.
                    unsafe { self.fetch(ring, Some(row)) };
                }
            }
            let (size, mut fetched) = (self.rings[ring].pixel_bytes, (isize::MIN, std::ptr::null()));
            for tap in window {
                if tap.down != fetched.0 {
                    // SAFETY: as above.
                    fetched = (tap.down, unsafe { self.fetch(ring, source(row + tap.down)) });
                }
                taps[tap.place * inputs.len() + position] = fetched.1.wrapping_offset((column + tap.right) * size);
            }
        }
    }

    /// The place in its footprints of a row that a resampler gives.
    fn footprint(&self, index: usize, row: isize) -> usize {
        let Kind::Resample { output, item_step, .. } = self.program.pass.steps[index].kind else {
            unreachable!("only resamplers have footprints")
        };
        (output.start as isize + output.step as isize * row + item_step as isize * self.batch) as usize
    }

    /// Column 0 of the row that one tap of a resampler of rows reads.
    pub(super) unsafe fn fetch_tap(&mut self, index: usize, tap: usize, row: isize) -> *const u8 {
        let step = &self.program.pass.steps[index];
        let Kind::Resample { footprints, .. } = &step.kind else { unreachable!("only resamplers have footprints") };
        let source = footprints.position(tap, self.footprint(index, row));
        // SAFETY: passed on from the caller.
        unsafe { self.fetch(self.program.ring_of(step.inputs[0]), (source >= 0).then_some(source)) }
    }

    unsafe fn aim_at_rows(&mut self, index: usize, row: isize, column: isize, taps: &mut Vec<*const u8>) {
        let step = &self.program.pass.steps[index];
        let Kind::Resample { call, footprints, .. } = &step.kind else { unreachable!("the caller matched it") };
        let offset = column * self.program.pixel_bytes(step.inputs[0].step()) as isize;
        taps.resize(1 + footprints.taps, std::ptr::null());
        for (tap, pointer) in taps[1..].iter_mut().enumerate() {
            // SAFETY: passed on from the caller.
            *pointer = unsafe { self.fetch_tap(index, tap, row) }.wrapping_offset(offset);
        }
        taps[0] = taps[1];
        if let (Some(call), Some(weights)) = (call, &footprints.weights) {
            let offset = self.footprint(index, row) * call.kernel.weight.size();
            self.states[index].weights = weights.host().start().wrapping_add(offset);
        }
    }

    /// The centre is the source row itself. With a fold, each tap is gathered into a row of its own.
    unsafe fn aim_at_columns(&mut self, index: usize, row: isize, taps: &mut Vec<*const u8>) {
        let (program, step) = (self.program, &self.program.pass.steps[index]);
        let Kind::Resample { call, footprints, .. } = &step.kind else { unreachable!("the caller matched it") };
        let ring = program.ring_of(step.inputs[0]);
        // SAFETY: passed on from the caller; each tap has a row of scratch.
        unsafe {
            let (source, state) = (self.fetch(ring, Some(row)), &mut self.states[index]);
            let (plan, rows) = state.columns.as_deref().zip(state.rows).expect("laid out");
            let source = source.wrapping_offset(plan.source.start * self.rings[ring].pixel_bytes);
            taps.clear();
            taps.push(source);
            taps.extend(
                (0..footprints.taps).map(|tap| self.scratch.add(rows.offset + tap * rows.row_bytes).cast_const()),
            );
            if call.is_some() {
                (0..footprints.taps).for_each(|tap| plan.gather(program.level, tap, source, taps[1 + tap].cast_mut()));
                taps[0] = taps[1];
            }
            state.weights = plan.weights.as_ptr();
        }
    }

    /// Gives a strip of a resampler that only copies.
    pub(super) unsafe fn copy_tap(&mut self, index: usize, done: usize, pixels: usize) {
        let (program, state) = (self.program, &self.states[index]);
        let (size, mut row) = (program.pixel_bytes(index), state.taps[1]);
        // SAFETY: `aim_window` pointed the taps, and a home has room for a strip.
        unsafe {
            if let Some(plan) = state.columns.as_ref().filter(|_| done == 0) {
                let is_whole = pixels == self.stages[program.stage_of[index]].columns.len();
                if is_whole && program.homes[index][0] != Home::InPlace {
                    row = self.pointers[index][0];
                }
                plan.gather(program.level, 0, state.taps[0], row.cast_mut());
                let border = &self.rings[program.ring_of(program.pass.steps[index].inputs[0])];
                plan.fill(border.border_row().wrapping_offset(plan.source.start * size as isize), row.cast_mut());
            }
            self.forward(index, 0, row.add(done * size), pixels * size);
        }
    }
}
