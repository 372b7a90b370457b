//! Sums and means over a window.

use super::build::{apply, computed_as, work_type};
use super::convert::{convert, scale};
use super::kernel::anchor_in;
use super::rectangle::over_rectangle;
use super::reducers::Combine;
use crate::dtype::with_type;
use crate::error::Result;
use crate::formula::{Formula, formula};
use crate::lanes::{Lane, Lanes, V};
use crate::{Border, DType, Image};

/// The options of [`Image::box_filter`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BoxFilter {
    /// The window's width and height.
    pub size: [usize; 2],
    /// The (x, y) cell of the window that lies on the output pixel. By default it is the middle.
    pub anchor: Option<[usize; 2]>,
    /// Whether the sum is divided by the window's area.
    pub normalize: bool,
    /// The result's type, to which it is rounded and saturated. By default it is the image's.
    pub dtype: Option<DType>,
    /// What lies outside the image.
    pub border: Border,
}

impl BoxFilter {
    /// The mean of a window of (width, height): OpenCV's `blur`.
    pub fn mean(size: [usize; 2]) -> BoxFilter {
        BoxFilter { size, anchor: None, normalize: true, dtype: None, border: Border::default() }
    }
}

formula! {
Mean[T: Lane, Out: Lane] "mean" cost 5 |sum: T, share: f32| -> Out {
    (sum.cast::<f32>() * share).saturate()
}

}

/// Divides by multiplying, which is exact below 2¹⁵.
struct SmallMean;

impl Formula for SmallMean {
    const NAME: &'static str = "mean";
    const COST: u32 = 2;
    const IS_IN_HALVES: bool = true;
    type In = u16;
    type Params = [u16; 3];
    type Out = u8;

    #[inline(always)]
    fn apply<L: Lanes>(sum: V<L, u16>, [half, reciprocal, scale]: [V<L, u16>; 3]) -> V<L, u8> {
        // The second product is a shift, which AVX2 lacks for 16-bit lanes.
        (sum + half).mul_high(reciprocal).mul_high(scale).cast()
    }
}

impl<'a> Image<'a> {
    /// The mean or the sum of a window around each pixel: OpenCV's `blur` and `boxFilter`. Integer sums are exact.
    ///
    /// ```
    /// # use pixfuse::{BoxFilter, Image};
    /// let spike = Image::from_slice(&[0u8, 0, 100, 0, 0], (1, 5))?;
    /// assert_eq!(spike.box_filter(BoxFilter::mean([3, 1]))?.to_vec::<u8>()?, [0, 33, 33, 33, 0]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn box_filter(&self, options: BoxFilter) -> Result<Image<'a>> {
        let (BoxFilter { size, border, .. }, dtype) = (options, options.dtype.unwrap_or(self.dtype()));
        let (anchor, work) = (anchor_in("box_filter", size, options.anchor)?, work_type([self.dtype(), dtype]));
        let summed =
            if self.dtype().is_float() || self.dtype() == DType::I64 { work } else { computed_as(self.dtype()) };
        let sum = over_rectangle("box_filter", &convert(&self.value()?, summed)?, Combine::Sum, size, anchor, border)?;
        let area = size[0] * size[1];
        let share = 1.0 / area as f64;
        self.result(match (sum.dtype, dtype) {
            _ if !options.normalize => convert(&sum, dtype)?,
            // An odd area has no ties to round.
            (DType::U16, DType::U8) if self.dtype() == DType::U8 && area % 2 == 1 && (3..128).contains(&area) => {
                let shift = area.ilog2() as usize;
                apply(
                    SmallMean::with(
                        [area / 2, (1usize << (16 + shift)).div_ceil(area), 1 << (16 - shift)].map(|x| x as u16),
                    ),
                    &[&sum],
                )?
            }
            (DType::U16 | DType::I32, DType::U8 | DType::U16 | DType::I16) if work == DType::F32 => {
                let call = with_type!(sum.dtype, T in [u16, i32] => with_type!(dtype, Out in [u8, u16, i16] => {
                    Mean::<T, Out>::with(share as f32)
                }));
                apply(call, &[&sum])?
            }
            _ => convert(&scale(&sum, work, share, 0.0)?, dtype)?,
        })
    }
}
