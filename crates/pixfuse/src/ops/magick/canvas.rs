//! Laying an image on a canvas, and masks that keep part of it from changing.

use super::alpha::{Color, over, split, widened};
use super::levels::clamped;
use super::{Area, in_unit_floats, size, to_unit_floats};
use crate::error::ensure;
use crate::formula::{Formula, formula};
use crate::ops::build::{self, Value, apply};
use crate::ops::layout::padded;
use crate::shape::{CHANNELS, COLS, ROWS, with_extent};
use crate::{Border, ChannelOrder, DType, GrayMethod, Image, Margins, Result};

formula! {
    Protect[] "protect" cost 6 |[old, new, mask]: [f32; 3], (): ()| -> f32 {
        let share = mask.clamp(0.0, 1.0);
        old.fma(share, new * (-share + 1.0))
    }
}

/// What `area` shows of a value, with `fill` wherever it lies outside.
fn window(value: &Value, area: Area, fill: [f64; 4]) -> Result<Value> {
    let Some(rect) = area.within([value.dims[COLS], value.dims[ROWS]]) else {
        let dims = with_extent(with_extent(value.dims, ROWS, area.height), COLS, area.width);
        return build::constant(dims, value.dtype, fill.into())?.alias_on(value.device);
    };
    let shown = build::part(&build::part(value, ROWS, rect.y, rect.height)?, COLS, rect.x, rect.width)?;
    let (left, top) = (area.x.abs_diff(rect.x as isize), area.y.abs_diff(rect.y as isize));
    let margins = Margins { left, top, right: area.width - left - rect.width, bottom: area.height - top - rect.height };
    padded(&shown, margins, Border::Constant(fill))
}

/// What `area` shows of the image laid over an endless background: `-extent`.
///
/// The result gains colour or alpha if the background has them.
///
/// ```
/// # use pixfuse::{Image, magick::{self, Area, Color}};
/// let (row, area) = (Image::from_slice(&[1u8, 2, 3], (1, 3))?, Area { x: -1, y: 0, width: 3, height: 1 });
/// assert_eq!(magick::extent(&row, area, Color::gray(1.0))?.to_vec::<u8>()?, [255, 1, 2]);
/// # Ok::<(), pixfuse::Error>(())
/// ```
pub fn extent<'a>(image: &Image<'a>, area: Area, background: Color) -> Result<Image<'a>> {
    in_unit_floats("extent", image, |value| {
        let laid = over(value, background)?;
        window(&laid, area, background.samples(laid.dims[CHANNELS]))
    })
}

/// An [`extent`] of `across` more pixels on the left and right, and `down` more above and below: `-border`.
///
/// As in ImageMagick, the result is clamped.
pub fn border<'a>(image: &Image<'a>, [across, down]: [usize; 2], color: Color) -> Result<Image<'a>> {
    let [width, height] = size(image);
    let grown = |side: usize, margin: usize| side.saturating_add(margin.saturating_mul(2));
    let before = |margin: usize| 0isize.saturating_sub_unsigned(margin);
    let area = Area { x: before(across), y: before(down), width: grown(width, across), height: grown(height, down) };
    in_unit_floats("border", &extent(image, area, color)?, clamped)
}

/// The mask for [`protect`] that leaves only `area` of an image of this size open to change: `-region`.
pub fn region_mask([width, height]: [usize; 2], area: Area) -> Result<Image<'static>> {
    let open = Image::zeros((area.height, area.width), DType::F32)?;
    let whole = Area { x: area.x.saturating_neg(), y: area.y.saturating_neg(), width, height };
    open.result(window(&open.value()?, whole, [1.0; 4])?)
}

/// The mask for [`protect`] that a picture's luma makes for an image of this size: `-write-mask`.
///
/// Their top left corners meet, and what the picture does not cover is open to change.
pub fn write_mask<'a>([width, height]: [usize; 2], picture: &Image<'a>) -> Result<Image<'a>> {
    let gray = to_unit_floats(picture)?.grayscale(GrayMethod::Rec709Luma, ChannelOrder::Rgb)?;
    picture.result(window(&split(&gray.value()?)?.0, Area { x: 0, y: 0, width, height }, [0.0; 4])?)
}

/// `old` where the mask is white, `new` where it is black, and a blend between, with the channels of both.
///
/// Fails unless all three have one size and the mask has one channel.
pub fn protect<'a>(old: &Image<'a>, new: &Image<'a>, mask: &Image<'a>) -> Result<Image<'a>> {
    let fits = size(old) == size(new) && size(mask) == size(new) && mask.shape().channels == 1;
    ensure!(fits, "protect: {}, {} and a mask of {} do not fit together", old.shape(), new.shape(), mask.shape());
    let (old, mask) = (to_unit_floats(old)?.value()?, to_unit_floats(mask)?.value()?);
    in_unit_floats("protect", new, |new| {
        let (old, new) = (widened(&old, new.dims[CHANNELS])?, widened(new, old.dims[CHANNELS])?);
        apply(Protect::with(()), &[&old, &new, &mask])
    })
}
