//! Random numbers that depend only on a seed and a position, so that no tiling, thread or device changes them.

use super::build::{self, Value, apply, work_type};
use super::convert::convert;
use crate::dtype::with_type;
use crate::error::{Result, ensure};
use crate::formula::{Formula, formula};
use crate::lanes::math::{log2_rough, polynomial};
use crate::lanes::{Float, Lanes, V};
use crate::shape::{BATCH, CHANNELS, COLS, Dims, MAX_PLANES, ROWS, with_extent};
use crate::{DType, Image, Scalar, Shape};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

/// The fewest rounds with which Philox4x32 passes BigCrush (Salmon, Moraes, Dror and Shaw, 2011).
const PHILOX_ROUNDS: usize = 7;

/// The sequence of seeds, and the process that it belongs to.
static SEQUENCE: AtomicU64 = AtomicU64::new(0);
static SEQUENCE_PROCESS: AtomicU32 = AtomicU32::new(0);

/// Makes the seeds that later calls draw repeatable: OpenCV's `setRNGSeed` and ImageMagick's `-seed`.
pub fn set_seed(seed: u64) {
    SEQUENCE.store(seed, SeqCst);
    SEQUENCE_PROCESS.store(std::process::id(), SeqCst);
}

/// The next seed for a call that was given none. Each process, a forked child included, starts a sequence of its own.
pub fn draw_seed() -> u64 {
    if SEQUENCE_PROCESS.load(SeqCst) != std::process::id() {
        set_seed(getrandom::u64().expect("the system has a source of randomness"));
    }
    // Philox does the mixing. The large odd step only keeps the sequences of nearby seeds apart.
    const STEP: u64 = 0x9e37_79b9_7f4a_7c15;
    SEQUENCE.fetch_add(STEP, SeqCst).wrapping_add(STEP)
}

formula! {
    Philox[] "random" cost 70 |[x, y, item]: [i32; 3], [key_low, key_high, group]: [u32; 3]| -> [u32; 4] {
        const MULTIPLIERS: [u32; 2] = [0xd251_1f53, 0xcd9e_8d57];
        let (mut counter, mut key) = ([x.cast::<u32>(), y.cast(), item.cast(), group], [key_low, key_high]);
        for _ in 0..PHILOX_ROUNDS {
            let [a, b, c, d] = counter;
            counter = [c.mul_high(MULTIPLIERS[1]) ^ b ^ key[0], c * MULTIPLIERS[1], a.mul_high(MULTIPLIERS[0]) ^ d ^ key[1], a * MULTIPLIERS[0]];
            key = [key[0] + 0x9e37_79b9, key[1] + 0xbb67_ae85];
        }
        counter
    }

    Normal[F: Float] "randn" cost 30 |(bits, [mean, deviation]): (u32, [F; 2]), (): ()| -> F {
        standard_normal(bits).cast::<F>().fma(deviation, mean)
    }

    /// `last` is the greatest value below the upper bound, which rounding could otherwise reach.
    UniformFloat[F: Float] "randu" cost 6 |(bits, [low, width, last]): (u32, [F; 3]), (): ()| -> F {
        (bits.cast::<F>() * F::of(1.0 / 4_294_967_296.0)).fma(width, low).min(last)
    }

    UniformInteger[] "randu" cost 10 |(bits, [low, count]): (u32, [i64; 2]), (): ()| -> i64 {
        low + (count >> 32) * bits.cast::<i64>() + bits.mul_high(count.cast::<u32>()).cast::<i64>()
    }
}

/// 32 random bits for each element.
pub(super) fn random_bits(dims: Dims, seed: u64) -> Result<Value> {
    let plane = with_extent(dims, CHANNELS, 1);
    let position = [build::position(plane, COLS)?, build::position(plane, ROWS)?, build::position(plane, BATCH)?];
    let group = |group: usize| {
        let words = apply(Philox::with([seed as u32, (seed >> 32) as u32, group as u32]), &position.each_ref())?;
        build::part(&words, CHANNELS, 0, MAX_PLANES.min(dims[CHANNELS] - group * MAX_PLANES))
    };
    build::merge(&(0..dims[CHANNELS].div_ceil(MAX_PLANES).max(1)).map(group).collect::<Result<Vec<_>>>()?)
}

/// Uniform on 0..1, from the upper 24 bits.
#[inline(always)]
pub(super) fn unit_interval<L: Lanes>(bits: V<L, u32>) -> V<L, f32> {
    (bits >> 8).cast::<i32>().cast::<f32>() * (1.0 / 16_777_216.0)
}

