//! Writes results past the caches. That spares reading each line of the target first, which is a third or more of the
//! memory traffic of a pass whose images would not stay in cache anyway.

pub(super) const LINE_BYTES: usize = 64;

/// Whether this architecture has such stores.
pub(super) const IS_AVAILABLE: bool = cfg!(target_arch = "x86_64");

/// Copies a strip of a row in whole lines. The line that it ends in is left to the next strip, unless it is the last.
///
/// # Safety
/// Both have `bytes`. Unless the strip is the first, the line before `from` holds the end of the previous one.
/// The thread calls [`finish`] before anything reads the target.
#[inline]
pub(super) unsafe fn copy(from: *const u8, to: *mut u8, bytes: usize, [is_first, is_last]: [bool; 2]) {
    let (past_line, bytes) = ((to.addr() % LINE_BYTES) as isize, bytes as isize);
    let start = if is_first { (-past_line).rem_euclid(LINE_BYTES as isize).min(bytes) } else { -past_line };
    let end = start + (bytes - start) / LINE_BYTES as isize * LINE_BYTES as isize;
    // SAFETY: passed on from the caller.
    unsafe {
        if start > 0 {
            from.copy_to_nonoverlapping(to, start as usize);
        }
        copy_lines(from.offset(start), to.offset(start), (end - start) as usize);
        if is_last && end < bytes {
            from.offset(end).copy_to_nonoverlapping(to.offset(end), (bytes - end) as usize);
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline]
unsafe fn copy_lines(from: *const u8, to: *mut u8, bytes: usize) {
    use std::arch::x86_64::*;

    #[target_feature(enable = "avx512f")]
    unsafe fn wide(from: *const u8, to: *mut u8, bytes: usize) {
        for offset in (0..bytes / LINE_BYTES).map(|line| line * LINE_BYTES) {
            // SAFETY: the caller passes whole, aligned lines.
            unsafe { _mm512_stream_si512(to.add(offset).cast(), _mm512_loadu_si512(from.add(offset).cast())) };
        }
    }
    // SAFETY: as above.
    unsafe {
        if crate::settings::simd_level() == crate::SimdLevel::Avx512 {
            return wide(from, to, bytes);
        }
        for offset in (0..bytes / 16).map(|part| part * 16) {
            _mm_stream_si128(to.add(offset).cast(), _mm_loadu_si128(from.add(offset).cast()));
        }
    }
}

#[cfg(not(target_arch = "x86_64"))]
unsafe fn copy_lines(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: passed on from the caller.
    unsafe { from.copy_to_nonoverlapping(to, bytes) };
}

/// Makes this thread's streamed stores visible to others.
pub(super) fn finish() {
    // SAFETY: every x86-64 CPU has it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
