//! A picture that needs no file.

use super::build::{self, apply};
use crate::Image;
use crate::error::Result;
use crate::formula::{Formula, formula};
use crate::lanes::V;
use crate::shape::{COLS, ROWS};

formula! {
    /// Colour bars that fade downwards, a gray ramp below them, and a disc of narrowing rings in the middle.
    Testcard[] "testcard" cost 60 |[x, y]: [i32; 2], [width, height]: [f32; 2]| -> [u8; 3] {
        let (x, y) = (x.cast::<f32>() + 0.5, y.cast::<f32>() + 0.5);
        let (across, down) = (x / width, y / height);
        let (dx, dy) = (x - width * 0.5, y - height * 0.4);
        let radius = dx.fma(dx, dy * dy).sqrt() / (width.min(height) * 0.3);
        let phase = radius * radius * 6.0;
        let rings = (phase - phase.rint()).abs().fma(1.8, 0.05);
        let bar = (across * 8.0).cast::<i32>();
        let mut pixel = [V::new(0); 3];
        for (channel, bit) in [(0, 2), (1, 4), (2, 1)] {
            let bars = (bar & bit).eq(0).select::<f32>(down.fma(-0.6, 0.95), 0.08);
            pixel[channel] = (radius.lt(1.0).select::<f32>(rings, down.lt(0.8).select::<f32>(bars, across)) * 255.0).saturate();
        }
        pixel
    }
}

impl Image<'static> {
    /// An 8-bit RGB test picture, with edges, ramps and fine detail.
    pub fn testcard(rows: usize, cols: usize) -> Result<Self> {
        let (x, y) = (build::position([1, rows, cols, 1], COLS)?, build::position([1, rows, cols, 1], ROWS)?);
        Ok(Image::of(apply(Testcard::with([cols as f32, rows as f32]), &[&x, &y])?, 3))
    }
}
