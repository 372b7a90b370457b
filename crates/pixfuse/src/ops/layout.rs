//! Operations that only move pixels. Unlike views, their results are independent of later writes to the source.

use super::build::{self, Value};
use crate::dtype::with_type;
use crate::error::{Result, ensure, invalid};
use crate::formula::{Formula, formula};
use crate::graph::{Footprints, PADDING};
use crate::lanes::Lane;
use crate::shape::{Axis, BATCH, CHANNELS, COLS, IndexMap, MAX_LISTED, ROWS, check_size};
use crate::{Border, DType, Image, Scalar, Shape};
use std::ops::Range;

/// Which way [`Image::flip`] mirrors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flip {
    /// Top to bottom: OpenCV's code 0 and ImageMagick's `-flip`.
    Vertical,
    /// Left to right: OpenCV's code 1 and ImageMagick's `-flop`.
    Horizontal,
    /// Both ways.
    Both,
}

/// A turn by right angles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Rotation {
    Clockwise90,
    Half,
    Anticlockwise90,
}

/// The width of a border on each side, in pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Margins {
    pub top: usize,
    pub bottom: usize,
    pub left: usize,
    pub right: usize,
}

fn flipped(value: &Value, flip: Flip) -> Result<Value> {
    let axes: &[usize] = match flip {
        Flip::Vertical => &[ROWS],
        Flip::Horizontal => &[COLS],
        Flip::Both => &[ROWS, COLS],
    };
    let reversed = |axis: usize| Axis { start: value.dims[axis] as i32 - 1, step: -1, from: axis as u8 };
    value.view(axes.iter().fold(IndexMap::IDENTITY, |map, &axis| map.with(axis, reversed(axis))), value.dims)
}

pub(crate) fn transposed(value: &Value) -> Result<Value> {
    let order = [BATCH, COLS, ROWS, CHANNELS];
    value.view(IndexMap::permutation(order), order.map(|axis| value.dims[axis]))
}

pub(crate) fn padded(value: &Value, margins: Margins, border: Border) -> Result<Value> {
    let sides = [(ROWS, margins.top, margins.bottom), (COLS, margins.left, margins.right)];
    let mut dims = value.dims;
    sides
        .iter()
        .for_each(|&(axis, before, after)| dims[axis] = dims[axis].saturating_add(before).saturating_add(after));
    check_size(dims)?;
    let fits = sides.iter().all(|&(axis, before, after)| before + after == 0 || dims[axis] <= MAX_LISTED);
    ensure!(fits, "pad: the limit is {MAX_LISTED} rows or columns, not {}", Shape::from(dims));
    let fill = |colour: [f64; 4]| build::constant(dims, value.dtype, colour.into());
    if value.bytes() == 0 {
        ensure!(
            matches!(border, Border::Constant(_)) || dims.contains(&0),
            "pad: an empty image has no pixels to repeat"
        );
        return fill(if let Border::Constant(colour) = border { colour } else { [0.0; 4] })?.alias_on(value.device);
    }
    let reach = |(axis, before, _): (usize, usize, usize)| -(before as isize)..(dims[axis] - before) as isize;
    extended(value, sides.map(reach), border)
}

/// These rows and columns of a value that has pixels and continues as `border` says. Each range is short enough to list.
pub(super) fn extended(value: &Value, reach: [Range<isize>; 2], border: Border) -> Result<Value> {
    let colour = match border {
        Border::Constant(colour) => Some(build::colour(value.dims, value.dtype, colour.into())?),
        _ => None,
    };
    // Rows go first: the CPU only points to those, and then copies each pixel once.
    [ROWS, COLS].into_iter().zip(reach).try_fold(value.clone(), |so_far, (axis, reach)| {
        let extent = value.dims[axis] as isize;
        if reach.start >= 0 && reach.end <= extent {
            return build::part(&so_far, axis, reach.start as usize, reach.len());
        }
        let positions = || reach.clone().map(|position| border.index(position, extent).unwrap_or(-1) as i32).collect();
        let make = || Footprints { fill: colour, ..Footprints::new(PADDING, axis, 1, positions(), None) };
        let key = (axis, reach.clone(), extent, std::mem::discriminant(&border), colour);
        build::copy_along(&so_far, Footprints::remembered(PADDING, key, make))
    })
}

