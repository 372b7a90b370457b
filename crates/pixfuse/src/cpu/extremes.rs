//! Finds the extremes of a small image that lies in memory. As passes, that takes ten times as long as reading it.

use crate::formula::ReduceKernel;
use crate::lanes::Lane;
use crate::memory::Stored;
use crate::shape::{COLS, Dims, ROWS};
use crate::{counters, settings};
use fearless_simd::dispatch;
use std::ops::Range;

/// Larger images are worth threads, and with those a quarter of this is.
const MOST_BYTES: usize = 16 << 20;

/// Only the piece that first has an extreme is searched for its place.
const PIECE_BYTES: usize = 16 << 10;
const LANES: usize = 64;

/// What the reducers of the least and the greatest find in one channel, each with its first place unless all are NaN.
/// `None` if the image does not suit.
pub(crate) fn extremes<T: Lane>(
    stored: &Stored,
    dims: Dims,
    reducers: [&ReduceKernel; 2],
) -> Option<[(T, Option<usize>); 2]> {
    assert!(reducers.iter().all(|reducer| reducer.total == T::DTYPE));
    let (size, strides, first) = (size_of::<T>(), stored.layout.strides, stored.first().cast::<T>());
    let is_aligned = first.is_aligned() && strides[ROWS] % size as isize == 0;
    let most = MOST_BYTES / settings::threads().min(4);
    if strides[COLS] != size as isize || !is_aligned || !(1..=most).contains(&(dims[ROWS] * dims[COLS] * size)) {
        return None;
    }
    let is_dense = stored.layout.is_dense(dims, size);
    let (rows, cols) = if is_dense { (1, dims[ROWS] * dims[COLS]) } else { (dims[ROWS], dims[COLS]) };
    // SAFETY: each row lies inside the view, and is aligned.
    let row = |row: usize| unsafe { std::slice::from_raw_parts(first.byte_offset(row as isize * strides[ROWS]), cols) };
    let step = PIECE_BYTES / size;
    // Each is a few short rows, or a part of a long one.
    let pieces = (0..rows).step_by(step.div_ceil(cols)).flat_map(|top| {
        (0..cols).step_by(step).map(move |left| (top..rows.min(top + step.div_ceil(cols)), left..cols.min(left + step)))
    });
    let level = settings::simd_level();
    let search = |(down, across): (Range<usize>, Range<usize>), target: T| {
        down.into_iter().find_map(|y| {
            let place = dispatch!(level.token(), _ => first_place(&row(y)[across.clone()], target))?;
            Some(y * cols + across.start + place)
        })
    };
    let mut partials = reducers.map(|reducer| reducer.begin(1));
    let mut found = [(T::MAX, None), (T::MIN, None)];
    for piece in pieces {
        for (side, (reducer, partial)) in reducers.iter().zip(&mut partials).enumerate() {
            for part in piece.0.clone().map(|y| &row(y)[piece.1.clone()]) {
                // SAFETY: the reducer takes this type.
                unsafe { reducer.add(level, partial, (part.as_ptr().cast(), false), part.len(), 1) };
            }
            let (bound, (best, holder)) = (T::from_word(reducer.end(level, partial, 1)[0]), &found[side]);
            let is_beyond = if side == 0 { bound < *best } else { bound > *best };
            // A piece of NaN reports the type's limit, which may also be a real value.
            if is_beyond || holder.is_none() && search(piece.clone(), bound).is_some() {
                found[side] = (bound, Some(piece.clone()));
            }
        }
    }
    counters::count(|counters| counters.passes += 1);
    Some(found.map(|(value, piece)| (value, piece.and_then(|piece| search(piece, value)))))
}

#[inline(always)]
fn first_place<T: Lane>(piece: &[T], target: T) -> Option<usize> {
    let mut skipped = 0;
    for block in piece.as_chunks::<LANES>().0 {
        if block.iter().fold(false, |any, &next| any | (next == target)) {
            break;
        }
        skipped += LANES;
    }
    Some(skipped + piece[skipped..].iter().position(|&next| next == target)?)
}
