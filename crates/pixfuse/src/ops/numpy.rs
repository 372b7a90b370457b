//! NumPy's element-wise functions, with its result types, wrap-around and broadcasting.
//!
//! ```
//! use pixfuse::Image;
//! use pixfuse::numpy::{Number, Term, Ufunc, apply};
//!
//! let image = Image::from_slice(&[10u8, 200], (1, 2))?;
//! let sum = apply(Ufunc::Add, &[Term::Array(image), Term::Number(Number::Integer(100), None)])?;
//! assert_eq!(sum.to_vec::<u8>()?, [110, 44]); // where `Image::add` saturates
//! # Ok::<(), pixfuse::Error>(())
//! ```

use super::build::{self, Value, computed_as};
use super::convert::{cast, convert};
use super::logic::{bits, test};
use crate::dtype::with_type;
use crate::error::{Result, ensure, invalid, unsupported};
use crate::formula::{Formula, formula};
use crate::graph::{Inputs, Node, Op};
use crate::lanes::{Float, Lane, Lanes, V};
use crate::shape::Dims;
use crate::{Bitwise, Comparison, DType, Image};
use smallvec::SmallVec;

/// A function of NumPy's, under its name there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Ufunc {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    Power,
    Minimum,
    Maximum,
    And,
    Or,
    Xor,
    LeftShift,
    RightShift,
    LogicalAnd,
    LogicalOr,
    LogicalXor,
    Compare(Comparison),
    LogicalNot,
    Negative,
    Absolute,
    Invert,
    Square,
    Sqrt,
    Rint,
    Floor,
    Ceil,
    Exp,
    Log,
    IsNan,
    /// Of a condition, the values where it holds, and those where it does not.
    Where,
    /// Of the values, their lower limit and their upper limit.
    Clip,
}

/// A number, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Number {
    Integer(i64),
    Float(f64),
}

/// An operand of [`apply`].
#[derive(Clone, Debug)]
pub enum Term<'a> {
    /// An array with the axes of [`Image::extents`].
    Array(Image<'a>),
    /// A NumPy scalar of the given type, or with `None` a Python number, which adapts to the other operands.
    Number(Number, Option<DType>),
}

type Extents = SmallVec<[usize; 4]>;

formula! {
    pub(super) Add[T: Lane] "numpy.add" cost 1 |[a, b]: [T; 2], (): ()| -> T { a + b }
    pub(super) Subtract[T: Lane] "numpy.subtract" cost 1 |[a, b]: [T; 2], (): ()| -> T { a - b }
    pub(super) Multiply[T: Lane] "numpy.multiply" cost 2 |[a, b]: [T; 2], (): ()| -> T { a * b }
    pub(super) Divide[F: Float] "numpy.divide" cost 8 |[a, b]: [F; 2], (): ()| -> F { a / b }
    pub(super) Minimum[T: Lane] "numpy.minimum" cost 1 |[a, b]: [T; 2], (): ()| -> T { a.is_nan().select(a, a.min(b)) }
    pub(super) Maximum[T: Lane] "numpy.maximum" cost 1 |[a, b]: [T; 2], (): ()| -> T { a.is_nan().select(a, a.max(b)) }
    pub(super) Negative[T: Lane] "numpy.negative" cost 1 |x: T, (): ()| -> T { -x }
    pub(super) Absolute[T: Lane] "numpy.absolute" cost 1 |x: T, (): ()| -> T { if T::IS_SIGNED { x.abs() } else { x } }
    pub(super) Rint[F: Float] "numpy.rint" cost 1 |x: F, (): ()| -> F { x.rint() }
    Floor[F: Float] "numpy.floor" cost 1 |x: F, (): ()| -> F { x.floor() }
    Ceil[F: Float] "numpy.ceil" cost 1 |x: F, (): ()| -> F { -(-x).floor() }

    LeftShift[T: Lane] "numpy.left_shift" cost 3 |[a, count]: [T; 2], (): ()| -> T {
        let inside = count.clamp(T::ZERO, last_bit::<T>());
        inside.eq(count).select(a << inside, T::ZERO)
    }

    RightShift[T: Lane] "numpy.right_shift" cost 3 |[a, count]: [T; 2], (): ()| -> T {
        let inside = count.clamp(T::ZERO, last_bit::<T>());
        inside.eq(count).select(a >> inside, a.lt(T::ZERO).select::<T>(T::from_i64(-1), T::ZERO))
    }

    /// The floored quotient, or with `REST` the remainder. Dividing by 0 gives 0.
    WholeDivision[T: Lane; REST: bool] "numpy.divmod" cost 19 |[a, b]: [T; 2], (): ()| -> T {
        let negates = b.lt(T::ZERO) & b.eq(T::from_i64(-1));
        let divisor = (b.eq(T::ZERO) | negates).select::<T>(T::ONE, b);
        let quotient = a / divisor;
        let rest = a - quotient * divisor;
        let overshot = rest.ne(T::ZERO) & (rest.lt(T::ZERO) ^ divisor.lt(T::ZERO));
        match REST {
            true => overshot.select(rest + divisor, rest),
            false => b.eq(T::ZERO).select(T::ZERO, negates.select::<T>(-a, overshot.select::<T>(quotient - T::ONE, quotient))),
        }
    }

    /// As [`WholeDivision`], step by step as NumPy's `npy_divmod` rounds.
    FloatDivision[F: Float; REST: bool] "numpy.divmod" cost 19 |[a, b]: [F; 2], (): ()| -> F {
        let rest = a % b;
        let overshot = rest.ne(F::ZERO) & (rest.lt(F::ZERO) ^ b.lt(F::ZERO));
        if REST {
            return rest.eq(F::ZERO).select(zero_signed_as(b), overshot.select::<F>(rest + b, rest));
        }
        let near = (a - rest) / b - overshot.select::<F>(F::ONE, F::ZERO);
        let whole = near.floor() + (near - near.floor()).gt(F::of(0.5)).select::<F>(F::ONE, F::ZERO);
        b.eq(F::ZERO).select(a / b, near.eq(F::ZERO).select::<F>(zero_signed_as(a / b), whole))
    }

    /// The maths library takes no negative base, so the sign is worked out here.
    Power[] "numpy.power" cost 19 |[base, exponent]: [f64; 2], (): ()| -> f64 {
        let (size, half) = (base.abs().pow(exponent), exponent * 0.5);
        let is_whole = exponent.floor().eq(exponent);
        let signed = (is_whole & half.floor().ne(half) & base.to_bits().lt(0)).select::<f64>(-size, size);
        (base.lt(0.0) & base.gt(f64::NEG_INFINITY) & !is_whole).select(f64::NAN, signed)
    }
}

