//! Views: other handles on the same pixels, and writes through them.

use super::Image;
use crate::Rect;
use crate::error::{Result, ensure};
use crate::ops::build::{self, Value};
use crate::shape::{Axis, BATCH, CHANNELS, COLS, IndexMap, ROWS, check_size, with_extent};
use crate::{Operand, Shape};
use smallvec::SmallVec;

/// What [`Image::index`] does with one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    /// Takes one position and drops the axis.
    At(usize),
    /// Takes `count` positions, `step` apart, from `start`.
    #[allow(missing_docs)]
    Slice { start: usize, count: usize, step: isize },
    /// Inserts an axis of extent 1.
    NewAxis,
}

/// Which of the four axes an array of each rank shows.
pub(crate) fn shown_axes(rank: usize) -> &'static [usize] {
    [&[][..], &[COLS], &[ROWS, COLS], &[ROWS, COLS, CHANNELS], &[BATCH, ROWS, COLS, CHANNELS]][rank]
}

/// One axis of a view: its extent, and the source's axis and step along it unless it repeats.
type NewAxis = (usize, Option<(usize, isize)>);

impl<'a> Image<'a> {
    /// The number of axes that the image shows as an array: 2 for rows and columns, 3 with channels, 4 with a batch.
    /// One axis is a row, and none is a single number.
    pub fn rank(&self) -> usize {
        self.rank.into()
    }

    /// The extent of each axis that the image shows as an array; see [`rank`](Image::rank).
    pub fn extents(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        let dims = self.dims;
        shown_axes(self.rank()).iter().map(move |&axis| dims[axis])
    }

