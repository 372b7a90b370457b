//! ImageMagick's tone curves. Each acts on every channel; see [`Image::with_channels_from`] to spare some.

use super::build::{apply, work_type};
use super::convert::convert;
use crate::dtype::with_type;
use crate::error::{Result, ensure};
use crate::formula::{Formula, formula};
use crate::lanes::{Float, V};
use crate::{Arithmetic, DType, Image, arithmetic};

formula! {
    Gamma[F: Float] "gamma" cost 54 |x: F, [exponent, white, per_white]: [F; 3]| -> F {
        let raised = (x.abs() * per_white).pow(exponent) * white;
        x.gt(F::ZERO).select(raised, x.lt(F::ZERO).select(-raised, x))
    }

    EncodeSrgb[] "encode_srgb" cost 58 |x: f32, [white, per_white]: [f32; 2]| -> f32 {
        let p = x * per_white;
        p.le(0.003_130_8).select::<f32>(p * 12.92, p.pow(V::new(1.0 / 2.4)).fma(1.055, -0.055)) * white
    }
}

impl<'a> Image<'a> {
    /// White minus each value: ImageMagick's `-negate`.
    pub fn negate(&self) -> Result<Image<'a>> {
        arithmetic(Arithmetic::Subtract, self.dtype().white(), self, None)
    }

    /// `p^(1/gamma)` on a scale where white is 1, mirrored for values below 0: ImageMagick's `-gamma`.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// assert_eq!(Image::from_slice(&[0u8, 64, 255], (1, 3))?.gamma(2.0)?.to_vec::<u8>()?, [0, 128, 255]);
    /// assert_eq!(Image::from_slice(&[-16384i16], (1, 1))?.gamma(0.5)?.to_vec::<i16>()?, [-8192]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn gamma(&self, gamma: f64) -> Result<Image<'a>> {
        ensure!(gamma > 0.0 && gamma.is_finite(), "gamma: it must be a number above 0, not {gamma}");
        let (work, white) = (work_type([self.dtype()]), self.dtype().white());
        let params = [(1.0 / gamma).clamp(1e-30, 1e30), white, 1.0 / white];
        let call = with_type!(work, F in floats => Gamma::<F>::with(params.map(Float::of)));
        self.result(convert(&apply(call, &[&convert(&self.value()?, work)?])?, self.dtype())?)
    }

    /// Applies sRGB's tone curve to values that are linear in light.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// assert_eq!(Image::from_slice(&[0u8, 55, 255], (1, 3))?.encode_srgb()?.to_vec::<u8>()?, [0, 128, 255]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn encode_srgb(&self) -> Result<Image<'a>> {
        let white = self.dtype().white() as f32;
        let encoded = apply(EncodeSrgb::with([white, 1.0 / white]), &[&convert(&self.value()?, DType::F32)?])?;
        self.result(convert(&encoded, self.dtype())?)
    }
}