/// The probability of both tails beyond a draw, in 0..=1 but never 0, from the upper 31 bits.
#[inline(always)]
pub(super) fn tail_probability<L: Lanes>(bits: V<L, u32>) -> V<L, f32> {
    (bits >> 1).cast::<i32>().cast::<f32>().fma(1.0 / 2_147_483_648.0, 0.5 / 2_147_483_648.0)
}

/// `magnitude` with the sign that the lowest bit draws.
#[inline(always)]
pub(super) fn with_random_sign<L: Lanes>(magnitude: V<L, f32>, bits: V<L, u32>) -> V<L, f32> {
    (magnitude.reinterpret::<u32>() ^ (bits << 31)).reinterpret()
}

/// A standard normal draw, by inverting the distribution. It reaches 6.3, and is within 0.01% up to 4.
#[inline(always)]
pub(super) fn standard_normal<L: Lanes>(bits: V<L, u32>) -> V<L, f32> {
    let tail = tail_probability(bits);
    // The draw over 1 - tail is a smooth function of this, in 0..31.
    let w = -log2_rough(tail * (-tail + 2.0));
    let ratio = [
        1.253_322_4,
        0.227_361_2,
        0.007_935_493,
        -0.001_113_743_9,
        -6.222_464_4e-5,
        2.169_163_4e-5,
        -2.033_627_2e-6,
        1.020_384e-7,
        -2.950_799_2e-9,
        4.637_106_3e-11,
        -3.071_794_4e-13,
    ];
    let ratio = polynomial(w, ratio);
    with_random_sign((-tail).fma(ratio, ratio), bits)
}

impl Image<'static> {
    /// Normally distributed pixels, rounded and saturated to `dtype`: OpenCV's `randn`, with a generator of our own.
    /// Equal seeds give equal pixels on every device; `None` draws a seed.
    pub fn random_normal(
        shape: impl Into<Shape>,
        dtype: DType,
        mean: impl Into<Scalar>,
        deviation: impl Into<Scalar>,
        seed: Option<u64>,
    ) -> Result<Self> {
        let (dims, work) = (shape.into().dims(), work_type([dtype]));
        let (mean, deviation) =
            (build::constant(dims, work, mean.into())?, build::constant(dims, work, deviation.into())?);
        let bits = random_bits(dims, seed.unwrap_or_else(draw_seed))?;
        Ok(Image::of(
            convert(
                &apply(with_type!(work, F in floats => Normal::<F>::with(())), &[&bits, &mean, &deviation])?,
                dtype,
            )?,
            2,
        ))
    }

    /// Pixels drawn evenly from `low` up to but not including `high`: OpenCV's `randu`, with a generator of our own.
    /// For an integer type the range is first cut to the type's own.
    pub fn random_uniform(
        shape: impl Into<Shape>,
        dtype: DType,
        low: impl Into<Scalar>,
        high: impl Into<Scalar>,
        seed: Option<u64>,
    ) -> Result<Self> {
        let (dims, low, high) = (shape.into().dims(), low.into(), high.into());
        let (lows, highs) = (low.values(dims[CHANNELS]), high.values(dims[CHANNELS]));
        ensure!(lows.iter().chain(&highs).all(|bound| bound.is_finite()), "random_uniform: the bounds must be finite");
        let per_channel = |dtype: DType, value: &dyn Fn(f64, f64) -> f64| {
            let values = std::array::from_fn(|channel| {
                value(lows[channel].min(highs[channel]), lows[channel].max(highs[channel]))
            });
            build::constant(dims, dtype, Scalar::PerChannel(values))
        };
        let bits = random_bits(dims, seed.unwrap_or_else(draw_seed))?;
        let value = if let Some((min, max)) = dtype.integer_range() {
            let whole = |bound: f64| bound.ceil().clamp(min as f64, max as f64 + 1.0);
            let (first, count) = (
                per_channel(DType::I64, &|low, _| whole(low))?,
                per_channel(DType::I64, &|low, high| whole(high) - whole(low))?,
            );
            apply(UniformInteger::with(()), &[&bits, &first, &count])?
        } else {
            let work = work_type([dtype]);
            let below = |high: f64| match dtype {
                DType::F16 => high - (high.abs() / 1024.0).max(6e-8),
                DType::F32 => (high as f32).next_down().into(),
                _ => high.next_down(),
            };
            let (first, width) = (per_channel(work, &|low, _| low)?, per_channel(work, &|low, high| high - low)?);
            let last = per_channel(work, &|low, high| below(high).max(low))?;
            apply(with_type!(work, F in floats => UniformFloat::<F>::with(())), &[&bits, &first, &width, &last])?
        };
        Ok(Image::of(convert(&value, dtype)?, 2))
    }
}
