//! The median of a square window.

use super::convert::convert;
use super::filter::{check_window, filter};
use crate::dtype::with_type;
use crate::error::{Result, ensure};
use crate::formula::{Fold, Sliding};
use crate::lanes::{Lane, Lanes, V};
use crate::{Border, DType, Image};
use std::marker::PhantomData;

#[inline(always)]
fn ordered<L: Lanes, T: Lane>(a: V<L, T>, b: V<L, T>) -> (V<L, T>, V<L, T>) {
    (a.min(b), a.max(b))
}

#[inline(always)]
fn sort_3<L: Lanes, T: Lane>([a, b, c]: [V<L, T>; 3]) -> [V<L, T>; 3] {
    let (a, b) = ordered(a, b);
    let (b, c) = ordered(b, c);
    let (a, b) = ordered(a, b);
    [a, b, c]
}

#[inline(always)]
fn sort_5<L: Lanes, T: Lane>([a, b, c, d, e]: [V<L, T>; 5]) -> [V<L, T>; 5] {
    let ((a, d), (b, e)) = (ordered(a, d), ordered(b, e));
    let ((a, c), (b, d)) = (ordered(a, c), ordered(b, d));
    let ((a, b), (c, e)) = (ordered(a, b), ordered(c, e));
    let ((b, c), (d, e)) = (ordered(b, c), ordered(d, e));
    let (c, d) = ordered(c, d);
    [a, b, c, d, e]
}

/// Once rows and then columns are sorted, the median lies on or beside the rising diagonal. The compiler drops the
/// comparisons that do not lead there.
#[inline(always)]
fn middle<L: Lanes, T: Lane>(window: &[V<L, T>]) -> V<L, T> {
    macro_rules! sorted_both_ways {
        ($sort:ident, $side:literal, $($at:literal)*) => { sorted_both_ways!(@ $sort, $side, [$($at)*], $($at)*) };
        (@ $sort:ident, $side:literal, $all:tt, $($at:literal)*) => {{
            let rows = [$($sort(sorted_both_ways!(@line $all, x => window[$at * $side + x]))),*];
            [$($sort(sorted_both_ways!(@line $all, y => rows[y][$at]))),*]
        }};
        (@line [$($at:literal)*], $index:ident => $value:expr) => { [$({ let $index = $at; $value }),*] };
    }
    if window.len() == 9 {
        let grid = sorted_both_ways!(sort_3, 3, 0 1 2);
        return sort_3([grid[0][2], grid[1][1], grid[2][0]])[1];
    }
    let grid = sorted_both_ways!(sort_5, 5, 0 1 2 3 4);
    let below = grid[0][3].max(grid[1][2]).max(grid[2][1].max(grid[3][0]));
    let above = grid[1][4].min(grid[2][3]).min(grid[3][2].min(grid[4][1]));
    sort_3([below, sort_5([grid[0][4], grid[1][3], grid[2][2], grid[3][1], grid[4][0]])[2], above])[1]
}

/// Collects 9 or 25 taps and sorts them.
struct Sorted<T, const TAPS: usize>(PhantomData<T>);

impl<T: Lane, const TAPS: usize> Fold for Sorted<T, TAPS> {
    const NAME: &'static str = "median";
    const COST: u32 = 2;
    const TAPS: Option<usize> = Some(TAPS);
    type In = T;
    type Weight = u8;
    type Params = ();
    type State = [T; TAPS];
    type Out = T;

    #[inline(always)]
    fn start<L: Lanes>(_: ()) -> [V<L, T>; TAPS] {
        [V::new(T::ZERO); TAPS]
    }

    #[inline(always)]
    fn tap<L: Lanes>(mut window: [V<L, T>; TAPS], _: V<L, T>, value: V<L, T>, _: V<L, u8>, _: ()) -> [V<L, T>; TAPS] {
        for place in 1..TAPS {
            window[place - 1] = window[place];
        }
        window[TAPS - 1] = value;
        window
    }

