use crate::array::{Array, positions};
use crate::harness::{Cases, TUNED, Tolerance};
use pixfuse::{DType, Norm, Normalize, Reduce};

/// Large enough for several blocks, bands and groups.
const LARGE: [usize; 4] = [1, 410, 1300, 1];

fn sample(cases: &mut Cases, channels: &[usize], dtype: DType) -> Array {
    let dims = cases.dims(channels);
    cases.awkward(dims, dtype).map(dtype, |x| if x.abs() < 1e9 || !dtype.is_float() { x } else { 1.5 })
}

/// The selected elements of one item, in one channel or all.
fn selected(a: &Array, mask: Option<&Array>, item: usize, channel: Option<usize>) -> Vec<f64> {
    let chosen = |at: &[usize; 4]| {
        at[0] == item && channel.is_none_or(|c| c == at[3]) && mask.is_none_or(|mask| mask.at(*at) != 0.0)
    };
    positions(a.dims).filter(chosen).map(|at| a.at(at)).collect()
}

fn one_channel(dims: [usize; 4]) -> [usize; 4] {
    [dims[0], dims[1], dims[2], 1]
}

fn sum_tolerance(a: &Array) -> Tolerance {
    let exact = !a.dtype.is_float() && a.dtype != DType::I64;
    Tolerance::absolute(if exact { 0.0 } else { 1e-12 * a.values.iter().map(|x| x.abs()).sum::<f64>() })
        .between_devices(!exact)
}

#[test]
fn sums() {
    let mut cases = Cases::new();
    for dtype in DType::ALL {
        for a in [cases.uniform(LARGE, dtype, 100.0, 60000.0), sample(&mut cases, &[1, 2, 3, 4, 6], dtype)] {
            let result = if dtype.is_float() || dtype == DType::I64 { DType::F64 } else { DType::I64 };
            let want = Array::new([a.dims[0], 1, 1, a.dims[3]], result, |[n, _, _, c]| {
                selected(&a, None, n, Some(c)).iter().sum()
            });
            cases.check("sum", &[&a], &want, sum_tolerance(&a), |x| x[0].sum());
        }
    }
}

#[test]
fn the_largest_bytes_overflow_no_sum() {
    let mut cases = Cases::new();
    for channels in 1..=4 {
        let a = Array::new([1, 2, 70_001, channels], DType::U8, |[.., c]| (255 - c) as f64);
        let (zeros, count) = (a.map(DType::U8, |_| 0.0), 2.0 * 70_001.0);
        let moments: Vec<f64> = (0..channels).flat_map(|c| [(255 - c) as f64, 0.0]).collect();
        cases.check_numbers("mean_std_dev", &[&a], &moments, Tolerance::EXACT, |x| {
            Ok(x[0].mean_std_dev(None)?.into_iter().flat_map(<[f64; 2]>::from).collect())
        });
        for (norm, power) in [(Norm::L1, 1), (Norm::L2Squared, 2)] {
            let want = count * moments.iter().map(|mean| mean.powi(power)).sum::<f64>();
            cases.check_numbers("distance", &[&zeros, &a], &[want], Tolerance::EXACT, |x| {
                x[0].distance(&x[1], norm, false, None)
            });
        }
    }
}

#[test]
fn means_and_deviations() {
    let mut cases = Cases::new();
    for (dtype, masked) in TUNED.into_iter().flat_map(|dtype| [(dtype, false), (dtype, true)]) {
        let a = sample(&mut cases, &[1, 3, 5], dtype).map(dtype, |x| x + if dtype == DType::F64 { 1e9 } else { 0.0 });
        let mask = cases.mask(one_channel(a.dims));
        let moments = |[n, _, _, c]: [usize; 4]| {
            let values = selected(&a, masked.then_some(&mask), n, Some(c));
            let mean = values.iter().sum::<f64>() / values.len().max(1) as f64;
            [mean, (values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / values.len().max(1) as f64).sqrt()]
        };
        let want: Vec<[f64; 2]> = positions([a.dims[0], 1, 1, a.dims[3]]).map(moments).collect();
        let tolerance = Tolerance { absolute: 1e-9, relative: 1e-9, devices_differ: dtype.size() > 2 };
        cases.check_numbers(
            "mean",
            &[&a, &mask],
            &want.iter().map(|both| both[0]).collect::<Vec<_>>(),
            tolerance,
            |x| x[0].mean(masked.then_some(&x[1])),
        );
        let tolerance = Tolerance { absolute: if dtype == DType::I32 { 1e-5 } else { 1e-9 }, ..tolerance };
        cases.check_numbers("mean_std_dev", &[&a, &mask], want.as_flattened(), tolerance, |x| {
            Ok(x[0].mean_std_dev(masked.then_some(&x[1]))?.into_iter().flat_map(<[f64; 2]>::from).collect())
        });
    }
}