fn last_bit<T: Lane>() -> T {
    T::from_i64(8 * size_of::<T>() as i64 - 1)
}

#[inline(always)]
fn zero_signed_as<L: Lanes, F: Float>(x: V<L, F>) -> V<L, F> {
    (x.to_bits() & <F::Bits as Lane>::MIN).reinterpret()
}

impl Term<'_> {
    fn dtype(&self) -> Option<DType> {
        match self {
            Term::Array(image) => Some(image.dtype()),
            Term::Number(_, dtype) => *dtype,
        }
    }

    fn number(&self) -> Option<f64> {
        match *self {
            Term::Array(_) => None,
            Term::Number(Number::Integer(value), _) => Some(value as f64),
            Term::Number(Number::Float(value), _) => Some(value),
        }
    }

    /// Where a Python integer lies relative to the range of `dtype`.
    fn beside_range(&self, dtype: DType) -> std::cmp::Ordering {
        match (self, dtype.integer_range()) {
            (&Term::Number(Number::Integer(value), None), Some((min, max))) => value.cmp(&value.clamp(min, max)),
            _ => std::cmp::Ordering::Equal,
        }
    }

    /// The operand as `dtype`, repeated to the result's size.
    fn value(&self, dtype: DType, extents: &[usize], dims: Dims) -> Result<Value> {
        match *self {
            Term::Array(ref image) if image.extents().eq(extents.iter().copied()) => cast(&image.value()?, dtype),
            Term::Array(ref image) => image.cast(dtype)?.broadcast_to(extents)?.value(),
            Term::Number(Number::Float(value), _) => build::constant(dims, dtype, value.into()),
            Term::Number(Number::Integer(value), _) => {
                Node::record(Op::Constant([dtype.bits_of_integer(value); 4]), Inputs::new(), dims, dtype)
            }
        }
    }
}

/// The common type by NumPy 2's rules: a Python number only counts if it is of a higher kind than all the rest.
fn promoted(terms: &[Term]) -> DType {
    // Pair by pair, i8 and u16 would make i32, and with f16 f64, though f32 holds all three.
    let holds_all = |wide: &DType| terms.iter().filter_map(Term::dtype).all(|dtype| wide.holds(dtype));
    let typed = DType::ALL.into_iter().find(holds_all).unwrap_or(DType::F64);
    terms.iter().fold(typed, |so_far, term| match term {
        Term::Number(Number::Float(_), None) if !so_far.is_float() => DType::F64,
        Term::Number(Number::Integer(_), None) if so_far == DType::Bool => DType::I64,
        _ => so_far,
    })
}

