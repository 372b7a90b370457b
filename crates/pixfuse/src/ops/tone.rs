//! ImageMagick's tone curves. Each acts on every channel; see [`Image::with_channels_from`] to spare some.

use super::build::{apply, work_type};
use super::convert::convert;
use crate::dtype::with_type;
use crate::error::{Result, ensure};
use crate::formula::{Formula, formula};
use crate::lanes::Float;
use crate::{Arithmetic, Image, arithmetic};

formula! {
    Gamma[F: Float] "gamma" cost 54 |x: F, [exponent, white, per_white]: [F; 3]| -> F {
        x.gt(F::ZERO).select((x * per_white).pow(exponent) * white, x)
    }
}

impl<'a> Image<'a> {
    /// White minus each value: ImageMagick's `-negate`.
    pub fn negate(&self) -> Result<Image<'a>> {
        arithmetic(Arithmetic::Subtract, self.dtype().white(), self, None)
    }

    /// `p^(1/gamma)` on a scale where white is 1, leaving values below 0 as they are: ImageMagick's `-gamma`.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// assert_eq!(Image::from_slice(&[0u8, 64, 255], (1, 3))?.gamma(2.0)?.to_vec::<u8>()?, [0, 128, 255]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn gamma(&self, gamma: f64) -> Result<Image<'a>> {
        ensure!(gamma > 0.0 && gamma.is_finite(), "gamma: it must be a number above 0, not {gamma}");
        let (work, white) = (work_type([self.dtype()]), self.dtype().white());
        let params = [(1.0 / gamma).clamp(1e-30, 1e30), white, 1.0 / white];
        let call = with_type!(work, F in floats => Gamma::<F>::with(params.map(Float::of)));
        self.result(convert(&apply(call, &[&convert(&self.value()?, work)?])?, self.dtype())?)
    }
}
