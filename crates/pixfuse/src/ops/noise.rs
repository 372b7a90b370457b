//! ImageMagick's seven kinds of noise.

use super::build::apply;
use super::color::color_channels;
use super::convert::convert;
use super::random::{draw_seed, random_bits, standard_normal, tail_probability, unit_interval, with_random_sign};
use crate::dtype::with_type;
use crate::error::{Result, ensure, invalid};
use crate::formula::{Call, Formula, formula};
use crate::lanes::math::log2_rough;
use crate::lanes::{Lane, Lanes, V};
use crate::{DType, Error, Image};

/// A kind of noise. Below, `p` is the value from 0 to 1, `a` is the attenuation, `U` is uniform and `N` is normal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoiseKind {
    /// `p + (a / 64) (U - 1/2)`
    Uniform,
    /// `p + (5a / 64) N`
    Gaussian,
    /// `p (1 + (a / 4) N)`
    Multiplicative,
    /// Black with probability `a / 20`, white with the same, else `p`.
    Impulse,
    /// `p` plus a Laplace draw of scale `5a / 128`.
    Laplacian,
    /// `K / 12.5a` for a Poisson count `K` of mean `12.5 a p`, so a larger `a` is less noise.
    Poisson,
    /// `a U`, whatever the input.
    Random,
}

impl NoiseKind {
    /// Every kind.
    pub const ALL: [NoiseKind; 7] = {
        use NoiseKind::*;
        [Uniform, Gaussian, Multiplicative, Impulse, Laplacian, Poisson, Random]
    };
}

/// Parses ImageMagick's names, in any case.
impl std::str::FromStr for NoiseKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<NoiseKind> {
        by_name("noise", name, &NoiseKind::ALL)
    }
}

/// The choice whose `Debug` name is `name`, in any case.
pub(super) fn by_name<T: Copy + std::fmt::Debug>(what: &str, name: &str, choices: &[T]) -> Result<T> {
    let found = choices.iter().find(|choice| format!("{choice:?}").eq_ignore_ascii_case(name));
    found.copied().ok_or_else(|| invalid!("unknown {what} '{name}'; use one of {choices:?}"))
}

/// The options of [`Image::add_noise`].
#[derive(Clone, Debug, PartialEq)]
pub struct Noise {
    /// The distribution.
    pub kind: NoiseKind,
    /// ImageMagick's `-attenuate`; 1 by default.
    pub attenuate: f64,
    /// Equal seeds give equal noise on every device. By default one is drawn; see [`set_seed`](crate::set_seed).
    pub seed: Option<u64>,
    /// The channels that get noise; the rest are copied. By default all but alpha, the last of two or four.
    pub channels: Option<Vec<usize>>,
}

impl From<NoiseKind> for Noise {
    fn from(kind: NoiseKind) -> Noise {
        Noise { kind, attenuate: 1.0, seed: None, channels: None }
    }
}

/// Below this mean a Poisson count is found by summing probabilities, in at most [`POISSON_TERMS`] steps.
const POISSON_SUM_BELOW: f32 = 10.0;
const POISSON_TERMS: usize = 32;

formula! {
    /// `keep` is 1, or 0 to replace the input.
    Uniform[T: Lane] "noise" cost 10 |(x, bits): (T, u32), [keep, width, offset]: [f32; 3]| -> T {
        (unit_interval(bits).fma(width, offset) + keep.ne(0.0).select::<f32>(x.cast::<f32>(), 0.0)).saturate()
    }

    /// The deviation is `fixed` plus `relative` times the value.
    Normal[T: Lane] "noise" cost 36 |(x, bits): (T, u32), [fixed, relative]: [f32; 2]| -> T {
        let x = x.cast::<f32>();
        standard_normal(bits).fma(relative.eq(0.0).select::<f32>(fixed, x * relative), x).saturate()
    }

    Impulse[T: Lane] "noise" cost 8 |(x, bits): (T, u32), (chance, white): (f32, T)| -> T {
        let draw = unit_interval(bits);
        draw.lt(chance).select(T::ZERO, draw.ge(-chance + 1.0).select::<T>(white, x))
    }

    Laplacian[T: Lane] "noise" cost 22 |(x, bits): (T, u32), scale: f32| -> T {
        with_random_sign(log2_rough(tail_probability(bits)), bits).fma(scale * std::f32::consts::LN_2, x.cast::<f32>()).saturate()
    }

    Poisson[T: Lane] "noise" cost 280 |(x, bits): (T, u32), [rate, per_count]: [f32; 2]| -> T {
        let mean = (x.cast::<f32>() * rate).clamp(0.0, f32::MAX);
        let count = mean.lt(POISSON_SUM_BELOW).select::<f32>(poisson_by_sum(mean, bits), poisson_by_expansion(mean, bits));
        x.is_nan().select(x, (count * per_count).saturate::<T>())
    }
}