/// The type that the operands are converted to.
fn operand_type(ufunc: Ufunc, terms: &[Term]) -> Result<DType> {
    use Ufunc::*;
    let count = match ufunc {
        Where | Clip => 3,
        LogicalNot | Negative | Absolute | Invert | Square | Sqrt | Rint | Floor | Ceil | Exp | Log | IsNan => 1,
        _ => 2,
    };
    ensure!(terms.len() == count, "{ufunc:?} takes {count} operands, not {}", terms.len());
    let counted = &terms[usize::from(ufunc == Where)..];
    let common = promoted(counted);
    let overflows = |dtype: DType| counted.iter().any(|term| term.beside_range(dtype).is_ne());
    let dtype = match (ufunc, common) {
        (Subtract | Negative, DType::Bool) => return Err(invalid!("{ufunc:?} does not take booleans")),
        (And | Or | Xor | LeftShift | RightShift | Invert, _) if common.is_float() => {
            return Err(invalid!("{ufunc:?} takes integers, not {common}"));
        }
        (LogicalAnd | LogicalOr | LogicalXor | LogicalNot, _) => return Ok(DType::Bool),
        (FloorDivide | Remainder | Power | LeftShift | RightShift | Square, DType::Bool) => DType::I8,
        (Divide, _) if !common.is_float() => DType::F64,
        (Sqrt | Rint | Exp | Log, _) => common.promote(DType::F16),
        (Compare(_), _) if overflows(common) => DType::I64,
        // Limits past the far end of the range change nothing, and saturate.
        (Clip, _) if terms[0].dtype() == Some(common) => {
            let misses = terms[1].beside_range(common).is_gt() || terms[2].beside_range(common).is_lt();
            ensure!(!misses, "Clip: the limits lie outside {common}");
            return Ok(common);
        }
        _ => common,
    };
    ensure!(!overflows(dtype), "{ufunc:?}: a Python integer is out of bounds for {dtype}");
    if ufunc == Power && !dtype.is_float() && !matches!(terms[1], Term::Number(Number::Integer(0..), _)) {
        return Err(unsupported!("Power: the exponent of an integer must be one number, and not negative"));
    }
    Ok(dtype)
}

/// The extents that the operands broadcast to, with their last axes aligned.
fn common_extents(terms: &[Term]) -> Result<Extents> {
    let mut common = Extents::new();
    for term in terms {
        let Term::Array(image) = term else { continue };
        common.insert_many(0, std::iter::repeat_n(1, image.rank().saturating_sub(common.len())));
        let skipped = common.len() - image.rank();
        for (so_far, extent) in common[skipped..].iter_mut().zip(image.extents()) {
            ensure!(*so_far == extent || *so_far == 1 || extent == 1, "axes of {so_far} and {extent} do not broadcast");
            *so_far = if extent == 1 { *so_far } else { extent };
        }
    }
    Ok(common)
}

/// Fails where [`apply`] would for these types and shapes, whatever their devices.
pub fn check(ufunc: Ufunc, terms: &[Term]) -> Result<()> {
    operand_type(ufunc, terms).and(common_extents(terms)).map(drop)
}

/// Whether [`apply`] gives NumPy's very bits. Exponentials, logarithms and most float powers may differ in the last.
pub fn is_exact(ufunc: Ufunc, terms: &[Term]) -> bool {
    match (ufunc, terms) {
        (Ufunc::Exp | Ufunc::Log, _) => false,
        (Ufunc::Power, [_, exponent]) if promoted(terms).is_float() => {
            exponent.number().is_some_and(|exponent| [-1.0, 0.0, 0.5, 1.0, 2.0].contains(&exponent))
        }
        _ => true,
    }
}

fn multiply(a: &Value, b: &Value) -> Result<Value> {
    build::apply(with_type!(a.dtype, T => Multiply::<T>::with(())), &[a, b])
}

fn power(base: &Value, exponent: &Value, known: &Term) -> Result<Value> {
    let one = || build::constant_like(base, 1.0);
    let whole = match (known, known.number()) {
        (&Term::Number(Number::Integer(whole @ 0..), _), _) if !base.dtype.is_float() => whole,
        (_, Some(whole @ (0.0 | 1.0 | 2.0))) => whole as i64,
        (_, Some(0.5)) => return Image::of(base.clone(), 0).sqrt()?.value(),
        (_, Some(-1.0)) => {
            return build::apply(with_type!(base.dtype, F in floats => Divide::<F>::with(())), &[&one()?, base]);
        }
        _ => return build::apply(Power::with(()), &[&convert(base, DType::F64)?, &convert(exponent, DType::F64)?]),
    };
    let Some(top_bit) = whole.checked_ilog2() else { return one()?.alias_on(base.device) };
    (0..top_bit).rev().try_fold(base.clone(), |so_far, bit| {
        let square = multiply(&so_far, &so_far)?;
        if whole >> bit & 1 == 1 { multiply(&square, base) } else { Ok(square) }
    })
}

