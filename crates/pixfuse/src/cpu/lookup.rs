//! Table look-ups. Bytes go through byte shuffles; anything else is fetched entry by entry.

use super::moves::{copy_strided, with_size};
use crate::DType;
use crate::settings::SimdLevel;
use crate::shape::{COLS, Layout};
use fearless_simd::{Simd, dispatch, prelude::*, u8x16};

pub(crate) struct Table {
    start: *const u8,
    stride: isize,
    entries: usize,
    index_bytes: usize,
    entry_bytes: usize,
    /// A copy of a table from bytes to bytes.
    bytes: Option<Box<[u8; 256]>>,
}

// SAFETY: the entries are only read.
unsafe impl Sync for Table {}

impl Table {
    /// # Safety
    /// There are `entries` entries from `start`, one column stride apart, for as long as the table is used.
    pub unsafe fn new(start: *const u8, layout: Layout, entries: usize, index: DType, entry_bytes: usize) -> Table {
        let (stride, index_bytes) = (layout.strides[COLS], index.size());
        let bytes = (index_bytes == 1 && entry_bytes == 1 && entries == 256).then(|| {
            let mut bytes = Box::new([0; 256]);
            // SAFETY: the caller vouches for the entries.
            unsafe { copy_strided(start, stride, bytes.as_mut_ptr(), 1, 1, 256) };
            bytes
        });
        Table { start, stride, entries, index_bytes, entry_bytes, bytes }
    }

    /// # Safety
    /// `indices` holds `count` indices, and `output` has room for as many entries and overlaps nothing.
    pub unsafe fn look_up(&self, level: SimdLevel, indices: *const u8, output: *mut u8, count: usize) {
        // SAFETY: passed on from the caller; indices are limited to the table.
        unsafe {
            if let Some(table) = &self.bytes {
                let (indices, output) =
                    (std::slice::from_raw_parts(indices, count), std::slice::from_raw_parts_mut(output, count));
                return dispatch!(level.token(), simd => shuffle_bytes(simd, table, indices, output));
            }
            let (start, stride, last) = (self.start, self.stride, self.entries - 1);
            with_size!(self.index_bytes, I => with_size!(self.entry_bytes, E => for position in 0..count {
                let index = (indices.cast::<I>().add(position).read_unaligned() as usize).min(last);
                let entry = start.offset(index as isize * stride).cast::<E>().read_unaligned();
                output.cast::<E>().add(position).write_unaligned(entry);
            }); 1 u8, 2 u16, 4 u32)
        }
    }
}

#[inline(always)]
fn shuffle_bytes<S: Simd>(simd: S, table: &[u8; 256], indices: &[u8], output: &mut [u8]) {
    super::align_stack();
    let width = S::u8s::LEN;
    // With 16-byte vectors the sixteen shuffles cost more than sixteen loads.
    let whole = if width == 16 { 0 } else { indices.len() / width * width };
    let vectors = indices[..whole].chunks_exact(width).zip(output.chunks_exact_mut(width));
    if width == 64 {
        let quarter = |index: usize| S::u8s::from_slice(simd, &table[index * 64..][..width]);
        let quarters = [quarter(0), quarter(1), quarter(2), quarter(3)];
        for (index, output) in vectors {
            let index = S::u8s::from_slice(simd, index);
            let (low, high) = (
                quarters[0].concat_swizzle_dyn(quarters[1], index & 127),
                quarters[2].concat_swizzle_dyn(quarters[3], index & 127),
            );
            index.bitcast::<S::i8s>().simd_lt(0).select(high, low).store_slice(output);
        }
    } else {
        // AVX2's shuffle gives 0 for a negative index. So each row is kept as its change from the one before, and an index
        // that counts down by rows gathers the changes up to its own.
        let mut changes = [S::u8s::splat(simd, 0); 16];
        for (index, change) in changes.iter_mut().enumerate() {
            let before: &[u8] = if index % 8 == 0 { &[0; 16] } else { &table[16 * index - 16..][..16] };
            *change = S::u8s::block_splat(
                u8x16::from_slice(simd, &table[16 * index..][..16]) ^ u8x16::from_slice(simd, before),
            );
        }
        for (index, output) in vectors {
            let index = S::u8s::from_slice(simd, index);
            let (mut rest, mut found) = (index & 127, [S::u8s::splat(simd, 0); 2]);
            for row in 0..8 {
                found[0] ^= changes[row].swizzle_dyn_within_blocks(rest);
                found[1] ^= changes[8 + row].swizzle_dyn_within_blocks(rest);
                rest -= 16;
            }
            index.bitcast::<S::i8s>().simd_lt(0).select(found[1], found[0]).store_slice(output);
        }
    }
    for (index, output) in indices[whole..].iter().zip(&mut output[whole..]) {
        *output = table[*index as usize];
    }
}
