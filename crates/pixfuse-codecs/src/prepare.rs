//! Brings a frame to a depth, channel layout and orientation that the output format holds.

use std::borrow::Cow;

use crate::sample::{Sample, cast, map_pixels, map_samples, pack, zeroed};
use crate::{EncodeOptions, Error, Format, FrameRef, Metadata, Result, profile};

/// The weights with which ImageMagick makes gray of RGB.
const REC709_LUMA: [f32; 3] = [0.212656, 0.715158, 0.072186];

/// Rows that are turned together, so that each write to the turned picture fills whole cache lines.
const TURNED_ROWS: usize = 64;

/// A frame that a codec can write as it is.
pub(crate) struct Prepared<'a> {
    pub width: u32,
    pub height: u32,
    pub channels: usize,
    /// The bits in a sample: 8, 16, or 32 for float.
    pub bits: u8,
    /// The depth asked for, which may be less than `bits`.
    pub depth: u8,
    /// The tag to write, which is 1 if the pixels were turned.
    pub orientation: u8,
    pub metadata: &'a Metadata,
    samples: Box<dyn AsBytes + 'a>,
}

trait AsBytes {
    fn as_bytes(&self) -> &[u8];
}

impl<T: Sample> AsBytes for Cow<'_, [T]> {
    fn as_bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

impl<'a> Prepared<'a> {
    pub fn new(frame: &FrameRef<'a>, format: Format, options: &EncodeOptions) -> Result<Self> {
        check(frame, format)?;
        let (_, sample_bits) = frame.samples.count_and_bits();
        let depth = options.depth.or(frame.metadata.bits_per_sample).unwrap_or(sample_bits);
        if !matches!(depth, 1..=16 | 32) {
            return Err(Error::unsupported(format!("a depth of {depth} bits; use 1 to 16, or 32 for float")));
        }
        let bits = depth.next_power_of_two().clamp(8, format.max_bits_per_sample());
        let round_to = if format == Format::Pbm { Some(1) } else { options.depth.filter(|&depth| depth < bits) };
        let has_tag = format.can_hold_metadata() && !frame.metadata.omit_exif;
        let (orientation, tag) =
            if has_tag { (1, frame.metadata.orientation) } else { (frame.metadata.orientation, 1) };
        let channels = channels_in_file(format, frame.channels);
        let has_profile = format.can_hold_metadata() && frame.metadata.profile_for(channels).is_some();
        let profile = frame.metadata.profile_for(frame.channels).filter(|_| !has_profile);
        let samples: Box<dyn AsBytes> = match bits {
            8 => Box::new(convert::<u8>(frame, profile, channels, round_to, orientation)?),
            16 => Box::new(convert::<u16>(frame, profile, channels, round_to, orientation)?),
            _ => Box::new(convert::<f32>(frame, profile, channels, round_to, orientation)?),
        };
        let (width, height) = if orientation > 4 { (frame.height, frame.width) } else { (frame.width, frame.height) };
        Ok(Self {
            width: width as u32,
            height: height as u32,
            channels,
            bits,
            depth,
            orientation: tag,
            metadata: frame.metadata,
            samples,
        })
    }

    /// The samples in the machine's byte order.
    pub fn bytes(&self) -> &[u8] {
        self.samples.as_bytes()
    }

    /// Integer samples with the high byte first.
    pub fn to_big_endian(&self) -> Result<Cow<'_, [u8]>> {
        if self.bits == 8 {
            return Ok(self.bytes().into());
        }
        let samples: &[u16] = bytemuck::cast_slice(self.bytes());
        Ok(map_pixels(samples, 1, 2, |sample, pair| pair.copy_from_slice(&sample[0].to_be_bytes()))?.into())
    }

    /// The bits in a sample and the rows, with gray of low depth packed where that loses nothing.
    pub fn packed(&self) -> (u8, Cow<'_, [u8]>) {
        let bits = self.depth.next_power_of_two();
        let packed = (self.channels == 1 && bits < 8).then(|| pack(self.bytes(), self.width as usize, bits));
        packed.flatten().map_or((self.bits, self.bytes().into()), |rows| (bits, rows.into()))
    }

    pub fn icc_profile(&self) -> Option<&'a [u8]> {
        self.metadata.profile_for(self.channels)
    }
}

