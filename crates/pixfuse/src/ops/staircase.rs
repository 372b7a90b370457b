//! Minima and maxima under ellipses, diamonds and other unions of centred rectangles, at a cost that grows with their
//! sides and not with their area.

use super::arithmetic::binary;
use super::build::Value;
use super::rectangle::over_rectangle;
use super::reducers::Combine;
use crate::error::Result;
use crate::{Arithmetic, Border};

/// Each rectangle costs about this many taps beyond its own.
const CORNER_TAPS: usize = 10;

/// How far each rectangle reaches across and down, from the tallest to the widest.
pub(super) struct Staircase(Vec<[usize; 2]>);

impl Staircase {
    /// `None` unless the taps, which come row by row, have such a shape and are many enough to gain from it.
    pub fn of(taps: &[[i32; 2]]) -> Option<Staircase> {
        let rows: Vec<&[[i32; 2]]> = taps.chunk_by(|a, b| a[0] == b[0]).collect();
        let height = rows.len() / 2;
        let is_centred = |(row, down): (&&[[i32; 2]], i32)| {
            let half = row.len() as i32 / 2;
            row.iter().copied().eq((-half..=half).map(|right| [down, right]))
        };
        let lengths = || rows.iter().map(|row| row.len());
        let is_symmetric = rows.len() % 2 == 1 && lengths().eq(lengths().rev());
        if !(is_symmetric
            && rows.iter().zip(-(height as i32)..).all(is_centred)
            && lengths().take(height + 1).is_sorted())
        {
            return None;
        }
        let mut corners: Vec<_> = (0..=height).map(|row| [rows[row].len() / 2, height - row]).collect();
        corners.dedup_by_key(|corner| corner[0]);
        let cost = rows.len() + rows[height].len() + CORNER_TAPS * corners.len();
        (cost < taps.len()).then_some(Staircase(corners))
    }

    /// The border must be one that replicates or mirrors. Each rectangle widens the row of the one before it, and all
    /// that came before grow downwards together.
    pub fn apply(&self, value: &Value, combine: Combine, border: Border) -> Result<Value> {
        let grown = |value: &Value, reach: [usize; 2]| {
            over_rectangle("morphology", value, combine, reach.map(|half| 2 * half + 1), reach, border)
        };
        let either = if combine == Combine::Min { Arithmetic::Min } else { Arithmetic::Max };
        let mut widened = grown(value, [self.0[0][0], 0])?;
        let mut so_far = widened.clone();
        for (before, corner) in self.0.iter().zip(&self.0[1..]) {
            widened = grown(&widened, [corner[0] - before[0], 0])?;
            so_far = binary(either, &grown(&so_far, [0, before[1] - corner[1]])?, &widened)?;
        }
        grown(&so_far, [0, self.0[self.0.len() - 1][1]])
    }
}
