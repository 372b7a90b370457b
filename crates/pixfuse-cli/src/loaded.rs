//! An image between two operators, with the state that `magick` keeps for each.

use crate::channels::Channels;
use pixfuse::io::{Format, Picture};
use pixfuse::magick::{self, Color, Page, to_unit_floats};
use pixfuse::{Image, Result};

pub type Pixels = Image<'static>;

#[derive(Clone)]
pub struct Loaded {
    /// Its pixels have the file's type until an operator does more than move them.
    pub picture: Picture<'static>,
    /// The format that it came in, which an output that names none gets too.
    pub format: Format,
    pub channels: Channels,
    pub page: Page,
    /// What `-region` or `-write-mask` protects.
    pub mask: Option<Pixels>,
}

impl Loaded {
    pub fn new(picture: Picture<'static>, format: Format) -> Loaded {
        let page = Page::of(magick::size(&picture.image));
        Loaded { picture, format, channels: Channels::DEFAULT, page, mask: None }
    }

    pub fn size(&self) -> [usize; 2] {
        magick::size(&self.picture.image)
    }

    /// The channels that `-channel` selects.
    pub fn selected(&self) -> Vec<usize> {
        self.channels.indices(self.picture.image.shape().channels)
    }

    /// Applies an operation that ignores `-channel`, to unit floats, where no mask protects them.
    pub fn change(&mut self, operation: impl FnOnce(&Pixels) -> Result<Pixels>) -> Result<()> {
        let old = to_unit_floats(&self.picture.image)?;
        let new = operation(&old)?;
        self.picture.image = self.mask.as_ref().map_or_else(|| new.copy(), |mask| magick::protect(&old, &new, mask))?;
        self.picture.metadata.is_indexed = false;
        Ok(())
    }

    /// Applies an operation to the selected channels, and keeps the others. It may add colours or alpha.
    pub fn change_selected(&mut self, operation: impl FnOnce(&Pixels) -> Result<Pixels>) -> Result<()> {
        let channels = self.channels;
        self.change(|old| {
            let new = operation(old)?;
            let old = if new.shape().channels > 2 { &magick::to_rgb(old)? } else { old };
            let old = if magick::has_alpha(&new) { &magick::with_alpha(old)? } else { old };
            old.with_channels_from(&new, &channels.indices(new.shape().channels))
        })
    }

    /// Makes a change that `magick` applies to a palette's entries, so that the image still counts as having one.
    pub fn keeping_palette(&mut self, change: impl FnOnce(&mut Loaded) -> Result<()>) -> Result<()> {
        let is_indexed = self.picture.metadata.is_indexed;
        change(self).map(|()| self.picture.metadata.is_indexed = is_indexed)
    }

    /// Moves pixels, and the mask with them.
    pub fn rearrange(&mut self, operation: impl Fn(&Pixels) -> Result<Pixels>) -> Result<()> {
        self.picture.image = operation(&self.picture.image)?;
        self.mask = self.mask.as_ref().map(operation).transpose()?;
        Ok(())
    }

    /// Computes pixels at another size, and the mask with them. New ground has `color`, and is not protected.
    pub fn redraw(&mut self, color: Color, operation: impl Fn(&Pixels, Color) -> Result<Pixels>) -> Result<()> {
        let before = self.size();
        self.picture.image = operation(&self.picture.image, color)?;
        self.mask = self.mask.as_ref().map(|mask| operation(mask, Color::gray(0.0))).transpose()?;
        self.picture.metadata.is_indexed = false;
        self.page = self.page.scaled(before, self.size());
        Ok(())
    }
}