fn check(frame: &FrameRef, format: Format) -> Result<()> {
    let FrameRef { width, height, channels, .. } = *frame;
    let (count, _) = frame.samples.count_and_bits();
    if width.max(height) > format.max_side() {
        return Err(Error::too_large(format!("{width}x{height} exceeds {} pixels a side", format.max_side())));
    }
    if !(1..=4).contains(&channels) {
        return Err(Error::unsupported(format!("{channels} channels; a file holds 1 to 4")));
    }
    if count == 0 || count != width.saturating_mul(height).saturating_mul(channels) {
        return Err(Error::unsupported(format!("{count} samples do not make an image of {width}x{height}x{channels}")));
    }
    match frame.metadata.orientation {
        1..=8 => Ok(()),
        other => Err(Error::unsupported(format!("orientation {other}; use 1 to 8"))),
    }
}

fn channels_in_file(format: Format, channels: usize) -> usize {
    let colors = match format {
        Format::Pbm | Format::Pgm => 1,
        Format::Ppm | Format::WebP | Format::Gif => 3,
        // BMP has gray only as a palette, which has no alpha.
        Format::Bmp if channels == 2 => 3,
        _ if channels < 3 => 1,
        _ => 3,
    };
    colors + usize::from(channels.is_multiple_of(2) && format.can_hold_alpha())
}

fn convert<'a, T: Sample>(
    frame: &FrameRef<'a>,
    profile: Option<&[u8]>,
    channels: usize,
    round_to_bits: Option<u8>,
    orientation: u8,
) -> Result<Cow<'a, [T]>> {
    let mut samples = cast::<T>(frame.samples)?;
    if let Some(profile) = profile {
        samples = profile::to_srgb(&samples, frame.channels, profile)?.map_or(samples, Cow::Owned);
    }
    if channels != frame.channels {
        samples = change_channels(&samples, frame.channels, channels)?.into();
    }
    if let Some(bits) = round_to_bits {
        let top = ((1u32 << bits) - 1) as f32;
        samples = map_samples(&samples, |sample| T::from_unit((sample.to_unit() * top).round() / top))?.into();
    }
    if orientation != 1 {
        let turn =
            [turn_upright::<T, 1>, turn_upright::<T, 2>, turn_upright::<T, 3>, turn_upright::<T, 4>][channels - 1];
        samples = turn(&samples, frame.width, frame.height, orientation)?.into();
    }
    Ok(samples)
}

/// Converts among gray and RGB, with and without alpha. Lost alpha is just dropped, as in ImageMagick.
pub(crate) fn change_channels<T: Sample>(samples: &[T], from: usize, to: usize) -> Result<Vec<T>> {
    map_pixels(samples, from, to, |source, target| {
        match (from < 3, to < 3) {
            (true, true) => target[0] = source[0],
            (true, false) => target[..3].fill(source[0]),
            (false, false) => target[..3].copy_from_slice(&source[..3]),
            (false, true) => target[0] = T::from_unit((0..3).map(|c| REC709_LUMA[c] * source[c].to_unit()).sum()),
        }
        if to.is_multiple_of(2) {
            target[to - 1] = if from.is_multiple_of(2) { source[from - 1] } else { T::WHITE };
        }
    })
}

fn turn_upright<T: Sample, const CHANNELS: usize>(
    samples: &[T],
    width: usize,
    height: usize,
    orientation: u8,
) -> Result<Vec<T>> {
    let mut upright = zeroed(samples.len())?;
    let (source, target) = (samples.as_chunks::<CHANNELS>().0, upright.as_chunks_mut().0);
    let (band, strides) = if orientation > 4 { (TURNED_ROWS, [height, 1]) } else { (1, [1, width]) };
    for top in (0..height).step_by(band) {
        for x in 0..width {
            let to_x = if matches!(orientation, 2 | 3 | 7 | 8) { width - 1 - x } else { x };
            for y in top..height.min(top + band) {
                let to_y = if matches!(orientation, 3 | 4 | 6 | 7) { height - 1 - y } else { y };
                target[to_x * strides[0] + to_y * strides[1]] = source[y * width + x];
            }
        }
    }
    Ok(upright)
}
