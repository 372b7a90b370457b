//! Finds the extremes of a small image that lies in memory. As passes, that takes ten times as long as reading it.

use crate::lanes::{Lane, Scalar, V};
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

/// The least and the greatest of one channel, each with its first place unless all are NaN. `None` if the image does not suit.
pub(crate) fn extremes<T: Lane>(stored: &Stored, dims: Dims) -> Option<[(T, Option<usize>); 2]> {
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
    let mut found = [(T::MAX, None), (T::MIN, None)];
    for piece in pieces {
        let parts = piece.0.clone().map(|y| &row(y)[piece.1.clone()]);
        let bounds = dispatch!(level.token(), _ => match size {
            1 | 2 => bounds::<T, LANES>(parts),
            4 => bounds::<T, { LANES / 2 }>(parts),
            _ => bounds::<T, { LANES / 4 }>(parts),
        });
        for (side, bound) in bounds.into_iter().enumerate() {
            let (best, holder) = &found[side];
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

/// The least and the greatest, from `N` running values of each.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn bounds<'a, T: Lane, const N: usize>(parts: impl Iterator<Item = &'a [T]>) -> [T; 2] {
    let (mut least, mut greatest) = ([V::<Scalar, T>(T::MAX); N], [V::<Scalar, T>(T::MIN); N]);
    for part in parts {
        // The last block overlaps the one before it, and a short part is repeated.
        let last: [T; N] =
            part.last_chunk().copied().unwrap_or_else(|| std::array::from_fn(|lane| part[lane.min(part.len() - 1)]));
        for blocks in [part.as_chunks::<N>().0, &[last]] {
            for block in blocks {
                for lane in 0..N {
                    (least[lane], greatest[lane]) =
                        (V(block[lane]).min(least[lane]), V(block[lane]).max(greatest[lane]));
                }
            }
        }
    }
    [least.into_iter().fold(least[0], V::min).0, greatest.into_iter().fold(greatest[0], V::max).0]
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