    #[inline(always)]
    fn finish<L: Lanes>(window: [V<L, T>; TAPS], _: V<L, T>, _: ()) -> V<L, T> {
        middle(&window)
    }
}

/// Finds the median of bytes bit by bit, from the top, by counting the taps below a trial value in type `N`.
/// Its state is that value, the bit being tried and the count. Its parameter is half the taps, rounded down.
struct Searched<N>(PhantomData<N>);

type Search<L, N> = ([V<L, u8>; 2], V<L, N>);

impl<N: Lane> Fold for Searched<N> {
    const NAME: &'static str = "median";
    const COST: u32 = 1;
    const ROUNDS: usize = 8;
    const SLIDING: Option<Sliding> = Some(Sliding::Median);
    type In = u8;
    type Weight = u8;
    type Params = N;
    type State = ([u8; 2], N);
    type Out = u8;

    #[inline(always)]
    fn start<L: Lanes>(_: V<L, N>) -> Search<L, N> {
        ([V::new(128); 2], V::new(N::ZERO))
    }

    #[inline(always)]
    fn tap<L: Lanes>(
        (trial, below): Search<L, N>,
        _: V<L, u8>,
        value: V<L, u8>,
        _: V<L, u8>,
        _: V<L, N>,
    ) -> Search<L, N> {
        (trial, value.lt(trial[0]).select(below + N::ONE, below))
    }

    #[inline(always)]
    fn end_round<L: Lanes>(([trial, bit], below): Search<L, N>, half: V<L, N>) -> Search<L, N> {
        ([below.le(half).select::<u8>(trial, trial ^ bit) | (bit >> 1), bit >> 1], V::new(N::ZERO))
    }

    #[inline(always)]
    fn finish<L: Lanes>((found, _): Search<L, N>, _: V<L, u8>, _: V<L, N>) -> V<L, u8> {
        found[0]
    }
}

impl<'a> Image<'a> {
    /// The median of a square window of odd `size`, with edges replicated: OpenCV's `medianBlur`.
    /// As there, sizes above 5 take only `U8`.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// let speck = Image::from_slice(&[1u8, 2, 200, 4, 5], (1, 5))?;
    /// assert_eq!(speck.median_blur(3)?.to_vec::<u8>()?, [1, 2, 4, 5, 5]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn median_blur(&self, size: usize) -> Result<Image<'a>> {
        let dtype = self.dtype();
        ensure!(size % 2 == 1, "median_blur: the size must be odd, not {size}");
        ensure!(size <= 5 || dtype == DType::U8, "median_blur: sizes above 5 take u8, not {dtype}");
        check_window("median_blur", [size / 2; 2])?;
        let (radius, count) = (size as i32 / 2, size * size);
        let tuned = [DType::U8, DType::U16, DType::I16, DType::F32].into_iter().find(|tuned| tuned.holds(dtype));
        let work = tuned.unwrap_or(DType::F64);
        let call = match count {
            1 => return self.copy(),
            9 => with_type!(work, T in [u8, u16, i16, f32, f64] => Sorted::<T, 9>::with(())),
            25 => with_type!(work, T in [u8, u16, i16, f32, f64] => Sorted::<T, 25>::with(())),
            ..=255 => Searched::<u8>::with(count as u8 / 2),
            256..=65_535 => Searched::<u16>::with(count as u16 / 2),
            _ => Searched::<u32>::with(count as u32 / 2),
        };
        // Column by column, so that the neighbouring pixels of a GPU thread share their first sorts.
        let taps = (-radius..=radius).flat_map(|right| (-radius..=radius).map(move |down| [down, right])).collect();
        let median = filter(call, &[convert(&self.value()?, work)?], taps, vec![1u8; count], Border::Replicate)?;
        self.result(convert(&median, dtype)?)
    }
}
