//! The CPU's form of the 8-bit filter: weights are 15-bit integers, and are summed exactly.
//!
//! That lets AVX2 compute them in 16-bit lanes and AVX-512 fetch them from tables, with the same bytes as a result.
#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod halves;
#[cfg(target_arch = "x86_64")]
mod tables;

use super::super::build::Value;
use super::super::filter::filter;
use super::{Bilateral, exponent_per_square, spatial_exponent};
use crate::error::Result;
use crate::formula::{Fold, Formula, formula};
use crate::lanes::{Lanes, Of, V};
use crate::settings::{self, SimdLevel};

/// Below 2^15, so that the least weight, 2^-16 of it, rounds to 0.
const ONE: i32 = 32_500;

/// Exponents count down from 0 to 16, with this many bits after the point.
const FRACTION_BITS: u16 = 12;

/// With more taps, rounding their weights could add up to a level.
const MAX_TAPS: usize = 252;

/// A table has up to this many pages of 128 distances; a byte permute reads one page.
const MAX_PAGES: usize = 4;
const PAGE: usize = 128;

/// The distance from which weights are 0, a factor that takes that to nearly 2^16, and half the exponent at 2^16.
type Curve = [u16; 3];

/// A weight as a mantissa, and how often that is halved.
#[inline(always)]
fn weight_in_parts<L: Lanes>(
    distance: V<L, u16>,
    spatial: V<L, u16>,
    [limit, stretch, rate]: Of<L, Curve>,
) -> [V<L, u16>; 2] {
    let distance = distance.min(limit) * stretch;
    let half = distance.mul_high(distance).in_step().mul_high(rate);
    let exponent = half.saturating_add(half).saturating_add(spatial).in_step();
    // A minimax fit of 2^-x, to 1e-4.
    let (fraction, mut power) = (exponent << (16 - FRACTION_BITS), V::new(1287));
    for coefficient in [7513, 22_477, ONE as u16] {
        power = (V::<L, u16>::new(coefficient) - fraction.mul_high(power)).in_step();
    }
    [power, exponent >> FRACTION_BITS]
}

#[inline(always)]
fn weight<L: Lanes>(distance: V<L, i32>, spatial: V<L, u16>, curve: Of<L, Curve>) -> V<L, i32> {
    let [power, halvings] = weight_in_parts(distance.cast(), spatial, curve);
    (((power.cast::<i32>() << 1) >> halvings.cast::<i32>()) + 1) >> 1
}

formula! {
    Weights[] "bilateral" cost 20 |distance: i32, (spatial, curve): (u16, Curve)| -> [u8; 2] {
        let weight = weight(distance, spatial, curve);
        [weight.cast(), (weight >> 8).cast()]
    }
}

/// Values are summed less 128, as signed bytes. The second parameter is the number of pages in each table, or 0.
struct Average<const C: usize>;

impl<const C: usize> Fold for Average<C> {
    const NAME: &'static str = "bilateral";
    const COST: u32 = 2 + 3 * C as u32;
    type In = [u8; C];
    type Weight = u16;
    type Params = (Curve, u16);
    type State = ([i32; C], i32);
    type Out = [u8; C];

    #[inline(always)]
    fn start<L: Lanes>(_: Of<L, Self::Params>) -> Of<L, Self::State> {
        ([V::new(0); C], V::new(0))
    }

    #[inline(always)]
    fn tap<L: Lanes>(
        (mut sums, total): Of<L, Self::State>,
        centre: [V<L, u8>; C],
        values: [V<L, u8>; C],
        spatial: V<L, u16>,
        (curve, _): Of<L, Self::Params>,
    ) -> Of<L, Self::State> {
        let mut distance = V::new(0);
        for channel in 0..C {
            let difference = values[channel].cast::<i32>() - centre[channel].cast::<i32>();
            distance = distance + difference.abs();
        }
        let weight = weight(distance, spatial, curve);
        for channel in 0..C {
            sums[channel] = sums[channel] + (values[channel].cast::<i32>() - 128) * weight;
        }
        (sums, total + weight)
    }

