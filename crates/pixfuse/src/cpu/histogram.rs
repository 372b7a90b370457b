//! One job's counts for a histogram.

use super::moves::with_size;
use crate::DType;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Neighbouring pixels often share a bin, and counting them apart keeps one increment from waiting for the last.
const COPIES: usize = 4;

/// With more bins that is rare, and the copies would crowd the cache.
const MOST_COPIED_BINS: usize = 4096;

pub(super) struct Counts {
    bins: usize,
    copies: usize,
    /// Those of each bin, and of one more that takes whatever falls outside.
    counts: Vec<u32>,
}

impl Counts {
    pub fn new(bins: usize) -> Counts {
        let copies = if bins <= MOST_COPIED_BINS { COPIES } else { 1 };
        Counts { bins, copies, counts: vec![0; (bins.max(256) + 1) * copies] }
    }

    /// # Safety
    /// `values` holds `count` elements of `dtype`, which are taken as unsigned.
    pub unsafe fn add(&mut self, values: *const u8, dtype: DType, count: usize) {
        let add = if self.copies == 1 { Self::add_to_copies::<1> } else { Self::add_to_copies::<COPIES> };
        // SAFETY: passed on from the caller.
        unsafe { add(self, values, dtype, count) }
    }

    unsafe fn add_to_copies<const N: usize>(&mut self, values: *const u8, dtype: DType, count: usize) {
        let (outside, counts) = (self.bins.max(256), self.counts.as_mut_ptr().cast::<[u32; N]>());
        with_size!(dtype.size(), T => {
            // SAFETY: the caller vouches for the values, and no bin is past `outside`, which is at least 256.
            let tally = |position: usize, copy: usize| unsafe {
                let value = values.cast::<T>().add(position).read_unaligned() as usize;
                (*counts.add(if size_of::<T>() == 1 { value } else { value.min(outside) }))[copy] += 1;
            };
            for group in 0..count / N {
                (0..N).for_each(|copy| tally(group * N + copy, copy));
            }
            (count / N * N..count).for_each(|position| tally(position, 0));
        }; 1 u8, 2 u16, 4 u32);
    }

    /// # Safety
    /// `first` and each `stride` bytes after it is an aligned `u32` bin that other threads only add to atomically.
    /// If the job `is_alone`, no other has these bins.
    pub unsafe fn add_to(&self, first: *mut u8, stride: isize, is_alone: bool) {
        for (bin, copies) in self.counts.chunks_exact(self.copies).take(self.bins).enumerate() {
            // SAFETY: passed on from the caller.
            let total = unsafe { AtomicU32::from_ptr(first.offset(bin as isize * stride).cast()) };
            match copies.iter().sum() {
                count if is_alone => total.store(count, Relaxed),
                0 => {}
                count => _ = total.fetch_add(count, Relaxed),
            }
        }
    }
}
