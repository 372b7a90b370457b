//! How an image continues past its edges.

/// The pixels assumed outside an image. A view counts as the whole image: its parent's pixels are never read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "distributed", derive(serde::Serialize, serde::Deserialize))]
pub enum Border {
    /// `vvv|abcd|vvv`, with one value for each of up to four channels.
    Constant([f64; 4]),
    /// `aaa|abcd|ddd`
    Replicate,
    /// `cba|abcd|dcb`
    Reflect,
    /// `bcd|abcd|abc`
    Wrap,
    /// `dcb|abcd|cba`, OpenCV's default for filters.
    #[default]
    Reflect101,
}

impl Border {
    /// A constant border of zeros.
    pub const ZERO: Border = Border::Constant([0.0; 4]);

    pub(crate) fn map_constant(self, change: impl Fn(f64) -> f64) -> Border {
        if let Border::Constant(fill) = self { Border::Constant(fill.map(change)) } else { self }
    }

    /// A quick [`index`](Self::index) with no branches, which is right wherever it gives one inside the image.
    #[inline(always)]
    pub(crate) fn folding(self, extent: i32) -> impl Fn(i32) -> i32 {
        let (slope, before, after) = match self {
            Border::Constant(_) => (1, 0, 0),
            Border::Replicate => (0, 0, extent - 1),
            Border::Reflect => (-1, -1, extent.wrapping_mul(2).wrapping_sub(1)),
            Border::Wrap => (1, extent, -extent),
            Border::Reflect101 => (-1, 0, extent.wrapping_mul(2).wrapping_sub(2)),
        };
        move |position| {
            let folded = position.wrapping_mul(slope).wrapping_add(if position < 0 { before } else { after });
            if (position as u32) < extent as u32 { position } else { folded }
        }
    }

    /// The index that stands in for `position` on an axis of `extent` pixels; `None` where the constant does.
    pub(crate) fn index(self, position: isize, extent: isize) -> Option<isize> {
        if (0..extent).contains(&position) {
            return Some(position);
        }
        let mirror = |period: isize, last: isize| {
            let phase = position.rem_euclid(period.max(1));
            if phase < extent { phase } else { last - phase }
        };
        match self {
            Border::Constant(_) => None,
            Border::Replicate => Some(position.clamp(0, extent - 1)),
            Border::Reflect => Some(mirror(2 * extent, 2 * extent - 1)),
            Border::Wrap => Some(position.rem_euclid(extent)),
            Border::Reflect101 => Some(mirror(2 * extent - 2, 2 * extent - 2)),
        }
    }
}
