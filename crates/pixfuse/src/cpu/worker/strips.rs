//! Runs a stage's instructions along a row, strip by strip.

use super::Worker;
use super::code::Action;
use crate::cpu::jobs::ORDERED_COLUMNS;
use crate::cpu::moves;
use crate::cpu::prefetch::Stream;
use crate::cpu::streaming::{self, LINE_BYTES};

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
                self.rings[ring].fill_margins(row);
            }
        }
    }

    #[inline(always)]
    unsafe fn run_strips(&mut self, index: usize, row: isize) {
        let (program, level, packed) = (self.program, self.program.level, self.program.pass.packed);
        let (stage, operands) = (&self.stages[index], self.operands.as_mut_ptr());
        let (instructions, moving) =
            (&self.instructions[stage.instructions.clone()], &self.moving[stage.moving.clone()]);
        let (width, mut done) = (stage.columns.len(), 0);
        // SAFETY: the operands are those that `compile` listed. Every plane holds `pixels` pixels from its pointer, and
        // no instruction's outputs share its inputs' scratch.
        unsafe {
            moving.iter().for_each(|(operand, track)| *operands.add(*operand) = self.in_row(track, row));
            loop {
                let pixels = stage.strip_pixels.min(width - done);
                let (count, is_last) = (pixels * packed, done + pixels == width);
                let is_idle = self.mask.is_some_and(|mask| moves::is_all_zero(level, *operands.add(mask), pixels));
                for stream in &mut self.streams[stage.streams.clone()] {
                    let (start, strip) = (stage.columns.start, stage.strip_pixels.min(width));
                    match (self.stages.len() > 1, is_last) {
                        (true, _) if done > 0 => {}
                        (true, _) => stream.aim(row + 1, start, width),
                        (false, true) => stream.aim(row + 1, start, strip),
                        (false, false) => stream.aim(row, start + (done + pixels) as isize, strip),
                    }
                }
                for instruction in if is_idle { &[] } else { instructions } {
                    self.streams.iter_mut().for_each(Stream::advance);
                    let first = operands.add(instruction.operands.start);
                    let outputs = std::slice::from_raw_parts(first, instruction.outputs);
                    let (rest, input_count) = (first.add(outputs.len()), instruction.operands.len() - outputs.len());
                    let inputs = std::slice::from_raw_parts(rest.cast::<*const u8>(), input_count);
                    match instruction.action {
                        Action::Formula(ref strip) => strip.run(rest.cast(), outputs, count),
                        Action::Fold(ref strip, step) => {
                            strip.run(self.states[step].taps, done * packed, outputs, count)
                        }
                        Action::Lookup(table) => table.look_up(level, *rest, *first, count),
                        Action::CountUp(step) => moves::count_up(level, *first, (*rest).addr() as i32, step, count),
                        Action::Copy(pixel_bytes) => (*rest).copy_to(*first, pixels * pixel_bytes),
                        Action::Weave(ref weave) => {
                            weave.run(*first, std::slice::from_raw_parts(rest, input_count), pixels)
                        }

                        Action::Stream { pixel_bytes, from_scratch } => {
                            let (from, bytes) = (*rest, pixels * pixel_bytes);
                            streaming::copy(from, *first, bytes, [done == 0, is_last]);
                            if from_scratch {
                                from.add(bytes).sub(LINE_BYTES).copy_to(from.sub(LINE_BYTES), LINE_BYTES);
                            }
                        }
                        Action::Sample(step) => {
                            program.squares(step).run(
                                level,
                                *rest,
                                &inputs[2..],
                                outputs,
                                pixels,
                                (*rest.add(1), &mut self.at_edge),
                            );
                        }
                        Action::Reduce(kernel, plane) => {
                            let block = if program.has_ordered_blocks { done / ORDERED_COLUMNS } else { 0 };
                            let partial = &mut self.partials[block * program.reduced_planes + plane];
                            kernel.add(level, partial, *rest, pixels, packed);
                        }
                        Action::Count(dtype, plane) => self.counts[plane].add(*rest, dtype, pixels),
                    }
                }
                if is_last {
                    return;
                }
                for (operand, track) in moving {
                    let pointer = &mut *operands.add(*operand);
                    *pointer = pointer.wrapping_offset(pixels as isize * track.pixel_bytes);
                }
                done += pixels;
            }
        }
    }
}
