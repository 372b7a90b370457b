use crate::array::{Array, saturate};
use crate::harness::{Cases, TUNED, Tolerance, devices, usually};
use pixfuse::{Arithmetic, Bitwise, Comparison, DType, Image, arithmetic, bitwise, compare};

const CHANNELS: &[usize] = &[1, 2, 3, 4, 7];
const EXACT_OPS: [Arithmetic; 6] = [
    Arithmetic::Add,
    Arithmetic::Subtract,
    Arithmetic::AbsDiff,
    Arithmetic::Min,
    Arithmetic::Max,
    Arithmetic::Multiply { scale: 1.0 },
];
const COMPARISONS: [Comparison; 6] = {
    use Comparison::*;
    [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual]
};

fn is_single(dtypes: &[DType]) -> bool {
    dtypes.iter().all(|dtype| dtype.size() <= 2 || *dtype == DType::F32)
}

/// The operation with each step rounded to f32 or f64.
fn model(op: Arithmetic, a: f64, b: f64, single: bool, integers: bool) -> f64 {
    let round = |x: f64| if single { f64::from(x as f32) } else { x };
    let fma = |a: f64, b: f64, c: f64| {
        if single { f64::from((a as f32).mul_add(b as f32, c as f32)) } else { a.mul_add(b, c) }
    };
    match op {
        Arithmetic::Add => round(a + b),
        Arithmetic::Subtract => round(a - b),
        Arithmetic::AbsDiff => round((a - b).abs()),
        Arithmetic::Min => a.min(b),
        Arithmetic::Max => a.max(b),
        Arithmetic::Multiply { scale } => round(round(a * round(scale)) * b),
        Arithmetic::Divide { .. } if integers && b == 0.0 => 0.0,
        Arithmetic::Divide { scale } => round(round(a * round(scale)) / b),
        Arithmetic::Weighted { alpha, beta, gamma } => fma(a, alpha, fma(b, beta, gamma)),
    }
}

fn all_ops() -> impl Iterator<Item = Arithmetic> {
    let weighted = Arithmetic::Weighted { alpha: 0.7, beta: -0.31, gamma: 2.5 };
    EXACT_OPS.into_iter().chain([
        Arithmetic::Multiply { scale: 0.01 },
        Arithmetic::Divide { scale: 1.0 },
        Arithmetic::Divide { scale: 255.0 },
        weighted,
    ])
}

fn holds(op: Comparison, a: f64, b: f64) -> f64 {
    let truth = match op {
        Comparison::Equal => a == b,
        Comparison::NotEqual => a != b,
        Comparison::Less => a < b,
        Comparison::LessOrEqual => a <= b,
        Comparison::Greater => a > b,
        Comparison::GreaterOrEqual => a >= b,
    };
    255.0 * f64::from(truth)
}

#[test]
fn two_images_of_any_types() {
    let mut cases = Cases::new();
    for op in all_ops() {
        let mixed: Vec<[DType; 3]> = (0..8).map(|_| [(); 3].map(|()| cases.pick(&DType::ALL[1..]))).collect();
        for types in DType::ALL[1..].iter().map(|&dtype| [dtype; 3]).chain(mixed) {
            let dims = cases.dims(CHANNELS);
            let other =
                cases.pick(&[dims, dims, [1, 1, dims[2], 1], [dims[0], dims[1], dims[2], 1], [1, dims[1], 1, dims[3]]]);
            let (a, b) = (cases.awkward(dims, types[0]), cases.awkward(other, types[1]));
            let exact = EXACT_OPS.contains(&op) && !types.iter().any(|dtype| dtype.is_float());
            let integers = !types[0].is_float() && !types[1].is_float();
            let want = a.zip(&b, types[2], |a, b| model(op, a, b, is_single(&types) && !exact, integers));
            cases.check(&format!("{op:?} to {}", types[2]), &[&a, &b], &want, Tolerance::EXACT, |x| {
                arithmetic(op, &x[0], &x[1], Some(types[2]))
            });
        }
    }
}

#[test]
fn scalars_are_not_rounded_first() {
    let mut cases = Cases::new();
    for op in EXACT_OPS.into_iter().chain([Arithmetic::Divide { scale: 1.0 }]) {
        for dtype in TUNED {
            for scalar_first in [false, true] {
                let dims = cases.dims(&[1, 3, 4]);
                let values =
                    [(); 4].map(|()| cases.pick(&[0.5, -20.0, 0.3, 300.0, 7.0, 0.0, -70000.25, 16777217.5, 2.0]));
                let values = if cases.rng.bool() { values } else { [values[0]; 4] };
                let (a, single) = (cases.awkward(dims, dtype), dtype == DType::F32);
                let scalar =
                    Array::new([1, 1, 1, dims[3]], if single { dtype } else { DType::F64 }, |at| values[at[3]]);
                let (left, right) = if scalar_first { (&scalar, &a) } else { (&a, &scalar) };
                let want = left.zip(right, dtype, |a, b| model(op, a, b, single, !dtype.is_float()));
                cases.check(
                    &format!("{op:?} with {values:?}, first: {scalar_first}"),
                    &[&a],
                    &want,
                    Tolerance::EXACT,
                    |x| match scalar_first {
                        true => arithmetic(op, values, &x[0], None),
                        false => arithmetic(op, &x[0], values, None),
                    },
                );
            }
        }
    }
}

