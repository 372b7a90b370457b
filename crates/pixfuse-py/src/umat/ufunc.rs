//! NumPy's operators and universal functions on UMats.
//!
//! Whatever the library cannot do goes to NumPy itself, which gives the result, or raises the error, that it would for
//! arrays.

use super::{UMat, index};
use crate::array::{Array, dtype_of, is_numpy_scalar};
use crate::call::{Arg, Call, Input, Object, OptionalArg, Parameter};
use crate::error::Result;
use pixfuse::numpy::{self, Number, Term, Ufunc};
use pixfuse::{Comparison, DType, raw};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyTuple};
use smallvec::SmallVec;

/// The function that has this name in NumPy.
pub fn named(name: &str) -> Option<Ufunc> {
    use Ufunc::*;
    Some(match name {
        "add" => Add,
        "subtract" => Subtract,
        "multiply" => Multiply,
        "divide" => Divide,
        "floor_divide" => FloorDivide,
        "remainder" => Remainder,
        "power" => Power,
        "minimum" => Minimum,
        "maximum" => Maximum,
        "bitwise_and" => And,
        "bitwise_or" => Or,
        "bitwise_xor" => Xor,
        "left_shift" => LeftShift,
        "right_shift" => RightShift,
        "logical_and" => LogicalAnd,
        "logical_or" => LogicalOr,
        "logical_xor" => LogicalXor,
        "logical_not" => LogicalNot,
        "equal" => Compare(Comparison::Equal),
        "not_equal" => Compare(Comparison::NotEqual),
        "less" => Compare(Comparison::Less),
        "less_equal" => Compare(Comparison::LessOrEqual),
        "greater" => Compare(Comparison::Greater),
        "greater_equal" => Compare(Comparison::GreaterOrEqual),
        "negative" => Negative,
        "absolute" => Absolute,
        "invert" => Invert,
        "square" => Square,
        "sqrt" => Sqrt,
        "rint" => Rint,
        "floor" => Floor,
        "ceil" => Ceil,
        "exp" => Exp,
        "log" => Log,
        "isnan" => IsNan,
        "where" => Where,
        "clip" => Clip,
        _ => return None,
    })
}

fn term(call: &mut Call, object: Arg) -> Result<Option<Term<'static>>> {
    let number = |dtype: Option<DType>, is_float: bool| {
        let number = if is_float { object.extract().map(Number::Float) } else { object.extract().map(Number::Integer) };
        number.ok().map(|number| Term::Number(number, dtype))
    };
    Ok(if object.is_exact_instance_of::<UMat>() {
        Some(Term::Array(call.image(object)?))
    } else if object.is_exact_instance_of::<PyInt>() || object.is_exact_instance_of::<PyFloat>() {
        number(None, object.is_exact_instance_of::<PyFloat>())
    } else if object.is_exact_instance_of::<PyBool>() {
        number(Some(DType::Bool), false)
    } else if is_numpy_scalar(object) {
        match dtype_of(object.getattr("dtype")?.cast().map_err(PyErr::from)?) {
            Some(DType::Bool) => Some(Term::Number(Number::Integer(object.is_truthy()?.into()), Some(DType::Bool))),
            dtype => dtype.and_then(|dtype| number(Some(dtype), dtype.is_float())),
        }
    } else {
        // Subclasses, such as masked arrays, have rules of their own.
        let is_plain = object.is_exact_instance_of::<::numpy::PyUntypedArray>();
        let is_list = object.is_instance_of::<pyo3::types::PyList>() || object.is_instance_of::<PyTuple>();
        let array = match is_list {
            true => Array::of(&call.py.import("numpy")?.call_method1("asarray", (object,))?),
            false => Array::of(object).filter(|_| is_plain),
        };
        array.map(|array| call.read_array(array).map(Term::Array)).transpose()?
    })
}

fn result(call: &mut Call, ufunc: Ufunc, operands: &[Arg]) -> Result<Option<Input>> {
    let mut terms = SmallVec::<[Term; 3]>::new();
    for operand in operands {
        let Some(term) = term(call, operand)? else { return Ok(None) };
        terms.push(term);
    }
    if numpy::check(ufunc, &terms).is_err() {
        return Ok(None);
    }
    let result = numpy::apply(ufunc, &terms)?;
    // A function fused on the CPU keeps NumPy's very bits.
    let may_differ = raw::placement(&result).is_none() && !numpy::is_exact(ufunc, &terms);
    Ok((!may_differ).then_some(result))
}

/// Whether NumPy's `same_kind` rule lets an operator write `from` into `to`.
fn is_same_kind(from: DType, to: DType) -> bool {
    let kind = |dtype: DType| dtype.integer_range().map_or(3, |(min, max)| u8::from(max > 1) + u8::from(min < 0));
    kind(from) <= kind(to)
}

/// Applies `ufunc` lazily, into the UMat `out` if there is one. `None` if only NumPy can do it.
pub fn lazily(py: Python<'_>, ufunc: Ufunc, operands: &[Arg], out: OptionalArg) -> PyResult<Option<Object>> {
    Call::run(py, |call| {
        let target = match out.map(Bound::cast_exact::<UMat>).transpose() {
            Ok(target) => target,
            Err(_) => return Ok(None),
        };
        if target.is_none() && !operands.iter().any(|operand| operand.is_exact_instance_of::<UMat>()) {
            return Ok(None);
        }
        operands.iter().chain(&out).for_each(|operand| operand.announce(call));
        let Some(result) = result(call, ufunc, operands)? else { return Ok(None) };
        let Some(target) = target else { return call.new_umat(result, None).map(Some) };
        let handle = target.get().handle();
        index::check_writable(&handle.image)?;
        let (dtype, extents) = (handle.image.dtype(), handle.image.extents().collect::<Vec<_>>());
        match result.broadcast_to(&extents) {
            Ok(result) if is_same_kind(result.dtype(), dtype) => call.assign(handle, &result.cast(dtype)?)?,
            _ => return Ok(None),
        }
        Ok(Some(target.clone().into_any().unbind()))
    })
}

/// The operator that NumPy's function `name` stands behind.
pub fn operator(name: &str, operands: &[Arg], out: OptionalArg) -> PyResult<Object> {
    let py = operands[0].py();
    if let Some(ufunc) = named(name)
        && let Some(result) = lazily(py, ufunc, operands, out)?
    {
        return Ok(result);
    }
    let options = PyDict::new(py);
    if let Some(out) = out {
        options.set_item("out", out)?;
    }
    super::in_numpy(py, "operator", (name, PyTuple::new(py, operands)?, options))
}
