//! Turns colours into sRGB: inks, since frames hold none, and values whose profile a file cannot carry.

use moxcms::{ColorProfile, DataColorSpace, Layout, TransformOptions};

use crate::Result;
use crate::sample::{Sample, map_pixels};

/// Pixels handed to the colour engine at once, so that its float buffers stay in the cache.
const BATCH_PIXELS: usize = 4096;

/// The many profiles of sRGB differ from each other by less than this, so applying one would only add rounding.
const SRGB_SPREAD: f32 = 2.0 / 255.0;

/// Converts pixels of four inks (0 is none), and alpha if `channels` is 5, to sRGB.
///
/// Without a usable profile, each colour is (1 - ink)(1 - black), as in ImageMagick.
pub(crate) fn inks_to_rgb<T: Sample>(cmyk: &[T], channels: usize, profile: Option<&[u8]>) -> Result<Vec<T>> {
    let mut rgb = map_pixels(cmyk, channels, channels - 1, |inks, pixel| {
        for (color, ink) in pixel.iter_mut().zip(&inks[..3]) {
            *color = T::from_unit((1.0 - ink.to_unit()) * (1.0 - inks[3].to_unit()));
        }
        pixel[3..].copy_from_slice(&inks[4..]);
    })?;
    if let Some(conversion) = profile.and_then(|profile| Conversion::new(profile, 4)) {
        conversion.apply(cmyk, channels, &mut rgb, channels - 1);
    }
    Ok(rgb)
}

/// Gray or RGB pixels with their profile applied, unless it is unusable or would change nothing that shows.
pub(crate) fn to_srgb<T: Sample>(samples: &[T], channels: usize, profile: &[u8]) -> Result<Option<Vec<T>>> {
    let conversion = Conversion::new(profile, if channels < 3 { 1 } else { 3 });
    let Some(conversion) = conversion.filter(|conversion| !conversion.changes_nothing()) else { return Ok(None) };
    let mut converted = map_pixels(samples, 1, 1, |sample, copy| copy[0] = sample[0])?;
    conversion.apply(samples, channels, &mut converted, channels);
    Ok(Some(converted))
}

struct Conversion {
    colors: usize,
    /// From `colors` values a pixel to three.
    convert: Box<Convert>,
}

type Convert = dyn Fn(&[f32]) -> Vec<f32>;

impl Conversion {
    fn new(profile: &[u8], colors: usize) -> Option<Self> {
        let profile = ColorProfile::new_from_slice(profile).ok()?;
        let layout = match (profile.color_space, colors) {
            (DataColorSpace::Gray, 1) => Layout::Gray,
            (DataColorSpace::Rgb, 3) => Layout::Rgb,
            // The engine calls every layout of four channels RGBA.
            (DataColorSpace::Cmyk, 4) => Layout::Rgba,
            _ => return None,
        };
        let srgb = ColorProfile::new_srgb();
        let transform = profile.create_transform_f32(layout, &srgb, Layout::Rgb, TransformOptions::default()).ok()?;
        let convert = move |source: &[f32]| {
            let mut rgb = vec![0.0; source.len() / colors * 3];
            transform.transform(source, &mut rgb).expect("both buffers hold the same whole pixels");
            rgb
        };
        Some(Self { colors, convert: Box::new(convert) })
    }

    /// Tries a grid of colours.
    fn changes_nothing(&self) -> bool {
        let level = |index: usize, axis: usize| (index >> (3 * axis) & 7) as f32 / 7.0;
        let grid: Vec<f32> = (0..512).flat_map(|index| (0..self.colors).map(move |axis| level(index, axis))).collect();
        let converted = (self.convert)(&grid);
        let mut pairs = grid.chunks(self.colors).zip(converted.chunks(3)).flat_map(|(from, to)| from.iter().zip(to));
        pairs.all(|(from, to)| (from - to).abs() <= SRGB_SPREAD)
    }

    /// Overwrites the colours of `target`, which are gray only if those of `source` are. Pixels have `from` and `to`
    /// channels.
    fn apply<T: Sample>(&self, source: &[T], from: usize, target: &mut [T], to: usize) {
        for (source, target) in source.chunks(BATCH_PIXELS * from).zip(target.chunks_mut(BATCH_PIXELS * to)) {
            let colors = source.chunks_exact(from).flat_map(|pixel| &pixel[..self.colors]);
            let rgb = (self.convert)(&colors.map(|color| color.to_unit()).collect::<Vec<_>>());
            for (pixel, rgb) in target.chunks_exact_mut(to).zip(rgb.chunks_exact(3)) {
                pixel.iter_mut().zip(&rgb[..self.colors.min(3)]).for_each(|(slot, &color)| *slot = T::from_unit(color));
            }
        }
    }
}
