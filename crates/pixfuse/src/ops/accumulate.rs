//! Running averages of video frames.

use crate::error::{Result, ensure};
use crate::{Arithmetic, DType, Image, arithmetic};

impl<'a> Image<'a> {
    /// This running average after one more frame, `frame * alpha + self * (1 - alpha)`, where `mask` is not zero:
    /// OpenCV's `accumulateWeighted`.
    ///
    /// Fails unless the average is `F32` or `F64` and has the frame's shape.
    ///
    /// ```
    /// # use pixfuse::Image;
    /// let background = Image::from_slice(&[100f32, 0.0], (1, 2))?;
    /// let frame = Image::from_slice(&[200u8, 1], (1, 2))?;
    /// assert_eq!(background.accumulate_weighted(&frame, 0.25, None)?.to_vec::<f32>()?, [125.0, 0.25]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn accumulate_weighted(&self, frame: &Image<'a>, alpha: f64, mask: Option<&Image<'a>>) -> Result<Image<'a>> {
        let (dtype, shape) = (self.dtype(), self.shape());
        ensure!(
            matches!(dtype, DType::F32 | DType::F64),
            "accumulate_weighted: the average is f32 or f64, not {dtype}"
        );
        ensure!(shape == frame.shape(), "accumulate_weighted: the average is {shape} and the frame {}", frame.shape());
        // The rest is taken from the weight as it is used, so that the two add up to 1.
        let alpha = if dtype == DType::F32 { f64::from(alpha as f32) } else { alpha };
        let blend = Arithmetic::Weighted { alpha: 1.0 - alpha, beta: alpha, gamma: 0.0 };
        let next = arithmetic(blend, self, frame, None)?;
        mask.map_or(Ok(next.clone()), |mask| self.with_masked(&next, mask))
    }
}
