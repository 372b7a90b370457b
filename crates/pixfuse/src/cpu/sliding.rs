//! Filters over a full rectangle that update the last row's work instead of visiting every tap, so that their cost does
//! not grow with the window. They override folds of integers, whose results do not depend on the order.

use crate::DType;
use crate::dtype::with_type;
use crate::formula::Sliding;
use crate::lanes::{Lane, Scalar, V};
use crate::plan::pass::{Kind, Pass, Step};
use crate::settings::SimdLevel;
use crate::shape::MAX_PLANES;
use fearless_simd::{Simd, SimdIntElement, dispatch, prelude::*};
use std::ops::RangeInclusive;

/// Smaller windows are quicker tap by tap.
const SUM_FROM_TAPS: usize = 8;
const MEDIAN_SIDES: RangeInclusive<usize> = 13..=255;

/// The counts of a median's columns should stay in L2.
const MEDIAN_COLUMNS: usize = 1536;

/// A window that slides, in the rows and columns of the pass.
#[derive(Clone)]
pub(super) struct Slide {
    kind: Sliding,
    pub rows: RangeInclusive<isize>,
    pub cols: RangeInclusive<isize>,
    types: [DType; 2],
    packed: usize,
}

impl Slide {
    pub fn of(pass: &Pass, step: &Step) -> Option<Slide> {
        let Kind::Filter { call, window, orientation } = &step.kind else { return None };
        let kind = call.kernel.sliding?;
        let [rows, cols] = [0, 1].map(|axis| {
            let offsets = window.taps.iter().map(|&tap| orientation.offset(tap)[axis] as isize);
            offsets.clone().min().unwrap_or(0)..=offsets.max().unwrap_or(0)
        });
        let slide = Slide { kind, rows, cols, types: [pass.dtype(step.inputs[0]), step.dtype], packed: pass.packed };
        let [height, width] = slide.size();
        let suits = match kind {
            Sliding::Sum => height.min(width) == 1 && window.taps.len() >= SUM_FROM_TAPS && step.dtype.size() <= 4,
            Sliding::Median => MEDIAN_SIDES.contains(&height),
        };
        (suits && height * width == window.taps.len() && pass.packed <= MAX_PLANES).then_some(slide)
    }

    fn size(&self) -> [usize; 2] {
        [&self.rows, &self.cols].map(|range| (range.end() - range.start() + 1) as usize)
    }

    /// The widest job that suits it.
    pub fn widest(&self) -> usize {
        if self.kind == Sliding::Median { MEDIAN_COLUMNS / self.packed } else { usize::MAX }
    }

    /// The bytes that it keeps between rows of so many pixels, in which zeros stand for no rows at all.
    pub fn state_bytes(&self, pixels: usize) -> usize {
        let each = if self.kind == Sliding::Median { size_of::<Counts>() } else { self.types[1].size() };
        (pixels + self.size()[1] - 1) * self.packed * each
    }

    /// Takes in a row. With an output, that completes the window, whose top row is then taken out again.
    ///
    /// # Safety
    /// Rows start at the window's left edge and reach its right edge for all `pixels`. The state has its bytes.
    pub unsafe fn step(&self, level: SimdLevel, state: *mut u8, row: *const u8, rest: Option<Rest>, pixels: usize) {
        let ([height, width], packed) = (self.size(), self.packed);
        // SAFETY: passed on from the caller.
        unsafe {
            if self.kind == Sliding::Median {
                return dispatch!(level.token(), _ => median(state.cast(), row, rest, [pixels, packed, width]));
            }
            with_type!(self.types[0], T in [u8, u16, i16, i32] => match (self.types[1].size(), rest) {
                (2, Some(rest)) if height == 1 => sum_across::<T, u16>(level, rest, [pixels, packed, width]),
                (_, Some(rest)) if height == 1 => sum_across::<T, u32>(level, rest, [pixels, packed, width]),
                (2, _) => sum_down::<T, u16>(level, state.cast(), row.cast(), rest, pixels * packed),
                _ => sum_down::<T, u32>(level, state.cast(), row.cast(), rest, pixels * packed),
            })
        }
    }
}

