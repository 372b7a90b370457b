//! Noise is tested by its distribution, and by giving the same bytes everywhere.

use crate::array::Array;
use crate::harness::{Cases, Tolerance, usually};
use pixfuse::{DType, Device, Image, Noise, NoiseKind, Rect, Shape};

const SAMPLES: usize = 200_000;

fn noisy(kind: NoiseKind, p: f64, attenuate: f64) -> Vec<f64> {
    let noise =
        Noise { kind, attenuate, seed: Some(p.to_bits() ^ attenuate.to_bits()), channels: Some(vec![0, 1, 2, 3]) };
    let flat = Image::filled((250, SAMPLES / 1000, 4), DType::F32, p).unwrap();
    usually(|| Array::of(&flat.add_noise(&noise)?)).unwrap().values
}

/// By Simpson's rule, to stay independent of the library's polynomials.
fn normal_cdf(z: f64) -> f64 {
    let weight = |i: i32| if i == 0 || i == 200 { 1.0 } else { f64::from(2 + 2 * (i % 2)) };
    let area: f64 = (0..=200).map(|i| weight(i) * (-0.5 * (z * f64::from(i) / 200.0).powi(2)).exp()).sum();
    0.5 + area * z / 600.0 / std::f64::consts::TAU.sqrt()
}

/// The Kolmogorov-Smirnov test at the 0.1% level.
fn assert_distribution(what: &str, mut values: Vec<f64>, cdf: impl Fn(f64) -> f64) {
    values.sort_by(f64::total_cmp);
    let (count, limit) = (values.len() as f64, 1.95 / (values.len() as f64).sqrt());
    for &value in values.iter().step_by(97) {
        let share = values.partition_point(|&other| other <= value) as f64 / count;
        assert!(
            (share - cdf(value)).abs() < limit,
            "{what}: {share} of the draws are at most {value}, not {}",
            cdf(value)
        );
    }
}

fn moments(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt())
}

#[test]
fn each_kind_has_its_distribution() {
    for (p, a) in [(0.125, 1.0), (0.5, 0.5), (0.875, 1.0)] {
        let check =
            |kind, cdf: &dyn Fn(f64) -> f64| assert_distribution(&format!("{kind:?} at {p}"), noisy(kind, p, a), cdf);
        check(NoiseKind::Uniform, &|x| (x - p) / (a / 64.0) + 0.5);
        check(NoiseKind::Gaussian, &|x| normal_cdf((x - p) / (5.0 * a / 64.0)));
        check(NoiseKind::Multiplicative, &|x| normal_cdf((x / p - 1.0) / (a / 4.0)));
        check(NoiseKind::Impulse, &|x| {
            if x == 1.0 {
                1.0
            } else if x == p {
                1.0 - a / 20.0
            } else {
                a / 20.0
            }
        });
        check(NoiseKind::Laplacian, &|x| {
            0.5 + (0.5 - 0.5 * (-(x - p).abs() / (5.0 * a / 128.0)).exp()).copysign(x - p)
        });
        check(NoiseKind::Random, &|x| x / a);
    }
}

#[test]
fn poisson_is_right_at_any_rate() {
    for mean in [0.01, 1.5, 9.99, 10.01, 12.5, 40.0, 1250.0] {
        let counts =
            noisy(NoiseKind::Poisson, 0.5, mean / 6.25).into_iter().map(|x| (x * 2.0 * mean).round()).collect();
        let log_terms = |last: f64| {
            (0..=last as u32).scan(-mean, move |log: &mut f64, k| {
                Some(std::mem::replace(log, *log + (mean / f64::from(k + 1)).ln()))
            })
        };
        assert_distribution(&format!("mean {mean}"), counts, |k| log_terms(k).map(f64::exp).sum());
    }
    let (mean, deviation) = moments(&noisy(NoiseKind::Poisson, 1.0, 8e6));
    assert!(
        (mean - 1.0).abs() < 2e-6 && (deviation / 1e-4 - 1.0).abs() < 0.02,
        "{mean} and {deviation} at a mean count of 1e8"
    );
    assert!(noisy(NoiseKind::Poisson, 0.0, 1.0).iter().all(|&x| x == 0.0));
}

#[test]
fn normal_draws_have_their_tails_and_no_correlation() {
    let draws =
        usually(|| Array::of(&Image::random_normal((1000, 1000, 4), DType::F32, 0.0, 1.0, Some(3))?)).unwrap().values;
    for limit in [2.0, 3.0, 4.0] {
        let (seen, expected) =
            (draws.iter().filter(|x| x.abs() > limit).count() as f64, 2.0 * (1.0 - normal_cdf(limit)) * 4e6);
        assert!((seen - expected).abs() < 5.0 * expected.sqrt(), "{seen} draws beyond {limit}, not {expected}");
    }
    for lag in [1, 2, 3, 4, 4000] {
        let correlation = draws.iter().zip(&draws[lag..]).map(|(a, b)| a * b).sum::<f64>() / 4e6;
        assert!(correlation.abs() < 5.0 / 2000.0, "draws {lag} apart correlate by {correlation}");
    }
}

