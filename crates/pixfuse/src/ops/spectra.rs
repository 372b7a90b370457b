//! Fourier transforms, and products of spectra.
//!
//! A spectrum is either two channels, real and imaginary, or for a real image one channel in OpenCV's packed (CCS)
//! layout, which leaves out the half that mirrors the other.

use super::build::{self, Value, apply};
use crate::dtype::with_type;
use crate::error::{Result, ensure, invalid};
use crate::formula::{Formula, formula};
use crate::graph::Node;
use crate::lanes::{Float, Lanes, V};
use crate::shape::{CHANNELS, COLS, ROWS};
use crate::{DType, Device, Image, Shape, cpu};
use rustfft::num_complex::Complex;
use rustfft::{FftDirection, FftNum, FftPlanner};
use std::ops::Range;

/// The elements of one thread's share of a transform.
const JOB_ELEMENTS: usize = 1 << 15;

/// The options of [`Image::dft`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dft {
    /// Transforms back: OpenCV's `idft`.
    pub inverse: bool,
    /// Divides by the number of points transformed. Neither direction does otherwise.
    pub scale: bool,
    /// Transforms each row alone.
    pub rows: bool,
    /// Going forward from one channel, gives the whole spectrum in two channels rather than the packed one.
    pub complex_output: bool,
    /// Going back from two channels, gives the real part alone.
    pub real_output: bool,
    /// Going forward, rows from this one on count as zero. 0 means all rows.
    pub nonzero_rows: usize,
}

/// The least product of twos, threes and fives that is at least `size`: OpenCV's `getOptimalDFTSize`.
pub fn optimal_dft_size(size: usize) -> Result<usize> {
    ensure!(size <= crate::shape::MAX_EXTENT, "optimal_dft_size: {size} is past the longest axis");
    let powers = |base: usize| std::iter::successors(Some(1usize), move |power| (*power < size).then(|| power * base));
    let odd_parts = powers(5).flat_map(|fives| powers(3).filter_map(move |threes| threes.checked_mul(fives)));
    Ok(odd_parts.map(|odd| odd * size.div_ceil(odd).next_power_of_two()).min().unwrap_or(1))
}

/// The frequency that a packed position holds, and whether it is the imaginary part.
fn packed(position: usize) -> (usize, bool) {
    (position.div_ceil(2), position > 0 && position.is_multiple_of(2))
}

/// Whether a frequency is its own mirror image, and so real.
fn is_edge(frequency: usize, extent: usize) -> bool {
    frequency == 0 || 2 * frequency == extent
}

/// For each cell of a packed spectrum: its index, that of the element it comes from and of that one's mirror image,
/// and whether it is the imaginary part.
fn for_each_cell(shape: Shape, by_rows: bool, mut visit: impl FnMut(usize, [usize; 2], bool)) {
    let Shape { rows, cols, .. } = shape;
    for (item, y) in (0..shape.batch).flat_map(|item| (0..rows).map(move |y| (item * rows, y))) {
        for x in 0..cols {
            let (v, imaginary) = packed(x);
            let (u, imaginary) = if !by_rows && is_edge(v, cols) { packed(y) } else { (y, imaginary) };
            let mirror = [if by_rows || u == 0 { u } else { rows - u }, if v == 0 { 0 } else { cols - v }];
            visit((item + y) * cols + x, [(item + u) * cols + v, (item + mirror[0]) * cols + mirror[1]], imaginary);
        }
    }
}

/// Transforms each row of a two-channel image.
fn transform_rows<F: Float + FftNum>(image: &Image, direction: FftDirection) -> Result<Image<'static>> {
    let (mut parts, length) = (image.to_vec::<F>()?, image.shape().cols);
    let transform = FftPlanner::<F>::new().plan_fft(length, direction);
    cpu::for_each_chunk(&mut parts, 2 * length * JOB_ELEMENTS.div_ceil(length), |_, rows| {
        let mut values: Vec<Complex<F>> = rows.chunks_exact(2).map(|pair| Complex::new(pair[0], pair[1])).collect();
        transform.process(&mut values);
        rows.chunks_exact_mut(2).zip(values).for_each(|(pair, value)| pair.copy_from_slice(&[value.re, value.im]));
    });
    Image::from_vec(parts, image.shape())?.to_device(Device::Cpu)
}