fn joined<'a>(name: &str, axis: usize, images: &[&Image<'a>]) -> Result<Image<'a>> {
    let values = images.iter().map(|image| image.value()).collect::<Result<Vec<_>>>()?;
    Ok(Image::of(build::concat(name, axis, &values)?, images.iter().map(|image| image.rank()).max().unwrap_or(0) as u8))
}

/// The channels of several images of one size and type, in order: OpenCV's `merge`.
pub fn merge<'a>(images: &[&Image<'a>]) -> Result<Image<'a>> {
    joined("merge", CHANNELS, images)
}

/// Images side by side: OpenCV's `hconcat`.
pub fn hconcat<'a>(images: &[&Image<'a>]) -> Result<Image<'a>> {
    joined("hconcat", COLS, images)
}

/// Images one below another: OpenCV's `vconcat`.
pub fn vconcat<'a>(images: &[&Image<'a>]) -> Result<Image<'a>> {
    joined("vconcat", ROWS, images)
}

/// Copies channels of `sources` into channels of `targets`: OpenCV's `mixChannels`.
///
/// Each pair is (from, to), with channels numbered consecutively across each list; `None` writes zeros. Other channels
/// of the targets keep their values. All sources are read before any target is written.
pub fn mix_channels(sources: &[&Image], targets: &[&Image], pairs: &[(Option<usize>, usize)]) -> Result<()> {
    let planes = |images: &[&Image]| {
        images.iter().map(|image| build::channels(&image.value()?)).collect::<Result<Vec<_>>>().map(|all| all.concat())
    };
    let (from_planes, mut to_planes): (Vec<Value>, Vec<Value>) = (planes(sources)?, planes(targets)?);
    let (available, mut changed) = ([from_planes.len(), to_planes.len()], vec![false; to_planes.len()]);
    for &(from, to) in pairs {
        let missing =
            || invalid!("mix_channels: no pair {from:?} to {to} among {} and {} channels", available[0], available[1]);
        let target = to_planes.get_mut(to).ok_or_else(missing)?;
        let source = from.map_or_else(
            || build::constant_like(target, 0.0),
            |from| from_planes.get(from).cloned().ok_or_else(missing),
        )?;
        let (a, b) = ((source.dtype, Shape::from(source.dims)), (target.dtype, Shape::from(target.dims)));
        ensure!(a == b, "mix_channels: cannot copy a channel of {} {} into one of {} {}", a.0, a.1, b.0, b.1);
        (*target, changed[to]) = (source, true);
    }
    let mut first = 0;
    for target in targets {
        let channels = first..first + target.shape().channels;
        if changed[channels.clone()].contains(&true) {
            target.assign_value(build::merge(&to_planes[channels.clone()])?)?;
        }
        first = channels.end;
    }
    Ok(())
}

formula! {
    Diagonal[T: Lane] "identity" cost 2 |(distance, value): (i32, T), (): ()| -> T {
        distance.eq(0).select(value, T::ZERO)
    }
}

impl Image<'static> {
    /// An image that is `value` where the row equals the column, and 0 elsewhere: OpenCV's `setIdentity`.
    pub fn identity(shape: impl Into<Shape>, dtype: DType, value: impl Into<Scalar>) -> Result<Self> {
        let dims = shape.into().dims();
        let off_diagonal = build::positions_times(crate::shape::with_extent(dims, CHANNELS, 1), [0, 1, -1, 0])?;
        let (call, value) =
            (with_type!(dtype, T => Diagonal::<T>::with(())), build::constant(dims, dtype, value.into())?);
        Ok(Image::of(build::apply_as(dtype, call, &[&off_diagonal, &value])?, 2))
    }
}