/// The window's top row, and where its results go.
#[derive(Clone, Copy)]
pub(super) struct Rest {
    pub top: *const u8,
    pub output: *mut u8,
}

/// Sums wrap, which is exact for those that fit.
#[inline(always)]
unsafe fn widened<T: Lane, W: Lane>(row: *const T, index: usize) -> V<Scalar, W> {
    // SAFETY: passed on from the caller.
    V::<Scalar, T>(unsafe { row.add(index).read_unaligned() }).cast()
}

unsafe fn sum_down<T: Lane, W: Lane>(level: SimdLevel, sums: *mut W, row: *const T, rest: Option<Rest>, count: usize) {
    // SAFETY: the promises made to `Slide::step`.
    dispatch!(level.token(), _ => unsafe {
        let (sums, row) = (std::slice::from_raw_parts_mut(sums, count), row);
        let Some(Rest { top, output }) = rest else {
            return sums.iter_mut().enumerate().for_each(|(x, sum)| *sum = (widened::<T, W>(row, x) + *sum).0);
        };
        for (x, sum) in sums.iter_mut().enumerate() {
            let whole = widened::<T, W>(row, x) + *sum;
            *sum = (whole - widened::<T, W>(top.cast(), x)).0;
            output.cast::<W>().add(x).write_unaligned(whole.0);
        }
    });
}

/// Writes the first pixel's sums and each later one's change, and then adds those up.
unsafe fn sum_across<T: Lane, W: Lane + SimdIntElement>(
    level: SimdLevel,
    rest: Rest,
    [pixels, packed, width]: [usize; 3],
) {
    // SAFETY: the promises made to `Slide::step`.
    dispatch!(level.token(), simd => unsafe {
        let (row, output, count) = (rest.top.cast::<T>(), rest.output.cast::<W>(), pixels * packed);
        for channel in 0..packed {
            let first = (0..width).fold(V::new(W::ZERO), |sum, tap| sum + widened::<T, W>(row, tap * packed + channel));
            output.add(channel).write_unaligned(first.0);
        }
        let (entering, changes) = (row.add(width * packed), output.add(packed));
        for x in 0..count - packed {
            changes.add(x).write_unaligned((widened::<T, W>(entering, x) - widened::<T, W>(row, x)).0);
        }
        accumulate::<_, W>(simd, output, count, packed);
    });
}

/// The part of a vector within which bytes move quickly.
const fn block_bytes<S: Simd>() -> usize {
    if S::u8s::LEN == 32 { 16 } else { S::u8s::LEN }
}

/// Adds to each element the one `lag` before it, once that has had its own turn.
#[inline(always)]
unsafe fn accumulate<S: Simd, W: Lane + SimdIntElement>(simd: S, values: *mut W, count: usize, lag: usize) {
    type Bytes<S, W> = <<W as SimdIntElement>::Native<S> as SimdBase<S>>::ByteVector;
    let (lanes, size, block) = (W::Native::<S>::LEN, size_of::<W>(), const { block_bytes::<S>() });
    let (pixel, zeros, in_halves) = (lag * size, Bytes::<S, W>::splat(simd, 0), block < lanes * size);
    macro_rules! for_each_block {
        ($bytes:expr) => {{
            let mut vector = zeros;
            vector.as_mut_slice().chunks_exact_mut(block).for_each(|own| own.copy_from_slice(&$bytes[..block]));
            vector
        }};
    }
    macro_rules! picked {
        ($from:expr, $picks:expr) => {
            W::Native::<S>::from_bytes(if in_halves {
                $from.to_bytes().swizzle_dyn_within_blocks($picks)
            } else {
                $from.to_bytes().swizzle_dyn($picks)
            })
        };
    }
    macro_rules! halves {
        ($from:expr, $place:expr) => {
            W::Native::<S>::from_bytes($from.to_bytes().swizzle_dyn_precise(Bytes::<S, W>::from_fn(simd, $place)))
        };
    }
    // Each lane after a block continues one of the last `lag` of that block.
    let mut last_pixel = Bytes::<S, W>::from_slice(simd, &PHASES[pixel][..lanes * size]);
    last_pixel.as_mut_slice().iter_mut().for_each(|byte| *byte += (block - pixel) as u8);
    let (last_in_block, mut shifts) = (for_each_block!(last_pixel.as_slice()), [(zeros, zeros); 5]);
    let rounds = (block / size).ilog2() as usize;
    for (round, shift) in shifts[..rounds].iter_mut().enumerate() {
        let first = 64 - (pixel << round).min(block);
        *shift = (for_each_block!(SHIFTED[0][first..]), for_each_block!(SHIFTED[1][first..]));
    }
    let (mut carried, mut done) = (W::Native::<S>::splat(simd, W::ZERO), 0);
    // SAFETY: the caller has `count` elements.
    unsafe {
        while done + lanes <= count {
            let mut sums = values.add(done).cast::<W::Native<S>>().read_unaligned();
            for &(picks, kept) in &shifts[..rounds] {
                sums += picked!(sums, picks) & W::Native::<S>::from_bytes(kept);
            }
            if in_halves {
                sums += picked!(halves!(sums, |at| if at < 16 { u8::MAX } else { at as u8 - 16 }), last_in_block);
            }
            sums += carried;
            values.add(done).cast::<W::Native<S>>().write_unaligned(sums);
            let last_block = if in_halves { halves!(sums, |at| at as u8 | 16) } else { sums };
            (carried, done) = (picked!(last_block, last_pixel), done + lanes);
        }
        for x in done.max(lag)..count {
            values.add(x).write_unaligned((widened::<W, W>(values, x) + widened::<W, W>(values, x - lag)).0);
        }
    }
}

