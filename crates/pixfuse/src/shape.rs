//! Shapes, rectangles, and the affine index maps behind every view.

use crate::error::{Result, ensure};
use std::fmt;

pub(crate) const BATCH: usize = 0;
pub(crate) const ROWS: usize = 1;
pub(crate) const COLS: usize = 2;
pub(crate) const CHANNELS: usize = 3;

/// Channel counts up to this one get their own code; larger ones are a run-time argument.
pub(crate) const MAX_PLANES: usize = 4;

/// Kernels hold a position and a filter's reach past it in an `i32`.
pub(crate) const MAX_EXTENT: usize = i32::MAX as usize - (1 << 20);

/// Resizing, padding and repeating list a position for each row or column of their result, at the call.
pub(crate) const MAX_LISTED: usize = 1 << 26;

/// Keeps every byte offset far inside an `i64`.
const MAX_ELEMENTS: u128 = 1 << 44;

/// Batch, rows, columns and channels.
pub(crate) type Dims = [usize; 4];

/// The size of an image.
///
/// Tuples convert to it: `(rows, cols)`, `(rows, cols, channels)` and `(batch, rows, cols, channels)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Shape {
    pub batch: usize,
    pub rows: usize,
    pub cols: usize,
    pub channels: usize,
}

impl Shape {
    /// The number of elements, over all four axes.
    pub fn elements(self) -> usize {
        self.dims().iter().product()
    }

    pub(crate) fn dims(self) -> Dims {
        [self.batch, self.rows, self.cols, self.channels]
    }
}

impl From<Dims> for Shape {
    fn from([batch, rows, cols, channels]: Dims) -> Shape {
        Shape { batch, rows, cols, channels }
    }
}

impl From<(usize, usize)> for Shape {
    fn from((rows, cols): (usize, usize)) -> Shape {
        [1, rows, cols, 1].into()
    }
}

impl From<(usize, usize, usize)> for Shape {
    fn from((rows, cols, channels): (usize, usize, usize)) -> Shape {
        [1, rows, cols, channels].into()
    }
}

impl From<(usize, usize, usize, usize)> for Shape {
    fn from(dims: (usize, usize, usize, usize)) -> Shape {
        Dims::from(dims).into()
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.batch != 1 {
            write!(f, "{}x", self.batch)?;
        }
        write!(f, "{}x{}x{}", self.rows, self.cols, self.channels)
    }
}

/// A rectangle of pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Rect {
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
}

/// Refuses sizes past the stated limits, before anything is allocated.
pub(crate) fn check_size(dims: Dims) -> Result<()> {
    let fits = dims.iter().all(|&extent| extent <= MAX_EXTENT)
        && dims.iter().map(|&extent| extent.max(1) as u128).product::<u128>() <= MAX_ELEMENTS;
    ensure!(fits, "a {} image is too large: the limits are {MAX_EXTENT} an axis and 2^44 elements", Shape::from(dims));
    Ok(())
}

pub(crate) fn elements(dims: Dims) -> usize {
    dims.iter().product()
}

/// `dims` with one axis resized.
pub(crate) fn with_extent(mut dims: Dims, axis: usize, extent: usize) -> Dims {
    dims[axis] = extent;
    dims
}

/// The strides of an interleaved image with no gaps.
pub(crate) fn dense_strides(dims: Dims, element_bytes: usize) -> [isize; 4] {
    let pixel = dims[CHANNELS] * element_bytes;
    let row = dims[COLS] * pixel;
    [dims[ROWS] * row, row, pixel, element_bytes].map(|stride| stride as isize)
}

/// How one source coordinate follows from the view's: `start + step * view[from]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub start: i32,
    pub step: i32,
    pub from: u8,
}

impl Axis {
    pub const fn along(from: usize) -> Axis {
        Axis { start: 0, step: 1, from: from as u8 }
    }

    pub const fn fixed(at: usize) -> Axis {
        Axis { start: at as i32, step: 0, from: 0 }
    }

    /// The view's axis that moves this coordinate, if any does.
    pub fn driver(self) -> Option<usize> {
        (self.step != 0).then_some(self.from as usize)
    }
}

/// Maps a view's coordinates to its source's. Crops, flips, steps, transposes and broadcasts are all of this form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IndexMap(pub [Axis; 4]);

