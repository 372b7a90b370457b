//! A plain array for the models: every element is an `f64`, and nothing is lazy or fused.

use fastrand::Rng;
use pixfuse::{Border, DType, Element, Image, Shape, f16};

#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub dims: [usize; 4],
    pub dtype: DType,
    pub values: Vec<f64>,
}

/// `value` as an element of `dtype` holds it.
pub fn saturate(value: f64, dtype: DType) -> f64 {
    match dtype {
        DType::Bool => f64::from(value != 0.0),
        DType::F16 => nearest_half(value),
        DType::F32 => f64::from(value as f32),
        DType::F64 => value,
        _ if value.is_nan() => 0.0,
        _ => {
            let (min, max) = dtype.integer_range().unwrap();
            value.round_ties_even().clamp(min as f64, max as f64) + 0.0
        }
    }
}

fn nearest_half(value: f64) -> f64 {
    let step = 2f64.powf(value.abs().log2().floor().max(-14.0) - 10.0);
    let rounded = (value / step).round_ties_even() * step;
    if !value.is_finite() || rounded.abs() > 65504.0 { value * f64::INFINITY } else { rounded }
}

/// The position that a border repeats, found by walking back into the image.
pub fn inside(mut position: isize, extent: usize, border: Border) -> Option<usize> {
    let extent = extent as isize;
    while position < 0 || position >= extent {
        position = match (border, position < 0) {
            (Border::Constant(_), _) => return None,
            (Border::Replicate, _) => position.clamp(0, extent - 1),
            (Border::Wrap, before) => position + if before { extent } else { -extent },
            (Border::Reflect, before) => {
                if before {
                    -1 - position
                } else {
                    2 * extent - 1 - position
                }
            }
            (Border::Reflect101, _) if extent == 1 => 0,
            (Border::Reflect101, before) => {
                if before {
                    -position
                } else {
                    2 * extent - 2 - position
                }
            }
        };
    }
    Some(position as usize)
}

pub fn positions([batch, rows, cols, channels]: [usize; 4]) -> impl Iterator<Item = [usize; 4]> {
    (0..batch * rows * cols * channels)
        .map(move |i| [i / channels / cols / rows, i / channels / cols % rows, i / channels % cols, i % channels])
}

impl Array {
    pub fn new(dims: [usize; 4], dtype: DType, mut value: impl FnMut([usize; 4]) -> f64) -> Array {
        Array { dims, dtype, values: positions(dims).map(|at| saturate(value(at), dtype)).collect() }
    }

    /// Values over the type's whole range, with its limits and other awkward ones among them.
    pub fn awkward(rng: &mut Rng, dims: [usize; 4], dtype: DType) -> Array {
        // An `f64` holds `I64` exactly only so far; its limits have tests of their own.
        let (min, max) =
            dtype.integer_range().map_or((-300.0, 300.0), |(min, max)| ((min as f64).max(-1e7), (max as f64).min(5e9)));
        let (min, max) = if dtype == DType::I32 {
            (-2147483648.0, max)
        } else if dtype == DType::I64 {
            (min, 1e7)
        } else {
            (min, max)
        };
        let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 0.5, 2.5, 1e-40, 3e9, -3e9, 65519.9];
        Array::new(dims, dtype, |_| match rng.u8(..16) {
            0 => [min, max][rng.usize(..2)],
            1 | 2 => f64::from(rng.i8(-3..=3)),
            3 if dtype.is_float() => special[rng.usize(..special.len())],
            4..=7 => rng.f64() * 120.0,
            _ => min + rng.f64() * (max - min),
        })
    }

    pub fn uniform(rng: &mut Rng, dims: [usize; 4], dtype: DType, low: f64, high: f64) -> Array {
        Array::new(dims, dtype, |_| low + rng.f64() * (high - low))
    }

    /// A mask with both runs and single pixels, and selecting values other than 255.
    pub fn mask(rng: &mut Rng, dims: [usize; 4]) -> Array {
        Array::new(dims, DType::U8, |[_, y, ..]| if y % 3 == 2 || rng.bool() { 0.0 } else { f64::from(rng.u8(1..)) })
    }

    /// The element at a position; axes of extent 1 repeat.
    pub fn at(&self, at: [usize; 4]) -> f64 {
        self.values
            [(0..4).fold(0, |index, axis| index * self.dims[axis] + if self.dims[axis] == 1 { 0 } else { at[axis] })]
    }

    pub fn bordered(&self, [item, _, _, channel]: [usize; 4], y: isize, x: isize, border: Border) -> f64 {
        match (inside(y, self.dims[1], border), inside(x, self.dims[2], border), border) {
            (Some(y), Some(x), _) => self.at([item, y, x, channel]),
            (.., Border::Constant(colour)) => saturate(colour[channel.min(3)], self.dtype),
            _ => unreachable!(),
        }
    }

    pub fn map(&self, dtype: DType, change: impl Fn(f64) -> f64) -> Array {
        Array::new(self.dims, dtype, |at| change(self.at(at)))
    }

    pub fn zip(&self, other: &Array, dtype: DType, combine: impl Fn(f64, f64) -> f64) -> Array {
        let dims = std::array::from_fn(|axis| if self.dims[axis] == 1 { other.dims[axis] } else { self.dims[axis] });
        Array::new(dims, dtype, |at| combine(self.at(at), other.at(at)))
    }

    pub fn row(dtype: DType, values: &[f64]) -> Array {
        Array::new([1, 1, values.len(), 1], dtype, |at| values[at[2]])
    }

    pub fn image(&self) -> Image<'static> {
        fn of<T: Element>(array: &Array, convert: impl Fn(f64) -> T) -> Image<'static> {
            Image::from_vec(array.values.iter().map(|&value| convert(value)).collect(), Shape::from(array.dims))
                .unwrap()
        }
        match self.dtype {
            DType::Bool => of(self, |x| x != 0.0),
            DType::U8 => of(self, |x| x as u8),
            DType::I8 => of(self, |x| x as i8),
            DType::U16 => of(self, |x| x as u16),
            DType::I16 => of(self, |x| x as i16),
            DType::U32 => of(self, |x| x as u32),
            DType::I32 => of(self, |x| x as i32),
            DType::I64 => of(self, |x| x as i64),
            DType::F16 => of(self, f16::from_f64),
            DType::F32 => of(self, |x| x as f32),
            DType::F64 => of(self, |x| x),
        }
    }

    pub fn of(image: &Image) -> pixfuse::Result<Array> {
        fn read<T: Element + Into<f64>>(image: &Image) -> pixfuse::Result<Vec<f64>> {
            Ok(image.to_vec::<T>()?.into_iter().map(Into::into).collect())
        }
        let values = match image.dtype() {
            DType::Bool => read::<bool>(image),
            DType::U8 => read::<u8>(image),
            DType::I8 => read::<i8>(image),
            DType::U16 => read::<u16>(image),
            DType::I16 => read::<i16>(image),
            DType::U32 => read::<u32>(image),
            DType::I32 => read::<i32>(image),
            DType::I64 => image.to_vec::<i64>().map(|values| values.into_iter().map(|x| x as f64).collect()),
            DType::F16 => read::<f16>(image),
            DType::F32 => read::<f32>(image),
            DType::F64 => read::<f64>(image),
        }?;
        let Shape { batch, rows, cols, channels } = image.shape();
        Ok(Array { dims: [batch, rows, cols, channels], dtype: image.dtype(), values })
    }
}
