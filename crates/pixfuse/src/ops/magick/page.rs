//! The canvas that a cropped image remembers, and `-crop`, which measures on it.

use super::rotate::bounds;
use super::{Area, Geometry, Gravity, Turn};
use crate::error::ensure;
use crate::{Rect, Result};

/// More tiles than this are taken for a mistake, such as a forgotten offset.
const MAX_TILES: usize = 100_000;

/// A canvas, and where on it an image lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Page {
    /// The width and height of the canvas.
    pub size: [usize; 2],
    /// The place of the image's top left pixel.
    pub offset: [isize; 2],
}

/// One result of `-crop`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cut {
    /// What to pass to [`Image::crop`](crate::Image::crop), or `None` if the geometry misses the image.
    pub rect: Option<Rect>,
    /// The page of the result.
    pub page: Page,
}

impl Page {
    /// The page that an image of this size fills: `+repage`.
    pub fn of(size: [usize; 2]) -> Page {
        Page { size, offset: [0; 2] }
    }

    /// The page after its image went from one size to another.
    pub fn scaled(self, from: [usize; 2], to: [usize; 2]) -> Page {
        let factors = [0, 1].map(|axis| to[axis] as f64 / from[axis] as f64);
        // ImageMagick moves both offsets by the smaller factor, unless the two are far apart.
        let moves = if (factors[0] - factors[1]).abs() < 2.0 { [factors[0].min(factors[1]); 2] } else { factors };
        Page {
            size: [0, 1].map(|axis| (self.size[axis] as f64 * factors[axis] + 0.5) as usize),
            offset: [0, 1].map(|axis| (self.offset[axis] as f64 * moves[axis] - 0.5).ceil() as isize),
        }
    }

    /// The page after its image gained these widths on each side.
    pub fn bordered(self, widths: [usize; 2]) -> Page {
        Page { size: [0, 1].map(|axis| self.size[axis] + 2 * widths[axis]), ..self }
    }

    /// The page after a turn, which gave its image the size `turned`.
    pub fn turned(mut self, turn: Turn, turned: [usize; 2]) -> Page {
        if turn.transpose {
            self.size.reverse();
            self.offset.reverse();
        }
        for axis in (0..2).filter(|&axis| [turn.flop, turn.flip][axis]) {
            self.offset[axis] = self.size[axis] as isize - turned[axis] as isize - self.offset[axis];
        }
        self
    }

    /// The page after [`rotate`](super::rotate) turned its image of this size by other than right angles.
    pub fn rotated(self, size: [usize; 2], degrees: f64) -> Page {
        let Area { x, y, width, height } = bounds(size, degrees);
        Page { offset: [self.offset[0] + x, self.offset[1] + y], ..self.scaled(size, [width, height]) }
    }

    /// What `-crop` cuts from an image of this size: one piece if the geometry has an offset, and else tiles, row by row.
    ///
    /// With a gravity, a percentage or a ratio also gives one piece. With `@`, the sides count tiles, and the offset is
    /// their overlap. Fails for more than 100,000 tiles.
    ///
    /// ```
    /// # use pixfuse::{Rect, magick::{Gravity, Page}};
    /// let cuts = Page::of([100, 60]).crop([100, 60], &"1:1".parse()?, Some(Gravity::Center))?;
    /// assert_eq!(cuts[0].rect, Some(Rect { x: 20, y: 0, width: 60, height: 60 }));
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn crop(self, size: [usize; 2], geometry: &Geometry, gravity: Option<Gravity>) -> Result<Vec<Cut>> {
        let area = geometry.area_with(size, self.size, gravity.unwrap_or_default());
        let (sides, is_relative) = ([area.width, area.height], geometry.has('%') || geometry.has(':'));
        if geometry.has('@') {
            let counts = geometry.given().map(|count| count.unwrap_or(1));
            return self.tiles(size, counts, |axis, index| {
                let overlap = geometry.offset.unwrap_or([0; 2])[axis] as f64;
                // With `!`, the tiles at the edges overlap the outside too.
                let (spare, before, after) = match geometry.has('!') {
                    true => (overlap.abs(), -overlap.max(0.0), overlap.min(0.0)),
                    false => (-overlap.abs(), -overlap.min(0.0), overlap.max(0.0)),
                };
                let step = (size[axis] as f64 + spare) / counts[axis] as f64;
                let edges = [index as f64 * step + before, (index + 1) as f64 * step + after];
                edges.map(|edge| edge.round() as isize + self.offset[axis])
            });
        }
        if geometry.offset.is_some() || is_relative && gravity.is_some() {
            let Cut { rect, page } = self.cut(size, area);
            let viewport = Page { size: sides, offset: [page.offset[0] - area.x, page.offset[1] - area.y] };
            return Ok(vec![Cut { rect, page: if geometry.has('!') { viewport } else { page } }]);
        }
        if (0..2).all(|axis| sides[axis] >= size[axis]) {
            return Ok(vec![self.cut(size, Area { x: self.offset[0], y: self.offset[1], ..area })]);
        }
        let counts = [0, 1].map(|axis| self.size[axis].div_ceil(sides[axis].max(1)));
        self.tiles(size, counts, |axis, index| [index, index + 1].map(|edge| (edge * sides[axis]) as isize))
    }

    /// `edges` gives the start and end of a tile on an axis.
    fn tiles(
        self,
        size: [usize; 2],
        [across, down]: [usize; 2],
        edges: impl Fn(usize, usize) -> [isize; 2],
    ) -> Result<Vec<Cut>> {
        let fits = across.saturating_mul(down) <= MAX_TILES;
        ensure!(fits, "{across}x{down} tiles are more than {MAX_TILES}; for one piece, add an offset such as +0+0");
        let tile = |index: usize| {
            let ([x, right], [y, bottom]) = (edges(0, index % across), edges(1, index / across));
            self.cut(size, Area { x, y, width: (right - x).max(0) as usize, height: (bottom - y).max(0) as usize })
        };
        Ok((0..across * down).map(tile).collect())
    }

    fn cut(self, size: [usize; 2], area: Area) -> Cut {
        let [x, y] = self.offset;
        let rect = Area { x: area.x - x, y: area.y - y, ..area }.within(size);
        let offset = rect.map_or([-1; 2], |rect| [x + rect.x as isize, y + rect.y as isize]);
        Cut { rect, page: Page { offset, ..self } }
    }
}