fn norm_of(norm: Norm, values: &[f64]) -> f64 {
    let total = |term: fn(f64) -> f64| values.iter().map(|&x| term(x)).sum::<f64>();
    match norm {
        Norm::Max => values.iter().fold(0.0, |most, x| x.abs().max(most)),
        Norm::L1 => total(f64::abs),
        Norm::L2 => total(|x| x * x).sqrt(),
        Norm::L2Squared => total(|x| x * x),
        Norm::Hamming => total(|x| (x as u8).count_ones().into()),
        Norm::Hamming2 => total(|x| (0..4).filter(|pair| x as u8 >> (2 * pair) & 3 != 0).count() as f64),
    }
}

#[test]
fn norms_distances_and_products() {
    let mut cases = Cases::new();
    let usual =
        TUNED.into_iter().flat_map(|dtype| [Norm::Max, Norm::L1, Norm::L2, Norm::L2Squared].map(|norm| (dtype, norm)));
    for (dtype, norm) in usual.chain([(DType::U8, Norm::Hamming), (DType::U8, Norm::Hamming2), (DType::I64, Norm::L1)])
    {
        let a = sample(&mut cases, &[1, 3, 5], dtype);
        let (b, mask, masked) =
            (cases.uniform(a.dims, dtype, -200.0, 300.0), cases.mask(one_channel(a.dims)), cases.rng.bool());
        let of = |array: &Array| {
            (0..a.dims[0])
                .map(|n| norm_of(norm, &selected(array, masked.then_some(&mask), n, None)))
                .collect::<Vec<_>>()
        };
        let tolerance = Tolerance::relative(1e-12).between_devices(dtype.size() > 2);
        cases.check_numbers(&format!("{norm:?}"), &[&a, &mask], &of(&a), tolerance, |x| {
            x[0].norm(norm, masked.then_some(&x[1]))
        });

        let hamming = matches!(norm, Norm::Hamming | Norm::Hamming2);
        let is_rounded = dtype == DType::F32 && matches!(norm, Norm::Max | Norm::L1);
        let difference = a.zip(&b, if is_rounded { dtype } else { DType::F64 }, |a, b| {
            if hamming { f64::from(a as u8 ^ b as u8) } else { a - b }
        });
        let relative = cases.rng.bool();
        let want: Vec<f64> = of(&difference)
            .iter()
            .zip(of(&b))
            .map(|(d, b)| d / if relative { b + f64::EPSILON } else { 1.0 })
            .collect();
        cases.check_numbers(&format!("{norm:?} distance"), &[&a, &b, &mask], &want, tolerance, |x| {
            x[0].distance(&x[1], norm, relative, masked.then_some(&x[2]))
        });
        if norm == Norm::L2Squared {
            let each = |array: &Array, finish: &dyn Fn(Vec<f64>) -> f64| {
                (0..a.dims[0]).map(|n| finish(selected(array, None, n, None))).collect::<Vec<_>>()
            };
            let products = a.zip(&b, DType::F64, |a, b| a * b);
            cases.check_numbers(
                "dot",
                &[&a, &b],
                &each(&products, &|all| all.iter().sum()),
                sum_tolerance(&products),
                |x| x[0].dot(&x[1]),
            );
            let want =
                each(&difference, &|all| 10.0 * (255f64.powi(2) * all.len() as f64 / norm_of(norm, &all)).log10());
            cases.check_numbers("psnr", &[&a, &b], &want, Tolerance { absolute: 1e-9, ..tolerance }, |x| {
                x[0].psnr(&x[1], 255.0)
            });
        }
    }
    let with_nan = Array::row(DType::F32, &[1.0, f64::NAN, 3.0]);
    cases.check_numbers("NaN", &[&with_nan], &[f64::NAN], Tolerance::EXACT, |x| x[0].norm(Norm::Max, None));
}

