//! Fourier transforms, which run on the host.

use super::build;
use super::spectra::{is_edge, packed};
use crate::dtype::with_type;
use crate::error::{Result, ensure};
use crate::graph::Node;
use crate::lanes::Float;
use crate::memory::{Buffer, HostMemory, Stored};
use crate::shape::{Layout, ROWS};
use crate::{Device, Image, Shape, cpu};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_complex::Complex;
use realfft::RealFftPlanner;
use rustfft::{FftDirection, FftNum, FftPlanner};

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

trait Real: Float + FftNum + Pod {}
impl<F: Float + FftNum + Pod> Real for F {}

/// A new image from what `fill` makes of zeros. Pooled memory spares a fault for each page.
fn filled<F: Real>(shape: Shape, fill: impl FnOnce(&mut [F]) -> Result<()>) -> Result<Image<'static>> {
    let mut memory = HostMemory::zeroed(shape.elements() * size_of::<F>())?;
    fill(cast_slice_mut(memory.as_bytes_mut()))?;
    let stored = Stored { buffer: Buffer::Host(memory).into(), layout: Layout::dense(shape.dims(), size_of::<F>()) };
    Ok(Image::of(Node::stored(shape.dims(), F::DTYPE, Some(Device::Cpu), stored, false), 3))
}

/// As [`filled`], from the elements of another image in order.
fn made_from<F: Real>(image: &Image, shape: Shape, fill: impl FnOnce(&[F], &mut [F])) -> Result<Image<'static>> {
    let copy = build::reshape(&image.value()?, image.shape().dims())?.as_stored().expect("just stored");
    filled(shape, |elements| {
        fill(cast_slice(copy.buffer.host().as_bytes()), elements);
        Ok(())
    })
}

/// Transforms each row of a two-channel image.
fn transform_rows<F: Real>(image: &Image, direction: FftDirection) -> Result<Image<'static>> {
    let length = image.shape().cols;
    let transform = FftPlanner::<F>::new().plan_fft(length, direction);
    filled::<F>(image.shape(), |parts| {
        image.write_to(parts)?;
        let chunk = length * JOB_ELEMENTS.div_ceil(length);
        cpu::for_each_chunk(cast_slice_mut(parts), chunk, |_, rows| transform.process(rows));
        Ok(())
    })
}

fn transform_columns<F: Real>(image: Image<'static>, direction: FftDirection, by_rows: bool) -> Result<Image<'static>> {
    if by_rows || image.shape().rows == 1 {
        return Ok(image);
    }
    transform_rows::<F>(&image.transpose()?, direction)?.transpose()
}

/// The shape of the columns of a real image's spectrum that mirror no others.
fn half_of(shape: Shape) -> Shape {
    Shape { cols: shape.cols / 2 + 1, channels: 2, ..shape }
}

/// Makes each row of `to`, given the row of `from` as scratch.
fn map_rows<A: Pod + Sync, B: Send>(from: &[A], to: &mut [B], rows: usize, map: impl Fn(&mut [A], &mut [B]) + Sync) {
    let (from_length, to_length) = (from.len() / rows, to.len() / rows);
    cpu::for_each_chunk(to, to_length * JOB_ELEMENTS.div_ceil(to_length), |start, chunk| {
        let sources = from[start / to_length * from_length..].chunks(from_length);
        sources.zip(chunk.chunks_mut(to_length)).for_each(|(source, target)| map(&mut source.to_vec(), target));
    });
}

/// Cells of a packed spectrum that are consecutive parts of its [half](half_of) too.
struct Run {
    cell: usize,
    part: usize,
    length: usize,
    /// The part that mirrors a single one within the half, and whether they are imaginary.
    mirror: Option<(usize, bool)>,
}

fn for_each_run(shape: Shape, by_rows: bool, mut visit: impl FnMut(Run)) {
    let (Shape { rows, cols, .. }, half_cols) = (shape, half_of(shape).cols);
    for (top, y) in (0..shape.batch).flat_map(|item| (0..rows).map(move |y| (item * rows, y))) {
        let (first, part) = ((top + y) * cols, |u: usize, v: usize| 2 * ((top + u) * half_cols + v));
        visit(Run { cell: first + 1, part: part(y, 1), length: (cols - 1) / 2 * 2, mirror: None });
        // These columns are real after the rows are transformed, so they are packed downwards.
        let (u, is_imaginary) = if by_rows { (y, false) } else { packed(y) };
        for (x, v) in [(0, 0)].into_iter().chain((cols % 2 == 0).then_some((cols - 1, cols / 2))) {
            let own = usize::from(is_imaginary);
            let mirror = (!by_rows && !is_edge(u, rows)).then(|| (part(rows - u, v) + own, is_imaginary));
            visit(Run { cell: first + x, part: part(u, v) + own, length: 1, mirror });
        }
    }
}

fn to_packed<F: Real>(image: &Image, by_rows: bool) -> Result<Image<'static>> {
    let shape = image.shape();
    let transform = RealFftPlanner::<F>::new().plan_fft_forward(shape.cols);
    let half = made_from::<F>(image, half_of(shape), |pixels, parts| {
        map_rows(pixels, cast_slice_mut(parts), shape.batch * shape.rows, |row, spectrum| {
            transform.process(row, spectrum).expect("the lengths fit")
        })
    })?;
    made_from::<F>(&transform_columns::<F>(half, FftDirection::Forward, by_rows)?, shape, |parts, cells| {
        for_each_run(shape, by_rows, |run| {
            cells[run.cell..][..run.length].copy_from_slice(&parts[run.part..][..run.length])
        })
    })
}

