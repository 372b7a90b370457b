//! All the work of one row as a flat list, whose pointers only have to be moved down for the next.

use super::Worker;
use super::code::{Action, ByRow, Track};
use super::strips::Strip;
use crate::cpu::prefetch::prefetch_lines;
use crate::cpu::sliding::Rest;

enum Chore {
    /// The instruction with this number. A fold's taps follow its operands.
    Instruction(usize, Strip),
    /// A sliding filter, with its entering row, its top row and its output.
    Slide { step: usize, pixels: usize },
    /// Those of a ring, with column 0 of the row.
    Margins(usize),
    /// So many lines.
    Prefetch(usize),
}

pub(super) struct Tape {
    /// Each with its first pointer.
    chores: Vec<(Chore, usize)>,
    pointers: Vec<*mut u8>,
    moves: Vec<Move>,
}

/// How a pointer goes from row to row: by its stride, and back to the start of its ring from the end.
struct Move {
    pointer: usize,
    stride: isize,
    end: *mut u8,
    start: *mut u8,
}

impl Tape {
    fn begin(&mut self, chore: Chore) {
        self.chores.push((chore, self.pointers.len()));
    }

    /// `ring` is where it lies in the first slot, and the bytes of all slots.
    fn point(&mut self, pointer: *mut u8, stride: isize, (start, span): (*mut u8, usize)) {
        if stride != 0 && span != stride as usize {
            self.moves.push(Move { pointer: self.pointers.len(), stride, end: start.wrapping_add(span), start });
        }
        self.pointers.push(pointer);
    }
}

impl Worker<'_> {
    /// Adds the pointer to a track in a row, so many pixels from its start.
    fn follow(&self, tape: &mut Tape, mut track: Track, row: isize, pixels: usize) {
        if let ByRow::Aimed(step) = track.by_row {
            (track.origin, track.by_row) = (self.own_row(step), ByRow::Stride(0));
        }
        track.origin = track.origin.wrapping_offset(pixels as isize * track.pixel_bytes);
        let (stride, span) = match track.by_row {
            ByRow::Slot(slots, bytes) => (bytes, slots.count as usize * bytes as usize),
            ByRow::Stride(bytes) => (bytes, 0),
            ByRow::Aimed(_) => unreachable!("just replaced"),
        };
        tape.point(self.in_row(&track, row), stride, (track.origin, span));
    }

    /// A tape that runs these stages in this order, starting at these rows.
    pub(super) fn write_tape(&mut self, stages: impl Iterator<Item = (usize, isize)> + Clone) -> Tape {
        let (program, room) = (self.program, 8 * self.instructions_per_row());
        let mut tape = Tape {
            chores: Vec::with_capacity(room / 4),
            pointers: Vec::with_capacity(room),
            moves: Vec::with_capacity(room),
        };
        // Several stages ask for their next rows all through this one.
        for (index, row) in stages.clone() {
            self.aim_streams(index, row, self.strips(index).next().expect("a row has pixels"));
        }
        for (index, row) in stages {
            let slides = program.stages[index].windows.iter().filter(|&&step| program.slide(step).is_some());
            slides.for_each(|&step| self.write_slide(&mut tape, step, row));
            for strip in self.strips(index) {
                if self.stages.len() == 1 {
                    self.aim_streams(index, row, strip);
                }
                for instruction in self.stages[index].instructions.clone() {
                    self.write_prefetches(&mut tape);
                    self.write_instruction(&mut tape, [index, instruction], row, strip);
                }
            }
            for &ring in &program.stages[index].bordered {
                tape.begin(Chore::Margins(ring));
                self.follow(&mut tape, self.rings[ring].own_track(0), row, 0);
            }
        }
        tape
    }

    fn write_prefetches(&mut self, tape: &mut Tape) {
        for stream in &mut self.streams {
            if let (first, lines @ 1..) = stream.advance() {
                tape.begin(Chore::Prefetch(lines));
                tape.point(first.cast_mut(), stream.row_bytes, (std::ptr::null_mut(), 0));
            }
        }
    }

    fn write_slide(&self, tape: &mut Tape, step: usize, row: isize) {
        let (slide, state) = (self.program.slide(step).expect("the caller checked"), &self.states[step]);
        let columns = &self.stages[self.program.stage_of[step]].columns;
        let input = self.rings[state.reaches[0].ring].track(columns.start + slide.cols.start());
        tape.begin(Chore::Slide { step, pixels: columns.len() });
        self.follow(tape, input, row + slide.rows.end(), 0);
        self.follow(tape, input, row + slide.rows.start(), 0);
        self.follow(tape, state.home.unwrap_or(Track::fixed(self.own_row(step))), row, 0);
    }

    fn write_instruction(&self, tape: &mut Tape, [stage, index]: [usize; 2], row: isize, strip: Strip) {
        let (stage, instruction) = (&self.stages[stage], &self.instructions[index]);
        tape.begin(Chore::Instruction(index, strip));
        for operand in instruction.operands.clone() {
            let moving = self.moving[stage.moving.clone()].iter().find(|(own, _)| *own == operand);
            self.follow(tape, moving.map_or(Track::fixed(self.operands[operand]), |moving| moving.1), row, strip.done);
        }
        let Action::Fold(_, step) = instruction.action else { return };
        let mut taps: smallvec::SmallVec<[_; 32]> = self.program.window(step).iter().collect();
        taps.sort_unstable_by_key(|tap| tap.place);
        for tap in taps {
            for input in &self.states[step].reaches {
                self.follow(tape, self.rings[input.ring].track(stage.columns.start + tap.right), row + tap.down, 0);
            }
        }
    }

    /// # Safety
    /// The tape's row is a steady one.
    #[inline(always)]
    pub(super) unsafe fn play_row(&mut self, tape: &mut Tape) {
        let (program, pointers, instructions) = (self.program, tape.pointers.as_mut_ptr(), self.instructions.as_ptr());
        for (chore, first) in &tape.chores {
            // SAFETY: each chore has the pointers that asking for this row would have given it.
            unsafe {
                let first = pointers.add(*first);
                match *chore {
                    Chore::Instruction(index, strip) => {
                        let instruction = &*instructions.add(index);
                        self.execute(instruction, first, Some(first.add(instruction.operands.len()).cast()), strip)
                    }
                    Chore::Prefetch(lines) => prefetch_lines(*first, lines),
                    Chore::Margins(ring) => self.rings[ring].fill_margins(*first),
                    Chore::Slide { step, pixels } => {
                        let (slide, rest) = (
                            program.slide(step).expect("it was one"),
                            Rest { top: *first.add(1), output: *first.add(2) },
                        );
                        slide.step(
                            program.level,
                            self.scratch.add(self.states[step].sliding),
                            *first,
                            Some(rest),
                            pixels,
                        )
                    }
                }
            }
        }
        for &Move { pointer, stride, end, start } in &tape.moves {
            // SAFETY: it is one of the tape's pointers.
            let pointer = unsafe { &mut *pointers.add(pointer) };
            let next = pointer.wrapping_offset(stride);
            *pointer = std::hint::select_unpredictable(next == end, start, next);
        }
    }
}
