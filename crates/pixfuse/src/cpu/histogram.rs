//! One job's counts for a histogram.

use super::moves::with_size;
use crate::DType;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// Neighbouring pixels often share a bin, and counting them apart keeps one increment from waiting for the last.
const COPIES: usize = 4;

pub(super) struct Counts {
    bins: usize,
    /// `COPIES` counts for each bin, and for one more that takes whatever falls outside.
    counts: Vec<[u32; COPIES]>,
}

impl Counts {
    pub fn new(bins: usize) -> Counts {
        Counts { bins, counts: vec![[0; COPIES]; bins.max(256) + 1] }
    }

    /// # Safety
    /// `values` holds `count` elements of `dtype`, which are taken as unsigned.
    pub unsafe fn add(&mut self, values: *const u8, dtype: DType, count: usize) {
        let (outside, counts) = (self.counts.len() - 1, self.counts.as_mut_ptr());
        with_size!(dtype.size(), T => {
            // SAFETY: the caller vouches for the values, and no bin is past `outside`, which is at least 256.
            let tally = |position: usize, copy: usize| unsafe {
                let value = values.cast::<T>().add(position).read_unaligned() as usize;
                (*counts.add(if size_of::<T>() == 1 { value } else { value.min(outside) }))[copy] += 1;
            };
            for group in 0..count / COPIES {
                (0..COPIES).for_each(|copy| tally(group * COPIES + copy, copy));
            }
            (count / COPIES * COPIES..count).for_each(|position| tally(position, 0));
        }; 1 u8, 2 u16, 4 u32);
    }

    /// # Safety
    /// `first` and each `stride` bytes after it is an aligned `u32` bin that other threads only add to atomically.
    pub unsafe fn add_to(&self, first: *mut u8, stride: isize) {
        for (bin, copies) in self.counts[..self.bins].iter().enumerate().filter(|(_, copies)| **copies != [0; COPIES]) {
            // SAFETY: passed on from the caller.
            unsafe { AtomicU32::from_ptr(first.offset(bin as isize * stride).cast()) }
                .fetch_add(copies.iter().sum(), Relaxed);
        }
    }
}