fn transform<F: Float + FftNum>(image: &Image, options: Dft) -> Result<Image<'static>> {
    let (shape, is_real) = (image.shape(), image.shape().channels == 1);
    let (image, complex_shape) = (image.to_device(Device::Cpu)?, Shape { channels: 2, ..shape });
    let mut complex = match (is_real, options.inverse) {
        (false, _) => image,
        (true, false) => crate::merge(&[&image, &Image::zeros(shape, F::DTYPE)?])?,
        (true, true) => {
            let (cells, mut parts) = (image.to_vec::<F>()?, vec![F::ZERO; complex_shape.elements()]);
            for_each_cell(shape, options.rows, |cell, [own, mirror], imaginary| {
                parts[2 * mirror + usize::from(imaginary)] = if imaginary { -cells[cell] } else { cells[cell] };
                parts[2 * own + usize::from(imaginary)] = cells[cell];
            });
            Image::from_vec(parts, complex_shape)?.to_device(Device::Cpu)?
        }
    };
    if !options.inverse && (1..shape.rows).contains(&options.nonzero_rows) {
        let beyond = build::along(ROWS, (0..shape.rows).map(|row| row >= options.nonzero_rows).collect());
        complex = complex.with_masked(0.0, &Image::of(beyond, 2))?;
    }
    let direction = if options.inverse { FftDirection::Inverse } else { FftDirection::Forward };
    let mut result = transform_rows::<F>(&complex, direction)?;
    if !options.rows && shape.rows > 1 {
        result = transform_rows::<F>(&result.transpose()?, direction)?.transpose()?;
    }
    if options.scale {
        result = result.multiply(1.0 / (shape.cols * if options.rows { 1 } else { shape.rows }) as f64)?;
    }
    match (is_real, options.inverse) {
        (true, false) if !options.complex_output => {
            let (parts, mut cells) = (result.to_vec::<F>()?, vec![F::ZERO; shape.elements()]);
            for_each_cell(shape, options.rows, |cell, [own, _], imaginary| {
                cells[cell] = parts[2 * own + usize::from(imaginary)]
            });
            Image::from_vec(cells, shape)
        }
        (_, true) if is_real || options.real_output => result.channel(0),
        _ => Ok(result),
    }
}

/// The product of two complex numbers, formed in f64. `sign` is -1 to conjugate the second.
#[inline(always)]
fn complex_product<L: Lanes, F: Float>([a, b, c, d]: [V<L, F>; 4], sign: V<L, f64>) -> [V<L, F>; 2] {
    let (a, b, c, d) = (a.cast::<f64>(), b.cast::<f64>(), c.cast::<f64>(), d.cast::<f64>() * sign);
    [(a * c - b * d).cast(), (a * d + b * c).cast()]
}

formula! {
    ComplexProduct[F: Float] "mul_spectrums" cost 16 |parts: [F; 4], sign: f64| -> [F; 2] {
        complex_product(parts, sign)
    }

    /// Takes the cell before, the cell itself and the one after, of each spectrum. `role` is 0 for a cell that is real
    /// by itself, 1 for a real part and 2 for an imaginary one.
    PackedProduct[F: Float] "mul_spectrums" cost 20 |(([a, b, c], [d, e, f]), role): (([F; 3], [F; 3]), u8), sign: f64| -> F {
        let first = role.eq(1);
        let parts = [first.select::<F>(b, a), first.select::<F>(c, b), first.select::<F>(e, d), first.select::<F>(f, e)];
        let [real, imaginary] = complex_product(parts, sign);
        role.eq(0).select(b * e, first.select::<F>(real, imaginary))
    }
}

/// The product of spectra that are packed along one axis, in runs of positions.
fn packed_product(a: &Value, b: &Value, axis: usize, positions: Range<usize>, sign: f64) -> Result<Vec<Value>> {
    let extent = a.dims[axis];
    let role = |position: usize| if is_edge(packed(position).0, extent) { 0 } else { 1 + u8::from(packed(position).1) };
    let product = |run: Range<usize>| {
        // The first cell needs none before it, and the last none after it.
        let starts = [run.start.saturating_sub(1), run.start, run.start + usize::from(run.end < extent)];
        let parts = [a, b].into_iter().flat_map(|value| starts.map(|start| build::part(value, axis, start, run.len())));
        let inputs =
            parts.chain([Ok(build::along(axis, run.clone().map(role).collect()))]).collect::<Result<Vec<_>>>()?;
        apply(with_type!(a.dtype, F in floats => PackedProduct::<F>::with(sign)), &inputs.iter().collect::<Vec<_>>())
    };
    let last = (extent - 1).max(1);
    let runs = [0..1, 1..last, last..extent].map(|run| run.start.max(positions.start)..run.end.min(positions.end));
    runs.into_iter().filter(|run| !run.is_empty()).map(product).collect()
}