impl<'a> Image<'a> {
    /// The mirror image: OpenCV's `flip`.
    ///
    /// ```
    /// # use pixfuse::{Flip, Image};
    /// let image = Image::from_slice(&[1u8, 2, 3, 4], (2, 2))?;
    /// assert_eq!(image.flip(Flip::Horizontal)?.to_vec::<u8>()?, [2, 1, 4, 3]);
    /// assert_eq!(image.transpose()?.to_vec::<u8>()?, [1, 3, 2, 4]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn flip(&self, flip: Flip) -> Result<Image<'a>> {
        self.result(flipped(&self.value()?, flip)?)
    }

    /// Swaps rows and columns, keeping pixels whole: OpenCV's `transpose`.
    pub fn transpose(&self) -> Result<Image<'a>> {
        self.result(transposed(&self.value()?)?)
    }

    /// Turns the image by right angles: OpenCV's `rotate`.
    pub fn rotate(&self, rotation: Rotation) -> Result<Image<'a>> {
        let value = self.value()?;
        self.result(match rotation {
            Rotation::Clockwise90 => flipped(&transposed(&value)?, Flip::Horizontal)?,
            Rotation::Half => flipped(&value, Flip::Both)?,
            Rotation::Anticlockwise90 => flipped(&transposed(&value)?, Flip::Vertical)?,
        })
    }

    /// Adds a border, which may be wider than the image: OpenCV's `copyMakeBorder`.
    ///
    /// ```
    /// # use pixfuse::{Border, Image, Margins};
    /// let row = Image::from_slice(&[1u8, 2, 3], (1, 3))?;
    /// let margins = Margins { left: 3, right: 1, ..Margins::default() };
    /// assert_eq!(row.pad(margins, Border::Reflect101)?.to_vec::<u8>()?, [2, 3, 2, 1, 2, 3, 2]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn pad(&self, margins: Margins, border: Border) -> Result<Image<'a>> {
        self.result(padded(&self.value()?, margins, border)?)
    }

    /// The image tiled `down` by `across` times: OpenCV's `repeat`.
    pub fn repeat(&self, down: usize, across: usize) -> Result<Image<'a>> {
        ensure!(down > 0 && across > 0, "repeat: the counts must be positive, not {down} and {across}");
        let Shape { rows, cols, .. } = self.shape();
        self.pad(
            Margins {
                bottom: rows.saturating_mul(down - 1),
                right: cols.saturating_mul(across - 1),
                ..Margins::default()
            },
            Border::Wrap,
        )
    }

    /// One image for each channel: OpenCV's `split`.
    pub fn split(&self) -> Result<Vec<Image<'a>>> {
        build::channels(&self.value()?)?.into_iter().map(|plane| self.result(plane)).collect()
    }

    /// A new image of the given channels, in that order: `[2, 1, 0]` turns BGR into RGB.
    pub fn select_channels(&self, channels: &[usize]) -> Result<Image<'a>> {
        let planes = channels.iter().map(|&channel| self.channel(channel)?.value()).collect::<Result<Vec<_>>>()?;
        self.result(build::merge(&planes)?)
    }

    /// A new image with the listed channels from `changed`, which has the same shape and type, and the rest from this.
    pub fn with_channels_from(&self, changed: &Image<'a>, channels: &[usize]) -> Result<Image<'a>> {
        let (shape, dtype) = (self.shape(), self.dtype());
        ensure!(
            (changed.shape(), changed.dtype()) == (shape, dtype),
            "{} {} differs from {dtype} {shape}",
            changed.dtype(),
            changed.shape()
        );
        if let Some(channel) = channels.iter().find(|&&channel| channel >= shape.channels) {
            return Err(invalid!("a {shape} image has no channel {channel}"));
        }
        let (old, new) = (self.value()?, changed.value()?);
        if (0..shape.channels).all(|channel| channels.contains(&channel)) {
            return self.result(new);
        }
        let plane = |channel: usize| build::channel(if channels.contains(&channel) { &new } else { &old }, channel);
        self.result(build::merge(&(0..shape.channels).map(plane).collect::<Result<Vec<_>>>()?)?)
    }
}