/// Counts how many values of the distribution function the draw reaches.
#[inline(always)]
fn poisson_by_sum<L: Lanes>(mean: V<L, f32>, bits: V<L, u32>) -> V<L, f32> {
    let mean = mean.min(POISSON_SUM_BELOW);
    let (mut left, mut term, mut count) = (unit_interval(bits), (-mean).exp(), V::<L, f32>::new(0.0));
    // Written out, since a loop this long would keep the compiler from vectorising the strip around it.
    macro_rules! steps {
        ($($k:literal)*) => {
            const { assert!([$($k),*].len() == POISSON_TERMS) };
            $(
                left = left - term;
                term = term * (mean * (1.0 / $k));
                // Rounding can leave a little of the draw after all the probability is spent.
                let goes_on = left.ge(0.0) & term.gt(1e-8);
                (count, term) = (goes_on.select::<f32>($k, count), goes_on.select::<f32>(term, 0.0));
            )*
        };
    }
    steps!(1.0 2.0 3.0 4.0 5.0 6.0 7.0 8.0 9.0 10.0 11.0 12.0 13.0 14.0 15.0 16.0 17.0 18.0 19.0 20.0 21.0 22.0 23.0 24.0 25.0 26.0 27.0 28.0 29.0 30.0 31.0 32.0);
    let _ = (left, term);
    count
}

/// Inverts the distribution by its asymptotic expansion around the normal one.
#[inline(always)]
fn poisson_by_expansion<L: Lanes>(mean: V<L, f32>, bits: V<L, u32>) -> V<L, f32> {
    let (w, root) = (standard_normal(bits), mean.max(1.0).sqrt());
    let (square, inverse) = (w * w, V::<L, f32>::new(1.0) / root);
    let fourth_order = square.fma(square.fma(1.0 / 270.0, 7.0 / 810.0), -8.0 / 405.0);
    let third_order = fourth_order.fma(inverse, w * square.fma(-1.0 / 72.0, -1.0 / 36.0));
    (root.fma(w, third_order.fma(inverse, square.fma(1.0 / 6.0, 1.0 / 3.0))) + mean).floor().max(0.0)
}

fn call<T: Lane>(kind: NoiseKind, attenuate: f64, white: f64) -> Call {
    let (strength, relative) = ((attenuate * white) as f32, attenuate as f32);
    match kind {
        NoiseKind::Uniform => Uniform::<T>::with([1.0, strength / 64.0, -strength / 128.0]),
        NoiseKind::Random => Uniform::<T>::with([0.0, strength, 0.0]),
        NoiseKind::Gaussian => Normal::<T>::with([strength * 5.0 / 64.0, 0.0]),
        NoiseKind::Multiplicative => Normal::<T>::with([0.0, relative / 4.0]),
        NoiseKind::Impulse => Impulse::<T>::with((relative / 20.0, T::from_word(T::DTYPE.bits_of(white)))),
        NoiseKind::Laplacian => Laplacian::<T>::with(strength * 5.0 / 128.0),
        NoiseKind::Poisson => {
            // Beyond these rates f32 shows no noise, or only noise.
            let rate = (12.5 * attenuate / white).clamp(1e-30, 1e18);
            Poisson::<T>::with([rate as f32, (1.0 / rate) as f32])
        }
    }
}

impl<'a> Image<'a> {
    /// Adds noise, drawn afresh for each channel of each pixel: ImageMagick's `+noise`.
    ///
    /// White is the maximum of an integer type, which saturates, and 1 for a float type, which does not. The image has
    /// 1 to 4 channels. Fails if the attenuation is not finite, or for `Poisson` not positive.
    ///
    /// ```
    /// # use pixfuse::{DType, Image, Noise, NoiseKind};
    /// let gray = Image::filled((64, 64), DType::U8, 128.0)?;
    /// let noise = Noise { seed: Some(7), ..NoiseKind::Gaussian.into() };
    /// let noisy = gray.add_noise(&noise)?.to_vec::<u8>()?;
    /// assert_ne!(noisy, gray.to_vec::<u8>()?);
    /// assert_eq!(noisy, gray.add_noise(&noise)?.to_vec::<u8>()?);
    /// # Ok::<(), pixfuse::Error>(())
    /// ```
    pub fn add_noise(&self, noise: &Noise) -> Result<Image<'a>> {
        let &Noise { kind, attenuate, .. } = noise;
        ensure!(attenuate.is_finite(), "add_noise: attenuate must be a finite number, not {attenuate}");
        ensure!(
            kind != NoiseKind::Poisson || attenuate > 0.0,
            "add_noise: Poisson noise needs attenuate above 0, not {attenuate}"
        );
        let colors: Vec<usize> = (0..color_channels("add_noise", self)?).collect();
        let dtype = self.dtype();
        let work = if matches!(dtype, DType::U8 | DType::U16) { dtype } else { DType::F32 };
        let value = convert(&self.value()?, work)?;
        let bits = random_bits(value.dims, noise.seed.unwrap_or_else(draw_seed))?;
        let noisy = apply(
            with_type!(work, T in [u8, u16, f32] => call::<T>(kind, attenuate, dtype.white())),
            &[&value, &bits],
        )?;
        self.with_channels_from(&self.result(convert(&noisy, dtype)?)?, noise.channels.as_ref().unwrap_or(&colors))
    }
}
