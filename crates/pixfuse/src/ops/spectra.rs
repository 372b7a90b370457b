//! Products of spectra.
//!
//! A spectrum is either two channels, real and imaginary, or for a real image one channel in OpenCV's packed (CCS)
//! layout, which leaves out the half that mirrors the other.

use super::build::{self, Value, apply};
use crate::dtype::with_type;
use crate::error::{Result, ensure, invalid};
use crate::formula::{Formula, formula};
use crate::lanes::{Float, Lanes, V};
use crate::shape::{CHANNELS, COLS, ROWS};
use crate::{DType, Image};
use std::ops::Range;

/// The frequency that a packed position holds, and whether it is the imaginary part.
pub(super) fn packed(position: usize) -> (usize, bool) {
    (position.div_ceil(2), position > 0 && position.is_multiple_of(2))
}

/// Whether a frequency is its own mirror image, and so real.
pub(super) fn is_edge(frequency: usize, extent: usize) -> bool {
    frequency == 0 || 2 * frequency == extent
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
    pub(super) fn check_spectrum(&self, name: &str) -> Result<()> {
        let (dtype, channels) = (self.dtype(), self.shape().channels);
        match (dtype, channels) {
            (DType::F32 | DType::F64, 1 | 2) => Ok(()),
            _ => Err(invalid!("{name}: it takes one or two channels of f32 or f64, not {channels} of {dtype}")),
        }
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