    #[inline(always)]
    fn finish<L: Lanes>(
        (sums, total): Of<L, Self::State>,
        mut centre: [V<L, u8>; C],
        _: Of<L, Self::Params>,
    ) -> [V<L, u8>; C] {
        let inverse = V::<L, f32>::new(1.0) / (total + ONE).cast::<f32>();
        for channel in 0..C {
            let sum = sums[channel] + (centre[channel].cast::<i32>() - 128) * ONE;
            centre[channel] = sum.cast::<f32>().fma(inverse, 128.0).saturate();
        }
        centre
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    unsafe fn all_taps<S: crate::lanes::Instructions>(
        taps: crate::formula::Taps,
        x: usize,
        params: *const u64,
    ) -> Option<Of<crate::formula::OwnLanes<S>, Self::State>> {
        use crate::lanes::{each, same};
        // SAFETY: the promises made to `FoldLoop::run`; `average` put the tables after the weights.
        let (sums, total) = unsafe {
            match if const { S::IS_AVX512 } { *params.add(3) } else { 0 } {
                1 => tables::sums::<C, 1>(taps, x),
                2 => tables::sums::<C, 2>(taps, x),
                4 if C > 1 => tables::sums::<C, 4>(taps, x),
                _ => return Some(halves::sums::<S, C>(taps, x, each!(3, i => *params.add(i) as u16))),
            }
        };
        Some((each!(C, channel => V(same(sums[channel]))), V(same(total))))
    }
}

/// Filters one or three `U8` planes. `None` if this form does not suit the window, or so small a colour sigma.
pub(super) fn average(planes: &[Value], taps: &[[i32; 2]], options: &Bilateral) -> Option<Result<Value>> {
    // The four quarter turns of a tap are equally far from the centre, so they share a table.
    let turns = |&[y, x]: &[i32; 2]| [[y, x], [x, -y], [-y, -x], [-x, y]];
    if taps.len() > MAX_TAPS || !taps.iter().all(|tap| taps.contains(&turns(tap)[1])) {
        return None;
    }
    let call = match planes.len() {
        1 => Average::<1>::with,
        3 => Average::<3>::with,
        _ => return None,
    };
    let taps: Vec<[i32; 2]> = taps.iter().filter(|[y, x]| *x > 0 && *y >= 0).flat_map(turns).collect();
    let one = f64::from(1 << FRACTION_BITS);
    let mut weights: Vec<u16> =
        taps.iter().map(|&tap| (-spatial_exponent(tap, options.sigma_space) * one).round() as u16).collect();
    let per_square = -exponent_per_square(options.sigma_color);
    // The table's last entry has to weigh 0, or be that of the largest distance.
    let limit = ((16.1 / per_square).sqrt() as usize).saturating_add(1).min(255 * planes.len());
    let stretch = usize::from(u16::MAX) / limit;
    let rate = u16::try_from((per_square * (65536.0 / stretch as f64).powi(2) * one / 2.0).round() as u64).ok()?;
    let curve = [limit as u16, stretch as u16, rate];

    // Only AVX-512 reads tables, and it gives the same bytes without them.
    let are_read = |&pages: &usize| pages <= MAX_PAGES && settings::simd_level() == SimdLevel::Avx512;
    let pages = Some((limit / PAGE + 1).next_power_of_two()).filter(are_read).unwrap_or(0);
    let distances: Vec<i32> = (0..(pages * PAGE) as i32).collect();
    for quad in 0..taps.len() / 4 {
        let bytes = Weights::with((weights[4 * quad], curve)).map::<i32, u8>(&distances);
        weights.extend(bytes.chunks_exact(2).map(bytemuck::pod_read_unaligned::<u16>));
    }
    Some(filter(call((curve, pages as u16)), planes, taps, weights, options.border))
}
