//! Python's operators on a UMat, each of which is a NumPy function.
// PyO3 expands reflected operators to unsafe calls, which count as ours when the names come from a macro.
#![allow(unsafe_op_in_unsafe_fn)]

use super::UMat;
use super::ufunc::operator;
use crate::call::{Arg, Object, OptionalArg};
use pyo3::basic::CompareOp;
use pyo3::prelude::*;

macro_rules! binary_operators {
    ($($plain:ident $reflected:ident $in_place:ident $name:literal;)*) => {
        #[pymethods]
        impl UMat {$(
            fn $plain(this: &Bound<'_, Self>, other: Arg) -> PyResult<Object> {
                operator($name, &[this, other], None)
            }

            fn $reflected(this: &Bound<'_, Self>, other: Arg) -> PyResult<Object> {
                operator($name, &[other, this], None)
            }

            fn $in_place(this: &Bound<'_, Self>, other: Arg) -> PyResult<()> {
                operator($name, &[this, other], Some(this)).map(drop)
            }
        )*}
    };
}

binary_operators! {
    __add__ __radd__ __iadd__ "add";
    __sub__ __rsub__ __isub__ "subtract";
    __mul__ __rmul__ __imul__ "multiply";
    __truediv__ __rtruediv__ __itruediv__ "divide";
    __floordiv__ __rfloordiv__ __ifloordiv__ "floor_divide";
    __mod__ __rmod__ __imod__ "remainder";
    __and__ __rand__ __iand__ "bitwise_and";
    __or__ __ror__ __ior__ "bitwise_or";
    __xor__ __rxor__ __ixor__ "bitwise_xor";
    __lshift__ __rlshift__ __ilshift__ "left_shift";
    __rshift__ __rrshift__ __irshift__ "right_shift";
    __matmul__ __rmatmul__ __imatmul__ "matmul";
}

#[pymethods]
impl UMat {
    fn __pow__(this: &Bound<'_, Self>, other: Arg, _modulus: OptionalArg) -> PyResult<Object> {
        // NumPy's operator squares where its function would promote, which shows on booleans.
        match other.is_exact_instance_of::<pyo3::types::PyInt>() && other.eq(2)? {
            true => operator("square", &[this], None),
            false => operator("power", &[this, other], None),
        }
    }

    fn __rpow__(this: &Bound<'_, Self>, other: Arg, _modulus: OptionalArg) -> PyResult<Object> {
        operator("power", &[other, this], None)
    }

    fn __ipow__(this: &Bound<'_, Self>, other: Arg, _modulus: OptionalArg) -> PyResult<()> {
        operator("power", &[this, other], Some(this)).map(drop)
    }

    fn __divmod__(this: &Bound<'_, Self>, other: Arg) -> PyResult<(Object, Object)> {
        Ok((operator("floor_divide", &[this, other], None)?, operator("remainder", &[this, other], None)?))
    }

    fn __rdivmod__(this: &Bound<'_, Self>, other: Arg) -> PyResult<(Object, Object)> {
        Ok((operator("floor_divide", &[other, this], None)?, operator("remainder", &[other, this], None)?))
    }

    fn __richcmp__(this: &Bound<'_, Self>, other: Arg, op: CompareOp) -> PyResult<Object> {
        let name = match op {
            CompareOp::Lt => "less",
            CompareOp::Le => "less_equal",
            CompareOp::Eq => "equal",
            CompareOp::Ne => "not_equal",
            CompareOp::Gt => "greater",
            CompareOp::Ge => "greater_equal",
        };
        operator(name, &[this, other], None)
    }

    fn __neg__(this: &Bound<'_, Self>) -> PyResult<Object> {
        operator("negative", &[this], None)
    }

    fn __pos__(this: &Bound<'_, Self>) -> PyResult<Object> {
        UMat::copy(this, "C")
    }

    fn __abs__(this: &Bound<'_, Self>) -> PyResult<Object> {
        operator("absolute", &[this], None)
    }

    fn __invert__(this: &Bound<'_, Self>) -> PyResult<Object> {
        operator("invert", &[this], None)
    }

    fn __bool__(this: &Bound<'_, Self>) -> PyResult<bool> {
        UMat::get(this)?.is_truthy(this.py())
    }

    fn __int__(this: &Bound<'_, Self>) -> PyResult<Object> {
        UMat::get(this)?.call_method0(this.py(), "__int__")
    }

    fn __float__(this: &Bound<'_, Self>) -> PyResult<Object> {
        UMat::get(this)?.call_method0(this.py(), "__float__")
    }
}
