//! Builds the whole frames of a GIF or PNG animation from the patches that the file stores.

use crate::prepare::change_channels;
use crate::sample::{Sample, zeroed};
use crate::{FrameInfo, Result};

/// What becomes of a patch's rectangle before the next patch is drawn.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Disposal {
    Keep,
    Clear,
    Restore,
}

/// A rectangle of RGBA pixels that lies inside the canvas.
pub(crate) struct Patch<'a, T> {
    pub left: usize,
    pub top: usize,
    pub width: usize,
    pub rgba: &'a [T],
    /// Whether the patch goes over what is there, rather than replacing it.
    pub blend: bool,
    pub disposal: Disposal,
}

pub(crate) struct Canvas<T> {
    info: FrameInfo,
    rgba: Vec<T>,
}

impl<T: Sample> Canvas<T> {
    pub fn new(info: FrameInfo) -> Result<Self> {
        Ok(Self { info, rgba: zeroed(FrameInfo { channels: 4, ..info }.sample_count())? })
    }

    /// Draws a patch, returns the frame that is then shown, and disposes of the patch.
    pub fn show(&mut self, patch: &Patch<T>) -> Result<Vec<T>> {
        let mut covered = Vec::new();
        self.update(patch, |pixel, new| {
            if patch.disposal == Disposal::Restore {
                covered.push(*pixel);
            }
            *pixel = if patch.blend { over(new, *pixel) } else { new };
        });
        let frame = change_channels(&self.rgba, 4, self.info.channels)?;
        if patch.disposal != Disposal::Keep {
            let mut covered = covered.into_iter();
            self.update(patch, |pixel, _| *pixel = covered.next().unwrap_or([T::zeroed(); 4]));
        }
        Ok(frame)
    }

    fn update(&mut self, patch: &Patch<T>, mut update: impl FnMut(&mut [T; 4], [T; 4])) {
        let rows = self.rgba.as_chunks_mut().0.chunks_exact_mut(self.info.width).skip(patch.top);
        for (row, patch_row) in rows.zip(patch.rgba.as_chunks().0.chunks_exact(patch.width.max(1))) {
            row[patch.left..].iter_mut().zip(patch_row).for_each(|(pixel, &new)| update(pixel, new));
        }
    }
}

fn over<T: Sample>(top: [T; 4], bottom: [T; 4]) -> [T; 4] {
    if top[3] == T::WHITE || bottom[3] == T::zeroed() {
        return top;
    }
    let top_weight = top[3].to_unit();
    let bottom_weight = bottom[3].to_unit() * (1.0 - top_weight);
    let alpha = top_weight + bottom_weight;
    let mix = |c: usize| (top[c].to_unit() * top_weight + bottom[c].to_unit() * bottom_weight) / alpha;
    [mix(0), mix(1), mix(2), alpha].map(T::from_unit)
}
