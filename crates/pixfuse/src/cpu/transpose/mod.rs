//! Reads a block of a transposed view into plain rows, in square tiles that are turned in registers.

#[cfg(target_arch = "x86_64")]
mod x86;

use super::moves::copy_strided;
use crate::settings::SimdLevel;
use fearless_simd::{Simd, dispatch, prelude::*, u8x16, u16x8};

/// A block has this many rows, so that it reads whole cache lines of its source.
pub(super) const BLOCK_ROWS: usize = 64;

/// A block in the order of its source: `lines` source rows, each of `length` consecutive pixels.
#[derive(Clone, Copy)]
struct Turn {
    source: *const u8,
    source_stride: isize,
    target: *mut u8,
    target_stride: isize,
    lines: usize,
    length: usize,
    pixel_bytes: usize,
}

impl Turn {
    #[inline(always)]
    fn source_at(self, line: usize, pixel: usize) -> *const u8 {
        self.source.wrapping_offset(line as isize * self.source_stride).wrapping_add(pixel * self.pixel_bytes)
    }

    #[inline(always)]
    fn target_at(self, pixel: usize, line: usize) -> *mut u8 {
        self.target.wrapping_offset(pixel as isize * self.target_stride).wrapping_add(line * self.pixel_bytes)
    }
}

/// Transposes the first `$side` of `$rows`, each of as many elements, by rounds of interleaving.
macro_rules! turn_square {
    ($rows:ident, $side:expr, |$a:ident, $b:ident| $zip:expr) => {
        $crate::cpu::transpose::turn_square!($rows, $side, |$a, $b| $zip; 0 1 2 3)
    };
    ($rows:ident, $side:expr, |$a:ident, $b:ident| $zip:expr; $($round:literal)*) => {{$(
        if $side > 1 << $round {
            let before = $rows;
            for pair in 0..$side / 2 {
                let ($a, $b) = (before[pair], before[pair + $side / 2]);
                ($rows[2 * pair], $rows[2 * pair + 1]) = $zip;
            }
        }
    )*}};
}
use turn_square;

/// Copies `rows` by `cols` pixels to rows `target_row_bytes` apart. The source's row stride is plus or minus a pixel.
///
/// # Safety
/// The pixels lie in valid memory, and each target row has room for them.
pub(super) unsafe fn block(
    level: SimdLevel,
    corner: *const u8,
    [row_stride, column_stride]: [isize; 2],
    [rows, cols]: [usize; 2],
    pixel_bytes: usize,
    target: *mut u8,
    target_row_bytes: isize,
) {
    // With rows in descending memory, start from the last and fill the target upwards.
    let first = if row_stride < 0 { rows as isize - 1 } else { 0 };
    let turn = Turn {
        source: corner.wrapping_offset(first * row_stride),
        source_stride: column_stride,
        target: target.wrapping_offset(first * target_row_bytes),
        target_stride: row_stride.signum() * target_row_bytes,
        lines: cols,
        length: rows,
        pixel_bytes,
    };
    // SAFETY: passed on from the caller.
    if !dispatch!(level.token(), simd => unsafe { in_tiles(simd, turn, pixel_bytes) }) {
        for line in 0..cols {
            let (from, to) = (turn.source_at(line, 0), turn.target_at(0, line));
            // SAFETY: one source row, and one target column, of the block.
            unsafe { copy_strided(from, pixel_bytes as isize, to, turn.target_stride, pixel_bytes, rows) };
        }
    }
}

/// False if there is no tile for this pixel size, or the block is smaller than one.
#[inline(always)]
unsafe fn in_tiles<S: Simd>(simd: S, turn: Turn, pixel_bytes: usize) -> bool {
    // SAFETY: the promises made to `block`.
    unsafe {
        let turn = |pixel_bytes| Turn { pixel_bytes, ..turn };
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::{__m256i, __m512i};
            let is_done = match (S::u8s::LEN, pixel_bytes) {
                (64, 1) => x86::tiles::<__m512i, 1>(turn(1)),
                (64, 2) => x86::tiles::<__m512i, 2>(turn(2)),
                (32, 1) => x86::tiles::<__m256i, 1>(turn(1)),
                (32, 2) => x86::tiles::<__m256i, 2>(turn(2)),
                (32, 4) => x86::tiles::<__m256i, 4>(turn(4)),
                (32, 8) => x86::tiles::<__m256i, 8>(turn(8)),
                _ => false,
            };
            if is_done {
                return true;
            }
        }
        match pixel_bytes {
            1 => tiles::<S, u8x16<S>, 1>(simd, turn(1)),
            2 => tiles::<S, u16x8<S>, 2>(simd, turn(2)),
            3 => tiles::<S, S::u32s, 3>(simd, turn(3)),
            4 => tiles::<S, S::u32s, 4>(simd, turn(4)),
            8 => tiles::<S, S::u64s, 8>(simd, turn(8)),
            _ => false,
        }
    }
}

/// Three-byte pixels are spread to four bytes for the turn.
#[inline(always)]
unsafe fn tiles<S: Simd, V: SimdBase<S>, const PIXEL: usize>(simd: S, turn: Turn) -> bool {
    let (side, bytes) = (V::LEN, V::ByteVector::LEN);
    if turn.lines < side || turn.length < side * bytes.div_ceil(side * PIXEL) {
        return false;
    }
    let spread = |skip: usize| V::ByteVector::from_fn(simd, |byte| (skip + byte / 4 * 3 + (byte % 4).min(2)) as u8);
    let squeeze = V::ByteVector::from_fn(simd, |byte| ((byte / 3 * 4 + byte % 3) % bytes) as u8);
    let spreads = [spread(0), spread(side)];
    // The last tile in each direction overlaps the one before it.
    for line in (0..turn.lines).step_by(side).map(|line| line.min(turn.lines - side)) {
        for pixel in (0..turn.length).step_by(side).map(|pixel| pixel.min(turn.length - side)) {
            // A whole vector of three-byte pixels could pass the end of the row, so there it is loaded earlier.
            let early = usize::from(pixel * PIXEL + bytes > turn.length * PIXEL);
            let mut vectors = [V::ByteVector::splat(simd, 0).bitcast::<V>(); 16];
            for (index, vector) in vectors[..side].iter_mut().enumerate() {
                let start = turn.source_at(line + index, pixel);
                // SAFETY: the vector lies inside this row of the block.
                let loaded = V::ByteVector::from_slice(simd, unsafe {
                    std::slice::from_raw_parts(start.sub(early * side), bytes)
                });
                *vector = V::from_bytes(if PIXEL == 3 { loaded.swizzle_dyn(spreads[early]) } else { loaded });
            }
            turn_square!(vectors, side, |a, b| a.interleave(b));
            for (index, vector) in vectors[..side].iter().enumerate() {
                let vector = if PIXEL == 3 { vector.to_bytes().swizzle_dyn(squeeze) } else { vector.to_bytes() };
                // SAFETY: surplus bytes are only stored where they fall on pixels that are written later.
                unsafe {
                    let target = turn.target_at(pixel + index, line);
                    if line * PIXEL + bytes <= turn.lines * PIXEL {
                        vector.store_slice(std::slice::from_raw_parts_mut(target, bytes));
                    } else {
                        vector.as_slice().as_ptr().copy_to_nonoverlapping(target, side * PIXEL);
                    }
                }
            }
        }
    }
    true
}