fn from_packed<F: Real>(image: &Image, by_rows: bool) -> Result<Image<'static>> {
    let shape = image.shape();
    let half = made_from::<F>(image, half_of(shape), |cells, parts| {
        for_each_run(shape, by_rows, |Run { cell, part, length, mirror }| {
            parts[part..][..length].copy_from_slice(&cells[cell..][..length]);
            if let Some((mirror, is_imaginary)) = mirror {
                parts[mirror] = if is_imaginary { -cells[cell] } else { cells[cell] };
            }
        })
    })?;
    let transform = RealFftPlanner::<F>::new().plan_fft_inverse(shape.cols);
    made_from::<F>(&transform_columns::<F>(half, FftDirection::Inverse, by_rows)?, shape, |parts, pixels| {
        map_rows(cast_slice(parts), pixels, shape.batch * shape.rows, |spectrum: &mut [Complex<F>], row| {
            // Rounding leaves a trace in these, which the transform would refuse.
            for frequency in [0, shape.cols / 2].into_iter().filter(|&frequency| is_edge(frequency, shape.cols)) {
                spectrum[frequency].im = F::ZERO;
            }
            transform.process(spectrum, row).expect("the lengths fit")
        })
    })
}

fn transform<F: Real>(image: &Image, options: Dft) -> Result<Image<'static>> {
    let (shape, is_real) = (image.shape(), image.shape().channels == 1);
    let mut image = image.to_device(Device::Cpu)?;
    if !options.inverse && (1..shape.rows).contains(&options.nonzero_rows) {
        let beyond = build::along(ROWS, (0..shape.rows).map(|row| row >= options.nonzero_rows).collect());
        image = image.with_masked(0.0, &Image::of(beyond, 2))?;
    }
    let direction = if options.inverse { FftDirection::Inverse } else { FftDirection::Forward };
    let whole =
        |complex: &Image| transform_columns::<F>(transform_rows::<F>(complex, direction)?, direction, options.rows);
    let result = match (is_real, options.inverse) {
        (true, true) => from_packed::<F>(&image, options.rows)?,
        (true, false) if options.complex_output => whole(&crate::merge(&[&image, &Image::zeros(shape, F::DTYPE)?])?)?,
        (true, false) => to_packed::<F>(&image, options.rows)?,
        (false, true) if options.real_output => whole(&image)?.channel(0)?,
        (false, _) => whole(&image)?,
    };
    let points = shape.cols * if options.rows { 1 } else { shape.rows };
    if options.scale { result.multiply(1.0 / points as f64) } else { Ok(result) }
}

impl<'a> Image<'a> {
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
}
