//! The eight ways to lay a picture down without resampling it.

use crate::{Flip, Image, Result};

/// A mirror image or a turn by right angles, as up to three steps in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Turn {
    /// Swaps rows and columns.
    pub transpose: bool,
    /// Mirrors left to right.
    pub flop: bool,
    /// Mirrors top to bottom.
    pub flip: bool,
}

impl Turn {
    /// `-flip`.
    pub const FLIP: Turn = Turn { transpose: false, flop: false, flip: true };
    /// `-flop`.
    pub const FLOP: Turn = Turn { transpose: false, flop: true, flip: false };
    /// `-transpose`.
    pub const TRANSPOSE: Turn = Turn { transpose: true, flop: false, flip: false };
    /// `-transverse`.
    pub const TRANSVERSE: Turn = Turn { transpose: true, flop: true, flip: true };

    /// The turn that brings a picture with this EXIF orientation upright: `-auto-orient`.
    pub fn upright(orientation: u8) -> Turn {
        Turn {
            transpose: matches!(orientation, 5..=8),
            flop: matches!(orientation, 2 | 3 | 6 | 7),
            flip: matches!(orientation, 3 | 4 | 7 | 8),
        }
    }

    /// The turn by this many degrees clockwise, if they are a multiple of 90.
    pub fn clockwise(degrees: f64) -> Option<Turn> {
        let quarters = (degrees.rem_euclid(360.0) / 90.0) as usize % 4;
        (degrees % 90.0 == 0.0).then_some(Turn {
            transpose: quarters % 2 == 1,
            flop: matches!(quarters, 1 | 2),
            flip: matches!(quarters, 2 | 3),
        })
    }

    /// The turned image.
    ///
    /// ```
    /// # use pixfuse::{Image, magick::Turn};
    /// let image = Image::from_slice(&[1u8, 2, 3, 4], (2, 2))?;
    /// assert_eq!(Turn::upright(6).apply(&image)?.to_vec::<u8>()?, [3, 1, 4, 2]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn apply<'a>(self, image: &Image<'a>) -> Result<Image<'a>> {
        let image = if self.transpose { image.transpose() } else { image.copy() }?;
        match (self.flop, self.flip) {
            (false, false) => Ok(image),
            (true, false) => image.flip(Flip::Horizontal),
            (false, true) => image.flip(Flip::Vertical),
            (true, true) => image.flip(Flip::Both),
        }
    }
}
