//! Linear filters with the caller's weights, and derivatives.

use super::arithmetic::binary;
use super::build::{Value, is_on_cpu, work_type};
use super::convert::{convert, scale};
use super::filter::filter;
use super::kernel::Kernel;
use super::linear::{FixedPointSum, WeightedSum};
use crate::dtype::with_type;
use crate::error::{Result, ensure};
use crate::formula::Fold;
use crate::lanes::{Float, Lane};
use crate::{Arithmetic, Border, DType, Image};

/// Up to this many taps, integers are converted at every tap, not first, and a GPU runs an exact separable filter as
/// one window.
const FEW_TAPS: usize = 9;

/// OpenCV's limit for derivatives.
const MAX_APERTURE: usize = 31;

/// How a linear filter ends, and what it sees outside the image.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Filtering {
    /// The result's type, to which it is rounded and saturated. By default it is the image's.
    pub dtype: Option<DType>,
    /// Added to each sum.
    pub delta: f64,
    /// `Reflect101` by default.
    pub border: Border,
}

/// The window of a derivative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aperture {
    /// An odd size up to 31. With 1, the derivative takes three taps and nothing is smoothed.
    Sobel(usize),
    /// 3×3, smoothed with `3 10 3`, for one first derivative.
    Scharr,
}

/// A correlation with each kernel of a chain in turn, before it is rounded.
struct Sum<'k> {
    name: &'static str,
    chain: &'k [Kernel],
}

impl Sum<'_> {
    /// Whether 16-bit lanes hold the sums of bytes exactly, with room to add `terms` of them.
    fn is_narrow(&self, dtype: DType, terms: usize) -> bool {
        let whole = |kernel: &Kernel| kernel.values().iter().all(|weight| weight.fract() == 0.0);
        let gain = |kernel: &Kernel| kernel.values().iter().map(|weight| weight.abs()).sum::<f64>().max(1.0);
        let largest = 255.0 * terms as f64 * self.chain.iter().map(gain).product::<f64>();
        dtype == DType::U8 && self.chain.iter().all(whole) && largest <= f64::from(i16::MAX)
    }

    /// Runs the chain. `step` is told whether its kernel is the last.
    fn run(
        &self,
        value: &Value,
        border: Border,
        step: impl Fn(&Value, Vec<[i32; 2]>, Vec<f64>, Border, bool) -> Result<Value>,
    ) -> Result<Value> {
        let (mut value, mut border) = (value.clone(), border.map_constant(|fill| value.dtype.nearest(fill)));
        for (position, kernel) in self.chain.iter().enumerate() {
            let (taps, weights) = kernel.taps(self.name)?;
            let gain: f64 = weights.iter().sum();
            let (taps, weights) = if taps.is_empty() { (vec![[0; 2]], vec![0.0]) } else { (taps, weights) };
            value = step(&value, taps, weights, border, position + 1 == self.chain.len())?;
            border = border.map_constant(|fill| fill * gain);
        }
        Ok(value)
    }

    fn narrow(&self, value: &Value, border: Border) -> Result<Value> {
        if let [down, across] = self.chain
            && down.values().len() * across.values().len() <= FEW_TAPS
            && !is_on_cpu(value)
        {
            return Sum { chain: &[as_one_window(down, across)?], ..*self }.narrow(value, border);
        }
        self.run(value, border, |value, taps, weights, border, _| {
            let call = with_type!(value.dtype, T in [u8, i16] => FixedPointSum::<T, i16, i16, 0>::with(()));
            filter(call, std::slice::from_ref(value), taps, weights.iter().map(|&w| w as i16).collect(), border)
        })
    }

    /// In the float type `work`. The result is already of type `dtype` where a fold for that exists.
    fn in_floats(&self, value: &Value, work: DType, delta: f64, dtype: DType, border: Border) -> Result<Value> {
        fn sum<T: Lane, F: Float, Out: Lane>(
            value: &Value,
            delta: f64,
            window: (Vec<[i32; 2]>, &[f64], Border),
        ) -> Result<Value> {
            let (call, weights) = (WeightedSum::<T, F, Out>::with(F::of(delta)), window.1.iter().map(|&w| F::of(w)));
            filter(call, &[convert(value, T::DTYPE)?], window.0, weights.collect(), window.2)
        }
        self.run(value, border, |value, taps, weights, border, is_last| {
            let tuned = |dtype: DType| if matches!(dtype, DType::U8 | DType::U16 | DType::I16) { dtype } else { work };
            let is_line = taps.iter().all(|tap| tap[1] == 0);
            let from = if is_line || taps.len() <= FEW_TAPS { tuned(value.dtype) } else { work };
            let (delta, window) = (if is_last && delta != 0.0 { delta } else { -0.0 }, (taps, &weights[..], border));
            match from {
                _ if work == DType::F64 => sum::<f64, f64, f64>(value, delta, window),
                DType::F32 if is_last => {
                    with_type!(tuned(dtype), T in [u8, u16, i16, f32] => sum::<f32, f32, T>(value, delta, window))
                }
                _ => with_type!(from, T in [u8, u16, i16, f32] => sum::<T, f32, f32>(value, delta, window)),
            }
        })
    }
}

