//! The pieces that operations build their graphs from.

use super::convert::convert;
use crate::dtype::with_type;
use crate::error::{Result, ensure, invalid};
use crate::formula::{Call, Formula, formula};
use crate::graph::{Colour, Footprints, Inputs, Node, Op};
use crate::lanes::Lane;
use crate::memory::{Buffer, Stored};
use crate::shape::{Axis, CHANNELS, Dims, IndexMap, Layout, MAX_PLANES, with_extent};
use crate::{DType, Element, Image, Operand, Scalar, Shape};
use smallvec::smallvec;
use std::sync::Arc;

/// An image's pixels at one moment.
pub(crate) type Value = Arc<Node>;

/// Whether work on a value is set to run on the CPU. Operations may choose their steps by it, but not their results.
pub(crate) fn is_on_cpu(value: &Value) -> bool {
    crate::evaluate::device_for(value.device) == crate::Device::Cpu
}

/// The shape that `all` broadcast to.
pub(crate) fn common_dims(name: &str, all: impl IntoIterator<Item = Dims>) -> Result<Dims> {
    all.into_iter().try_fold([1; 4], |so_far: Dims, dims| {
        if let Some(axis) = (0..4).find(|&axis| so_far[axis] != dims[axis] && so_far[axis] != 1 && dims[axis] != 1) {
            let (a, b, what) =
                (Shape::from(so_far), Shape::from(dims), ["batch size", "rows", "columns", "channels"][axis]);
            return Err(invalid!("{name}: {a} and {b} differ in {what}; they must be equal, or 1 in one of them"));
        }
        Ok(std::array::from_fn(|axis| if so_far[axis] == 1 { dims[axis] } else { so_far[axis] }))
    })
}

pub(crate) fn broadcast(value: &Value, dims: Dims) -> Result<Value> {
    if value.dims == dims { Ok(value.clone()) } else { value.view(IndexMap::broadcast(value.dims, dims), dims) }
}

/// Applies a formula to inputs of its own types, broadcast against each other.
pub(crate) fn apply(call: Call, inputs: &[&Value]) -> Result<Value> {
    let dtype = call.kernel.dtype;
    apply_as(dtype, call, inputs)
}

/// As [`apply`], where the formula's bytes or 16-bit words stand for `Bool` or `F16`.
pub(crate) fn apply_as(dtype: DType, call: Call, inputs: &[&Value]) -> Result<Value> {
    let kernel = call.kernel;
    // Strip loops trust these types.
    assert!(
        inputs.iter().map(|input| input.dtype.lane()).eq(kernel.input_types()),
        "wrong input types for {}",
        kernel.name
    );
    assert_eq!(dtype.lane(), kernel.dtype, "wrong output type for {}", kernel.name);
    let dims = common_dims(kernel.name, inputs.iter().map(|input| input.dims))?;
    let inputs = inputs.iter().map(|input| broadcast(input, dims)).collect::<Result<Inputs>>()?;
    assert!(kernel.outputs == 1 || dims[CHANNELS] == 1, "{} takes single channels", kernel.name);
    Node::record(Op::Pointwise(call), inputs, with_extent(dims, CHANNELS, dims[CHANNELS] * kernel.outputs), dtype)
}

/// A pixel for an image of the given shape, rounded and saturated to `dtype`.
pub(crate) fn colour(dims: Dims, dtype: DType, colour: Scalar) -> Result<Colour> {
    let channels = dims[CHANNELS];
    let words = colour.values(channels).map(|value| dtype.bits_of(value));
    ensure!(
        channels <= MAX_PLANES || words == [words[0]; MAX_PLANES],
        "a scalar has at most 4 channels, not {channels}; give one number"
    );
    Ok(words)
}

/// An image of one [`colour`].
pub(crate) fn constant(dims: Dims, dtype: DType, value: Scalar) -> Result<Value> {
    Node::record(Op::Constant(colour(dims, dtype, value)?), Inputs::new(), dims, dtype)
}

/// A constant with the shape and type of `value`.
pub(crate) fn constant_like(value: &Value, number: f64) -> Result<Value> {
    constant(value.dims, value.dtype, number.into())
}

/// Each element's coordinate on `axis`, as `i32`.
pub(crate) fn position(dims: Dims, axis: usize) -> Result<Value> {
    positions_times(dims, std::array::from_fn(|each| isize::from(each == axis)))
}

/// The sum of each element's coordinates times `factors`, which must fit an `i32`.
pub(crate) fn positions_times(dims: Dims, factors: [isize; 4]) -> Result<Value> {
    Node::record(Op::Position(factors), Inputs::new(), dims, DType::I32)
}

/// Host data that runs along one axis.
pub(crate) fn along<T: Element>(axis: usize, values: Vec<T>) -> Value {
    let dims = with_extent([1; 4], axis, values.len());
    let stored = Stored { buffer: Buffer::from_vec(values), layout: Layout::dense(dims, size_of::<T>()) };
    Node::stored(dims, T::DTYPE, None, stored, false)
}

/// `count` positions of an axis from `start`.
pub(crate) fn part(value: &Value, axis: usize, start: usize, count: usize) -> Result<Value> {
    let map = IndexMap::IDENTITY.with(axis, Axis { start: start as i32, ..Axis::along(axis) });
    value.view(map, with_extent(value.dims, axis, count))
}

pub(crate) fn channel(value: &Value, channel: usize) -> Result<Value> {
    part(value, CHANNELS, channel, 1)
}

pub(crate) fn channels(value: &Value) -> Result<Vec<Value>> {
    (0..value.dims[CHANNELS]).map(|index| channel(value, index)).collect()
}