#[test]
fn counts_and_histograms() {
    let mut cases = Cases::new();
    for dtype in TUNED.into_iter().chain([DType::U8; 3]) {
        let dims = if cases.rng.u8(..4) == 0 { LARGE } else { cases.dims(&[1, 3, 5]) };
        let a = cases.awkward(dims, dtype);
        let (bins, low, high) =
            cases.pick(&[(256, 0.0, 256.0), (100, 0.0, 100.0), (7, -2.5, 130.0), (1000, 0.0, 1000.0)]);
        let mut want = Array::new([dims[0], 1, bins, dims[3]], DType::U32, |_| 0.0);
        for at in positions(dims).filter(|&at| (low..high).contains(&a.at(at))) {
            want.values
                [(at[0] * bins + ((a.at(at) - low) * (bins as f64 / (high - low))) as usize) * dims[3] + at[3]] += 1.0;
        }
        cases.check(&format!("histogram of {bins}"), &[&a], &want, Tolerance::EXACT, |x| {
            x[0].histogram(bins, low..high)
        });
        let want: Vec<f64> =
            (0..dims[0]).map(|n| selected(&a, None, n, None).iter().filter(|&&x| x != 0.0).count() as f64).collect();
        cases.check_numbers("count_non_zero", &[&a], &want, Tolerance::EXACT, |x| {
            Ok(x[0].count_non_zero()?.into_iter().map(|count| count as f64).collect())
        });
    }
}

#[test]
fn extremes_and_their_first_places() {
    let mut cases = Cases::new();
    for dtype in TUNED {
        let dims = cases.dims(&[1]);
        let (limit, all_nan) = (Array::new(LARGE, dtype, |_| f64::INFINITY), Array::new(dims, dtype, |_| f64::NAN));
        for a in [cases.awkward(dims, dtype), cases.uniform(LARGE, dtype, -30000.0, 30000.0), limit, all_nan] {
            let (first_row, masked) = (cases.pick(&[0, a.dims[1] / 2, a.dims[1]]), cases.rng.bool());
            let mask = cases.mask(a.dims).zip(
                &Array::new([1, a.dims[1], 1, 1], DType::U8, |at| f64::from(at[1] >= first_row)),
                DType::U8,
                |a, b| a * b,
            );
            let of_item = |n: usize| {
                let mut candidates =
                    positions(a.dims).filter(|&at| at[0] == n && !a.at(at).is_nan() && (!masked || mask.at(at) != 0.0));
                let Some(first) = candidates.next() else { return [-1.0; 6] };
                let (low, high) = candidates.fold((first, first), |(low, high), at| {
                    (if a.at(at) < a.at(low) { at } else { low }, if a.at(at) > a.at(high) { at } else { high })
                });
                [a.at(low), a.at(high), low[2] as f64, low[1] as f64, high[2] as f64, high[1] as f64]
            };
            let want: Vec<f64> = (0..a.dims[0]).flat_map(of_item).collect();
            cases.check_numbers("min_max_loc", &[&a, &mask], &want, Tolerance::EXACT, |x| {
                let flatten = |e: pixfuse::Extremes| {
                    [e.min, e.max, e.min_at.0 as f64, e.min_at.1 as f64, e.max_at.0 as f64, e.max_at.1 as f64]
                };
                Ok(x[0]
                    .min_max_loc(masked.then_some(&x[1]))?
                    .into_iter()
                    .flat_map(|found| found.map_or([-1.0; 6], flatten))
                    .collect())
            });
        }
    }
}

#[test]
fn extremes_that_tie_far_apart() {
    let mut cases = Cases::new();
    for (dims, dtype) in
        [LARGE, [1, 3, 40_000, 1], [1, 9000, 7, 1]].into_iter().flat_map(|dims| [(dims, DType::U8), (dims, DType::F32)])
    {
        let (count, cols) = (dims[1] * dims[2], dims[2]);
        let [low, high] = [0, 1].map(|parity| 2 * cases.rng.usize(count / 6..count / 3) + parity);
        let a = Array::new(dims, dtype, |at| match at[1] * cols + at[2] {
            place if place < count / 3 && dtype == DType::F32 => f64::NAN,
            place if place >= low && (place - low) % 6000 == 0 => 3.0,
            place if place >= high && (place - high) % 6000 == 0 => 200.0,
            _ => 50.0,
        });
        let want = [low % cols, low / cols, high % cols, high / cols].map(|place| place as f64);
        cases.check_numbers("min_max_loc", &[&a], &want, Tolerance::EXACT, |x| {
            let found = x[0].min_max_loc(None)?[0].expect("some are numbers");
            Ok([found.min_at.0, found.min_at.1, found.max_at.0, found.max_at.1].map(|place| place as f64).to_vec())
        });
    }
}