/// `factor` times the total of several chains of correlations, finished as `options` say.
pub(super) fn correlate(
    name: &'static str,
    value: &Value,
    chains: &[&[Kernel]],
    factor: f64,
    options: Filtering,
) -> Result<Value> {
    let Filtering { delta, border, .. } = options;
    let dtype = options.dtype.unwrap_or(value.dtype);
    let (work, sums) = (work_type([value.dtype, dtype]), chains.iter().map(|chain| Sum { name, chain }));
    let is_narrow = sums.clone().all(|sum| sum.is_narrow(value.dtype, chains.len()));
    if let ([chain], 1.0, false) = (chains, factor, is_narrow) {
        return convert(&Sum { name, chain }.in_floats(value, work, delta, dtype, border)?, dtype);
    }
    let terms = sums
        .map(|sum| if is_narrow { sum.narrow(value, border) } else { sum.in_floats(value, work, 0.0, work, border) });
    let total = terms.reduce(|a, b| binary(Arithmetic::Add, &a?, &b?)).expect("there is a chain")?;
    convert(&if (factor, delta) == (1.0, 0.0) { total } else { scale(&total, work, factor, delta)? }, dtype)
}

/// The kernels for weights along a row and down a column, with the anchor's (x, y).
pub(super) fn separable(across: &[f64], down: &[f64], anchor: Option<[usize; 2]>) -> Result<Vec<Kernel>> {
    let size = [across.len(), down.len()];
    let [x, y] = super::kernel::anchor_in("sep_filter_2d", size, anchor)?;
    // Downwards first: the CPU then reads the source's rows where they lie.
    let chain = vec![
        Kernel::new([1, size[1]], Some([0, y]), down.to_vec())?,
        Kernel::new([size[0], 1], Some([x, 0]), across.to_vec())?,
    ];
    Ok(if size.contains(&1) { vec![as_one_window(&chain[0], &chain[1])?] } else { chain })
}

fn as_one_window(down: &Kernel, across: &Kernel) -> Result<Kernel> {
    let products = down.values().iter().flat_map(|down| across.values().iter().map(move |across| across * down));
    Kernel::new([across.size()[0], down.size()[1]], Some([across.anchor()[0], down.anchor()[1]]), products.collect())
}

/// The taps along one axis for a derivative of the given order.
fn derivative_taps(name: &str, order: usize, aperture: Aperture) -> Result<Vec<f64>> {
    let Aperture::Sobel(size) = aperture else {
        return Ok(if order == 0 { vec![3.0, 10.0, 3.0] } else { vec![-1.0, 0.0, 1.0] });
    };
    ensure!(
        size % 2 == 1 && size <= MAX_APERTURE,
        "{name}: the size must be odd and at most {MAX_APERTURE}, not {size}"
    );
    let size = if size == 1 && order > 0 { 3 } else { size };
    ensure!(order < size, "{name}: a derivative of order {order} needs more than {size} taps");
    let widen = |taps: Vec<f64>, step: usize| {
        let (sign, tap) = (if step < order { -1.0 } else { 1.0 }, |at: usize| taps.get(at).copied().unwrap_or(0.0));
        (0..=taps.len()).map(|at| tap(at.wrapping_sub(1)) + sign * tap(at)).collect()
    };
    Ok((0..size - 1).fold(vec![1.0], widen))
}