#[test]
fn reciprocal_and_scale_add() {
    let mut cases = Cases::new();
    for dtype in TUNED {
        let (dims, single) = (cases.dims(CHANNELS), is_single(&[dtype]));
        let (a, b) = (cases.awkward(dims, dtype), cases.awkward(dims, dtype));
        let want = a.map(dtype, |x| model(Arithmetic::Divide { scale: 100.5 }, 1.0, x, single, !dtype.is_float()));
        cases.check("reciprocal", &[&a], &want, Tolerance::EXACT, |x| x[0].reciprocal(100.5, None));
        let want = a.zip(&b, dtype, |a, b| {
            model(Arithmetic::Weighted { alpha: 0.1, beta: 1.0, gamma: 0.0 }, a, b, single, false)
        });
        cases.check("scale_add", &[&a, &b], &want, Tolerance::EXACT, |x| x[0].scale_add(0.1, &x[1]));
    }
}

#[test]
fn the_limits_of_i64_saturate_exactly() {
    let a = [i64::MAX, i64::MIN, i64::MAX - 5, 3_037_000_500, (1 << 53) + 1, -1];
    let b = [i64::MAX, 1, 3, -3_037_000_500, 3, i64::MIN];
    type Model = fn(i64, i64) -> i64;
    let models: [(Arithmetic, Model); 4] = [
        (Arithmetic::Add, i64::saturating_add),
        (Arithmetic::Subtract, i64::saturating_sub),
        (Arithmetic::AbsDiff, |a, b| a.abs_diff(b).min(i64::MAX as u64) as i64),
        (Arithmetic::Multiply { scale: 1.0 }, i64::saturating_mul),
    ];
    for (device, (op, model)) in devices().into_iter().flat_map(|device| models.map(|model| (device, model))) {
        let [x, y] = [&a, &b].map(|values| Image::from_slice(values, (1, 6)).unwrap().to_device(device).unwrap());
        let want: Vec<i64> = a.iter().zip(b).map(|(&a, b)| model(a, b)).collect();
        assert_eq!(
            usually(|| arithmetic(op, &x, &y, None).unwrap().to_vec::<i64>().unwrap()),
            want,
            "{op:?} on {device}"
        );
    }
}

#[test]
fn conversions_between_all_types() {
    let mut cases = Cases::new();
    for (from, to) in DType::ALL.into_iter().flat_map(|from| DType::ALL.map(|to| (from, to))) {
        let dims = cases.dims(CHANNELS);
        let a = cases.awkward(dims, from);
        cases.check(&format!("convert to {to}"), &[&a], &a.map(to, |x| x), Tolerance::EXACT, |x| x[0].convert(to));
    }
}

#[test]
fn every_half_converts_both_ways() {
    let halves =
        Array::new([1, 256, 256, 1], DType::F16, |[_, y, x, _]| pixfuse::f16::from_bits((y * 256 + x) as u16).into());
    let mut cases = Cases::new();
    cases.check("from f16", &[&halves], &halves.map(DType::F32, |x| x), Tolerance::EXACT, |x| x[0].convert(DType::F32));
    // Just past each tie, where rounding twice would go wrong.
    let near_ties = halves.map(DType::F64, |x| x + 2f64.powf(x.abs().log2().floor().max(-14.0) - 11.0) * (1.0 + 1e-9));
    cases.check("to f16", &[&near_ties], &near_ties.map(DType::F16, |x| x), Tolerance::EXACT, |x| {
        x[0].convert(DType::F16)
    });
}

#[test]
fn scaled_conversions() {
    let mut cases = Cases::new();
    for from in TUNED {
        let (dims, to) = (cases.dims(CHANNELS), cases.pick(&DType::ALL[1..]));
        let a = cases.awkward(dims, from);
        let line =
            |x, single| model(Arithmetic::Weighted { alpha: 1.5, beta: 0.0, gamma: -3.25 }, x, 0.0, single, false);
        let want = a.map(to, |x| line(x, is_single(&[from, to])));
        cases.check(&format!("convert_scaled to {to}"), &[&a], &want, Tolerance::EXACT, |x| {
            x[0].convert_scaled(to, 1.5, -3.25)
        });
        let want = a.map(DType::U8, |x| line(x, true).abs());
        cases.check("convert_scale_abs", &[&a], &want, Tolerance::EXACT, |x| x[0].convert_scale_abs(1.5, -3.25));
    }
}

