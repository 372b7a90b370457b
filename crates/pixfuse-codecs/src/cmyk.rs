//! Turns CMYK into RGB, since frames hold no inks.

use moxcms::{CmsError, ColorProfile, DataColorSpace, Layout, TransformOptions};

use crate::Result;
use crate::sample::{Sample, map_pixels};

/// Pixels handed to the colour engine at once, so that its float buffers stay in the cache.
const BATCH_PIXELS: usize = 4096;

/// Converts pixels of four inks (0 is none), and alpha if `channels` is 5, to sRGB.
///
/// Without a usable profile, each colour is (1 - ink)(1 - black), as in ImageMagick.
pub(crate) fn to_rgb<T: Sample>(cmyk: &[T], channels: usize, profile: Option<&[u8]>) -> Result<Vec<T>> {
    let mut rgb = map_pixels(cmyk, channels, channels - 1, |inks, pixel| {
        for (color, ink) in pixel.iter_mut().zip(&inks[..3]) {
            *color = T::from_unit((1.0 - ink.to_unit()) * (1.0 - inks[3].to_unit()));
        }
        pixel[3..].copy_from_slice(&inks[4..]);
    })?;
    if let Some(profile) = profile {
        // A profile is refused before any pixel is written, which leaves the plain conversion standing.
        let _ = apply_profile(profile, cmyk, channels, &mut rgb);
    }
    Ok(rgb)
}

fn apply_profile<T: Sample>(profile: &[u8], cmyk: &[T], channels: usize, rgb: &mut [T]) -> Result<(), CmsError> {
    let profile = ColorProfile::new_from_slice(profile)?;
    if profile.color_space != DataColorSpace::Cmyk {
        return Err(CmsError::InvalidProfile);
    }
    let srgb = ColorProfile::new_srgb();
    // The engine calls every layout of four channels RGBA.
    let transform = profile.create_transform_f32(Layout::Rgba, &srgb, Layout::Rgb, TransformOptions::default())?;
    for (source, target) in cmyk.chunks(BATCH_PIXELS * channels).zip(rgb.chunks_mut(BATCH_PIXELS * (channels - 1))) {
        let inks: Vec<f32> = source.chunks_exact(channels).flat_map(|p| &p[..4]).map(|ink| ink.to_unit()).collect();
        let mut colors = vec![0.0; inks.len() / 4 * 3];
        transform.transform(&inks, &mut colors)?;
        for (slot, color) in target.chunks_exact_mut(channels - 1).flat_map(|p| &mut p[..3]).zip(colors) {
            *slot = T::from_unit(color);
        }
    }
    Ok(())
}