fn derivative(name: &str, orders: [usize; 2], aperture: Aperture) -> Result<Vec<Kernel>> {
    separable(&derivative_taps(name, orders[0], aperture)?, &derivative_taps(name, orders[1], aperture)?, None)
}

impl<'a> Image<'a> {
    /// Correlates each channel with a kernel, which is not mirrored: OpenCV's `filter2D`. Cells of 0 are not read.
    ///
    /// ```
    /// # use pixfuse::{Filtering, Image, Kernel};
    /// let sharpen = Kernel::new([3, 1], None, vec![-1.0, 3.0, -1.0])?;
    /// let row = Image::from_slice(&[10u8, 10, 100, 100], (1, 4))?;
    /// assert_eq!(row.filter_2d(&sharpen, Filtering::default())?.to_vec::<u8>()?, [10, 0, 190, 100]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn filter_2d(&self, kernel: &Kernel, options: Filtering) -> Result<Image<'a>> {
        self.result(correlate("filter_2d", &self.value()?, &[std::slice::from_ref(kernel)], 1.0, options)?)
    }

    /// As [`filter_2d`](Image::filter_2d) with the product of weights along a row and down a column: OpenCV's
    /// `sepFilter2D`. The anchor is an (x, y), by default the middle.
    pub fn sep_filter_2d(
        &self,
        across: &[f64],
        down: &[f64],
        anchor: Option<[usize; 2]>,
        options: Filtering,
    ) -> Result<Image<'a>> {
        self.result(correlate("sep_filter_2d", &self.value()?, &[&separable(across, down, anchor)?], 1.0, options)?)
    }

    /// `factor` times a derivative with the given orders in x and y: OpenCV's `Sobel` and `Scharr`.
    ///
    /// ```
    /// # use pixfuse::{Aperture, DType, Filtering, Image};
    /// let ramp = Image::from_slice(&[30u8, 20, 10], (1, 3))?;
    /// let signed = Filtering { dtype: Some(DType::I16), ..Filtering::default() };
    /// assert_eq!(ramp.derivative([1, 0], Aperture::Sobel(3), 1.0, signed)?.to_vec::<i16>()?, [0, -80, 0]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn derivative(
        &self,
        orders: [usize; 2],
        aperture: Aperture,
        factor: f64,
        options: Filtering,
    ) -> Result<Image<'a>> {
        let total = orders[0].saturating_add(orders[1]);
        ensure!(total > 0, "derivative: one of the orders must be above 0");
        ensure!(aperture != Aperture::Scharr || total == 1, "derivative: Scharr's is a first one, not {orders:?}");
        self.result(correlate(
            "derivative",
            &self.value()?,
            &[&derivative("derivative", orders, aperture)?],
            factor,
            options,
        )?)
    }

    /// `factor` times the sum of the second derivatives in x and y, over an odd `size`: OpenCV's `Laplacian`.
    pub fn laplacian(&self, size: usize, factor: f64, options: Filtering) -> Result<Image<'a>> {
        let window = |values: [f64; 9]| Ok::<_, crate::Error>(vec![Kernel::new([3, 3], None, values.to_vec())?]);
        let second = |orders| derivative("laplacian", orders, Aperture::Sobel(size));
        let chains = match size {
            1 => vec![window([0.0, 1.0, 0.0, 1.0, -4.0, 1.0, 0.0, 1.0, 0.0])?],
            3 => vec![window([2.0, 0.0, 2.0, 0.0, -8.0, 0.0, 2.0, 0.0, 2.0])?],
            _ => vec![second([2, 0])?, second([0, 2])?],
        };
        let chains: Vec<&[Kernel]> = chains.iter().map(Vec::as_slice).collect();
        self.result(correlate("laplacian", &self.value()?, &chains, factor, options)?)
    }
}
