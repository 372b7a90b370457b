//! ImageMagick's operators, which the `pixfuse` program is made of. They are functions rather than methods, since
//! OpenCV's operations of the same names give other results.
//!
//! An image here is gray or RGB, with or without a last channel of alpha; more than four channels are an error. Each
//! function works in f32, and all but [`rotate`] return to the element type. To round only once, as `magick` does, start
//! from [`to_unit_floats`]. Sizes are `[width, height]`.
//!
//! ```
//! use pixfuse::magick::{self, Bell, Geometry};
//!
//! let photo = magick::to_unit_floats(&pixfuse::Image::testcard(600, 800)?)?;
//! let size = "200x200>".parse::<Geometry>()?.resized(magick::size(&photo))?;
//! let small = magick::sharpen(&magick::resize(&photo, size, None)?, Bell::with_sigma(1.0))?;
//! assert_eq!(magick::size(&small), [200, 150]);
//! # Ok::<(), pixfuse::Error>(())
//! ```

mod alpha;
mod blur;
mod canvas;
mod geometry;
mod levels;
mod page;
mod resize;
mod rotate;
mod turn;

pub use alpha::{Color, flatten, has_alpha, to_rgb, with_alpha, without_alpha};
pub use blur::{Bell, blur, gaussian_blur, sharpen, unsharp};
pub use canvas::{border, extent, protect, region_mask, write_mask};
pub use geometry::{Area, Geometry, Gravity};
pub use levels::{Levels, clut, colorize, level, quantize, threshold, threshold_channels, unlevel};
pub use page::{Cut, Page};
pub use resize::{Filter, resize, thumbnail};
pub use rotate::rotate;
pub use turn::Turn;

use super::build::Value;
use super::color::color_channels;
use crate::{DType, Image, Result};

/// Four f32 steps at white. A value that lies on a boundary on paper may arrive this far to either side of it.
pub(crate) const SLACK: f64 = 4.0 * f32::EPSILON as f64;

/// The width and height of an image.
pub fn size(image: &Image) -> [usize; 2] {
    [image.shape().cols, image.shape().rows]
}

/// The pixels as `F32` with white at 1, in which nothing is rounded or clamped between operators.
pub fn to_unit_floats<'a>(image: &Image<'a>) -> Result<Image<'a>> {
    image.convert_scaled(DType::F32, 1.0 / image.dtype().white(), 0.0)
}

/// Runs `change` on the unit floats of an image, and returns to the image's type.
fn in_unit_floats<'a>(
    name: &str,
    image: &Image<'a>,
    change: impl FnOnce(&Value) -> Result<Value>,
) -> Result<Image<'a>> {
    color_channels(name, image)?;
    let changed = image.result(change(&to_unit_floats(image)?.value()?)?)?;
    changed.convert_scaled(image.dtype(), image.dtype().white(), 0.0)
}
