//! Saturating arithmetic on two images, or an image and a scalar, with OpenCV's rules for types.

use super::build::{self, Value, apply, computed_as, frame, work_type};
use super::convert::convert;
use crate::dtype::with_type;
use crate::error::Result;
use crate::formula::{Call, Formula, formula};
use crate::lanes::{Float, Lane, V};
use crate::shape::CHANNELS;
use crate::{DType, Image, Operand, Scalar};

/// An operation on two operands `a` and `b`. Integer results are rounded to nearest, ties to even, and saturated.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Arithmetic {
    Add,
    Subtract,
    /// `|a - b|`
    AbsDiff,
    /// If one operand is NaN, the other.
    Min,
    /// If one operand is NaN, the other.
    Max,
    /// `(a * scale) * b`. Exact for integers when `scale` is 1.
    Multiply {
        scale: f64,
    },
    /// `(a * scale) / b`. Dividing an integer image by 0 gives 0.
    Divide {
        scale: f64,
    },
    /// `a * alpha + (b * beta + gamma)`, with each multiplication and addition rounded as one.
    Weighted {
        alpha: f64,
        beta: f64,
        gamma: f64,
    },
}

formula! {
    pub(super) Add[T: Lane] "add" cost 1 |[a, b]: [T; 2], (): ()| -> T {
        a.saturating_add(b)
    }

    pub(super) Subtract[T: Lane] "subtract" cost 1 |[a, b]: [T; 2], (): ()| -> T {
        a.saturating_sub(b)
    }

    pub(super) AbsDiff[T: Lane] "absdiff" cost 1 |[a, b]: [T; 2], (): ()| -> T {
        match (T::IS_FLOAT, T::IS_SIGNED) {
            (true, _) => (a - b).abs(),
            (false, true) => a.max(b).saturating_sub(a.min(b)),
            (false, false) => a.max(b) - a.min(b),
        }
    }

    pub(super) Min[T: Lane] "min" cost 1 |[a, b]: [T; 2], (): ()| -> T {
        b.is_nan().select(a, a.min(b))
    }

    pub(super) Max[T: Lane] "max" cost 1 |[a, b]: [T; 2], (): ()| -> T {
        b.is_nan().select(a, a.max(b))
    }

    /// `W` holds every product of two `T`.
    NarrowProduct[T: Lane, W: Lane] "multiply" cost 2 |[a, b]: [T; 2], (): ()| -> T {
        (a.cast::<W>() * b.cast::<W>()).saturate()
    }

    /// A product that wrapped is far from its float estimate.
    WideProduct[T: Lane] "multiply" cost 10 |[a, b]: [T; 2], (): ()| -> T {
        let (product, estimate) = (a * b, a.cast::<f32>() * b.cast::<f32>());
        let wrapped = (product.cast::<f32>() - estimate).abs().gt(T::MAX.to_word() as f32 / 4.0);
        wrapped.select(estimate.lt(0.0).select::<T>(T::MIN, T::MAX), product)
    }

    pub(super) Multiply[T: Lane] "multiply" cost 8 |[a, b]: [T; 2], scale: T::Work| -> T {
        (a.work() * scale * b.work()).saturate()
    }

    /// With `guard` 0, a divisor of zero gives zero; with NaN nothing does.
    pub(super) Divide[T: Lane] "divide" cost 14 |[a, b]: [T; 2], [scale, guard]: [T::Work; 2]| -> T {
        b.work().eq(guard).select::<T::Work>(V::<L, T::Work>::of(0.0), a.work() * scale / b.work()).saturate()
    }

    pub(super) Weighted[T: Lane] "add_weighted" cost 10 |[a, b]: [T; 2], [alpha, beta, gamma]: [T::Work; 3]| -> T {
        a.work().fma(alpha, b.work().fma(beta, gamma)).saturate()
    }
}

