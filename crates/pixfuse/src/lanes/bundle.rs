//! The inputs, parameters or outputs of a formula: a lane type, an array of one, or a tuple of bundles.

use super::{Lane, Lanes, V};
use crate::DType;

/// The values of bundle `B` inside a formula.
pub(crate) type Of<L, B> = <B as Bundle>::Values<L>;

/// Supplies the value at each position of a bundle.
pub(crate) trait Source<L: Lanes> {
    fn get<T: Lane>(&mut self, position: usize) -> V<L, T>;
}

/// Takes the value at each position of a bundle.
pub(crate) trait Sink<L: Lanes> {
    fn put<T: Lane>(&mut self, position: usize, value: V<L, T>);
}

pub(crate) trait Bundle: Copy + 'static {
    type Values<L: Lanes>: Copy;
    const LEN: usize;
    /// The type at position 0.
    const FIRST: DType;
    /// The size of its largest type.
    const WIDEST: usize = Self::FIRST.size();

    fn read<L: Lanes>(source: &mut impl Source<L>, first: usize) -> Self::Values<L>;
    fn write<L: Lanes>(values: Self::Values<L>, sink: &mut impl Sink<L>, first: usize);
    /// Calls `visit` with the type and bits of each number in this bundle of plain values.
    fn for_each_word(self, visit: &mut impl FnMut(DType, u64));

    fn dtype(_position: usize) -> DType {
        Self::FIRST
    }

    fn dtypes() -> Vec<DType> {
        (0..Self::LEN).map(Self::dtype).collect()
    }
}

impl Bundle for () {
    type Values<L: Lanes> = ();
    const LEN: usize = 0;
    const FIRST: DType = DType::U8;

    #[inline(always)]
    fn read<L: Lanes>(_: &mut impl Source<L>, _: usize) {}
    #[inline(always)]
    fn write<L: Lanes>(_: (), _: &mut impl Sink<L>, _: usize) {}
    fn for_each_word(self, _: &mut impl FnMut(DType, u64)) {}
}

impl<T: Lane> Bundle for T {
    type Values<L: Lanes> = V<L, T>;
    const LEN: usize = 1;
    const FIRST: DType = T::DTYPE;

    #[inline(always)]
    fn read<L: Lanes>(source: &mut impl Source<L>, first: usize) -> V<L, T> {
        source.get(first)
    }

    #[inline(always)]
    fn write<L: Lanes>(value: V<L, T>, sink: &mut impl Sink<L>, first: usize) {
        sink.put(first, value);
    }

    fn for_each_word(self, visit: &mut impl FnMut(DType, u64)) {
        visit(T::DTYPE, self.to_word());
    }
}

// Plain index loops: iterator adapters here are not always inlined early enough for the vectoriser.
#[allow(clippy::needless_range_loop)]
impl<T: Lane, const N: usize> Bundle for [T; N] {
    type Values<L: Lanes> = [V<L, T>; N];
    const LEN: usize = N;
    const FIRST: DType = T::DTYPE;

    #[inline(always)]
    fn read<L: Lanes>(source: &mut impl Source<L>, first: usize) -> [V<L, T>; N] {
        let mut values = [V::new(T::ZERO); N];
        for i in 0..N {
            values[i] = source.get(first + i);
        }
        values
    }

    #[inline(always)]
    fn write<L: Lanes>(values: [V<L, T>; N], sink: &mut impl Sink<L>, first: usize) {
        for i in 0..N {
            sink.put(first + i, values[i]);
        }
    }

    fn for_each_word(self, visit: &mut impl FnMut(DType, u64)) {
        self.into_iter().for_each(|value| value.for_each_word(visit));
    }
}

impl<A: Bundle, B: Bundle> Bundle for (A, B) {
    type Values<L: Lanes> = (A::Values<L>, B::Values<L>);
    const LEN: usize = A::LEN + B::LEN;
    const FIRST: DType = A::FIRST;
    const WIDEST: usize = if A::WIDEST > B::WIDEST { A::WIDEST } else { B::WIDEST };

    #[inline(always)]
    fn read<L: Lanes>(source: &mut impl Source<L>, first: usize) -> Self::Values<L> {
        (A::read(source, first), B::read(source, first + A::LEN))
    }

    #[inline(always)]
    fn write<L: Lanes>(values: Self::Values<L>, sink: &mut impl Sink<L>, first: usize) {
        A::write(values.0, sink, first);
        B::write(values.1, sink, first + A::LEN);
    }

    fn for_each_word(self, visit: &mut impl FnMut(DType, u64)) {
        self.0.for_each_word(visit);
        self.1.for_each_word(visit);
    }

    fn dtype(position: usize) -> DType {
        position.checked_sub(A::LEN).map_or_else(|| A::dtype(position), B::dtype)
    }
}
