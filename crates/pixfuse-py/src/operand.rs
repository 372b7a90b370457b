//! cv2's rules for telling a scalar from an image.

use crate::array::{Array, Extents, shape_of};
use crate::call::{Arg, Call, Input, OptionalArg};
use crate::error::{Result, refuse};
use crate::umat::UMat;
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pixfuse::{Operand, Scalar};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

/// An image or a scalar.
pub enum Term {
    Image(Input),
    Scalar(Scalar),
}

impl<'s> From<&'s Term> for Operand<'s, 'static> {
    fn from(term: &'s Term) -> Self {
        match term {
            Term::Image(image) => Operand::Image(image),
            Term::Scalar(scalar) => Operand::Scalar(*scalar),
        }
    }
}

/// The families of functions that read short scalars differently.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    /// `(v,)` is for the first channel alone.
    Arithmetic,
    /// `(v,)` is for every channel.
    Logic,
    /// As `Logic`, and a short row or column is a scalar even if it could be repeated to fit the image.
    Bounds,
}

/// The extents of an array or a UMat, unless it has no axes.
fn extents(object: Arg) -> Option<Extents> {
    let extents: Extents = match object.cast::<PyUntypedArray>() {
        Ok(array) => array.shape().into(),
        Err(_) => object.cast_exact::<UMat>().ok()?.get().handle().image.extents().collect(),
    };
    Some(extents).filter(|extents| !extents.is_empty())
}

fn is_scalar_beside(own: &[usize], other: &[usize], family: Family) -> bool {
    let image = shape_of(other);
    image.elements() > 4
        && match *own {
            [1..=4] => true,
            [1, 1] => family == Family::Bounds,
            [1, cols @ 2..=4] => family == Family::Bounds || cols != image.cols,
            [rows @ 2..=4, 1] => family == Family::Bounds || rows != image.rows,
            _ => false,
        }
}

impl Call<'_> {
    /// A number, or up to four in a tuple, list or array.
    pub fn scalar(&mut self, object: Arg, family: Family) -> Result<Scalar> {
        let values: smallvec::SmallVec<[f64; 4]> = if let Ok(tuple) = object.cast::<PyTuple>() {
            tuple.iter().map(|item| item.extract()).collect::<PyResult<_>>()?
        } else if let Ok(list) = object.cast::<PyList>() {
            list.iter().map(|item| item.extract()).collect::<PyResult<_>>()?
        } else if object.is_instance_of::<pyo3::types::PyFloat>() || extents(object).is_none() {
            return match object.is_none() {
                true => Array::to_read(object).map(|_| unreachable!("None is no array")),
                false => Ok(Scalar::All(object.extract()?)),
            };
        } else {
            self.values(object)?.1.into()
        };
        Ok(match *values {
            [value] if family != Family::Arithmetic => Scalar::All(value),
            _ if values.len() > 4 => refuse!("a scalar has at most 4 values, not {}", values.len()),
            _ => Scalar::PerChannel(std::array::from_fn(|channel| values.get(channel).copied().unwrap_or(0.0))),
        })
    }

    /// A colour such as a border's, by default black.
    pub fn colour(&mut self, object: OptionalArg) -> Result<[f64; 4]> {
        Ok(match object.map(|object| self.scalar(object, Family::Arithmetic)).transpose()? {
            None => [0.0; 4],
            Some(Scalar::All(value)) => [value; 4],
            Some(Scalar::PerChannel(values)) => values,
        })
    }

    /// `object` as an operand of a function that also gets `other`.
    #[inline]
    pub fn term(&mut self, object: Arg, other: Arg, family: Family) -> Result<Term> {
        if let Some(array) = Array::of(object).filter(|array| array.view.elements() > 4) {
            return self.read_array(array).map(Term::Image);
        }
        let is_scalar = extents(object).is_none_or(|own| {
            shape_of(&own).elements() <= 4 && extents(other).is_some_and(|other| is_scalar_beside(&own, &other, family))
        });
        if is_scalar { self.scalar(object, family).map(Term::Scalar) } else { self.image(object).map(Term::Image) }
    }

    /// The two operands of a function.
    #[inline]
    pub fn terms(&mut self, a: Arg, b: Arg, family: Family) -> Result<(Term, Term)> {
        Ok((self.term(a, b, family)?, self.term(b, a, family)?))
    }
}
