//! Affine and perspective warps, and maps of positions.

use super::build::{self, Value, apply};
use super::convert::convert;
use super::matrices::{Affine, Perspective, inverse, invert_affine};
use super::sampling::{ANYWHERE, Reach, Sampling, limited, sample};
use super::upright::upright_warp;
use crate::error::{Result, ensure};
use crate::formula::{Call, Formula, formula};
use crate::shape::{COLS, ROWS, check_size};
use crate::{DType, Image, Shape};

/// The options of [`Image::warp_affine`] and [`Image::warp_perspective`].
#[derive(Clone, Copy, Debug)]
pub struct Warp<'s, 'a> {
    /// The result's width and height.
    pub size: [usize; 2],
    /// Whether the matrices take the result's positions to the source's, rather than the other way.
    pub inverse: bool,
    #[allow(missing_docs)]
    pub sampling: Sampling<'s, 'a>,
}

impl Warp<'_, '_> {
    /// To a (width, height), with linear interpolation and a border of zeros.
    pub fn to_size(size: [usize; 2]) -> Self {
        Warp { size, inverse: false, sampling: Sampling::default() }
    }
}

/// Where each pixel of [`Image::remap`] comes from.
#[derive(Clone, Copy, Debug)]
pub enum PositionMap<'s, 'a> {
    /// Two channels: x, then y.
    Pairs(&'s Image<'a>),
    /// One image for x and one for y.
    Planes(&'s Image<'a>, &'s Image<'a>),
    /// OpenCV's compact form: pairs of whole positions, and 16-bit words with 1/32 steps of x in their lowest five bits
    /// and of y in the next five.
    FixedPoint(&'s Image<'a>, &'s Image<'a>),
}

formula! {
    AffinePositions[] "warp_affine" cost 10 |([x, y], m): ([i32; 2], [f32; 6]), (): ()| -> [f32; 2] {
        let (x, y) = (x.cast::<f32>(), y.cast::<f32>());
        [limited(x.fma(m[0], y.fma(m[1], m[2]))), limited(x.fma(m[3], y.fma(m[4], m[5])))]
    }

    PerspectivePositions[] "warp_perspective" cost 19 |([x, y], m): ([i32; 2], [f32; 9]), (): ()| -> [f32; 2] {
        let (x, y) = (x.cast::<f32>(), y.cast::<f32>());
        let depth = x.fma(m[6], y.fma(m[7], m[8]));
        [limited(x.fma(m[0], y.fma(m[1], m[2])) / depth), limited(x.fma(m[3], y.fma(m[4], m[5])) / depth)]
    }

    Limited[] "remap" cost 2 |position: f32, (): ()| -> f32 {
        limited(position)
    }

    Moved[] "remap" cost 4 |(offset, own): (f32, i32), (): ()| -> f32 {
        limited(offset + own.cast::<f32>())
    }

    WithSteps[] "remap" cost 8 |(whole, steps): (f32, i32), shift: i32| -> f32 {
        limited(((steps >> shift) & 31).cast::<f32>().fma(1.0 / 32.0, whole))
    }
}

/// Where the matrices take an image of (width, height), with room for the rounding of `f32`.
fn affine_reach(matrices: &[Affine], size: [usize; 2]) -> Reach {
    if !matrices.as_flattened().iter().all(|cell| cell.is_finite()) {
        return ANYWHERE;
    }
    [0, 3].map(|first| {
        matrices.iter().fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], matrix| {
            let (across, down, shift) =
                (matrix[first] * size[0] as f64, matrix[first + 1] * size[1] as f64, matrix[first + 2]);
            let error = 1e-6 * (across.abs() + down.abs() + shift.abs());
            [
                low.min(shift + across.min(0.0) + down.min(0.0) - error),
                high.max(shift + across.max(0.0) + down.max(0.0) + error),
            ]
        })
    })
}

