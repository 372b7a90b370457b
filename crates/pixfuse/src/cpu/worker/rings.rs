//! The rings that keep a stage's latest rows, with their borders.

use super::Worker;
use super::code::{ByRow, Track};
use super::scratch::Rows;
use crate::cpu::moves::{copy_pixels, fill_pixels};
use crate::cpu::program::{Ring, Shortcut};
use crate::formula::FOLD_OVERREAD_ELEMENTS;
use crate::plan::pass::Kind;
use crate::shape::{COLS, ROWS};
use std::ops::Range;

/// Finds a row's slot by multiplying, which takes half as long as dividing.
#[derive(Clone, Copy)]
pub(super) struct Slots {
    pub count: u64,
    reciprocal: u64,
}

impl Slots {
    fn new(count: usize) -> Slots {
        Slots { count: count as u64, reciprocal: (u64::MAX / count as u64).wrapping_add(1) }
    }

    #[inline(always)]
    pub fn of(self, row: isize) -> usize {
        let fraction = self.reciprocal.wrapping_mul((row as i64 + (1 << 31)) as u64);
        ((u128::from(fraction) * u128::from(self.count)) >> 64) as usize
    }
}

/// Rows that can be read where they lie in memory.
#[derive(Clone, Copy)]
struct SourceRows {
    /// Column 0 of row 0.
    origin: *const u8,
    row_bytes: isize,
    /// From a row with column 0 past this, a fold could read beyond the buffer.
    last_safe: isize,
}

pub(super) struct RingState {
    /// Column 0 of slot 0, which need not be in the scratch itself.
    origin: *mut u8,
    pub row_bytes: isize,
    pub pixel_bytes: isize,
    pub slots: Slots,
    source: Option<SourceRows>,
    pub has_shortcut: bool,
    pub stage: usize,
    /// Where its stage's tags start.
    first_tag: usize,
    /// Each pixel of the margins, and the one that it repeats, in bytes from column 0.
    margins: Vec<[isize; 2]>,
}

impl RingState {
    #[inline(always)]
    pub fn at(&self, slot: usize, column: isize) -> *mut u8 {
        self.origin.wrapping_offset(slot as isize * self.row_bytes + column * self.pixel_bytes)
    }

    /// Column 0 of `row` and the bytes to the next, if all of `rows` can be read where they lie.
    #[inline(always)]
    pub fn in_source(&self, row: isize, rows: &Range<isize>) -> Option<(*const u8, isize)> {
        let SourceRows { origin, row_bytes, last_safe } = self.source?;
        let furthest = origin.addr() as isize + (rows.start * row_bytes).max((rows.end - 1) * row_bytes);
        (furthest <= last_safe).then_some((origin.wrapping_offset(row * row_bytes), row_bytes))
    }

    /// Column 0 of the row that holds a constant border.
    pub fn border_row(&self) -> *const u8 {
        self.at(self.slots.count as usize, 0)
    }

    /// Writes the border beside a row that reaches the edge of its image, given its column 0.
    #[inline(always)]
    pub unsafe fn fill_margins(&self, row: *mut u8) {
        // SAFETY: all these pixels lie in the ring, margins included.
        unsafe { copy_pixels(row, &self.margins, self.pixel_bytes as usize) };
    }

    /// A column in the ring itself.
    pub fn own_track(&self, column: isize) -> Track {
        Track {
            origin: self.at(0, column),
            by_row: ByRow::Slot(self.slots, self.row_bytes),
            pixel_bytes: self.pixel_bytes,
        }
    }

    /// A column where windows read it, among the [rows in the source](Self::rows_in_source) if there is one.
    pub fn track(&self, column: isize) -> Track {
        let Some(SourceRows { origin, row_bytes, .. }) = self.source else { return self.own_track(column) };
        let origin = origin.wrapping_offset(column * self.pixel_bytes).cast_mut();
        Track { origin, by_row: ByRow::Stride(row_bytes), pixel_bytes: self.pixel_bytes }
    }

    /// Those of `rows` that can be read where they lie, if there is such a source.
    pub fn rows_in_source(&self, rows: Range<isize>) -> Option<Range<isize>> {
        let SourceRows { origin, row_bytes, last_safe } = self.source?;
        let room = last_safe - origin.addr() as isize;
        Some(match row_bytes {
            1.. => rows.start..rows.end.min(room.div_euclid(row_bytes) + 1),
            0 if room >= 0 => rows,
            0 => 0..0,
            _ => rows.start.max(-room.div_euclid(-row_bytes))..rows.end,
        })
    }

    /// Where the worker notes the row that has the slot of `row`.
    pub fn tag_of(&self, row: isize) -> usize {
        self.first_tag + self.slots.of(row)
    }
}