impl IndexMap {
    pub const IDENTITY: IndexMap = IndexMap([Axis::along(0), Axis::along(1), Axis::along(2), Axis::along(3)]);

    /// The view whose axis `i` is the source's axis `order[i]`.
    pub fn permutation(order: [usize; 4]) -> IndexMap {
        let mut map = IndexMap::IDENTITY;
        for (view_axis, source_axis) in order.into_iter().enumerate() {
            map.0[source_axis] = Axis::along(view_axis);
        }
        map
    }

    /// Repeats the axes of `source` that have extent 1 until they match `view`.
    pub fn broadcast(source: Dims, view: Dims) -> IndexMap {
        IndexMap(std::array::from_fn(
            |axis| if source[axis] == view[axis] { Axis::along(axis) } else { Axis::fixed(0) },
        ))
    }

    pub fn with(mut self, source_axis: usize, axis: Axis) -> IndexMap {
        self.0[source_axis] = axis;
        self
    }

    /// The map of a view, given by `outer`, of the view that `self` describes.
    pub fn through(self, outer: IndexMap) -> IndexMap {
        IndexMap(self.0.map(|axis| {
            let via = outer.0[axis.from as usize];
            let start = axis.start.wrapping_add(axis.step.wrapping_mul(via.start));
            // A step can only overflow on an axis of extent 1, where it is never taken.
            let step = axis.step.wrapping_mul(via.step);
            Axis { start, step, from: if step == 0 { 0 } else { via.from } }
        }))
    }
}

/// Where elements lie in a buffer, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub offset: isize,
    pub strides: [isize; 4],
}

impl Layout {
    pub fn dense(dims: Dims, element_bytes: usize) -> Layout {
        Layout { offset: 0, strides: dense_strides(dims, element_bytes) }
    }

    pub fn is_dense(&self, dims: Dims, element_bytes: usize) -> bool {
        let dense = dense_strides(dims, element_bytes);
        (0..4).all(|axis| dims[axis] == 1 || self.strides[axis] == dense[axis])
    }

    /// Gives axes of extent 1, whose strides mean nothing, those of a dense image, so that equal layouts look equal.
    pub fn normalised(mut self, dims: Dims, element_bytes: usize) -> Layout {
        let mut dense = element_bytes as isize;
        for axis in (0..4).rev() {
            if dims[axis] <= 1 {
                self.strides[axis] = dense;
            }
            dense = self.strides[axis].wrapping_mul(dims[axis] as isize);
        }
        self
    }

    /// Refuses a target whose elements may overlap each other: threads would race for them.
    pub fn check_writable(&self, dims: Dims, element_bytes: usize) -> Result<()> {
        let mut axes = [0, 1, 2, 3].map(|axis| (self.strides[axis].unsigned_abs(), dims[axis]));
        axes.sort_unstable();
        let mut covered = element_bytes;
        for (stride, extent) in axes.into_iter().filter(|&(_, extent)| extent > 1 && !dims.contains(&0)) {
            ensure!(
                stride >= covered,
                "cannot write to a view whose elements overlap: its strides are {:?}",
                self.strides
            );
            covered += stride * (extent - 1);
        }
        Ok(())
    }

    /// The layout of a view.
    pub fn through(&self, map: IndexMap) -> Layout {
        let mut view = Layout { offset: self.offset, strides: [0; 4] };
        for (axis, stride) in map.0.into_iter().zip(self.strides) {
            view.offset += axis.start as isize * stride;
            view.strides[axis.from as usize] += axis.step as isize * stride;
        }
        view
    }

    /// The first byte that any element touches, and one past the last.
    pub fn span(&self, dims: Dims, element_bytes: usize) -> std::ops::Range<isize> {
        if dims.contains(&0) {
            return self.offset..self.offset;
        }
        let reach = |axis: usize| self.strides[axis].saturating_mul(dims[axis] as isize - 1);
        let low = (0..4).fold(self.offset, |low, axis| low.saturating_add(reach(axis).min(0)));
        let high = (0..4).fold(self.offset, |high, axis| high.saturating_add(reach(axis).max(0)));
        low..high.saturating_add(element_bytes as isize)
    }
}
