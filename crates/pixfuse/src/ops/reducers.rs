//! Sums, minima and maxima: over a whole image, down its columns, or over a window.

use super::build::{Value, apply, computed_as};
use super::convert::convert;
use super::filter::resample;
use crate::dtype::with_type;
use crate::error::Result;
use crate::formula::{Call, Fold, FoldCall, Formula, ReduceKernel, Reducer, Sliding, formula};
use crate::graph::{Footprints, Inputs, Node, Op};
use crate::lanes::{Lane, Lanes, V};
use crate::memory::Buffer;
use crate::shape::{BATCH, CHANNELS, COLS, IndexMap, ROWS};
use crate::{DType, Element};
use smallvec::smallvec;
use std::any::TypeId;
use std::marker::PhantomData;

/// Columns are combined in two steps, the first over at least this many rows and at most a [`Reducer::Part`] can take.
const GROUP_ROWS: std::ops::RangeInclusive<usize> = 32..=32_768;

macro_rules! sums {
    ($($name:ident $label:literal power $power:literal |$element:ident| $term:expr;)*) => {$(
        struct $name<T, Part, Total, Brief = Part>(PhantomData<(T, Part, Total, Brief)>);

        impl<T: Lane, Part: Lane, Total: Lane, Brief: Lane> Reducer for $name<T, Part, Total, Brief> {
            const NAME: &'static str = $label;
            const ORDER_MATTERS: bool = Total::IS_FLOAT;
            const BYTE_POWER: Option<u32> = if matches!(T::DTYPE, DType::U8) { Some($power) } else { None };
            type In = T;
            type Brief = Brief;
            type Part = Part;
            type Total = Total;
            const START: Part = Part::ZERO;

            #[inline(always)]
            fn combine<L: Lanes, N: Lane>(a: V<L, N>, b: V<L, N>) -> V<L, N> {
                a + b
            }

            #[inline(always)]
            fn term<L: Lanes, N: Lane>($element: V<L, T>) -> V<L, N> {
                $term
            }
        }
    )*};
}
sums! {
    Sum "sum" power 1 |x| x.cast();
    Squares "sum of squares" power 2 |x| match T::DTYPE {
        DType::U8 => (x.cast::<u16>() * x.cast::<u16>()).cast(),
        _ => x.cast::<N>() * x.cast::<N>(),
    };
    SetBits "hamming" power 1 |x| x.count_ones().cast();
    NonZero "count" power 1 |x| x.ne(T::ZERO).select(N::ONE, N::ZERO);
}

macro_rules! extremes {
    ($($name:ident $label:literal $start:ident |$a:ident, $b:ident| $combine:expr, $term:expr;)*) => {$(
        struct $name<T>(PhantomData<T>);

        impl<T: Lane> Reducer for $name<T> {
            const NAME: &'static str = $label;
            type In = T;
            type Brief = T;
            type Part = T;
            type Total = T;
            const START: T = T::$start;

            #[inline(always)]
            fn combine<L: Lanes, N: Lane>($a: V<L, N>, $b: V<L, N>) -> V<L, N> {
                $combine
            }

            #[inline(always)]
            fn term<L: Lanes, N: Lane>($b: V<L, T>) -> V<L, N> {
                $term.cast()
            }
        }
    )*};
}
extremes! {
    Least "min" MAX |so_far, next| next.min(so_far), next;
    Greatest "max" MIN |so_far, next| next.max(so_far), next;
    GreatestOrNan "max" ZERO |so_far, next| {
        // The bits of magnitudes are in their order, with NaN last.
        next.to_bits().max(so_far.to_bits()).reinterpret()
    }, (next.to_bits() & <T::Bits as Lane>::MAX).reinterpret::<T>();
}

/// A reducer as a fold. With `SKIPS`, taps of weight 0, which pad the last group of rows, are left out.
/// `SLIDES` marks a plain sum of integers.
struct Folded<R, const SKIPS: bool = false, const SLIDES: bool = false>(PhantomData<R>);

impl<R: Reducer, const SKIPS: bool, const SLIDES: bool> Fold for Folded<R, SKIPS, SLIDES> {
    const NAME: &'static str = R::NAME;
    const COST: u32 = 1;
    const IS_TUNED: bool = !SKIPS && matches!(R::Part::DTYPE, DType::U8 | DType::U16);
    const SLIDING: Option<Sliding> = if SLIDES { Some(Sliding::Sum) } else { None };
    type In = R::In;
    type Weight = u8;
    type Params = ();
    type State = R::Part;
    type Out = R::Part;

    #[inline(always)]
    fn start<L: Lanes>(_: ()) -> V<L, R::Part> {
        V::new(R::START)
    }

    #[inline(always)]
    fn tap<L: Lanes>(
        so_far: V<L, R::Part>,
        _: V<L, R::In>,
        value: V<L, R::In>,
        weight: V<L, u8>,
        _: (),
    ) -> V<L, R::Part> {
        let combined = R::combine(so_far, R::term(value));
        if SKIPS { weight.ne(0).select(combined, so_far) } else { combined }
    }

