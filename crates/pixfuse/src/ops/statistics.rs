//! Sums over an image.

use super::build::{Value, computed_as};
use super::convert::convert;
use crate::error::Result;
use crate::formula::{ReduceKernel, Reducer};
use crate::graph::{Inputs, Node, Op};
use crate::lanes::{Lane, Lanes, V};
use crate::shape::{BATCH, CHANNELS};
use crate::{DType, Image};
use smallvec::smallvec;
use std::marker::PhantomData;

struct Sum<T, Part, Total>(PhantomData<(T, Part, Total)>);

impl<T: Lane, Part: Lane, Total: Lane> Reducer for Sum<T, Part, Total> {
    const NAME: &'static str = "sum";
    type In = T;
    type Part = Part;
    type Total = Total;
    const START: Part = Part::ZERO;

    #[inline(always)]
    fn combine<L: Lanes, N: Lane>(a: V<L, N>, b: V<L, N>) -> V<L, N> {
        a + b
    }
}

/// One total for each channel of each batch item. `kernel` takes the value's type.
pub(super) fn reduce(value: &Value, kernel: &'static ReduceKernel) -> Result<Value> {
    let dims = [value.dims[BATCH], 1, 1, value.dims[CHANNELS]];
    match value.bytes() {
        0 => Node::record_on(
            value.device,
            Op::Constant([kernel.end(&kernel.begin()); 4]),
            Inputs::new(),
            dims,
            kernel.total,
        ),
        _ => Node::record(Op::Reduce(kernel), smallvec![value.clone()], dims, kernel.total),
    }
}

/// Exact in `I64` for integers of up to 32 bits, and in `F64` for other types.
pub(super) fn sum(value: &Value) -> Result<Value> {
    let value = convert(value, computed_as(value.dtype))?;
    let kernel = match value.dtype {
        DType::U8 => Sum::<u8, i32, i64>::kernel(),
        DType::I8 => Sum::<i8, i32, i64>::kernel(),
        DType::U16 => Sum::<u16, i32, i64>::kernel(),
        DType::I16 => Sum::<i16, i32, i64>::kernel(),
        DType::U32 => Sum::<u32, i64, i64>::kernel(),
        DType::I32 => Sum::<i32, i64, i64>::kernel(),
        DType::I64 => Sum::<i64, f64, f64>::kernel(),
        DType::F32 => Sum::<f32, f64, f64>::kernel(),
        _ => Sum::<f64, f64, f64>::kernel(),
    };
    reduce(&value, kernel)
}

impl<'a> Image<'a> {
    /// The sum of each channel, as one pixel for each item of a batch: OpenCV's `sumElems`.
    ///
    /// It is exact, in `I64`, for integers of up to 32 bits, and `F64` otherwise. The result is lazy like any other,
    /// so it fuses with what feeds it and can feed later work without leaving the device.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// let image = Image::from_slice(&[200u8, 1, 200, 2], (1, 2, 2))?;
    /// assert_eq!(image.sum()?.to_vec::<i64>()?, [400, 3]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn sum(&self) -> Result<Image<'a>> {
        self.result(sum(&self.value()?)?)
    }
}