/// Joins values of one type whose other axes agree.
pub(crate) fn concat(name: &str, axis: usize, parts: &[Value]) -> Result<Value> {
    let first = parts.first().ok_or_else(|| invalid!("{name}: there is nothing to join"))?;
    let mut dims = with_extent(first.dims, axis, 0);
    for part in parts {
        let fits = part.dtype == first.dtype && with_extent(part.dims, axis, 0) == with_extent(dims, axis, 0);
        ensure!(
            fits,
            "{name}: {} {} and {} {} do not fit together",
            first.dtype,
            Shape::from(first.dims),
            part.dtype,
            Shape::from(part.dims)
        );
        dims[axis] += part.dims[axis];
    }
    let parts: Inputs = parts.iter().filter(|part| part.dims[axis] > 0).cloned().collect();
    if parts.len() == 1 { Ok(parts[0].clone()) } else { Node::record(Op::Concat(axis), parts, dims, first.dtype) }
}

pub(crate) fn merge(planes: &[Value]) -> Result<Value> {
    concat("merge", CHANNELS, planes)
}

/// Position `i` of `axis` takes the source's position `positions[i]`. The axis is the rows or the columns.
pub(crate) fn remap(name: &'static str, value: &Value, axis: usize, positions: Vec<i32>) -> Result<Value> {
    copy_along(value, Arc::new(Footprints::new(name, axis, 1, positions, None)))
}

/// Resamples with one tap, which is copied.
pub(crate) fn copy_along(value: &Value, footprints: Arc<Footprints>) -> Result<Value> {
    let dims = with_extent(value.dims, footprints.axis, footprints.extent / footprints.items);
    Node::record(Op::Resample(None, footprints), smallvec![value.clone()], dims, value.dtype)
}

/// The same bits under another type of the same lane: `Bool` as `U8`, or `F16` as `U16`.
pub(crate) fn relabel(value: &Value, dtype: DType) -> Result<Value> {
    assert_eq!(value.dtype.lane(), dtype.lane(), "relabelling keeps the lane type");
    if value.dtype == dtype {
        Ok(value.clone())
    } else {
        Node::record(Op::View(IndexMap::IDENTITY), smallvec![value.clone()], value.dims, dtype)
    }
}

/// A mask for an image of the given shape, as bytes.
pub(crate) fn mask(mask: &Image, dims: Dims) -> Result<Value> {
    let value = mask.value()?;
    ensure!(value.dtype.size() == 1, "a mask is u8, i8 or bool, not {}", value.dtype);
    let fits = (0..4).all(|axis| value.dims[axis] == dims[axis] || value.dims[axis] == 1);
    ensure!(fits, "a {} mask does not fit a {} image", mask.shape(), Shape::from(dims));
    if value.dtype == DType::I8 { super::convert::cast(&value, DType::U8) } else { Ok(value) }
}

/// The name of [`select`]'s formula, by which the CPU knows to skip what a mask leaves as it is.
pub(crate) const SELECT: &str = Select::<u8>::NAME;

formula! {
    /// Given an array, the compiler joins the two into one wide integer and shifts that.
    Select[T: Lane] "select" cost 1 |(mask, (yes, no)): (u8, (T, T)), (): ()| -> T {
        mask.ne(0).select(yes, no)
    }
}

/// `yes` where the bytes of `mask` are not zero, else `no`.
pub(crate) fn select(mask: &Value, yes: &Value, no: &Value) -> Result<Value> {
    apply_as(yes.dtype, with_type!(yes.dtype, T => Select::<T>::with(())), &[mask, yes, no])
}

/// The shape and rank of an operation on these operands, and the first image among them.
pub(crate) fn frame<'s, 'a>(name: &str, operands: &[Operand<'s, 'a>]) -> Result<(Dims, u8, &'s Image<'a>)> {
    let images = operands.iter().filter_map(|operand| operand.image());
    let first = images.clone().next().ok_or_else(|| invalid!("{name}: at least one operand must be an image"))?;
    let rank = images.clone().map(Image::rank).max().unwrap_or(0);
    Ok((common_dims(name, images.map(|image| image.shape().dims()))?, rank as u8, first))
}

/// An operand converted to `dtype`.
pub(crate) fn operand(operand: Operand, dims: Dims, dtype: DType) -> Result<Value> {
    match operand {
        Operand::Image(image) => convert(&image.value()?, dtype),
        Operand::Scalar(scalar) => constant(dims, dtype, scalar),
    }
}

/// The type in which formulas see elements of `dtype`: `F16` is computed in `F32`, and `Bool` in `U8`.
pub(crate) fn computed_as(dtype: DType) -> DType {
    if dtype == DType::F16 { DType::F32 } else { dtype.lane() }
}

/// The float type for scaled arithmetic among these types.
pub(crate) fn work_type(dtypes: impl IntoIterator<Item = DType>) -> DType {
    if dtypes.into_iter().all(|dtype| dtype.work() == DType::F32) { DType::F32 } else { DType::F64 }
}

/// The same elements in the same order with another shape. This computes them now.
pub(crate) fn reshape(value: &Value, dims: Dims) -> Result<Value> {
    let copy = value.alias_on(value.device)?;
    crate::evaluate::store(crate::evaluate::device_for(value.device), std::slice::from_ref(&copy))?;
    let stored = Stored { layout: Layout::dense(dims, value.dtype.size()), ..copy.as_stored().expect("just stored") };
    Ok(Node::stored(dims, value.dtype, value.device, stored, false))
}
