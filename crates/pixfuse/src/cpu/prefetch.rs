//! Asks for the next strip's memory while this strip is computed.
//!
//! A fused stage reads in bursts with arithmetic between them. The hardware only fetches ahead during a burst, which
//! left the five-step chain waiting on its loads for half of its time.

use super::streaming::LINE_BYTES;

/// With less arithmetic for each byte moved, in the units of `Formula::COST`, the hardware does better alone: it keeps
/// several times as many lines in flight.
pub(super) const FROM_COST_PER_BYTE: usize = 4;

/// Rows of pixels that lie close together.
pub(super) struct Stream {
    origin: *const u8,
    row_bytes: isize,
    pixel_bytes: isize,
}

impl Stream {
    pub fn new(origin: *const u8, row_bytes: isize, pixel_bytes: isize) -> Option<Stream> {
        (1..=LINE_BYTES / 2).contains(&pixel_bytes.unsigned_abs()).then_some(Stream { origin, row_bytes, pixel_bytes })
    }

    /// The position may be outside the image: a prefetch never faults.
    #[inline(always)]
    pub fn prefetch(&self, row: isize, column: isize, pixels: usize) {
        let first = if self.pixel_bytes < 0 { column + pixels as isize } else { column };
        let start = self.origin.wrapping_offset(row * self.row_bytes + first * self.pixel_bytes);
        for line in 0..(pixels * self.pixel_bytes.unsigned_abs()).div_ceil(LINE_BYTES) {
            prefetch_line(start.wrapping_add(line * LINE_BYTES));
        }
    }
}

#[inline(always)]
pub(super) fn prefetch_line(_address: *const u8) {
    // SAFETY: it is only a hint, and every x86-64 CPU has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}