/// A vector of zeros before one of each byte's place, and before one of ones. A window on them shifts a vector up.
static SHIFTED: [[u8; 128]; 2] = {
    let (mut tables, mut place) = ([[0; 128]; 2], 0);
    while place < 64 {
        (tables[0][64 + place], tables[1][64 + place]) = (place as u8, u8::MAX);
        place += 1;
    }
    tables
};

/// For pixels of each size, where in its pixel each byte of a vector lies.
static PHASES: [[u8; 64]; 4 * MAX_PLANES + 1] = {
    let (mut phases, mut place) = ([[0; 64]; 4 * MAX_PLANES + 1], 64);
    while place < 64 * phases.len() {
        phases[place / 64][place % 64] = (place % 64 % (place / 64)) as u8;
        place += 1;
    }
    phases
};

/// For each level, how many of a column's bytes are at or below it. So the median needs no search.
type Counts = [u8; 256];

#[inline(always)]
unsafe fn median(columns: *mut Counts, row: *const u8, rest: Option<Rest>, [pixels, packed, side]: [usize; 3]) {
    static STEP: [Counts; 2] = [[0; 256], [1; 256]];
    super::align_stack();
    let (counts_of, half) = (|byte: u8| &STEP.as_flattened()[256 - byte as usize..][..256], (side * side / 2) as u16);
    for channel in 0..packed {
        let mut window = [0u16; 256];
        for x in 0..pixels + side - 1 {
            // SAFETY: the promises made to `Slide::step`.
            unsafe {
                let at = x * packed + channel;
                let (mut column, own) = (columns.add(at).read(), counts_of(*row.add(at)));
                (0..256).for_each(|level| column[level] += own[level]);
                columns.add(at).write(column);
                let Some(Rest { top, output }) = rest else { continue };
                (0..256).for_each(|level| window[level] += u16::from(column[level]));
                let Some(at) = at.checked_sub((side - 1) * packed) else { continue };
                *output.add(at) = window.iter().map(|&count| u16::from(count <= half)).sum::<u16>() as u8;
                let (mut column, own) = (columns.add(at).read(), counts_of(*top.add(at)));
                (0..256).for_each(|level| window[level] -= u16::from(column[level]));
                (0..256).for_each(|level| column[level] -= own[level]);
                columns.add(at).write(column);
            }
        }
    }
    // The columns right of the last pixel were never the window's left edge.
    let Some(Rest { top, .. }) = rest else { return };
    for at in pixels * packed..(pixels + side - 1) * packed {
        // SAFETY: as above.
        let (column, own) = unsafe { (&mut *columns.add(at), counts_of(*top.add(at))) };
        column.iter_mut().zip(own).for_each(|(count, own)| *count -= own);
    }
}
