//! Turns the samples that a TIFF page stores into interleaved gray or RGB with straight alpha.

use tiff::tags::{CompressionMethod, PhotometricInterpretation as Photometric, Tag};

use super::page::{Decoder, Page, number};
use super::{chunks, fax3};
use crate::sample::{Sample, map_pixels, map_samples, unpack, zeroed};
use crate::{Error, Result, Samples, profile, ycbcr};

pub(super) fn read(decoder: &mut Decoder, page: &Page, profile: Option<&[u8]>) -> Result<Samples> {
    let is_fax3 = number(decoder, Tag::Compression) == Some(CompressionMethod::Fax3.to_u16().into());
    if is_fax3 && page.stored_bits == 1 {
        return fax3::read(decoder, page).map(Samples::U8);
    }
    let floats = match (page.stored_bits, page.is_float) {
        (..=8, _) => {
            return read_narrow(decoder, page).and_then(|samples| to_rgb(samples, page, profile)).map(Samples::U8);
        }
        (9..=15, _) => {
            return to_rgb(to_full_range(&read_packed(decoder, page)?, page)?, page, profile).map(Samples::U16);
        }
        (16, false) => return to_rgb(read_stored(decoder, page)?, page, profile).map(Samples::U16),
        (16, true) => map_samples(&read_stored(decoder, page)?, |bits| half::f16::from_bits(bits).into())?,
        (32, true) => read_stored(decoder, page)?,
        (32, false) => map_samples(&read_stored::<u32>(decoder, page)?, |sample| sample as f32 / u32::MAX as f32)?,
        _ => map_samples(&read_stored::<f64>(decoder, page)?, |sample| sample as f32)?,
    };
    to_rgb(floats, page, profile).map(Samples::F32)
}

/// Reads samples of up to 8 bits, and looks them up in the palette, scales them or makes RGB of YCbCr.
fn read_narrow(decoder: &mut Decoder, page: &Page) -> Result<Vec<u8>> {
    let mut values = if page.stored_bits == 8 { read_stored(decoder, page) } else { read_packed(decoder, page) }?;
    if page.photometric == Photometric::RGBPalette {
        let (map, entries) = (decoder.get_tag_u16_vec(Tag::ColorMap)?, 1 << page.stored_bits);
        if map.len() != 3 * entries {
            return Err(Error::damaged("the palette has the wrong length"));
        }
        // Some writers store 8-bit values in the 16-bit entries.
        let is_narrow = map.iter().all(|&value| value < 256);
        let map = map_samples(&map, |value| if is_narrow { value as u8 } else { u8::from_unit(value.to_unit()) })?;
        map_pixels(&values, 1, 3, |index, rgb| {
            rgb.copy_from_slice(&[0, 1, 2].map(|c| map[c * entries + usize::from(index[0])]))
        })
    } else if page.stored_bits < 8 {
        to_full_range(&values, page)
    } else {
        if page.photometric == Photometric::YCbCr {
            values.as_chunks_mut().0.iter_mut().for_each(|pixel| *pixel = ycbcr::to_rgb(*pixel));
        }
        Ok(values)
    }
}

fn read_stored<T: bytemuck::Pod>(decoder: &mut Decoder, page: &Page) -> Result<Vec<T>> {
    interleave(read_planes(decoder, page)?, page)
}

/// Reads samples that are not whole bytes, unscaled.
fn read_packed<T: Sample + TryFrom<u32>>(decoder: &mut Decoder, page: &Page) -> Result<Vec<T>> {
    let row_samples = page.info.width * page.stored_channels / page.planes;
    interleave(unpack(&read_planes(decoder, page)?, row_samples, page.stored_bits)?, page)
}

fn to_full_range<T: Sample + Into<f32>>(samples: &[T], page: &Page) -> Result<Vec<T>> {
    let top = f32::from(u16::MAX >> (16 - page.stored_bits));
    map_samples(samples, |sample| T::from_unit(sample.into() / top))
}

fn read_planes<T: bytemuck::Pod>(decoder: &mut Decoder, page: &Page) -> Result<Vec<T>> {
    if chunks::is_needed(decoder, page) {
        return chunks::read(decoder, page);
    }
    let mut samples = zeroed(decoder.image_buffer_layout()?.complete_len / size_of::<T>())?;
    decoder.read_image_bytes(bytemuck::cast_slice_mut(&mut samples))?;
    Ok(samples)
}

fn interleave<T: bytemuck::Pod>(samples: Vec<T>, page: &Page) -> Result<Vec<T>> {
    let planes = page.planes;
    if planes == 1 {
        return Ok(samples);
    }
    let mut interleaved = zeroed(samples.len())?;
    for (channel, plane) in samples.chunks_exact(page.info.width * page.info.height).enumerate() {
        interleaved[channel..].iter_mut().step_by(planes).zip(plane).for_each(|(slot, &sample)| *slot = sample);
    }
    Ok(interleaved)
}

fn to_rgb<T: Sample>(mut samples: Vec<T>, page: &Page, profile: Option<&[u8]>) -> Result<Vec<T>> {
    if page.is_premultiplied {
        for pixel in samples.chunks_exact_mut(page.stored_channels) {
            if let [colors @ .., alpha] = pixel
                && alpha.to_unit() > 0.0
            {
                colors.iter_mut().for_each(|color| *color = T::from_unit(color.to_unit() / alpha.to_unit()));
            }
        }
    }
    if page.photometric == Photometric::CMYK {
        profile::inks_to_rgb(&samples, page.stored_channels, profile)
    } else {
        Ok(samples)
    }
}