    /// The same view with another number of axes. Fails if an axis that would be hidden has an extent other than 1.
    pub fn with_rank(&self, rank: usize) -> Result<Image<'a>> {
        let fits = rank <= 4 && (0..4).all(|axis| self.dims[axis] == 1 || shown_axes(rank).contains(&axis));
        ensure!(fits, "a {} image cannot be seen with {rank} axes", self.shape());
        Ok(Image { rank: rank as u8, ..self.clone() })
    }

    /// A view of `count` positions of one of the four axes.
    fn part(&self, name: &str, axis: usize, start: usize, count: usize) -> Result<Image<'a>> {
        let inside = start.checked_add(count).is_some_and(|end| end <= self.dims[axis]);
        let what = ["items", "rows", "columns", "channels"][axis];
        ensure!(inside, "{name}: {count} {what} from {start} do not lie inside a {} image", self.shape());
        let shift = IndexMap::IDENTITY.with(axis, Axis { start: start as i32, ..Axis::along(axis) });
        Ok(Image { map: self.map.through(shift), dims: with_extent(self.dims, axis, count), ..self.clone() })
    }

    /// A view of a rectangle. Fails unless it lies inside the image.
    ///
    /// ```
    /// # use pixfuse::{DType, Image, Rect};
    /// let canvas = Image::zeros((2, 3), DType::U8)?;
    /// canvas.crop(Rect { x: 1, y: 1, width: 2, height: 1 })?.assign(7.0)?;
    /// assert_eq!(canvas.to_vec::<u8>()?, [0, 0, 0, 0, 7, 7]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn crop(&self, rect: Rect) -> Result<Image<'a>> {
        self.part("crop", ROWS, rect.y, rect.height)?.part("crop", COLS, rect.x, rect.width)
    }

    /// A view of one channel.
    pub fn channel(&self, channel: usize) -> Result<Image<'a>> {
        self.channels(channel..channel.saturating_add(1))
    }

    /// A view of consecutive channels.
    pub fn channels(&self, channels: std::ops::Range<usize>) -> Result<Image<'a>> {
        self.part("channels", CHANNELS, channels.start, channels.len())
    }

    /// A view of one image of a batch.
    pub fn batch_item(&self, item: usize) -> Result<Image<'a>> {
        let item = self.part("batch_item", BATCH, item, 1)?;
        Ok(Image { rank: item.rank.min(super::least_rank(item.dims)), ..item })
    }

    fn rearranged(&self, starts: [usize; 4], axes: &[NewAxis]) -> Result<Image<'a>> {
        ensure!(axes.len() <= 4, "an image has at most 4 axes, not {}", axes.len());
        let (mut map, mut dims) = (IndexMap(starts.map(Axis::fixed)), [1; 4]);
        for (&(extent, source), &axis) in axes.iter().zip(shown_axes(axes.len())) {
            dims[axis] = extent;
            if let Some((source, step)) = source {
                map.0[source] =
                    Axis { step: if extent > 1 { step as i32 } else { 1 }, from: axis as u8, ..map.0[source] };
            }
        }
        // An axis of extent 1 that is left where it was keeps its place, so that filters still fuse through the view.
        for axis in (0..4).filter(|&axis| dims[axis] == 1) {
            if map.0[axis].step == 0 && map.0.iter().all(|other| other.driver() != Some(axis)) {
                map.0[axis] = Axis { start: map.0[axis].start, ..Axis::along(axis) };
            }
        }
        check_size(dims)?;
        Ok(Image { map: self.map.through(map), dims, rank: axes.len() as u8, ..self.clone() })
    }

    /// A view by NumPy's basic indexing of the axes in [`extents`](Image::extents). Axes past the list are kept whole.
    pub fn index(&self, indices: &[Index]) -> Result<Image<'a>> {
        let (mut starts, mut axes) = ([0; 4], SmallVec::<[NewAxis; 4]>::new());
        let mut sources = shown_axes(self.rank()).iter().copied();
        for &index in indices {
            let (start, count, step) = match index {
                Index::NewAxis => {
                    axes.push((1, None));
                    continue;
                }
                Index::At(position) => (position, 1, 1),
                Index::Slice { start, count, step } => (start, count, step),
            };
            let source =
                sources.next().ok_or_else(|| crate::error::invalid!("too many indices for {} axes", self.rank))?;
            let (extent, last) = (self.dims[source], start as i128 + (count as i128 - 1) * step as i128);
            let inside = count == 0 || start < extent && step != 0 && (0..extent as i128).contains(&last);
            ensure!(inside, "{index:?} does not lie inside an axis of extent {extent}");
            starts[source] = if count == 0 { 0 } else { start };
            axes.extend(matches!(index, Index::Slice { .. }).then_some((count, Some((source, step)))));
        }
        axes.extend(sources.map(|source| (self.dims[source], Some((source, 1)))));
        self.rearranged(starts, &axes)
    }

    /// A view whose axis `i` is this image's axis `order[i]`, among those in [`extents`](Image::extents).
    /// `[2, 0, 1]` turns HWC into CHW.
    pub fn permute(&self, order: &[usize]) -> Result<Image<'a>> {
        let sources = shown_axes(self.rank());
        let complete = order.len() == sources.len() && (0..order.len()).all(|axis| order.contains(&axis));
        ensure!(complete, "permute: {order:?} is not an order of {} axes", sources.len());
        let axes = order.iter().map(|&axis| (self.dims[sources[axis]], Some((sources[axis], 1))));
        self.rearranged([0; 4], &axes.collect::<SmallVec<[NewAxis; 4]>>())
    }

    /// A read-only view that repeats the image to the given extents by NumPy's rule, which aligns the last axes.
    pub fn broadcast_to(&self, extents: &[usize]) -> Result<Image<'a>> {
        let mut sources = shown_axes(self.rank()).iter().rev();
        let mut axes = SmallVec::<[NewAxis; 4]>::new();
        let mut fits = extents.len() >= self.rank();
        for &extent in extents.iter().rev() {
            let source = sources.next().copied();
            fits &= source.is_none_or(|source| self.dims[source] == extent || self.dims[source] == 1);
            axes.insert(0, (extent, source.filter(|&source| self.dims[source] == extent).map(|source| (source, 1))));
        }
        ensure!(fits, "shape {:?} does not broadcast to {extents:?}", self.extents().collect::<Vec<_>>());
        self.rearranged([0; 4], &axes)
    }

    /// Writes an image of the same type, or a colour, into this image or view, and touches nothing outside it.
    ///
    /// Axes of extent 1 are repeated to fit. The source may overlap the target. This is OpenCV's `copyTo` and `setTo`.
    /// Fails on an image that borrows a slice, and on a view that repeats elements.
    pub fn assign<'s, 'b: 's>(&self, source: impl Into<Operand<'s, 'b>>) -> Result<()> {
        self.assign_value(self.fitted(source.into())?)
    }

    /// Like [`assign`](Image::assign), only where `mask` is not zero. The mask is `U8`, `I8` or `Bool`, with one
    /// channel or one for each.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// let image = Image::from_vec(vec![1u8, 2, 3, 4, 5, 6], (1, 2, 3))?;
    /// image.assign_masked([7.0, 8.0, 9.0], &Image::from_slice(&[0u8, 2], (1, 2))?)?;
    /// assert_eq!(image.to_vec::<u8>()?, [1, 2, 3, 7, 8, 9]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn assign_masked<'s, 'b: 's>(&self, source: impl Into<Operand<'s, 'b>>, mask: &Image) -> Result<()> {
        let value = build::select(&build::mask(mask, self.dims)?, &self.fitted(source.into())?, &self.value()?)?;
        self.assign_value(value)
    }

    /// A new image that has `source` where `mask` is not zero, and this image's pixels elsewhere.
    /// Unlike [`assign_masked`](Image::assign_masked), it stays lazy even when the inputs borrow slices.
    pub fn with_masked<'s>(&self, source: impl Into<Operand<'s, 'a>>, mask: &Image<'a>) -> Result<Image<'a>>
    where
        'a: 's,
    {
        self.result(build::select(&build::mask(mask, self.dims)?, &self.fitted(source.into())?, &self.value()?)?)
    }

    fn fitted(&self, source: Operand) -> Result<Value> {
        match source {
            Operand::Scalar(colour) => build::constant(self.dims, self.dtype(), colour),
            Operand::Image(image) => {
                let (from, to): (Shape, Shape) = (image.shape(), self.shape());
                ensure!(
                    image.dtype() == self.dtype(),
                    "cannot copy {} into {}; convert it first",
                    image.dtype(),
                    self.dtype()
                );
                let fits = (0..4).all(|axis| image.dims[axis] == self.dims[axis] || image.dims[axis] == 1);
                ensure!(fits, "cannot copy a {from} image into a {to} one");
                build::broadcast(&image.value()?, self.dims)
            }
        }
    }

    /// `value` has this view's shape and type.
    pub(crate) fn assign_value(&self, value: Value) -> Result<()> {
        self.storage.write(self.map, value)
    }
}
