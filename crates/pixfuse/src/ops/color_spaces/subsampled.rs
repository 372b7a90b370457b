//! Video frames with one U and one V for each square of four pixels.

use super::{ColorSpace, Planes, apply_to_planes, descale};
use crate::Border;
use crate::error::{Result, ensure};
use crate::formula::{Formula, formula};
use crate::graph::{Footprints, Sampler};
use crate::ops::build::{self, Value, apply};
use crate::ops::sampling::squares;
use crate::shape::{COLS, ROWS};

formula! {
    /// The column and the row of a pixel's U or V. `half_row` counts from the first of them, in rows of half the width.
    ChromaPlace[] "cvt_color" cost 8 |[x, y]: [i32; 2], [spacing, first, half_row, top, half_width, per_row]: [i32; 6]| -> [i32; 2] {
        let half_row = half_row + (y >> 1) * per_row;
        [(x >> 1) * spacing + first + (half_row & 1) * half_width, top + (half_row >> 1)]
    }

    /// BT.601's weights for limited range, with 20 fraction bits.
    Colors[] "cvt_color" cost 32 |[y, u, v]: [u8; 3], (): ()| -> [u8; 3] {
        let (y, u, v) = ((y.cast::<i32>() - 16).max(0) * 1_220_542, u.cast::<i32>() - 128, v.cast::<i32>() - 128);
        [
            descale(y + v * 1_673_527, 20).saturate(),
            descale(y - v * 852_492 - u * 409_993, 20).saturate(),
            descale(y + u * 2_116_026, 20).saturate(),
        ]
    }
}

/// Source positions that go up in steps, each of which is repeated.
#[derive(Clone, Copy, Hash)]
struct Line {
    first: usize,
    phase: usize,
    repeats: usize,
    step: usize,
}

impl Line {
    fn at(self, position: usize) -> usize {
        self.first + (self.phase + position) / self.repeats * self.step
    }
}

pub(super) fn luma_plane(space: ColorSpace, frame: &Value) -> Result<Value> {
    let (rows, cols) = (frame.dims[ROWS], frame.dims[COLS]);
    ensure!(
        rows % 3 == 0 && cols % 2 == 0,
        "cvt_color: a frame in {space:?} has an even width and 3 rows for every 2 of its picture, not {rows}x{cols}"
    );
    build::part(frame, ROWS, 0, rows / 3 * 2)
}

pub(super) fn decode(space: ColorSpace, frame: &Value) -> Result<Planes> {
    let luma = luma_plane(space, frame)?;
    let (rows, cols) = (luma.dims[ROWS], luma.dims[COLS]);
    let remap = |value: &Value, axis: usize, source: Line| {
        let positions = || (0..luma.dims[axis]).map(|position| source.at(position) as i32).collect();
        let make = || Footprints::new("cvt_color", axis, 1, positions(), None);
        build::copy_along(value, Footprints::remembered("cvt_color", (axis, luma.dims[axis], source), make))
    };
    // Columns go first, so that the CPU widens a row once for the two that use it.
    let widened = |across: Line, down: Line| remap(&remap(frame, COLS, across)?, ROWS, down);
    let paired = |which: usize| {
        widened(
            Line { first: which, phase: 0, repeats: 2, step: 2 },
            Line { first: rows, phase: 0, repeats: 2, step: 1 },
        )
    };
    let planar = |which: usize| {
        let half_row = |y: usize| which * rows / 2 + y / 2;
        let down = Line { first: rows, phase: which * rows, repeats: 4, step: 1 };
        let side = |side: usize| widened(Line { first: side * cols / 2, phase: 0, repeats: 2, step: 1 }, down);
        let on_right = build::along(ROWS, (0..rows).map(|y| (half_row(y) % 2) as u8).collect());
        build::select(&on_right, &side(1)?, &side(0)?)
    };
    // A GPU works positions out sooner than it reads them from lists.
    let computed = |which: usize| {
        let [spacing, first, half_row, per_row] = match space {
            ColorSpace::Nv12 | ColorSpace::Nv21 => [2, which, 0, 2],
            _ => [1, 0, which * rows / 2, 1],
        };
        let (dims, layout) =
            (luma.dims, [spacing, first, half_row, rows, cols / 2, per_row].map(|number| number as i32));
        let place = apply(ChromaPlace::with(layout), &[&build::position(dims, COLS)?, &build::position(dims, ROWS)?])?;
        squares(
            frame,
            Sampler { name: "cvt_color", side: 1, call: None, border: Border::Replicate },
            &build::channels(&place)?,
        )
    };
    let [u, v] = match space {
        ColorSpace::Nv12 | ColorSpace::I420 if !build::is_on_cpu(frame) => [0, 1].map(computed),
        _ if !build::is_on_cpu(frame) => [1, 0].map(computed),
        ColorSpace::Nv12 => [0, 1].map(paired),
        ColorSpace::Nv21 => [1, 0].map(paired),
        ColorSpace::I420 => [0, 1].map(planar),
        _ => [1, 0].map(planar),
    };
    apply_to_planes(Colors::with(()), &[luma, u?, v?])
}
