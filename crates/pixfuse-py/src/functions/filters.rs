//! Linear filters, rank filters and their kernels.

use crate::array::shape_of;
use crate::call::{Arg, Call, Object, OptionalArg, functions};
use crate::codes::{BORDER_CONSTANT, BORDER_DEFAULT, ON, Switch, border, count, depth, size};
use crate::error::{Result, refuse};
use pixfuse::{Aperture, Bilateral, Border, BoxFilter, DType, Filtering, Kernel, KernelShape, Morphology};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

const CV_64F: i64 = 6;
const FILTER_SCHARR: i64 = -1;

/// An (x, y) in a window of (width, height), where -1 stands for the middle.
fn anchor_in(window: [usize; 2], anchor: Option<[i64; 2]>) -> Result<Option<[usize; 2]>> {
    let Some(anchor) = anchor else { return Ok(None) };
    let along = |axis: usize| if anchor[axis] == -1 { Ok(window[axis] / 2) } else { count("anchor", anchor[axis]) };
    Ok(Some([along(0)?, along(1)?]))
}

/// The width, the height and the values of a matrix.
fn weights(call: &mut Call, matrix: Arg) -> Result<([usize; 2], Vec<f64>)> {
    let (mut extents, values) = call.values(matrix)?;
    if extents.len() == 1 && matrix.is_instance_of::<PyTuple>() {
        // cv2 reads a tuple as a column, which programs that write `dilate(mask, (3, 3))` rely on.
        extents.push(1);
    }
    let shape = shape_of(&extents);
    if shape.batch != 1 || shape.channels != 1 {
        refuse!("a kernel has rows and columns alone, unlike one of shape {extents:?}");
    }
    Ok(([shape.cols, shape.rows], values))
}

fn line(call: &mut Call, matrix: Arg) -> Result<Vec<f64>> {
    match weights(call, matrix)? {
        ([1, _] | [_, 1], values) => Ok(values),
        ([width, height], _) => refuse!("sepFilter2D: a kernel is one row or one column, not {height}x{width}"),
    }
}

fn filtering(ddepth: i64, delta: f64, borderType: i64) -> Result<Filtering> {
    Ok(Filtering { dtype: depth(ddepth)?, delta, border: border(borderType, [0.0; 4])? })
}

fn box_mean(ksize: [i64; 2], anchor: Option<[i64; 2]>, borderType: i64) -> Result<BoxFilter> {
    let window = size("ksize", ksize)?;
    Ok(BoxFilter {
        anchor: anchor_in(window, anchor)?,
        border: border(borderType, [0.0; 4])?,
        ..BoxFilter::mean(window)
    })
}

/// The arguments that `erode`, `dilate` and `morphologyEx` share.
struct Element<'a, 'py> {
    kernel: OptionalArg<'a, 'py>,
    anchor: Option<[i64; 2]>,
    iterations: i64,
    borderType: i64,
    borderValue: OptionalArg<'a, 'py>,
}

impl Element<'_, '_> {
    fn apply(self, call: &mut Call, op: Morphology, src: Arg, dst: OptionalArg) -> Result<Object> {
        let element = match self.kernel.map(|kernel| weights(call, kernel)).transpose()? {
            Some((window, cells)) if !cells.is_empty() => Kernel::new(window, anchor_in(window, self.anchor)?, cells)?,
            _ => Kernel::shaped(KernelShape::Rectangle, [3, 3], None)?,
        };
        // cv2's default colour stands for a border that is ignored.
        let ignored = [f64::MAX; 4];
        let colour = if self.borderValue.is_some() { call.colour(self.borderValue)? } else { ignored };
        let border = Some(border(self.borderType, colour)?).filter(|&border| border != Border::Constant(ignored));
        let result = call.image(src)?.morphology(op, &element, count("iterations", self.iterations)?, border)?;
        call.output(result, dst)
    }
}

