//! Finds the rows of a job for which every stage computes one new row and no window meets a border.
//!
//! Asking for rows and aiming at them took a third of a long pipeline's time. For those rows the outcome is known, so
//! they are played from a [`Tape`].

use super::Worker;
use super::tape::Tape;
use crate::plan::pass::Kind;
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

/// Fewer rows do not repay making a tape, and more instructions for a row would crowd the cache.
const MIN_ROWS: usize = 12;
const MAX_INSTRUCTIONS: usize = 48;

/// What is read of a stage while the first stage computes row 0. The stage computes the last of those rows.
#[derive(Clone)]
struct Need {
    rows: Range<isize>,
    /// One of its rings.
    ring: usize,
}

pub(super) struct Steady {
    rows: Range<isize>,
    /// `None` for a stage whose rows are all read where they lie.
    needs: SmallVec<[Option<Need>; 4]>,
    tape: Option<Tape>,
}

impl Steady {
    /// How many rows each stage that runs is ahead of the first, from the last stage on.
    fn leads(&self) -> impl Iterator<Item = (usize, isize)> + Clone {
        self.needs.iter().enumerate().rev().filter_map(|(stage, need)| Some((stage, need.as_ref()?.rows.end - 1)))
    }

    fn ringed(&self) -> impl Iterator<Item = &Need> {
        self.needs[1..].iter().flatten()
    }
}

impl Worker<'_> {
    /// The rows that a filter reaches for `row`.
    fn reach_of(&self, step: usize, row: isize) -> Range<isize> {
        if let Some(slide) = self.program.slide(step) {
            return row + slide.rows.start()..row + slide.rows.end() + 1;
        }
        let window = self.program.window(step);
        row + window[0].down..row + window[window.len() - 1].down + 1
    }

    pub(super) fn steady_rows(&self, job_rows: &Range<isize>) -> Option<Steady> {
        let (program, steps) = (self.program, &self.program.pass.steps);
        let aimed = program.stages.iter().flat_map(|stage| &stage.aimed);
        let is_regular =
            self.mask.is_none() && aimed.into_iter().all(|&step| matches!(steps[step].kind, Kind::Filter { .. }));
        if job_rows.len() < MIN_ROWS || !is_regular || self.instructions_per_row() > MAX_INSTRUCTIONS {
            return None;
        }
        let (mut rows, mut needs): (_, SmallVec<[Option<Need>; 4]>) =
            (job_rows.clone(), smallvec![None; self.stages.len()]);
        needs[0] = Some(Need { rows: 0..1, ring: 0 });
        for (index, stage) in program.stages.iter().enumerate() {
            let Some(lead) = needs[index].as_ref().map(|need| need.rows.end - 1) else { continue };
            let mut read = |ring: usize, more: Range<isize>| {
                let need = needs[self.rings[ring].stage].get_or_insert(Need { rows: more.clone(), ring });
                need.rows = need.rows.start.min(more.start)..need.rows.end.max(more.end);
            };
            stage.imported_rings.iter().for_each(|&ring| read(ring, lead..lead + 1));
            for (&step, input) in
                stage.windows.iter().flat_map(|step| self.states[*step].reaches.iter().map(move |input| (step, input)))
            {
                let reach = self.reach_of(step, lead);
                let readable = self.rings[input.ring].rows_in_source(input.rows.clone()).unwrap_or_else(|| {
                    read(input.ring, reach.clone());
                    input.rows.clone()
                });
                rows = rows.start.max(readable.start - reach.start)..rows.end.min(readable.end + 1 - reach.end);
            }
        }
        let steady = Steady { rows, needs, tape: None };
        let fits = steady.ringed().all(|need| need.rows.len() as u64 <= self.rings[need.ring].slots.count);
        Some(steady).filter(|steady| fits && steady.rows.len() >= MIN_ROWS)
    }

    /// Whether the rings and the sliding filters are as the row before `row` leaves them.
    fn is_ready(&self, steady: &Steady, row: isize) -> bool {
        let holds = |need: &Need| {
            (row + need.rows.start..row + need.rows.end - 1)
                .all(|row| self.tags[self.rings[need.ring].tag_of(row)] == row)
        };
        let follows = |(stage, lead): (usize, isize)| {
            let mut slides =
                self.program.stages[stage].windows.iter().filter(|&&step| self.program.slide(step).is_some());
            slides.all(|&step| self.states[step].block == self.reach_of(step, row + lead - 1))
        };
        steady.ringed().all(holds) && steady.leads().all(follows)
    }

    /// Computes `row` if it is a steady one. Rows come in order.
    #[inline(always)]
    pub(super) unsafe fn play(&mut self, steady: &mut Steady, row: isize) -> bool {
        if !steady.rows.contains(&row) || steady.tape.is_none() && !self.start_tape(steady, row) {
            return false;
        }
        // SAFETY: the tape is at this row, for which all that it reads lies inside the frames.
        unsafe { self.play_row(steady.tape.as_mut().expect("just started")) };
        if row + 1 == steady.rows.end {
            self.catch_up(steady);
        }
        true
    }

    fn start_tape(&mut self, steady: &mut Steady, row: isize) -> bool {
        if self.is_ready(steady, row) {
            steady.tape = Some(self.write_tape(steady.leads().map(|(stage, lead)| (stage, row + lead))));
            steady.rows.start = row;
        }
        steady.tape.is_some()
    }

    /// Notes what the tape has left in the rings, for the rows after it.
    fn catch_up(&mut self, steady: &Steady) {
        for need in steady.ringed() {
            let (ring, lead) = (&self.rings[need.ring], need.rows.end - 1);
            let first = steady.rows.start.max(steady.rows.end - ring.slots.count as isize);
            (first + lead..steady.rows.end + lead).for_each(|row| self.tags[ring.tag_of(row)] = row);
        }
        for (stage, lead) in steady.leads() {
            for &step in &self.program.stages[stage].windows {
                self.states[step].block = self.reach_of(step, steady.rows.end - 1 + lead);
            }
        }
    }
}
