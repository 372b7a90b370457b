//! The three sample types, and conversions of their depth and packing.

use std::borrow::Cow;

use crate::{Error, Result, SamplesRef};

/// A sample type, seen as a fraction of white.
pub(crate) trait Sample: bytemuck::Pod + PartialEq {
    const WHITE: Self;

    fn to_unit(self) -> f32;

    /// Integers round half up and saturate, as in ImageMagick; NaN gives 0.
    fn from_unit(value: f32) -> Self;

    /// The samples, if they already have this type.
    fn downcast(samples: SamplesRef<'_>) -> Option<&[Self]>;
}

macro_rules! impl_sample {
    ($type:ty, $variant:ident, white: $white:expr, rounding: $rounding:expr) => {
        impl Sample for $type {
            const WHITE: Self = $white;

            fn to_unit(self) -> f32 {
                self as f32 / Self::WHITE as f32
            }

            fn from_unit(value: f32) -> Self {
                (value * Self::WHITE as f32 + $rounding) as Self
            }

            fn downcast(samples: SamplesRef<'_>) -> Option<&[Self]> {
                if let SamplesRef::$variant(samples) = samples { Some(samples) } else { None }
            }
        }
    };
}

impl_sample!(u8, U8, white: u8::MAX, rounding: 0.5);
impl_sample!(u16, U16, white: u16::MAX, rounding: 0.5);
impl_sample!(f32, F32, white: 1.0, rounding: 0.0);

/// Allocates zeros. Unlike `vec!`, it reports a lack of memory instead of aborting.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(count: usize) -> Result<Vec<T>> {
    bytemuck::try_zeroed_vec(count).map_err(|()| Error::too_large(format!("not enough memory for {count} samples")))
}

/// Maps each pixel of `from` samples to one of `to` samples.
pub(crate) fn map_pixels<S, T: Sample>(
    samples: &[S],
    from: usize,
    to: usize,
    map: impl Fn(&[S], &mut [T]),
) -> Result<Vec<T>> {
    let mut mapped = zeroed(samples.len() / from * to)?;
    samples.chunks_exact(from).zip(mapped.chunks_exact_mut(to)).for_each(|(source, target)| map(source, target));
    Ok(mapped)
}

pub(crate) fn map_samples<S: Copy, T: Sample>(samples: &[S], map: impl Fn(S) -> T) -> Result<Vec<T>> {
    let mut mapped = zeroed(samples.len())?;
    samples.iter().zip(&mut mapped).for_each(|(&source, target)| *target = map(source));
    Ok(mapped)
}

/// The samples as type `T`, borrowed if they already are.
pub(crate) fn cast<T: Sample>(samples: SamplesRef<'_>) -> Result<Cow<'_, [T]>> {
    if let Some(same) = T::downcast(samples) {
        return Ok(Cow::Borrowed(same));
    }
    Ok(Cow::Owned(match samples {
        SamplesRef::U8(samples) => map_samples(samples, |sample| T::from_unit(sample.to_unit()))?,
        SamplesRef::U16(samples) => map_samples(samples, |sample| T::from_unit(sample.to_unit()))?,
        SamplesRef::F32(samples) => map_samples(samples, T::from_unit)?,
    }))
}

/// Packs 8-bit gray into 1, 2 or 4 bits, with each row starting on a byte. Gives `None` if that would lose anything.
pub(crate) fn pack(gray: &[u8], width: usize, bits: u8) -> Option<Vec<u8>> {
    // The distance between neighbouring levels.
    let step = u8::MAX / (u8::MAX >> (8 - bits));
    let pack_byte = |group: &[u8]| (1..).zip(group).fold(0, |byte, (n, value)| byte | (value / step) << (8 - n * bits));
    let groups = gray.chunks_exact(width).flat_map(|row| row.chunks(usize::from(8 / bits)));
    gray.iter().all(|value| value % step == 0).then(|| groups.map(pack_byte).collect())
}

/// Gives each value of up to 16 bits, stored with the highest first, a sample of its own, unscaled. It must fit `T`.
pub(crate) fn unpack<T: Sample + TryFrom<u32>>(packed: &[u8], row_samples: usize, bits: u8) -> Result<Vec<T>> {
    let bits = usize::from(bits);
    map_pixels(packed, (row_samples * bits).div_ceil(8), row_samples, |source, row| {
        for (x, value) in row.iter_mut().enumerate() {
            let byte = |after: usize| source.get(x * bits / 8 + after).copied().unwrap_or(0);
            let word = u32::from_be_bytes([byte(0), byte(1), byte(2), 0]);
            *value = T::try_from(word << (x * bits % 8) >> (32 - bits)).unwrap_or(T::WHITE);
        }
    })
}