/// `values` have one type that formulas are compiled for.
fn calculate(ufunc: Ufunc, values: &[Value]) -> Result<Value> {
    let (first, last, dtype) = (&values[0], &values[values.len() - 1], values[0].dtype);
    let image = || Image::of(first.clone(), 0);
    let call = match ufunc {
        Ufunc::Add => with_type!(dtype, T => Add::<T>::with(())),
        Ufunc::Subtract => with_type!(dtype, T => Subtract::<T>::with(())),
        Ufunc::Multiply | Ufunc::Square => return multiply(first, last),
        Ufunc::Divide => with_type!(dtype, F in floats => Divide::<F>::with(())),
        Ufunc::FloorDivide if dtype.is_float() => with_type!(dtype, F in floats => FloatDivision::<F, false>::with(())),
        Ufunc::Remainder if dtype.is_float() => with_type!(dtype, F in floats => FloatDivision::<F, true>::with(())),
        Ufunc::FloorDivide => with_type!(dtype, T in integers => WholeDivision::<T, false>::with(())),
        Ufunc::Remainder => with_type!(dtype, T in integers => WholeDivision::<T, true>::with(())),
        Ufunc::Minimum => with_type!(dtype, T => Minimum::<T>::with(())),
        Ufunc::Maximum => with_type!(dtype, T => Maximum::<T>::with(())),
        Ufunc::Clip => return calculate(Ufunc::Minimum, &[calculate(Ufunc::Maximum, &values[..2])?, last.clone()]),
        Ufunc::And | Ufunc::LogicalAnd => return bits(Bitwise::And, first, last),
        Ufunc::Or | Ufunc::LogicalOr => return bits(Bitwise::Or, first, last),
        Ufunc::Xor | Ufunc::LogicalXor => return bits(Bitwise::Xor, first, last),
        Ufunc::LeftShift => with_type!(dtype, T in integers => LeftShift::<T>::with(())),
        Ufunc::RightShift => with_type!(dtype, T in integers => RightShift::<T>::with(())),
        Ufunc::Compare(op) => return test(op, first, last, DType::Bool, 1),
        Ufunc::IsNan => return test(Comparison::NotEqual, first, first, DType::Bool, 1),
        Ufunc::Negative => with_type!(dtype, T => Negative::<T>::with(())),
        Ufunc::Absolute => with_type!(dtype, T => Absolute::<T>::with(())),
        Ufunc::Floor | Ufunc::Ceil if !dtype.is_float() => return Ok(first.clone()),
        Ufunc::Rint => with_type!(dtype, F in floats => Rint::<F>::with(())),
        Ufunc::Floor => with_type!(dtype, F in floats => Floor::<F>::with(())),
        Ufunc::Ceil => with_type!(dtype, F in floats => Ceil::<F>::with(())),
        Ufunc::Sqrt => return image().sqrt()?.value(),
        Ufunc::Exp => return image().exp()?.value(),
        Ufunc::Log => return image().log()?.value(),
        Ufunc::Power | Ufunc::Where | Ufunc::Invert | Ufunc::LogicalNot => unreachable!("`apply` does {ufunc:?}"),
    };
    build::apply(call, &values.iter().collect::<SmallVec<[&Value; 2]>>())
}

/// Applies a function to arrays and numbers, as NumPy 2 does.
///
/// Fails where NumPy raises an error, and for an integer to the power of an array.
pub fn apply<'a>(ufunc: Ufunc, terms: &[Term<'a>]) -> Result<Image<'a>> {
    let (dtype, extents) = (operand_type(ufunc, terms)?, common_extents(terms)?);
    let dims = Image::number(false)?.broadcast_to(&extents)?.shape().dims();
    let value = |term: &Term, dtype: DType| term.value(dtype, &extents, dims);
    let computable = |term: &Term| convert(&value(term, dtype)?, computed_as(dtype));
    let result = match (ufunc, terms) {
        (Ufunc::Where, [condition, yes, no]) => {
            build::select(&value(condition, DType::Bool)?, &value(yes, dtype)?, &value(no, dtype)?)?
        }
        (Ufunc::Invert | Ufunc::LogicalNot, [x]) => Image::of(value(x, dtype)?, 0).bitwise_not()?.value()?,
        (Ufunc::Power, [base, exponent]) => power(&computable(base)?, &computable(exponent)?, exponent)?,
        _ => calculate(ufunc, &terms.iter().map(computable).collect::<Result<SmallVec<[Value; 3]>>>()?)?,
    };
    let dtype = if matches!(ufunc, Ufunc::Compare(_) | Ufunc::IsNan) { DType::Bool } else { dtype };
    Image::of(convert(&result, dtype)?, 0).with_rank(extents.len())
}
