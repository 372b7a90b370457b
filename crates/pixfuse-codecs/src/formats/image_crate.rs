//! What BMP and PNM share, since both come from the `image` crate.

use image::{ImageDecoder, ImageError};

use crate::sample::zeroed;
use crate::{Error, FrameInfo, Result, Samples};

pub(super) fn info(decoder: &impl ImageDecoder) -> FrameInfo {
    let ((width, height), color) = (decoder.dimensions(), decoder.color_type());
    FrameInfo::new(width, height, color.channel_count().into(), color.bytes_per_pixel() / color.channel_count() * 8)
}

pub(super) fn read_samples(decoder: impl ImageDecoder) -> Result<Samples> {
    let info = info(&decoder);
    if info.bits_per_sample == 8 {
        let mut samples = zeroed(info.sample_count())?;
        decoder.read_image(&mut samples).map_err(read_error)?;
        Ok(Samples::U8(samples))
    } else {
        let mut samples = zeroed(info.sample_count())?;
        decoder.read_image(bytemuck::cast_slice_mut(&mut samples)).map_err(read_error)?;
        Ok(Samples::U16(samples))
    }
}

pub(super) fn read_error(error: ImageError) -> Error {
    match error {
        ImageError::Unsupported(_) => Error::unsupported(error),
        ImageError::Limits(_) => Error::too_large(error),
        _ => Error::damaged(error),
    }
}