#[test]
fn rows_and_columns() {
    let mut cases = Cases::new();
    let ops = [Reduce::Sum, Reduce::Average, Reduce::Max, Reduce::Min, Reduce::SumOfSquares];
    for (dtype, op) in TUNED.into_iter().flat_map(|dtype| ops.map(|op| (dtype, op))) {
        let (a, axis, result) =
            (sample(&mut cases, &[1, 3, 5], dtype), cases.pick(&[1, 2]), cases.pick(&[dtype, DType::I32, DType::F64]));
        let mut dims = a.dims;
        dims[axis] = 1;
        let want = Array::new(dims, result, |at| {
            let line =
                (0..a.dims[axis]).map(|i| a.at(std::array::from_fn(|each| if each == axis { i } else { at[each] })));
            match op {
                Reduce::Sum => line.sum(),
                Reduce::Average => line.sum::<f64>() / a.dims[axis] as f64,
                Reduce::Max => line.fold(f64::MIN, f64::max),
                Reduce::Min => line.fold(f64::MAX, f64::min),
                Reduce::SumOfSquares => line.map(|x| x * x).sum(),
            }
        });
        let tolerance = match (dtype.size() > 2, result) {
            (true, DType::F32) => Tolerance { absolute: 1e-9, ..Tolerance::relative(2e-7) },
            (true, DType::F64) => Tolerance { absolute: 1e-8, ..Tolerance::relative(1e-12) },
            _ => Tolerance::EXACT,
        };
        // A long row is a reduction like that of a whole image, whose float sums each device adds in its own order.
        let is_float_sum = !matches!(op, Reduce::Max | Reduce::Min)
            && (dtype.is_float() || (dtype, op) == (DType::I32, Reduce::SumOfSquares));
        let tolerance = tolerance.between_devices(is_float_sum && axis == 2 && a.dims[2] >= 128);
        cases.check(&format!("{op:?} along {axis} to {result}"), &[&a], &want, tolerance, |x| {
            if axis == 1 { x[0].reduce_rows(op, Some(result)) } else { x[0].reduce_cols(op, Some(result)) }
        });
    }
}

#[test]
fn normalize() {
    let mut cases = Cases::new();
    let targets = [
        Normalize::Range(200.0, -10.0),
        Normalize::Norm(Norm::Max, 100.0),
        Normalize::Norm(Norm::L1, 5000.0),
        Normalize::Norm(Norm::L2, 300.0),
    ];
    for (dtype, to) in TUNED.into_iter().flat_map(|dtype| targets.map(|to| (dtype, to))) {
        let dims = cases.dims(&[1, 3]);
        let (a, mask) = (cases.uniform(dims, dtype, -50.0, 120.0), cases.mask(one_channel(dims)));
        let (result, masked) = (cases.pick(&[dtype, DType::F32]), cases.rng.bool());
        let lines: Vec<(f64, f64)> = (0..dims[0])
            .map(|n| selected(&a, masked.then_some(&mask), n, None))
            .map(|values| match to {
                Normalize::Range(high, low) => {
                    let (min, max) =
                        values.iter().fold((f64::MAX, f64::MIN), |(min, max), &x| (min.min(x), max.max(x)));
                    if max > min {
                        ((high - low) / (max - min), low - min * (high - low) / (max - min))
                    } else {
                        (0.0, low)
                    }
                }
                Normalize::Norm(norm, target) => {
                    (Some(norm_of(norm, &values)).filter(|&size| size > 0.0).map_or(0.0, |size| target / size), 0.0)
                }
            })
            .collect();
        let want = Array::new(dims, result, |at| a.at(at) * lines[at[0]].0 + lines[at[0]].1);
        let range = lines.iter().map(|(scale, shift)| 120.0 * scale + shift.abs()).fold(0.0, f64::max);
        let tolerance = Tolerance::level_or(result, 3e-7, range).between_devices(dtype.size() > 2);
        cases.check(&format!("{to:?}"), &[&a, &mask], &want, tolerance, |x| {
            x[0].normalize(to, Some(result), masked.then_some(&x[1]))
        });
    }
}