    #[inline(always)]
    fn finish<L: Lanes>(so_far: V<L, R::Part>, _: V<L, R::In>, _: ()) -> V<L, R::Part> {
        so_far
    }
}

/// How elements are combined. Minima and maxima skip NaN.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Combine {
    /// Exact in `I64` for integers of up to 32 bits, and in `F64` for other types.
    Sum,
    /// Of `I64` parts that are known not to overflow.
    ExactSum,
    Min,
    Max,
    /// Of the magnitudes of floats, or of integers from 0 up.
    MaxOrNan,
}

impl Combine {
    pub fn kernels(self, dtype: DType) -> (&'static ReduceKernel, FoldCall) {
        fn of<R: Reducer>() -> (&'static ReduceKernel, FoldCall) {
            (R::kernel(), Folded::<R, true>::with(()))
        }
        // A row that is repeated changes no extreme.
        fn of_extreme<R: Reducer>() -> (&'static ReduceKernel, FoldCall) {
            (R::kernel(), Folded::<R>::with(()))
        }
        match (self, dtype) {
            (Combine::Min, _) => with_type!(dtype, T => of_extreme::<Least<T>>()),
            (Combine::MaxOrNan, DType::F32 | DType::F64) => {
                with_type!(dtype, F in floats => of_extreme::<GreatestOrNan<F>>())
            }
            (Combine::Max | Combine::MaxOrNan, _) => with_type!(dtype, T => of_extreme::<Greatest<T>>()),
            (Combine::ExactSum, DType::I64) => of::<Sum<i64, i64, i64>>(),
            (_, DType::U32 | DType::I32) => with_type!(dtype, T in [u32, i32] => of::<Sum<T, i64, i64>>()),
            (_, DType::I64 | DType::F32 | DType::F64) => {
                with_type!(dtype, T in [i64, f32, f64] => of::<Sum<T, f64, f64>>())
            }
            (_, DType::U16 | DType::I16) => with_type!(dtype, T in [u16, i16] => of::<Sum<T, i32, i64>>()),
            _ => with_type!(dtype, T in [u8, i8] => of::<Sum<T, i32, i64, i16>>()),
        }
    }

    /// The type that [`over_window`](Self::over_window) takes, for a value of type `from` and a result of type `to`.
    pub fn window_input(self, from: DType, to: DType) -> DType {
        let widens = matches!((from, to), (DType::U8, DType::U16) | (DType::U16 | DType::I16, DType::I32));
        if widens { from } else { to }
    }

    /// The fold over a window. A sum must fit `to`, which is `U16`, `I32`, `I64` or a float type.
    pub fn over_window(self, from: DType, to: DType) -> FoldCall {
        match (self, from, to) {
            (Combine::Sum, DType::U8, _) => Folded::<Sum<u8, u16, u16>, false, true>::with(()),
            (Combine::Sum, _, DType::U16) => Folded::<Sum<u16, u16, u16>, false, true>::with(()),
            (Combine::Sum, _, DType::I32) => {
                with_type!(from, T in [u16, i16, i32] => Folded::<Sum<T, i32, i32>, false, true>::with(()))
            }
            (Combine::Sum, ..) => with_type!(to, T in [i64, f32, f64] => Folded::<Sum<T, T, T>>::with(())),
            _ => self.kernels(from).1,
        }
    }

    /// The way to combine this one's results further.
    fn again(self) -> Combine {
        if self == Combine::Sum { Combine::ExactSum } else { self }
    }

    /// One result for each channel of each batch item.
    pub fn pixels(self, value: &Value) -> Result<Value> {
        let value = convert(value, computed_as(value.dtype))?;
        reduce(self.kernels(value.dtype).0, &value)
    }

    /// One result for each batch item, from those of its channels.
    pub fn channels(self, totals: Value) -> Result<Value> {
        let order = [BATCH, ROWS, CHANNELS, COLS];
        match totals.dims[CHANNELS] {
            1 => Ok(totals),
            _ => self.again().pixels(&totals.view(IndexMap::permutation(order), order.map(|axis| totals.dims[axis]))?),
        }
    }

    /// One row of results, from a value that has rows.
    pub fn rows(self, value: &Value) -> Result<Value> {
        let in_groups = |combine: Combine, value: &Value, size: usize| {
            let (rows, groups) = (value.dims[ROWS], value.dims[ROWS].div_ceil(size));
            let taps = || (0..size).flat_map(|tap| (0..groups).map(move |group| group * size + tap));
            let (kernel, mut call) = combine.kernels(value.dtype);
            if (combine == Combine::Sum && value.dtype == DType::U8) && size <= usize::from(u16::MAX / 255) {
                call = Folded::<Sum<u8, u16, u16>, true>::with(());
            }
            let make = || {
                let weights = Buffer::from_vec(taps().map(|row| u8::from(row < rows)).collect());
                Footprints::new(
                    kernel.name,
                    ROWS,
                    size,
                    taps().map(|row| row.min(rows - 1) as i32).collect(),
                    Some(weights),
                )
            };
            resample(call, value, Footprints::remembered(kernel.name, (rows, size), make))
        };
        let (value, rows) = (convert(value, computed_as(value.dtype))?, value.dims[ROWS]);
        let parts = in_groups(self, &value, rows.isqrt().clamp(*GROUP_ROWS.start(), *GROUP_ROWS.end()).min(rows))?;
        if parts.dims[ROWS] == 1 { Ok(parts) } else { in_groups(self.again(), &parts, parts.dims[ROWS]) }
    }
}