#[test]
fn uniform_draws_stay_in_their_range() {
    let draw = |dtype, low: f64, high: f64| {
        usually(|| Array::of(&Image::random_uniform((200, 200, 5), dtype, low, high, Some(1))?)).unwrap().values
    };
    assert_distribution("u8", draw(DType::U8, 10.0, 20.0), |x| (x - 9.0) / 10.0);
    assert_distribution("past the type", draw(DType::I8, -1000.0, 1000.0), |x| (x + 129.0) / 256.0);
    assert_distribution("all of i32", draw(DType::I32, -3e9, 3e9), |x| x / 4294967296.0 + 0.5);
    assert_distribution("f64", draw(DType::F64, -1.0, 3.0), |x| (x + 1.0) / 4.0);
    assert!(draw(DType::F32, 16777214.0, 16777216.0).iter().all(|&x| x < 16777216.0));
}

#[test]
fn a_seed_gives_the_same_bytes_everywhere() {
    let mut cases = Cases::new();
    for (kind, dtype) in
        NoiseKind::ALL.into_iter().flat_map(|kind| [DType::U8, DType::U16, DType::F32].map(|dtype| (kind, dtype)))
    {
        let dims = cases.dims(&[1, 2, 3, 4]);
        let a = cases.uniform(dims, dtype, 0.0, dtype.white());
        let noise = Noise { attenuate: 1.5, seed: Some(cases.rng.u64(..)), ..kind.into() };
        let want = usually(|| Array::of(&a.image().to_device(Device::Cpu)?.add_noise(&noise)?)).unwrap();
        cases.check(&format!("{noise:?}"), &[&a], &want, Tolerance::EXACT, |x| x[0].add_noise(&noise));
        // An integer image gets the noise of its float twin, rounded.
        let twin = usually(|| Array::of(&a.map(DType::F32, |x| x / dtype.white()).image().add_noise(&noise)?)).unwrap();
        crate::harness::assert_close(
            "against f32",
            &want,
            &twin.map(dtype, |x| x * dtype.white()),
            Tolerance::absolute(1.0),
        );
    }
    let dims = [2, 9, 70, 6];
    let (any, shape) = (cases.awkward([1; 4], DType::U8), Shape::from(dims));
    let both = |device| {
        Image::random_normal(shape, DType::I16, 3.0, 500.0, Some(5))?
            .add(&Image::random_uniform(shape, DType::I16, 0.0, 99.0, Some(6))?)?
            .to_device(device)
    };
    let want = usually(|| Array::of(&both(Device::Cpu)?)).unwrap();
    Cases::new().check("randn and randu", &[&any], &want, Tolerance::EXACT, |x| both(x[0].device()));
}

#[test]
fn noise_belongs_to_its_position() {
    let noise = Noise { seed: Some(2), ..NoiseKind::Gaussian.into() };
    let noisy = Image::filled((2, 40, 50, 3), DType::U8, 128.0).unwrap().add_noise(&noise).unwrap();
    let corner = noisy.crop(Rect { x: 7, y: 9, width: 20, height: 5 }).unwrap();
    let (whole, part) = (Array::of(&noisy).unwrap(), Array::of(&corner).unwrap());
    assert_eq!(part, Array::new(part.dims, DType::U8, |[n, y, x, c]| whole.at([n, y + 9, x + 7, c])));
    assert_ne!(whole.values[..6000], whole.values[6000..], "each batch item has its own noise");
}

#[test]
fn only_the_chosen_channels_change() {
    for (channels, chosen, changed) in
        [(4, None, vec![0, 1, 2]), (2, None, vec![0]), (4, Some(vec![3, 1]), vec![1, 3]), (1, None, vec![0])]
    {
        let flat = Image::filled((8, 8, channels), DType::U8, 100.0).unwrap();
        let got =
            usually(|| Array::of(&flat.add_noise(&Noise { channels: chosen, ..NoiseKind::Random.into() })?)).unwrap();
        let differs = |&channel: &usize| got.values.iter().skip(channel).step_by(channels).any(|&x| x != 100.0);
        assert_eq!((0..channels).filter(differs).collect::<Vec<_>>(), changed);
    }
}

#[test]
fn unseeded_calls_differ_and_repeat_after_set_seed() {
    let draw = || {
        Image::zeros((4, 4), DType::F32)
            .unwrap()
            .add_noise(&NoiseKind::Gaussian.into())
            .unwrap()
            .to_vec::<f32>()
            .unwrap()
    };
    let two_draws = || {
        pixfuse::set_seed(7);
        [draw(), draw()]
    };
    let (first, again) = crate::harness::Setup::USUAL.run(|| (two_draws(), two_draws()));
    assert_ne!(first[0], first[1]);
    assert_eq!(first, again);
}