#[test]
fn casts_cut_and_wrap() {
    let mut cases = Cases::new();
    for (from, to) in
        TUNED.into_iter().flat_map(|from| [DType::U8, DType::I8, DType::U16, DType::I32].map(|to| (from, to)))
    {
        let (dims, (min, max)) = (cases.dims(CHANNELS), to.integer_range().unwrap());
        let a = cases.uniform(dims, from, -70000.0, 70000.0);
        let want = a.map(to, |x| ((x as i64 - min).rem_euclid(max - min + 1) + min) as f64);
        cases.check(&format!("cast to {to}"), &[&a], &want, Tolerance::EXACT, |x| x[0].cast(to));
    }
}

#[test]
fn comparisons_are_exact() {
    let mut cases = Cases::new();
    for (op, dtype) in COMPARISONS.into_iter().flat_map(|op| TUNED.map(|dtype| (op, dtype))) {
        let (dims, other_type) = (cases.dims(CHANNELS), cases.pick(&[dtype, dtype, DType::I8, DType::F32]));
        let (a, b) = (cases.awkward(dims, dtype), cases.awkward(dims, other_type));
        cases.check(
            &format!("{op:?}"),
            &[&a, &b],
            &a.zip(&b, DType::U8, |a, b| holds(op, a, b)),
            Tolerance::EXACT,
            |x| x[0].compare(op, &x[1]),
        );
        let scalar = cases.pick(&[2.0, 2.5, -1.0, 255.0, 300.0, -1e10, 1e10, f64::NAN, 0.1]);
        let seen = if dtype.is_float() { saturate(scalar, dtype) } else { scalar };
        let want = a.map(DType::U8, |x| holds(op, seen, x));
        cases.check(&format!("{scalar} {op:?}"), &[&a], &want, Tolerance::EXACT, |x| compare(op, scalar, &x[0]));
    }
}

#[test]
fn in_range_needs_every_channel() {
    let mut cases = Cases::new();
    for dtype in TUNED {
        let dims = cases.dims(&[1, 3, 4]);
        let (a, low, high) = (
            cases.awkward(dims, dtype),
            cases.uniform(dims, dtype, -200.0, 5.0),
            cases.uniform(dims, dtype, 50.0, 70000.0),
        );
        let model = |low: &dyn Fn([usize; 4]) -> f64, high: &dyn Fn([usize; 4]) -> f64| {
            let inside = |at| low(at) <= a.at(at) && a.at(at) <= high(at);
            Array::new([dims[0], dims[1], dims[2], 1], DType::U8, |[n, y, x, _]| {
                255.0 * f64::from((0..dims[3]).all(|c| inside([n, y, x, c])))
            })
        };
        cases.check(
            "in_range",
            &[&a, &low, &high],
            &model(&|at| low.at(at), &|at| high.at(at)),
            Tolerance::EXACT,
            |x| x[0].in_range(&x[1], &x[2]),
        );
        for (lows, highs) in [([0.25, -500.0, 2.0, -1e12], [100.75, 90.0, 1e12, 250.0]), ([7e9; 4], [8e9; 4])] {
            cases.check(
                "in_range of scalars",
                &[&a],
                &model(&|at| lows[at[3]], &|at| highs[at[3]]),
                Tolerance::EXACT,
                |x| x[0].in_range(lows, highs),
            );
        }
    }
}

#[test]
fn bitwise_works_on_raw_bits() {
    let mut cases = Cases::new();
    for dtype in TUNED {
        let bits = |x: f64| match dtype {
            DType::F32 => i64::from((x as f32).to_bits()),
            DType::F64 => x.to_bits() as i64,
            _ => x as i64,
        };
        let value = |bits: i64| match dtype {
            DType::F32 => f32::from_bits(bits as u32).into(),
            DType::F64 => f64::from_bits(bits as u64),
            DType::U8 | DType::U16 => (bits & dtype.white() as i64) as f64,
            _ => bits as f64,
        };
        let dims = cases.dims(CHANNELS);
        let (a, b) = (cases.uniform(dims, dtype, -300.0, 300.0), cases.uniform(dims, dtype, -300.0, 300.0));
        type Model = fn(i64, i64) -> i64;
        let models: [(Bitwise, Model); 3] =
            [(Bitwise::And, |a, b| a & b), (Bitwise::Or, |a, b| a | b), (Bitwise::Xor, |a, b| a ^ b)];
        for (op, model) in models {
            let want = a.zip(&b, dtype, |a, b| value(model(bits(a), bits(b))));
            cases.check(&format!("{op:?}"), &[&a, &b], &want, Tolerance::EXACT, |x| x[0].bitwise(op, &x[1]));
            let want = a.map(dtype, |a| value(model(bits(saturate(300.0, dtype)), bits(a))));
            cases.check(&format!("300 {op:?}"), &[&a], &want, Tolerance::EXACT, |x| bitwise(op, 300.0, &x[0]));
        }
        cases.check("not", &[&a], &a.map(dtype, |a| value(!bits(a))), Tolerance::EXACT, |x| x[0].bitwise_not());
    }
}