impl Arithmetic {
    fn name(self) -> &'static str {
        self.call(DType::F32, false).kernel.name
    }

    fn call(self, dtype: DType, integer_inputs: bool) -> Call {
        match (self, dtype) {
            (Arithmetic::Multiply { scale: 1.0 }, DType::U8) => NarrowProduct::<u8, u16>::with(()),
            (Arithmetic::Multiply { scale: 1.0 }, DType::I8) => NarrowProduct::<i8, i16>::with(()),
            (Arithmetic::Multiply { scale: 1.0 }, DType::U16) => NarrowProduct::<u16, u32>::with(()),
            (Arithmetic::Multiply { scale: 1.0 }, DType::I16) => NarrowProduct::<i16, i32>::with(()),
            (Arithmetic::Multiply { scale: 1.0 }, DType::U32 | DType::I32 | DType::I64) => {
                with_type!(dtype, T in [u32, i32, i64] => WideProduct::<T>::with(()))
            }
            _ => with_type!(dtype, T => match self {
                Arithmetic::Add => Add::<T>::with(()),
                Arithmetic::Subtract => Subtract::<T>::with(()),
                Arithmetic::AbsDiff => AbsDiff::<T>::with(()),
                Arithmetic::Min => Min::<T>::with(()),
                Arithmetic::Max => Max::<T>::with(()),
                Arithmetic::Multiply { scale } => Multiply::<T>::with(Float::of(scale)),
                Arithmetic::Divide { scale } => Divide::<T>::with([scale, if integer_inputs { 0.0 } else { f64::NAN }].map(Float::of)),
                Arithmetic::Weighted { alpha, beta, gamma } => Weighted::<T>::with([alpha, beta, gamma].map(Float::of)),
            }),
        }
    }

    /// Whether integer operands give an exact integer, which only has to be saturated.
    fn is_exact(self) -> bool {
        !matches!(self, Arithmetic::Divide { .. } | Arithmetic::Weighted { .. })
            && !matches!(self, Arithmetic::Multiply { scale } if scale != 1.0)
    }

    /// The scalar to use with an image of type `image` and a result of type `result`, and a type that holds it.
    fn fit_scalar(self, scalar: Scalar, channels: usize, image: DType, result: DType) -> (Scalar, DType) {
        let shifts = matches!(self, Arithmetic::Add | Arithmetic::Subtract | Arithmetic::AbsDiff);
        if image.is_float() || result.is_float() {
            return (scalar, work_type([image, result]));
        }
        if matches!(self, Arithmetic::Min | Arithmetic::Max) {
            let ignored = if self == Arithmetic::Min { f64::INFINITY } else { f64::NEG_INFINITY };
            return (scalar.map(|value| if value.is_nan() { ignored } else { value }), result);
        }
        // Adding a whole number commutes with rounding, so only an exact half has to stay a fraction.
        let scalar = scalar.map(|value| if shifts && value.fract().abs() != 0.5 { value.round() } else { value });
        let values = scalar.values(channels);
        let holds = |dtype: &DType| {
            let (min, max) = dtype.integer_range().expect("the candidates are integer types");
            values.iter().all(|value| value.fract() == 0.0 && (min as f64..=max as f64).contains(value))
        };
        let whole = [computed_as(image), DType::I16, DType::I32, DType::I64]
            .into_iter()
            .find(holds)
            .filter(|_| self.is_exact());
        (scalar, whole.unwrap_or(if shifts { work_type([image, result]) } else { DType::F64 }))
    }
}

/// Applies `op` to two operands, of which at least one is an image.
///
/// The result has type `dtype`. By default that is the first image's, or for `Min` and `Max` one that holds both.
/// The work is done wide enough for it: `u8 - u8` keeps its sign in `I16`. Scalars are not rounded first. Axes of
/// extent 1 are repeated to fit the other operand.
///
/// ```
/// # use pixfuse::{Arithmetic, DType, Image, arithmetic};
/// let image = Image::from_slice(&[10u8, 200], (1, 2))?;
/// assert_eq!(arithmetic(Arithmetic::Subtract, 100.0, &image, None)?.to_vec::<u8>()?, [90, 0]);
/// assert_eq!(arithmetic(Arithmetic::Subtract, 100.0, &image, Some(DType::I16))?.to_vec::<i16>()?, [90, -100]);
/// # Ok::<(), pixfuse::Error>(())
/// ```
pub fn arithmetic<'s, 'a: 's>(
    op: Arithmetic,
    a: impl Into<Operand<'s, 'a>>,
    b: impl Into<Operand<'s, 'a>>,
    dtype: Option<DType>,
) -> Result<Image<'a>> {
    combine(op, [a.into(), b.into()], dtype)
}

