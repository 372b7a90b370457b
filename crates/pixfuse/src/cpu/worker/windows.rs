//! Points the taps of filters and resamplers at the rows that they read.

use super::Worker;
use crate::Border;
use crate::cpu::pairs;
use crate::cpu::sliding::Rest;
use crate::formula::Taps;
use crate::plan::pass::Kind;
use crate::shape::ROWS;
use std::ops::Range;

/// One input of a filter.
pub(super) struct Reach {
    pub ring: usize,
    pub rows: Range<isize>,
    border: Border,
    /// Of the stage's first column, in bytes from column 0.
    offset: isize,
}

impl Worker<'_> {
    /// Works out what stays the same from row to row.
    pub(super) fn open_windows(&mut self) {
        let program = self.program;
        for (index, step) in program.pass.steps.iter().enumerate() {
            let (count, weights, weight_stride) = match &step.kind {
                Kind::Filter { window, .. } => {
                    let reach = |&input| {
                        let (ring, border) =
                            (program.ring_of(input), program.apron(input).and_then(|apron| apron.border));
                        let (rows, border) =
                            self.bounds(program.rings[ring].stage, ROWS).zip(border).expect("filters have both");
                        let offset = self.stages[program.stage_of[index]].columns.start * self.rings[ring].pixel_bytes;
                        Reach { ring, rows, border, offset }
                    };
                    self.states[index].reaches = step.inputs.iter().map(reach).collect();
                    if program.slide(index).is_some() {
                        continue;
                    }
                    (window.taps.len(), window.weights.host().start().cast_const(), 1)
                }
                Kind::Resample { footprints, .. } => match &self.states[index].columns {
                    Some(plan) => (footprints.taps, plan.weights.as_ptr(), plan.weight_stride),
                    None => (footprints.taps, std::ptr::null(), footprints.extent),
                },
                _ => continue,
            };
            let state = &mut self.states[index];
            state.pointers = vec![std::ptr::null(); (1 + count) * step.inputs.len()];
            if let Some(rows) = state.rows {
                // With a fold, each tap of a column resampler is gathered into a row of its own.
                for (place, pointer) in state.pointers.iter_mut().enumerate() {
                    *pointer = self.scratch.wrapping_add(rows.offset + place.saturating_sub(1) * rows.row_bytes);
                }
            }
            state.taps = Taps { rows: state.pointers.as_ptr(), count, weights, weight_stride };
        }
    }

    /// Fetches the rows that a step reads for `row`, and points it at them.
    #[inline(always)]
    pub(super) unsafe fn aim(&mut self, index: usize, row: isize) {
        // SAFETY: borders and footprints only give rows and columns inside the input's frame.
        unsafe {
            match &self.program.pass.steps[index].kind {
                Kind::Filter { .. } if self.states[index].rows.is_some() => self.slide(index, row),
                Kind::Filter { .. } => self.aim_filter(index, row),
                Kind::Load(_) => self.aim_at_block(index, row),
                _ if self.states[index].columns.is_some() => self.aim_at_columns(index, row),
                _ => self.aim_at_rows(index, row),
            }
        }
    }

    #[inline(always)]
    unsafe fn aim_filter(&mut self, index: usize, row: isize) {
        let (window, state) = (self.program.window(index), &mut self.states[index]);
        let reach = row + window[0].down..row + window[window.len() - 1].down + 1;
        let follows = std::mem::replace(&mut state.block, reach.clone()) == (reach.start - 1..reach.end - 1);
        let (inputs, pointers) = (state.reaches.len(), state.pointers.as_mut_ptr());
        for position in 0..inputs {
            let Reach { ring, ref rows, offset, .. } = self.states[index].reaches[position];
            let (rows, size) = (rows.clone(), self.rings[ring].pixel_bytes);
            let is_inside = rows.start <= reach.start && reach.end <= rows.end;
            // SAFETY: there is a pointer for each tap of each input, and only rows inside the frame are fetched.
            unsafe {
                let aim = |place: usize, start: *const u8, right: isize| {
                    *pointers.add(place * inputs + position) = start.wrapping_offset(offset + right * size);
                };
                if is_inside && let Some((start, row_bytes)) = self.rings[ring].in_source(row, &reach) {
                    window
                        .iter()
                        .for_each(|tap| aim(tap.place, start.wrapping_offset(tap.down * row_bytes), tap.right));
                    continue;
                }
                if !follows {
                    // Stages further back keep few rows, and would compute them over and over for taps with gaps.
                    for row in reach.start.max(rows.start)..reach.end.min(rows.end) {
                        self.fetch(ring, Some(row));
                    }
                }
                let (is_plain, mut fetched) =
                    (is_inside && !self.rings[ring].has_shortcut, (isize::MIN, std::ptr::null()));
                for tap in window {
                    if tap.down != fetched.0 {
                        let row = row + tap.down;
                        let start = if is_plain {
                            self.fetch_computed(ring, row)
                        } else {
                            self.fetch_bordered(index, position, row)
                        };
                        fetched = (tap.down, start);
                    }
                    aim(tap.place, fetched.1, tap.right);
                }
            }
        }
    }

    /// Column 0 of a row of a filter's input, which may be outside the image.
    unsafe fn fetch_bordered(&mut self, index: usize, input: usize, row: isize) -> *const u8 {
        let Reach { ring, rows, border, .. } = &self.states[index].reaches[input];
        let inside = border.index(row - rows.start, rows.len() as isize).map(|inside| rows.start + inside);
        // SAFETY: that row is inside the frame.
        unsafe { self.fetch(*ring, inside) }
    }

    /// Where a sliding filter gives its row, unless it has a home.
    pub(super) fn own_row(&self, index: usize) -> *mut u8 {
        self.scratch.wrapping_add(self.states[index].rows.expect("laid out").offset)
    }

    unsafe fn slide(&mut self, index: usize, row: isize) {
        let (program, state) = (self.program, &mut self.states[index]);
        let (slide, memory) =
            (program.slide(index).expect("the caller checked"), self.scratch.wrapping_add(state.sliding));
        let (top, bottom) = (row + slide.rows.start(), row + slide.rows.end());
        let follows = std::mem::replace(&mut state.block, top..bottom + 1) == (top - 1..bottom);
        let left = state.reaches[0].offset + slide.cols.start() * self.rings[state.reaches[0].ring].pixel_bytes;
        let rows = state.reaches[0].rows.clone();
        let (home, own) = (state.home, self.own_row(index));
        let (output, pixels) =
            (home.map_or(own, |home| self.in_row(&home, row)), self.stages[program.stage_of[index]].columns.len());
        // SAFETY: the ring has margins for the window and room for all its rows, and `lay_out` reserved the rest.
        unsafe {
            let mut fetch = |row: isize| self.fetch_bordered(index, 0, row).wrapping_offset(left);
            if !follows && top < bottom {
                // In order first, for the sake of stages further back.
                (top.max(rows.start)..rows.end.min(bottom + 1)).for_each(|row| _ = fetch(row));
                memory.write_bytes(0, slide.state_bytes(pixels));
                (top..bottom).for_each(|row| slide.step(program.level, memory, fetch(row), None, pixels));
            }
            let (entering, rest) = (fetch(bottom), Rest { top: fetch(top), output });
            slide.step(program.level, memory, entering, Some(rest), pixels);
        }
        self.states[index].aimed = output;
    }

    /// The place in its footprints of a row that a resampler gives.
    fn footprint(&self, index: usize, row: isize) -> usize {
        let Kind::Resample { output, item_step, .. } = self.program.pass.steps[index].kind else {
            unreachable!("only resamplers have footprints")
        };
        (output.start as isize + output.step as isize * row + item_step as isize * self.batch) as usize
    }

    /// Column 0 of the row that a copying resampler of rows reads.
    pub(super) unsafe fn fetch_remapped(&mut self, index: usize, row: isize) -> *const u8 {
        let step = &self.program.pass.steps[index];
        let Kind::Resample { footprints, .. } = &step.kind else { unreachable!("only resamplers have footprints") };
        let source = footprints.position(0, self.footprint(index, row));
        // SAFETY: passed on from the caller.
        unsafe { self.fetch(self.program.ring_of(step.inputs[0]), (source >= 0).then_some(source)) }
    }

    unsafe fn aim_at_rows(&mut self, index: usize, row: isize) {
        let (program, step) = (self.program, &self.program.pass.steps[index]);
        let Kind::Resample { call, footprints, .. } = &step.kind else { unreachable!("the caller matched it") };
        let (ring, output) = (program.ring_of(step.inputs[0]), self.footprint(index, row));
        let offset = self.stages[program.stage_of[index]].columns.start * self.rings[ring].pixel_bytes;
        for (tap, &source) in footprints.all_positions()[output..].iter().step_by(footprints.extent).enumerate() {
            // SAFETY: passed on from the caller.
            let start = unsafe { self.fetch(ring, (source >= 0).then_some(source as isize)) };
            self.states[index].pointers[1 + tap] = start.wrapping_offset(offset);
        }
        let state = &mut self.states[index];
        (state.pointers[0], state.aimed) = (state.pointers[1], state.pointers[1].cast_mut());
        if let (Some(call), Some(weights)) = (call, &footprints.weights) {
            state.taps.weights = weights.host().start().wrapping_add(output * call.kernel.weight.size());
        }
    }

    unsafe fn aim_at_columns(&mut self, index: usize, row: isize) {
        let (program, step) = (self.program, &self.program.pass.steps[index]);
        let ring = program.ring_of(step.inputs[0]);
        // SAFETY: passed on from the caller; each tap has a row of scratch, and so does a home that is used instead.
        unsafe {
            let (source, state) = (self.fetch(ring, Some(row)), &self.states[index]);
            let (plan, ring) = (state.columns.as_deref().expect("laid out"), &self.rings[ring]);
            let first = plan.source.start * ring.pixel_bytes;
            let home = state.home.as_ref().map(|home| [self.in_row(home, row)]);
            let own = std::slice::from_raw_parts(state.pointers[1..].as_ptr().cast(), state.pointers.len() - 1);
            let rows: &[*mut u8] = home.as_ref().map_or(own, |home| home);
            if pairs::suits(program.pass, step) {
                let (count, packed) = (plan.source.len() / 2, program.pass.packed);
                pairs::sum(program.level, source.wrapping_offset(first), rows[0].cast(), count * packed, packed);
            } else {
                plan.gather(source.wrapping_offset(first), rows);
                plan.fill(ring.border_row().wrapping_offset(first), rows[0]);
            }
            self.states[index].aimed = rows[0];
        }
    }
}
