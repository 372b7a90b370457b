//! ImageMagick's geometry syntax, and the sizes and rectangles that it stands for.

use crate::error::{ensure, invalid};
use crate::ops::noise::by_name;
use crate::{Error, Rect, Result};
use std::str::FromStr;

/// No number in a geometry is larger, which keeps sums of them far from overflowing.
const MAX_NUMBER: f64 = 1e15;

const FLAGS: &str = "%!<>^@#";

/// A rectangle that may reach outside an image, whose top left pixel is (0, 0).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Area {
    pub x: isize,
    pub y: isize,
    pub width: usize,
    pub height: usize,
}

impl Area {
    /// The part that lies inside an image of this size, if any does.
    pub fn within(self, [width, height]: [usize; 2]) -> Option<Rect> {
        let overlap = |start: isize, length: usize, side: usize| {
            let [first, end] =
                [start, start.saturating_add_unsigned(length)].map(|edge| (edge.max(0) as usize).min(side));
            (first < end).then_some((first, end - first))
        };
        let ((x, width), (y, height)) = (overlap(self.x, self.width, width)?, overlap(self.y, self.height, height)?);
        Some(Rect { x, y, width, height })
    }
}

/// The corner, edge or centre from which a geometry's offsets point inwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Gravity {
    #[default]
    NorthWest,
    North,
    NorthEast,
    West,
    Center,
    East,
    SouthWest,
    South,
    SouthEast,
}

impl FromStr for Gravity {
    type Err = Error;

    fn from_str(name: &str) -> Result<Gravity> {
        use Gravity::*;
        by_name("gravity", name, &[NorthWest, North, NorthEast, West, Center, East, SouthWest, South, SouthEast])
    }
}

/// A size and an offset, as in `640x480>`, `50%`, `x200`, `16:9`, `10000@` or `100x80+10-5`.
///
/// ```
/// # use pixfuse::magick::Geometry;
/// let resized = |text: &str| text.parse::<Geometry>()?.resized([101, 67]);
/// assert_eq!([resized("50x50")?, resized("50x50^")?, resized("50%")?], [[50, 33], [75, 50], [51, 34]]);
/// # Ok::<(), pixfuse::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Geometry {
    sides: [Option<f64>; 2],
    pub(super) offset: Option<[isize; 2]>,
    /// The flags, and `x` or `:` if one stands between the sides.
    marks: String,
}

impl FromStr for Geometry {
    type Err = Error;

    fn from_str(text: &str) -> Result<Geometry> {
        parse(&text.to_ascii_lowercase())
            .ok_or_else(|| invalid!("expected a geometry such as 640x480, 50% or 100x80+10+5, not '{text}'"))
    }
}

fn parse(text: &str) -> Option<Geometry> {
    let number = |text: &str| text.parse().ok().filter(|number: &f64| number.abs() <= MAX_NUMBER);
    let marks: String = text.chars().filter(|&c| FLAGS.contains(c) || "x:".contains(c)).collect();
    // Scripts that paste in a negative number write "+-5".
    let bare = text.replace(|c: char| FLAGS.contains(c) || c.is_whitespace(), "").replace("+-", "-");
    let (sides, offsets) = bare.split_at(bare.find(['+', '-']).unwrap_or(bare.len()));
    let (width, height) = sides.split_once(['x', ':']).unwrap_or((sides, ""));
    let side = |text: &str| if text.is_empty() { Some(None) } else { number(text).map(Some) };
    let sides = [side(width)?, side(height)?];
    let offset = match offsets.rfind(['+', '-']) {
        None => None,
        Some(0) => Some([number(offsets)?, 0.0]),
        Some(second) => Some([number(&offsets[..second])?, number(&offsets[second..])?]),
    };
    let is_whole = match marks.contains(':') {
        true => sides.iter().all(|side| side.is_some_and(|side| side > 0.0)),
        false => sides != [None; 2] || offset.is_some(),
    };
    is_whole.then(|| Geometry { sides, offset: offset.map(|pair| pair.map(|by| by.round() as isize)), marks })
}

fn rounded(length: f64) -> usize {
    (length + 0.5).min(MAX_NUMBER) as usize
}

impl Geometry {
    pub(super) fn has(&self, mark: char) -> bool {
        self.marks.contains(mark)
    }