fn combine<'a>(op: Arithmetic, operands: [Operand<'_, 'a>; 2], dtype: Option<DType>) -> Result<Image<'a>> {
    let (dims, rank, first) = frame(op.name(), &operands)?;
    let images = operands.iter().filter_map(|operand| operand.image()).map(Image::dtype);
    let result = dtype.unwrap_or_else(|| match op {
        Arithmetic::Min | Arithmetic::Max => images.clone().fold(first.dtype(), DType::promote),
        _ => first.dtype(),
    });
    let typed = operands.map(|operand| match operand {
        Operand::Image(image) => (operand, image.dtype()),
        Operand::Scalar(scalar) => {
            let (scalar, dtype) = op.fit_scalar(scalar, dims[CHANNELS], first.dtype(), result);
            (scalar.into(), dtype)
        }
    });
    let all = [typed[0].1, typed[1].1, result].map(computed_as);
    let work = match all {
        [a, b, c] if a == b && b == c => a,
        // Saturating in a type that holds the result's range loses nothing.
        _ if op.is_exact() && !all.iter().any(|dtype| dtype.is_float()) => all[0].promote(all[1]).promote(all[2]),
        _ => work_type(all),
    };
    let [a, b] = typed.map(|(operand, _)| build::operand(operand, dims, work));
    let value = apply(op.call(work, images.clone().all(|dtype| !dtype.is_float())), &[&a?, &b?])?;
    Ok(Image::of(convert(&value, result)?, rank))
}

/// Applies `op` to two values of one type.
pub(crate) fn binary(op: Arithmetic, a: &Value, b: &Value) -> Result<Value> {
    apply(op.call(a.dtype, !a.dtype.is_float()), &[a, b])
}

macro_rules! methods {
    ($($(#[$doc:meta])* $name:ident $op:expr;)*) => {$(
        $(#[$doc])*
        ///
        /// See [`arithmetic`] for types, scalars and broadcasting.
        pub fn $name<'s>(&'s self, other: impl Into<Operand<'s, 'a>>) -> Result<Image<'a>> {
            combine($op, [self.into(), other.into()], None)
        }
    )*};
}

impl<'a> Image<'a> {
    methods! {
        /// The saturated sum: `200 + 100` is `255` in `U8`. OpenCV's `add`.
        add Arithmetic::Add;
        /// The saturated difference. OpenCV's `subtract`.
        subtract Arithmetic::Subtract;
        /// The saturated absolute difference. OpenCV's `absdiff`.
        absdiff Arithmetic::AbsDiff;
        /// The saturated product. OpenCV's `multiply`.
        multiply Arithmetic::Multiply { scale: 1.0 };
        /// The rounded quotient; 0 where an integer image is divided by 0. OpenCV's `divide`.
        divide Arithmetic::Divide { scale: 1.0 };
        /// The smaller of each pair; beside a NaN, the number. OpenCV's `min`.
        min Arithmetic::Min;
        /// The larger of each pair; beside a NaN, the number. OpenCV's `max`.
        max Arithmetic::Max;
    }

    /// `self * alpha + other * beta + gamma`, in f32 or, for wide types, f64: OpenCV's `addWeighted`.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// let (a, b) = (Image::from_slice(&[100u8, 255], (1, 2))?, Image::from_slice(&[200u8, 255], (1, 2))?);
    /// assert_eq!(a.add_weighted(0.7, &b, 0.3, 1.0)?.to_vec::<u8>()?, [131, 255]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn add_weighted(&self, alpha: f64, other: &Image<'a>, beta: f64, gamma: f64) -> Result<Image<'a>> {
        combine(Arithmetic::Weighted { alpha, beta, gamma }, [self.into(), other.into()], None)
    }

    /// `self * alpha + other`: OpenCV's `scaleAdd`.
    pub fn scale_add(&self, alpha: f64, other: &Image<'a>) -> Result<Image<'a>> {
        // Adding -0 changes nothing, not even a zero's sign.
        self.add_weighted(alpha, other, 1.0, -0.0)
    }

    /// `scale / x` with the given result type, or the image's own; 0 where an integer is 0. OpenCV's `divide(scale, x)`.
    pub fn reciprocal(&self, scale: f64, dtype: Option<DType>) -> Result<Image<'a>> {
        let ones = Image::filled(self.shape(), self.dtype(), 1.0)?;
        combine(Arithmetic::Divide { scale }, [(&ones).into(), self.into()], dtype)?.with_rank(self.rank())
    }
}