functions! {
    /// Blurs with a Gaussian. A size of 0 is derived from its sigma, and a sigma of 0 from its size.
    fn GaussianBlur(
        call, src: Arg, ksize: Option<[i64; 2]>, sigmaX: f64, dst: OptionalArg = None, sigmaY: f64 = 0.0,
        borderType: i64 = BORDER_DEFAULT, hint: i64 = 0,
    ) {
        // The hint only allows an approximation.
        let _ = hint;
        let size = ksize.unwrap_or_default().map(|side| side.max(0) as usize);
        let options = pixfuse::GaussianBlur { size, sigma: [sigmaX, sigmaY], border: border(borderType, [0.0; 4])? };
        let result = call.image(src)?.gaussian_blur(options)?;
        call.output(result, dst)
    }

    /// Smooths while keeping edges, over a disc of diameter `d`; 0 derives one from `sigmaSpace`.
    fn bilateralFilter(
        call, src: Arg, d: i64, sigmaColor: f64, sigmaSpace: f64, dst: OptionalArg = None,
        borderType: i64 = BORDER_DEFAULT,
    ) {
        let border = border(borderType, [0.0; 4])?;
        let options = Bilateral { border, ..Bilateral::opencv(d.max(0) as usize, sigmaColor, sigmaSpace) };
        let result = call.image(src)?.bilateral(options)?;
        call.output(result, dst)
    }

    /// The taps of a Gaussian as one column. A sigma of 0 or less is derived from the size.
    fn getGaussianKernel(call, ksize: i64, sigma: f64, ktype: i64 = CV_64F) {
        let Some(dtype @ (DType::F32 | DType::F64)) = depth(ktype)? else {
            refuse!("getGaussianKernel: ktype is CV_32F or CV_64F, not {ktype}")
        };
        let rows = count("ksize", ksize)?;
        let taps = pixfuse::gaussian_kernel(rows, sigma)?.into_iter();
        if dtype == DType::F32 { call.matrix(taps.map(|tap| tap as f32), [rows, 1]) } else { call.matrix(taps, [rows, 1]) }
    }

    /// The mean of a window of `ksize`, a (width, height), around each pixel.
    fn blur(
        call, src: Arg, ksize: [i64; 2], dst: OptionalArg = None, anchor: Option<[i64; 2]> = None,
        borderType: i64 = BORDER_DEFAULT,
    ) {
        let result = call.image(src)?.box_filter(box_mean(ksize, anchor, borderType)?)?;
        call.output(result, dst)
    }

    /// As `blur`, into the type `ddepth`. Without `normalize` it gives the sum.
    fn boxFilter(
        call, src: Arg, ddepth: i64, ksize: [i64; 2], dst: OptionalArg = None, anchor: Option<[i64; 2]> = None,
        normalize: Switch = ON, borderType: i64 = BORDER_DEFAULT,
    ) {
        let options = BoxFilter { normalize: normalize.0, dtype: depth(ddepth)?, ..box_mean(ksize, anchor, borderType)? };
        let result = call.image(src)?.box_filter(options)?;
        call.output(result, dst)
    }

    /// Correlates each channel with a kernel, which is not mirrored, and adds `delta`. A `ddepth` of -1 keeps the type.
    fn filter2D(
        call, src: Arg, ddepth: i64, kernel: Arg, dst: OptionalArg = None, anchor: Option<[i64; 2]> = None,
        delta: f64 = 0.0, borderType: i64 = BORDER_DEFAULT,
    ) {
        let (window, values) = weights(call, kernel)?;
        let kernel = Kernel::new(window, anchor_in(window, anchor)?, values)?;
        let result = call.image(src)?.filter_2d(&kernel, filtering(ddepth, delta, borderType)?)?;
        call.output(result, dst)
    }

    /// As `filter2D` with the product of `kernelX` along each row and `kernelY` down each column.
    fn sepFilter2D(
        call, src: Arg, ddepth: i64, kernelX: Arg, kernelY: Arg, dst: OptionalArg = None,
        anchor: Option<[i64; 2]> = None, delta: f64 = 0.0, borderType: i64 = BORDER_DEFAULT,
    ) {
        let (across, down) = (line(call, kernelX)?, line(call, kernelY)?);
        let anchor = anchor_in([across.len(), down.len()], anchor)?;
        let result = call.image(src)?.sep_filter_2d(&across, &down, anchor, filtering(ddepth, delta, borderType)?)?;
        call.output(result, dst)
    }

    /// `scale` times the derivative of orders `dx` and `dy`, plus `delta`. An unsigned result loses what is negative.
    fn Sobel(
        call, src: Arg, ddepth: i64, dx: i64, dy: i64, dst: OptionalArg = None, ksize: i64 = 3, scale: f64 = 1.0,
        delta: f64 = 0.0, borderType: i64 = BORDER_DEFAULT,
    ) {
        let aperture = if ksize == FILTER_SCHARR { Aperture::Scharr } else { Aperture::Sobel(count("ksize", ksize)?) };
        let (orders, options) = ([count("dx", dx)?, count("dy", dy)?], filtering(ddepth, delta, borderType)?);
        let result = call.image(src)?.derivative(orders, aperture, scale, options)?;
        call.output(result, dst)
    }

    /// As `Sobel` for one first derivative, smoothed with `3 10 3`.
    fn Scharr(
        call, src: Arg, ddepth: i64, dx: i64, dy: i64, dst: OptionalArg = None, scale: f64 = 1.0, delta: f64 = 0.0,
        borderType: i64 = BORDER_DEFAULT,
    ) {
        Ok(Sobel(call.py, src, ddepth, dx, dy, dst, FILTER_SCHARR, scale, delta, borderType)?)
    }

    /// `scale` times the sum of the second derivatives across and down, plus `delta`.
    fn Laplacian(
        call, src: Arg, ddepth: i64, dst: OptionalArg = None, ksize: i64 = 1, scale: f64 = 1.0, delta: f64 = 0.0,
        borderType: i64 = BORDER_DEFAULT,
    ) {
        let result = call.image(src)?.laplacian(count("ksize", ksize)?, scale, filtering(ddepth, delta, borderType)?)?;
        call.output(result, dst)
    }

    /// A uint8 element of `ksize`, a (width, height): `MORPH_RECT`, `MORPH_CROSS`, `MORPH_ELLIPSE` or `MORPH_DIAMOND`.
    fn getStructuringElement(call, shape: i64, ksize: [i64; 2], anchor: Option<[i64; 2]> = None) {
        let shape = match shape {
            0 => KernelShape::Rectangle,
            1 => KernelShape::Cross,
            2 => KernelShape::Ellipse,
            3 => KernelShape::Diamond,
            _ => refuse!("getStructuringElement: {shape} is none of the MORPH_ shapes"),
        };
        let window = size("ksize", ksize)?;
        let element = Kernel::shaped(shape, window, anchor_in(window, anchor)?)?;
        call.matrix(element.values().iter().map(|&cell| cell as u8), [window[1], window[0]])
    }

    /// The least value under `kernel`, by default a 3 by 3 square. By default pixels outside the image are ignored.
    fn erode(
        call, src: Arg, kernel: OptionalArg, dst: OptionalArg = None, anchor: Option<[i64; 2]> = None,
        iterations: i64 = 1, borderType: i64 = BORDER_CONSTANT, borderValue: OptionalArg = None,
    ) {
        Element { kernel, anchor, iterations, borderType, borderValue }.apply(call, Morphology::Erode, src, dst)
    }

    /// As `erode`, with the greatest value. The kernel is not mirrored.
    fn dilate(
        call, src: Arg, kernel: OptionalArg, dst: OptionalArg = None, anchor: Option<[i64; 2]> = None,
        iterations: i64 = 1, borderType: i64 = BORDER_CONSTANT, borderValue: OptionalArg = None,
    ) {
        Element { kernel, anchor, iterations, borderType, borderValue }.apply(call, Morphology::Dilate, src, dst)
    }

    /// The combination of erosions and dilations that a `MORPH_` constant names.
    fn morphologyEx(
        call, src: Arg, op: i64, kernel: OptionalArg, dst: OptionalArg = None, anchor: Option<[i64; 2]> = None,
        iterations: i64 = 1, borderType: i64 = BORDER_CONSTANT, borderValue: OptionalArg = None,
    ) {
        let op = match op {
            0 => Morphology::Erode,
            1 => Morphology::Dilate,
            2 => Morphology::Open,
            3 => Morphology::Close,
            4 => Morphology::Gradient,
            5 => Morphology::TopHat,
            6 => Morphology::BlackHat,
            7 => Morphology::HitOrMiss,
            _ => refuse!("morphologyEx: {op} is none of the MORPH_ operations"),
        };
        Element { kernel, anchor, iterations, borderType, borderValue }.apply(call, op, src, dst)
    }

    /// The median of a square window of odd size, with edges replicated. Sizes above 5 take only uint8.
    fn medianBlur(call, src: Arg, ksize: i64, dst: OptionalArg = None) {
        let result = call.image(src)?.median_blur(count("ksize", ksize)?)?;
        call.output(result, dst)
    }
}