impl<'a> Image<'a> {
    fn check_spectrum(&self, name: &str) -> Result<()> {
        let (dtype, channels) = (self.dtype(), self.shape().channels);
        match (dtype, channels) {
            (DType::F32 | DType::F64, 1 | 2) => Ok(()),
            _ => Err(invalid!("{name}: it takes one or two channels of f32 or f64, not {channels} of {dtype}")),
        }
    }

    /// The discrete Fourier transform of any size, in two dimensions or row by row: OpenCV's `dft` and `idft`.
    ///
    /// The transform is computed at once, on the host, and the result is put back on the image's device.
    ///
    /// ```
    /// # use pixfuse::{Dft, Image};
    /// let wave = Image::from_slice(&[1.0f32, 0.0, -1.0, 0.0], (1, 4))?;
    /// assert_eq!(wave.dft(Dft::default())?.to_vec::<f32>()?, [0.0, 2.0, 0.0, 0.0]); // Re X0, Re X1, Im X1, Re X2
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn dft(&self, options: Dft) -> Result<Image<'a>> {
        self.check_spectrum("dft")?;
        ensure!(self.shape().elements() > 0, "dft: the image is empty");
        let (value, device) = (self.value()?, self.device());
        // The input is computed where it was asked to be.
        crate::evaluate::store(device, &[value.base().0])?;
        let result = with_type!(self.dtype(), F in floats => transform::<F>(self, options))?.value()?;
        let result = build::reshape(&result.alias_on(Some(Device::Cpu))?, result.dims)?;
        let stored = result.as_stored().expect("just stored");
        self.result(Node::noted("dft, on the host", result.dims, result.dtype, value.device, stored))
    }

    /// The product of two spectra of one layout, element by element: OpenCV's `mulSpectrums`.
    ///
    /// `rows` says that packed spectra were made row by row. `conjugate` multiplies by the conjugate of `other`.
    pub fn mul_spectrums(&self, other: &Image<'a>, rows: bool, conjugate: bool) -> Result<Image<'a>> {
        self.check_spectrum("mul_spectrums")?;
        let (a, b, sign) = (self.value()?, other.value()?, if conjugate { -1.0 } else { 1.0 });
        let (shape, cols) = (self.shape(), self.shape().cols);
        ensure!(
            (a.dtype, a.dims) == (b.dtype, b.dims),
            "mul_spectrums: {} {shape} and {} {} differ",
            a.dtype,
            b.dtype,
            other.shape()
        );
        if a.dims[CHANNELS] == 2 {
            let parts = [build::channels(&a)?, build::channels(&b)?].concat();
            return self.result(apply(
                with_type!(a.dtype, F in floats => ComplexProduct::<F>::with(sign)),
                &parts.iter().collect::<Vec<_>>(),
            )?);
        }
        if a.bytes() == 0 {
            return self.copy();
        }
        if rows || shape.rows == 1 {
            return self.result(build::concat("mul_spectrums", COLS, &packed_product(&a, &b, COLS, 0..cols, sign)?)?);
        }
        // The first column, and the last of an even width, are packed downwards.
        let down = |column: usize| {
            let (a, b) = (build::part(&a, COLS, column, 1)?, build::part(&b, COLS, column, 1)?);
            build::concat("mul_spectrums", ROWS, &packed_product(&a, &b, ROWS, 0..shape.rows, sign)?)
        };
        let mut parts = [vec![down(0)?], packed_product(&a, &b, COLS, 1..1 + (cols - 1) / 2 * 2, sign)?].concat();
        if cols % 2 == 0 {
            parts.push(down(cols - 1)?);
        }
        self.result(build::concat("mul_spectrums", COLS, &parts)?)
    }
}