fn reduce(kernel: &'static ReduceKernel, value: &Value) -> Result<Value> {
    let dims = [value.dims[BATCH], 1, 1, value.dims[CHANNELS]];
    if value.bytes() == 0 {
        let nothing = Op::Constant([kernel.end(crate::SimdLevel::Baseline, &mut kernel.begin(1), 1)[0]; 4]);
        return Node::record_on(value.device, nothing, Inputs::new(), dims, kernel.total);
    }
    Node::record(Op::Reduce(kernel), smallvec![value.clone()], dims, kernel.total)
}

/// The sum of the squares in each channel of each batch item, as exact as a sum of [`product`]s.
pub(super) fn sum_of_squares(value: &Value) -> Result<Value> {
    match value.dtype {
        DType::U8 => reduce(Squares::<u8, u32, i64>::kernel(), value),
        DType::F32 | DType::F64 => {
            reduce(with_type!(value.dtype, F in floats => Squares::<F, f64, f64>::kernel()), value)
        }
        _ => Combine::Sum.pixels(&product(value, value)?),
    }
}

/// How many bits are set in each channel of each batch item of bytes.
pub(super) fn count_bits(value: &Value) -> Result<Value> {
    reduce(SetBits::<u8, i32, i64, i16>::kernel(), value)
}

/// How many elements of each channel of each batch item are not zero.
pub(super) fn count_non_zero(value: &Value) -> Result<Value> {
    let value = if value.dtype.lane() == DType::U8 { value } else { &convert(value, DType::Bool)? };
    reduce(NonZero::<u8, i32, i64, u8>::kernel(), value)
}

formula! {
    Product[T: Lane, Wide: Lane] "product" cost 2 |[a, b]: [T; 2], (): ()| -> Wide {
        a.cast::<Wide>() * b.cast::<Wide>()
    }

    /// For integers `Wide` is unsigned, so that it holds the distance between any two `T`.
    Distance[T: Lane, Wide: Lane] "distance" cost 2 |[a, b]: [T; 2], (): ()| -> Wide {
        if T::IS_FLOAT { (a.cast::<Wide>() - b.cast::<Wide>()).abs() } else { a.max(b).cast::<Wide>() - a.min(b).cast::<Wide>() }
    }
}

/// The products of two values of one type: exact for 8- and 16-bit integers, else in `F64`.
pub(super) fn product(a: &Value, b: &Value) -> Result<Value> {
    let dtype = if a.dtype.size() <= 2 || a.dtype == DType::F32 { computed_as(a.dtype) } else { DType::F64 };
    let call = match dtype {
        DType::U8 => Product::<u8, u16>::with(()),
        DType::I8 => Product::<i8, i16>::with(()),
        DType::U16 => Product::<u16, u32>::with(()),
        DType::I16 => Product::<i16, i32>::with(()),
        _ => with_type!(dtype, F in floats => Product::<F, f64>::with(())),
    };
    apply(call, &[&convert(a, dtype)?, &convert(b, dtype)?])
}

/// `|a - b|` for two values of one type, in a type where it does not saturate. `in_f64` spares `F32` the rounding.
pub(super) fn distance(a: &Value, b: &Value, in_f64: bool) -> Result<Value> {
    let dtype = computed_as(a.dtype);
    let call = match dtype {
        DType::U8 | DType::I8 => with_type!(dtype, T in [u8, i8] => Distance::<T, u8>::with(())),
        DType::U16 | DType::I16 => with_type!(dtype, T in [u16, i16] => Distance::<T, u16>::with(())),
        DType::U32 | DType::I32 => with_type!(dtype, T in [u32, i32] => Distance::<T, u32>::with(())),
        DType::I64 => LongDistance::with(()),
        DType::F32 if in_f64 => Distance::<f32, f64>::with(()),
        _ => with_type!(dtype, F in floats => Distance::<F, F>::with(())),
    };
    apply(call, &[&convert(a, dtype)?, &convert(b, dtype)?])
}

formula! {
    /// The difference wraps to its unsigned value, which is read in two halves.
    LongDistance[] "distance" cost 12 |[a, b]: [i64; 2], (): ()| -> f64 {
        let bits = a.max(b) - a.min(b);
        ((bits >> 32) & 0xffff_ffff).cast::<f64>().fma(4_294_967_296.0, (bits & 0xffff_ffff).cast::<f64>())
    }
}

/// Whether a formula gives `|a - b|` of two `U8`.
pub(crate) fn is_byte_distance(call: &Call) -> bool {
    [TypeId::of::<Distance<u8, u8>>(), TypeId::of::<super::arithmetic::AbsDiff<u8>>()].contains(&call.kernel.id)
}
