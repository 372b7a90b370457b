//! Erosion, dilation, and what is made of them.

use super::arithmetic::binary;
use super::build::{self, Value, computed_as};
use super::convert::convert;
use super::filter::filter;
use super::kernel::Kernel;
use super::logic::bits;
use super::rectangle::over_rectangle;
use super::reducers::Combine;
use super::staircase::Staircase;
use crate::error::{Result, ensure};
use crate::{Arithmetic, Bitwise, Border, DType, Image};

/// The most times that an element other than a full rectangle is applied.
const MAX_ITERATIONS: usize = 10_000;

/// The operations of [`Image::morphology`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Morphology {
    /// The least value under the element.
    Erode,
    /// The greatest value under the element, which is not mirrored.
    Dilate,
    /// Erosion, then dilation.
    Open,
    /// Dilation, then erosion.
    Close,
    /// The dilation less the erosion.
    Gradient,
    /// The image less its opening.
    TopHat,
    /// The closing less the image.
    BlackHat,
    /// For `U8` masks: set where the element's 1s are all on set pixels and its -1s all on clear ones.
    HitOrMiss,
}

struct Probe<'k> {
    element: &'k Kernel,
    iterations: usize,
    border: Option<Border>,
}

impl Probe<'_> {
    fn apply(&self, value: &Value, combine: Combine) -> Result<Value> {
        let (size, anchor) = (self.element.size(), self.element.anchor());
        if self.element.values().iter().all(|&cell| cell != 0.0) {
            // Beyond the image's own size, further rounds change nothing under the default border.
            let enough = if self.border.is_none() { value.dims[1].max(value.dims[2]) } else { usize::MAX };
            let rounds = self.iterations.min(enough);
            let size = size.map(|side| (side - 1).saturating_mul(rounds).saturating_add(1));
            let anchor = anchor.map(|cell| cell.saturating_mul(rounds));
            // A rectangle that reaches outside also holds the pixels at the edge.
            return over_rectangle(
                "morphology",
                value,
                combine,
                size,
                anchor,
                self.border.unwrap_or(Border::Replicate),
            );
        }
        let (taps, _) = self.element.taps("morphology")?;
        ensure!(!taps.is_empty(), "morphology: the element has only zeros");
        ensure!(self.iterations <= MAX_ITERATIONS, "morphology: the limit is {MAX_ITERATIONS} iterations");
        // In floats the order would decide between the two zeros, and a GPU gains nothing from the extra steps.
        if let border @ (Border::Replicate | Border::Reflect | Border::Reflect101) =
            self.border.unwrap_or(Border::Replicate)
            && build::is_on_cpu(value)
            && !value.dtype.is_float()
            && let Some(staircase) = Staircase::of(&taps)
        {
            return (0..self.iterations).try_fold(value.clone(), |value, _| staircase.apply(&value, combine, border));
        }
        // As in OpenCV, a window that lies wholly outside gives the type's largest finite value.
        let largest = match value.dtype {
            _ if taps.contains(&[0, 0]) => f64::INFINITY,
            DType::F32 => f32::MAX.into(),
            _ => f64::MAX,
        };
        let ignored = Border::Constant([if combine == Combine::Min { largest } else { -largest }; 4]);
        (0..self.iterations).try_fold(value.clone(), |value, _| {
            let (call, weights) = (combine.over_window(value.dtype, value.dtype), vec![1u8; taps.len()]);
            filter(call, &[value], taps.clone(), weights, self.border.unwrap_or(ignored))
        })
    }

    fn hit_or_miss(&self, value: &Value) -> Result<Value> {
        ensure!(value.dtype == DType::U8, "morphology: hit-or-miss takes u8, not {}", value.dtype);
        let inverse = bits(Bitwise::Xor, value, &build::constant_like(value, 255.0)?)?;
        let parts =
            [(value, 1.0), (&inverse, -1.0)].into_iter().filter(|(_, cell)| self.element.values().contains(cell));
        let eroded = parts.map(|(value, wanted)| {
            let element = &self.element.map(|cell| f64::from(u8::from(cell == wanted)));
            Probe { element, ..*self }.apply(value, Combine::Min)
        });
        eroded.reduce(|a, b| bits(Bitwise::And, &a?, &b?)).unwrap_or(Ok(value.clone()))
    }
}

impl<'a> Image<'a> {
    /// A morphological operation with the cells of `element` that are not zero: OpenCV's `erode`, `dilate` and
    /// `morphologyEx`. Each erosion and dilation is repeated `iterations` times. Without a `border`, pixels outside the
    /// image are ignored. So is NaN.
    ///
    /// ```
    /// # use pixfuse::{Image, Kernel, KernelShape, Morphology};
    /// let line = Kernel::shaped(KernelShape::Rectangle, [3, 1], None)?;
    /// let mask = Image::from_slice(&[0u8, 9, 0, 9, 9, 9], (1, 6))?;
    /// assert_eq!(mask.morphology(Morphology::Open, &line, 1, None)?.to_vec::<u8>()?, [0, 0, 0, 9, 9, 9]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn morphology(
        &self,
        op: Morphology,
        element: &Kernel,
        iterations: usize,
        border: Option<Border>,
    ) -> Result<Image<'a>> {
        let (value, probe) =
            (convert(&self.value()?, computed_as(self.dtype()))?, Probe { element, iterations, border });
        let (erode, dilate) = (|x: &Value| probe.apply(x, Combine::Min), |x: &Value| probe.apply(x, Combine::Max));
        let result = match op {
            Morphology::Erode => erode(&value)?,
            Morphology::Dilate => dilate(&value)?,
            Morphology::Open => dilate(&erode(&value)?)?,
            Morphology::Close => erode(&dilate(&value)?)?,
            Morphology::Gradient => binary(Arithmetic::Subtract, &dilate(&value)?, &erode(&value)?)?,
            Morphology::TopHat => binary(Arithmetic::Subtract, &value, &dilate(&erode(&value)?)?)?,
            Morphology::BlackHat => binary(Arithmetic::Subtract, &erode(&dilate(&value)?)?, &value)?,
            Morphology::HitOrMiss => probe.hit_or_miss(&value)?,
        };
        self.result(convert(&result, self.dtype())?)
    }
}
