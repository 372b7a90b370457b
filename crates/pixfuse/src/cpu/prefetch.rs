//! Asks for the memory of the next strip or row while this one is computed.
//!
//! A fused stage reads in bursts with arithmetic between them. The hardware only fetches ahead during a burst, which
//! left the five-step chain waiting on its loads for half of its time.

use super::streaming::LINE_BYTES;

/// With less arithmetic for each byte moved, in the units of `Formula::COST`, the hardware does better alone: it keeps
/// several times as many lines in flight.
pub(super) const FROM_COST_PER_BYTE: usize = 4;

/// So it does when a pass has fewer instructions, as its bursts then follow each other closely.
pub(super) const FROM_INSTRUCTIONS: usize = 4;

/// Rows of pixels that lie close together.
pub(super) struct Stream {
    origin: *const u8,
    pub row_bytes: isize,
    pixel_bytes: isize,
    /// The lines that are still to be asked for, and how many go with each instruction.
    next: *const u8,
    left: usize,
    share: usize,
}

impl Stream {
    /// It will spread `pixels` over so many `instructions`. `None` unless neighbouring pixels share cache lines.
    pub fn new(
        origin: *const u8,
        [row_bytes, pixel_bytes]: [isize; 2],
        pixels: usize,
        instructions: usize,
    ) -> Option<Stream> {
        let share = (pixels * pixel_bytes.unsigned_abs()).div_ceil(LINE_BYTES * instructions.max(1));
        let stream = Stream { origin, row_bytes, pixel_bytes, next: origin, left: 0, share };
        (1..=LINE_BYTES / 2).contains(&pixel_bytes.unsigned_abs()).then_some(stream)
    }

    /// The position may be outside the image: a prefetch never faults.
    #[inline(always)]
    pub fn aim(&mut self, row: isize, column: isize, pixels: usize) {
        let first = if self.pixel_bytes < 0 { column + pixels as isize } else { column };
        self.next = self.origin.wrapping_offset(row * self.row_bytes + first * self.pixel_bytes);
        self.left = (pixels * self.pixel_bytes.unsigned_abs()).div_ceil(LINE_BYTES);
    }

    /// The first of the lines that go with the next instruction, and their number.
    #[inline(always)]
    pub fn advance(&mut self) -> (*const u8, usize) {
        let (first, lines) = (self.next, self.share.min(self.left));
        (self.next, self.left) = (first.wrapping_add(lines * LINE_BYTES), self.left - lines);
        (first, lines)
    }
}

#[inline(always)]
pub(super) fn prefetch_lines(first: *const u8, lines: usize) {
    (0..lines).for_each(|line| prefetch_line(first.wrapping_add(line * LINE_BYTES)));
}

#[inline(always)]
pub(crate) fn prefetch_bytes(first: *const u8, bytes: usize) {
    prefetch_lines(first, bytes.div_ceil(LINE_BYTES));
}

#[inline(always)]
pub(super) fn prefetch_line(_address: *const u8) {
    // SAFETY: it is only a hint, and every x86-64 CPU has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}
