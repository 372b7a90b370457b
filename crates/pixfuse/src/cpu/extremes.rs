//! Finds the extremes of a small image that lies in memory. As passes, that takes ten times as long as reading it.

use crate::lanes::{Lane, Scalar, V};
use crate::memory::Stored;
use crate::shape::{COLS, Dims, ROWS};
use crate::{counters, settings};
use fearless_simd::{Simd, SimdElement, dispatch, prelude::*};
use std::ops::Range;

/// Larger images are worth threads, and with those a quarter of this is.
const MOST_BYTES: usize = 16 << 20;

/// Only the piece that first has an extreme is searched for its place.
const PIECE_BYTES: usize = 16 << 10;
const LANES: usize = 64;

/// The least and the greatest of one channel, each with its first place unless all are NaN. `None` if the image does not suit.
pub(crate) fn extremes<T: InVectors>(stored: &Stored, dims: Dims) -> Option<[(T, Option<usize>); 2]> {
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
    let mut found = [(<T as Lane>::MAX, None), (<T as Lane>::MIN, None)];
    for piece in pieces {
        let parts = piece.0.clone().map(|y| &row(y)[piece.1.clone()]);
        let bounds = dispatch!(level.token(), simd => bounds(simd, parts));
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

/// A type with its widest vector.
pub(crate) trait InVectors: Lane + SimdElement {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;
}

macro_rules! in_vectors {
    ($($t:ty: $vector:ident),*) => {$(
        impl InVectors for $t {
            type Vector<S: Simd> = S::$vector;
        }
    )*};
}
in_vectors!(u8: u8s, i8: i8s, u16: u16s, i16: i16s, u32: u32s, i32: i32s, i64: i64s, f32: f32s, f64: f64s);

/// The least and the greatest, NaN aside.
#[inline(always)]
fn bounds<'a, S: Simd, T: InVectors>(simd: S, parts: impl Iterator<Item = &'a [T]>) -> [T; 2] {
    const VECTORS: usize = 4;
    let (width, limits) = (T::Vector::<S>::LEN, [<T as Lane>::MAX, <T as Lane>::MIN]);
    let (mut running, [mut least, mut greatest]) =
        ([limits.map(|limit| T::Vector::<S>::splat(simd, limit)); VECTORS], limits.map(V::<Scalar, T>));
    for part in parts {
        if part.len() < VECTORS * width {
            part.iter().for_each(|&next| (least, greatest) = (V(next).min(least), V(next).max(greatest)));
            continue;
        }
        for first in (0..part.len()).step_by(VECTORS * width) {
            // The last block overlaps the one before it.
            let block = &part[first.min(part.len() - VECTORS * width)..][..VECTORS * width];
            for (index, [low, high]) in running.iter_mut().enumerate() {
                let next = T::Vector::<S>::from_slice(simd, &block[index * width..][..width]);
                // Only on x86 do these give the second operand for a NaN.
                (*low, *high) = match cfg!(target_arch = "x86_64") || !T::IS_FLOAT {
                    true => (next.min(*low), next.max(*high)),
                    false => (next.simd_lt(*low).select(next, *low), next.simd_gt(*high).select(next, *high)),
                };
            }
        }
    }
    for [low, high] in running {
        (least, greatest) = (V(low.reduce_min()).min(least), V(high.reduce_max()).max(greatest));
    }
    [least.0, greatest.0]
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