impl<'a> Image<'a> {
    /// `matrices` take the result's positions to the source's, by way of `call`.
    fn warp<const N: usize>(
        &self,
        call: Call,
        matrices: &[[f64; N]],
        reach: Reach,
        options: Warp<'_, 'a>,
    ) -> Result<Image<'a>> {
        let (name, dims) = (call.kernel.name, [matrices.len(), options.size[1], options.size[0], 1]);
        check_size(dims)?;
        let mut inputs = vec![build::position(dims, COLS)?, build::position(dims, ROWS)?];
        if let [matrix] = matrices {
            for &value in matrix {
                inputs.push(build::constant(dims, DType::F32, value.into())?);
            }
        } else {
            let values = matrices.iter().flatten().map(|&value| value as f32).collect();
            let table = Image::from_vec::<f32>(values, (matrices.len(), 1, N, 1))?.value()?;
            for cell in 0..N {
                inputs.push(build::part(&table, COLS, cell, 1)?);
            }
        }
        let positions = apply(call, &inputs.iter().collect::<Vec<_>>())?;
        let positions = [build::channel(&positions, 0)?, build::channel(&positions, 1)?];
        self.result(sample(name, &self.value()?, positions, reach, options.sampling)?)
    }

    /// Moves each pixel by an affine transform: OpenCV's `warpAffine`.
    ///
    /// Several matrices give a batch in one pass, from one frame or from a batch with an item for each.
    ///
    /// ```
    /// # use pixfuse::{Image, Warp};
    /// let row = Image::from_slice(&[100u8, 200], (1, 2))?;
    /// let half_a_pixel_right = [1.0, 0.0, 0.5, 0.0, 1.0, 0.0];
    /// assert_eq!(row.warp_affine(&[half_a_pixel_right], Warp::to_size([3, 1]))?.to_vec::<u8>()?, [50, 150, 100]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn warp_affine(&self, matrices: &[Affine], options: Warp<'_, 'a>) -> Result<Image<'a>> {
        let backwards = matrices.iter().map(|&matrix| if options.inverse { matrix } else { invert_affine(matrix) });
        let backwards: Vec<Affine> = backwards.collect();
        if let Some(result) = upright_warp(&self.value()?, &backwards, options)? {
            return self.result(result);
        }
        self.warp(AffinePositions::with(()), &backwards, affine_reach(&backwards, options.size), options)
    }

    /// As [`warp_affine`](Image::warp_affine), by perspective transforms: OpenCV's `warpPerspective`.
    pub fn warp_perspective(&self, matrices: &[Perspective], options: Warp<'_, 'a>) -> Result<Image<'a>> {
        let backwards = matrices.iter().map(|&matrix| if options.inverse { matrix } else { inverse(matrix) });
        self.warp(PerspectivePositions::with(()), &backwards.collect::<Vec<_>>(), ANYWHERE, options)
    }

    /// Takes each pixel from the position that a map holds for it: OpenCV's `remap`. NaN is outside the image.
    ///
    /// ```
    /// # use pixfuse::{Image, PositionMap, Sampling};
    /// let row = Image::from_slice(&[100u8, 200], (1, 2))?;
    /// let map = Image::from_slice(&[1.0f32, 0.0, 0.25, 0.0, 9.0, 9.0], (1, 3, 2))?;
    /// assert_eq!(row.remap(PositionMap::Pairs(&map), Sampling::default())?.to_vec::<u8>()?, [200, 125, 0]);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn remap(&self, map: PositionMap<'_, 'a>, sampling: Sampling<'_, 'a>) -> Result<Image<'a>> {
        self.result(sample("remap", &self.value()?, map.positions()?, ANYWHERE, sampling)?)
    }

    /// As [`remap`](Image::remap), where the map holds offsets from each pixel: OpenCV's `WARP_RELATIVE_MAP`.
    pub fn displace(&self, map: PositionMap<'_, 'a>, sampling: Sampling<'_, 'a>) -> Result<Image<'a>> {
        let moved = |offset: &Value, axis| apply(Moved::with(()), &[offset, &build::position(offset.dims, axis)?]);
        let [x, y] = map.positions()?;
        self.result(sample("remap", &self.value()?, [moved(&x, COLS)?, moved(&y, ROWS)?], ANYWHERE, sampling)?)
    }
}

impl PositionMap<'_, '_> {
    fn positions(self) -> Result<[Value; 2]> {
        let (first, second, channels) = match self {
            PositionMap::Pairs(pairs) => (pairs, None, 2),
            PositionMap::Planes(x, y) => (x, Some(y.value()?), 1),
            PositionMap::FixedPoint(pairs, steps) => (pairs, Some(steps.value()?), 2),
        };
        let (first, shape) = (convert(&first.value()?, DType::F32)?, first.shape());
        ensure!(shape.channels == channels, "remap: this kind of map has {channels} channels, unlike {shape}");
        if let Some(other) = second.as_ref().map(|second| Shape::from(second.dims)) {
            ensure!(other == Shape { channels: 1, ..shape }, "remap: a {other} map does not go with a {shape} one");
        }
        let position = |axis: usize| -> Result<Value> {
            match (self, &second) {
                (PositionMap::FixedPoint(..), Some(steps)) => apply(
                    WithSteps::with(5 * axis as i32),
                    &[&build::channel(&first, axis)?, &convert(steps, DType::I32)?],
                ),
                (_, Some(y)) if axis == 1 => apply(Limited::with(()), &[&convert(y, DType::F32)?]),
                _ => apply(Limited::with(()), &[&build::channel(&first, axis)?]),
            }
        };
        Ok([position(0)?, position(1)?])
    }
}