impl Worker<'_> {
    /// Places the rings in the scratch and writes their constant borders.
    pub(super) unsafe fn open_rings(&mut self, rows: &[Rows]) {
        let (program, pass) = (self.program, self.program.pass);
        let first_tag = |stage: usize| program.stages[1..stage].iter().map(|stage| stage.rows).sum();
        self.tags = vec![isize::MIN; first_tag(program.stages.len())];
        for (info, rows) in program.rings.iter().zip(rows) {
            let (step, columns) = (&pass.steps[info.plane.step()], self.stages[info.stage].columns.clone());
            let (pixel_bytes, slots) =
                (program.pixel_bytes(info.plane.step()) as isize, program.stages[info.stage].rows);
            let ring = RingState {
                origin: self.scratch.wrapping_offset(rows.offset as isize - columns.start * pixel_bytes),
                row_bytes: rows.row_bytes as isize,
                pixel_bytes,
                slots: Slots::new(slots),
                source: self.source_rows(info),
                has_shortcut: info.shortcut.is_some(),
                stage: info.stage,
                first_tag: first_tag(info.stage),
                margins: self.margins(info).map(|pair| pair.map(|column| column * pixel_bytes)).collect(),
            };
            if let Kind::Apron(apron) = &step.kind
                && let Some(colour) = &apron.fill
            {
                let (margin, size) = (info.margin as isize, step.dtype.size());
                let pixel: Vec<u64> = (0..pass.packed).map(|channel| colour[channel.min(colour.len() - 1)]).collect();
                // SAFETY: these lie in the ring, as laid out. Nothing else writes the margins of a constant border.
                let fill = |slot, first, count| unsafe { fill_pixels(ring.at(slot, first), &pixel, size, count) };
                fill(slots, columns.start - margin, columns.len() + 2 * info.margin);
                for slot in 0..slots {
                    fill(slot, columns.start - margin, info.margin);
                    fill(slot, columns.end, info.margin);
                }
            }
            self.rings.push(ring);
        }
    }

    fn source_rows(&self, ring: &Ring) -> Option<SourceRows> {
        let Some(Shortcut::Source(plane)) = ring.shortcut else { return None };
        let (program, step) = (self.program, &self.program.pass.steps[plane.step()]);
        let (access, pixel_bytes) = (step.source()?, program.pixel_bytes(plane.step()) as isize);
        let reach =
            self.stages[ring.stage].columns.end * pixel_bytes + (FOLD_OVERREAD_ELEMENTS * step.dtype.size()) as isize;
        Some(SourceRows {
            origin: self.in_source(plane, 0).origin,
            row_bytes: access.layout.strides[ROWS],
            last_safe: program.source_ends[plane.step()] as isize - reach,
        })
    }

    /// The columns beside the image that this job's rows reach, each with the column that stands in for it.
    fn margins(&self, ring: &Ring) -> impl Iterator<Item = [isize; 2]> + use<> {
        let (columns, margin) = (self.stages[ring.stage].columns.clone(), ring.margin as isize);
        let border = self.program.apron(ring.plane).and_then(|apron| apron.border);
        let bounds = self.bounds(ring.stage, COLS).unwrap_or_default();
        let left = (columns.start == bounds.start).then(|| bounds.start - margin..bounds.start);
        let right = (columns.end == bounds.end).then(|| bounds.end..bounds.end + margin);
        left.into_iter().chain(right).flatten().filter_map(move |column| {
            let index = border?.index(column - bounds.start, bounds.len() as isize)?;
            // A column that no reader needs may mirror one that was not computed.
            Some([column, (bounds.start + index).clamp(columns.start, columns.end - 1)])
        })
    }

    /// Column 0 of a row for a filter or a resampler to read. `None` is the row of a constant border.
    #[inline]
    pub(super) unsafe fn fetch(&mut self, ring: usize, row: Option<isize>) -> *const u8 {
        let Some(row) = row else { return self.rings[ring].border_row() };
        if let Some((start, _)) = self.rings[ring].in_source(row, &(row..row + 1)) {
            return start;
        }
        // SAFETY: callers ask only for rows inside the stage's frame.
        unsafe {
            match self.program.rings[ring].shortcut {
                Some(Shortcut::Remapped(step)) => self.fetch_remapped(step, row),
                _ => self.fetch_computed(ring, row),
            }
        }
    }

    /// Makes sure that the ring itself holds `row`.
    #[inline(always)]
    pub(super) unsafe fn fetch_computed(&mut self, ring: usize, row: isize) -> *const u8 {
        let ring = &self.rings[ring];
        let (stage, slot) = (ring.stage, ring.slots.of(row));
        let (start, tag) = (ring.at(slot, 0), &mut self.tags[ring.first_tag + slot]);
        if *tag != row {
            *tag = row;
            // SAFETY: passed on from the caller.
            unsafe { self.compute_row(stage, row) };
        }
        start
    }
}
