//! Runs a stage's instructions along a row, strip by strip.

use super::Worker;
use super::code::{Action, Instruction};
use crate::cpu::jobs::ORDERED_COLUMNS;
use crate::cpu::moves;
use crate::cpu::prefetch::{Stream, prefetch_lines};
use crate::cpu::streaming::{self, LINE_BYTES};
use crate::formula::Taps;

/// A part of a stage's row.
#[derive(Clone, Copy)]
pub(super) struct Strip {
    /// The pixels before it.
    pub done: usize,
    pub pixels: usize,
    pub is_last: bool,
}

impl Worker<'_> {
    pub(super) unsafe fn compute_row(&mut self, index: usize, row: isize) {
        let stage = &self.program.stages[index];
        // SAFETY: `lay_out` gave each stage the columns that its readers need, and `size_rings` keeps their rows.
        unsafe {
            for &ring in &stage.imported_rings {
                self.fetch_computed(ring, row);
            }
            for &step in &stage.aimed {
                self.aim(step, row);
            }
            self.run_strips(index, row);
            for &ring in &stage.bordered {
                let ring = &self.rings[ring];
                ring.fill_margins(ring.at(ring.slots.of(row), 0));
            }
        }
    }

    #[inline(always)]
    unsafe fn run_strips(&mut self, index: usize, row: isize) {
        let (level, operands) = (self.program.level, self.operands.as_mut_ptr());
        let (instructions, moving) = (self.stages[index].instructions.clone(), self.stages[index].moving.clone());
        // SAFETY: the operands are those that `compile` listed, and the instructions do not change.
        unsafe {
            let instructions = &*std::ptr::from_ref(&self.instructions[instructions]);
            for (operand, track) in &self.moving[moving.clone()] {
                *operands.add(*operand) = self.in_row(track, row);
            }
            for strip in self.strips(index) {
                self.aim_streams(index, row, strip);
                let is_idle =
                    self.mask.is_some_and(|mask| moves::is_all_zero(level, *operands.add(mask), strip.pixels));
                for instruction in if is_idle { &[] } else { instructions } {
                    self.streams
                        .iter_mut()
                        .map(Stream::advance)
                        .for_each(|(first, lines)| prefetch_lines(first, lines));
                    self.execute(instruction, operands.add(instruction.operands.start), None, strip);
                }
                for (operand, track) in if strip.is_last { &[] } else { &self.moving[moving.clone()] } {
                    let pointer = &mut *operands.add(*operand);
                    *pointer = pointer.wrapping_offset(strip.pixels as isize * track.pixel_bytes);
                }
            }
        }
    }

    #[inline(always)]
    pub(super) fn strips(&self, index: usize) -> impl Iterator<Item = Strip> + use<> {
        let (width, most) = (self.stages[index].columns.len(), self.stages[index].strip_pixels);
        let from = move |done: usize| Strip { done, pixels: most.min(width - done), is_last: width - done <= most };
        std::iter::successors(Some(from(0)), move |strip| (!strip.is_last).then(|| from(strip.done + strip.pixels)))
    }

    /// Tells a stage's streams what comes after a strip.
    #[inline(always)]
    pub(super) fn aim_streams(&mut self, index: usize, row: isize, strip: Strip) {
        let stage = &self.stages[index];
        for stream in &mut self.streams[stage.streams.clone()] {
            let (start, width) = (stage.columns.start, stage.columns.len());
            match (self.stages.len() > 1, strip.is_last) {
                (true, _) if strip.done > 0 => {}
                (true, _) => stream.aim(row + 1, start, width),
                (false, true) => stream.aim(row + 1, start, stage.strip_pixels.min(width)),
                (false, false) => stream.aim(row, start + (strip.done + strip.pixels) as isize, strip.pixels),
            }
        }
    }

    /// Runs an instruction on the operands from `first`. A fold reads the given `taps`, or those that it was aimed at.
    ///
    /// # Safety
    /// Every plane holds the strip's pixels from its pointer, and no output shares an input's scratch.
    #[inline(always)]
    pub(super) unsafe fn execute(
        &mut self,
        instruction: &Instruction,
        first: *mut *mut u8,
        taps: Option<*const *const u8>,
        strip: Strip,
    ) {
        let (program, Strip { done, pixels, is_last }) = (self.program, strip);
        let (level, packed) = (program.level, program.pass.packed);
        // SAFETY: passed on from the caller.
        unsafe {
            let (outputs, count) = (std::slice::from_raw_parts(first, instruction.outputs), pixels * packed);
            let (rest, input_count) = (first.add(outputs.len()), instruction.operands.len() - outputs.len());
            let inputs = std::slice::from_raw_parts(rest.cast::<*const u8>(), input_count);
            match instruction.action {
                Action::Formula(ref strip) => strip.run(rest.cast(), outputs, count),
                Action::Fold(ref strip, step) => {
                    let aimed = self.states[step].taps;
                    strip.run(Taps { rows: taps.unwrap_or(aimed.rows), ..aimed }, done * packed, outputs, count)
                }
                Action::Lookup(table) => table.look_up(level, *rest, *first, count),
                Action::CountUp(step) => moves::count_up(level, *first, (*rest).addr() as i32, step, count),
                Action::Copy(pixel_bytes) => (*rest).copy_to(*first, pixels * pixel_bytes),
                Action::CopyMasked(ref copy, each) => copy.run(level, *first, [inputs[0], inputs[1]], pixels * each),
                Action::Weave(ref weave) => weave.run(*first, std::slice::from_raw_parts(rest, input_count), pixels),
                Action::Reorder(reorder) => reorder.run(level, *rest, *first, pixels),
                Action::Stream { pixel_bytes, from_scratch } => {
                    let (from, bytes) = (*rest, pixels * pixel_bytes);
                    streaming::copy(from, *first, bytes, [done == 0, is_last]);
                    if from_scratch {
                        from.add(bytes).sub(LINE_BYTES).copy_to(from.sub(LINE_BYTES), LINE_BYTES);
                    }
                }
                Action::Sample(step) => {
                    program.squares(step).run(level, *rest, &inputs[2..], outputs, pixels, *rest.add(1));
                }
                Action::Reduce(kernel, plane, is_far) => {
                    let block = if program.has_ordered_blocks { done / ORDERED_COLUMNS } else { 0 };
                    let partial = &mut self.partials[block * program.reduced_planes + plane];
                    kernel.add(level, partial, (inputs, is_far), pixels, packed);
                }
                Action::Count(dtype, plane) => self.counts[plane].add(*rest, dtype, pixels),
            }
        }
    }
}