    /// The sides that are given and are not 0, in pixels.
    pub(super) fn given(&self) -> [Option<usize>; 2] {
        self.sides.map(|side| side.map(rounded).filter(|&side| side > 0))
    }

    /// The size that a percentage or an aspect ratio makes of an image's. With `pads`, the ratio holds the image.
    fn relative(&self, size: [usize; 2], pads: bool) -> Option<[usize; 2]> {
        let [width, height] = size.map(|side| side as f64);
        match self.sides {
            [across, down] if self.has('%') => {
                let across = across.unwrap_or(100.0);
                Some([across * width / 100.0, down.unwrap_or(across) * height / 100.0])
            }
            [Some(across), Some(down)] if self.has(':') => Some(match (across / down >= width / height) != pads {
                true => [width, width * down / across],
                false => [height * across / down, height],
            }),
            _ => None,
        }
        .map(|sides| sides.map(rounded))
    }

    /// The size that `-resize` gives an image of this size. Fails if that has no pixels.
    pub fn resized(&self, size: [usize; 2]) -> Result<[usize; 2]> {
        let resized = self.relative(size, false).map_or_else(|| self.fitted(size), Ok)?;
        ensure!(!resized.contains(&0), "it leaves no pixels of {}x{}", size[0], size[1]);
        Ok(resized)
    }

    fn fitted(&self, size: [usize; 2]) -> Result<[usize; 2]> {
        let given = self.given();
        ensure!(given.map(|side| side.is_some()) == self.sides.map(|side| side.is_some()), "a side cannot be 0");
        let scaled = |factor: f64| size.map(|side| rounded(factor * side as f64).max(1));
        let factor = |axis: usize, side: usize| side as f64 / size[axis] as f64;
        let fitted = match given {
            [Some(area), None] if self.has('@') => scaled((area as f64 / (size[0] as f64 * size[1] as f64)).sqrt()),
            _ if self.has('@') => return Err(invalid!("an area is one number of pixels, as in 10000@")),
            [None, None] => size,
            _ if self.has('!') => [0, 1].map(|axis| given[axis].unwrap_or(size[axis])),
            [Some(across), down] | [down @ None, Some(across)] if self.has('^') => {
                scaled(factor(0, across).max(factor(1, down.unwrap_or(across))))
            }
            _ => scaled((0..2).filter_map(|axis| Some(factor(axis, given[axis]?))).fold(f64::INFINITY, f64::min)),
        };
        Ok([0, 1].map(|axis| match (self.has('>'), self.has('<')) {
            (true, true) => size[axis],
            (true, false) => fitted[axis].min(size[axis]),
            (false, true) => fitted[axis].max(size[axis]),
            (false, false) => fitted[axis],
        }))
    }

    /// The rectangle of `-extent` and `-region` on an image of this size. A side that is left out is the image's.
    pub fn area(&self, size: [usize; 2], gravity: Gravity) -> Area {
        self.area_with(size, size, gravity)
    }

    pub(super) fn area_with(&self, size: [usize; 2], default: [usize; 2], gravity: Gravity) -> Area {
        let given =
            self.relative(size, self.has('#')).map_or(self.given(), |sides| sides.map(|side| Some(side.max(1))));
        let sides = [0, 1].map(|axis| given[axis].unwrap_or(default[axis]));
        let all = |holds: fn(&usize, &usize) -> bool| sides.iter().zip(&size).all(|(side, whole)| holds(side, whole));
        if self.has('<') && all(usize::lt) || self.has('>') && all(usize::gt) {
            return Area { x: 0, y: 0, width: size[0], height: size[1] };
        }
        let [x, y] = [0, 1].map(|axis| {
            let (offset, whole, side) =
                (self.offset.unwrap_or([0; 2])[axis], size[axis] as isize, sides[axis] as isize);
            match [gravity as usize % 3, gravity as usize / 3][axis] {
                0 => offset,
                1 => (whole - side + 2 * offset) / 2,
                _ => whole - side - offset,
            }
        });
        Area { x, y, width: sides[0], height: sides[1] }
    }

    /// The widths of `-border` around an image of this size. One number stands for both.
    pub fn border(&self, size: [usize; 2]) -> [usize; 2] {
        let [across, down] = self.given().map(|side| side.unwrap_or(0));
        self.relative(size, false).unwrap_or([across, if self.has('x') { down } else { across }])
    }
}
