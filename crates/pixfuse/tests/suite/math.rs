use crate::array::Array;
use crate::harness::{Cases, TUNED, Tolerance};
use pixfuse::{AngleUnit, DType};
use std::f64::consts::TAU;

const FLOATS: [DType; 2] = [DType::F32, DType::F64];

/// So many units in the last place, and the spacing of subnormals. The f64 maths libraries of devices differ.
fn ulps(dtype: DType, count: f64) -> Tolerance {
    let (relative, absolute) =
        if dtype == DType::F32 { (f64::from(f32::EPSILON), 2e-45) } else { (f64::EPSILON, 1e-323) };
    Tolerance { absolute, relative: count * relative, devices_differ: dtype == DType::F64 }
}

/// Either sign, and magnitudes from subnormal to near the largest.
fn any_magnitude(cases: &mut Cases, dims: [usize; 4], dtype: DType) -> Array {
    let span = if dtype == DType::F32 { [-100.0, 86.0] } else { [-730.0, 700.0] };
    let (exponents, odd) = (cases.uniform(dims, DType::F64, span[0], span[1]), cases.awkward(dims, dtype));
    exponents.zip(
        &odd,
        dtype,
        |exponent, odd| if odd.abs() < 100.0 || !odd.is_finite() { odd } else { exponent.exp().copysign(odd) },
    )
}

#[test]
fn roots_logarithms_and_exponentials() {
    let mut cases = Cases::new();
    for dtype in FLOATS {
        for dims in [[1, 70, 131, 3], cases.dims(&[1, 5])] {
            let (a, b) = (any_magnitude(&mut cases, dims, dtype), cases.awkward(dims, dtype));
            cases.check("log", &[&a], &a.map(dtype, f64::ln), ulps(dtype, 2.0), |x| x[0].log());
            cases.check("exp", &[&b], &b.map(dtype, f64::exp), ulps(dtype, 2.0), |x| x[0].exp());
            cases.check("sqrt", &[&a], &a.map(dtype, f64::sqrt), Tolerance::EXACT, |x| x[0].sqrt());
            let want = b.map(dtype, |x| if x.is_nan() { 4.5 } else { x });
            cases.check("patch_nans", &[&b], &want, Tolerance::EXACT, |x| x[0].patch_nans(4.5));
        }
    }
}

/// Vectors with no extreme value in them take a shorter way, so these ramps cross each limit slowly.
#[test]
fn ordinary_values_up_to_the_extreme_ones() {
    let mut cases = Cases::new();
    for (dtype, reach) in [(DType::F32, 110.0), (DType::F64, 750.0)] {
        let ramp = Array::new([1, 1, 40_000, 1], dtype, |[_, _, x, _]| (x as f64 / 20_000.0 - 1.0) * reach);
        let sizes = ramp.map(dtype, f64::exp);
        cases.check("exp", &[&ramp], &sizes, ulps(dtype, 2.0), |x| x[0].exp());
        cases.check("log", &[&sizes], &sizes.map(dtype, f64::ln), ulps(dtype, 2.0), |x| x[0].log());
        let lengths = sizes.map(dtype, |size| size.hypot(size));
        cases.check("magnitude", &[&sizes], &lengths, ulps(dtype, 2.0), |x| x[0].magnitude(&x[0]));
    }
}

#[test]
fn powers() {
    let mut cases = Cases::new();
    for (dtype, exponent) in TUNED
        .into_iter()
        .flat_map(|dtype| [0f64, 1.0, 2.0, 3.0, 5.0, -1.0, -2.0, 0.5, 2.2, -0.7, 101.0].map(|p| (dtype, p)))
    {
        let dims = cases.dims(&[1, 3]);
        let a = match (dtype.is_float(), exponent > 100.0) {
            (true, true) => cases.uniform(dims, dtype, -1.2, 1.2),
            (true, false) => cases.uniform(dims, dtype, -50.0, 200.0),
            (false, _) => cases.awkward(dims, dtype),
        };
        let tolerance = match (dtype.is_float(), exponent.fract() == 0.0) {
            (true, true) if exponent < 100.0 => ulps(dtype, 3.0),
            (true, _) => Tolerance { absolute: 1e-30, ..ulps(dtype, if exponent > 100.0 { 128.0 } else { 32.0 }) },
            (false, true) => Tolerance::EXACT,
            (false, false) => Tolerance::absolute(1.0).between_devices(dtype == DType::I32),
        };
        cases.check(&format!("pow {exponent}"), &[&a], &a.map(dtype, |x| x.powf(exponent)), tolerance, |x| {
            x[0].pow(exponent)
        });
    }
}

#[test]
fn polar_coordinates() {
    let mut cases = Cases::new();
    for (dtype, (unit, turn)) in FLOATS
        .into_iter()
        .flat_map(|dtype| [(AngleUnit::Radians, TAU), (AngleUnit::Degrees, 360.0)].map(|unit| (dtype, unit)))
    {
        let dims = cases.pick(&[[1, 40, 131, 1], [2, 9, 33, 3]]);
        let [x, y] = [(); 2]
            .map(|()| any_magnitude(&mut cases, dims, dtype).map(dtype, |x| if x.is_finite() { x } else { 0.0 }));
        cases.check(
            "magnitude",
            &[&x, &y],
            &x.zip(&y, dtype, f64::hypot),
            Tolerance { devices_differ: false, ..ulps(dtype, 2.0) },
            |i| i[0].magnitude(&i[1]),
        );

        let [x, y] = [(); 2].map(|()| cases.awkward(dims, DType::I8).map(dtype, |x| x * 0.37));
        let want = x.zip(&y, dtype, |x, y| y.atan2(x).rem_euclid(TAU) / TAU * turn);
        cases.check("phase", &[&x, &y], &want, ulps(dtype, 4.0), |i| Ok(i[0].cart_to_polar(&i[1], unit)?.1));

        let (angle, length) =
            (cases.uniform(dims, dtype, -20.0 * turn, 20.0 * turn), cases.uniform(dims, dtype, 0.0, 1.0));
        let radians = |angle: f64| if unit == AngleUnit::Degrees { (angle % 360.0).to_radians() } else { angle };
        let tolerance = Tolerance { absolute: 8.0 * ulps(dtype, 1.0).relative, ..ulps(dtype, 0.0) };
        let want = angle.zip(&length, dtype, |angle, length| length * radians(angle).cos());
        cases.check("polar_to_cart x", &[&angle, &length], &want, tolerance, |i| {
            Ok(i[0].polar_to_cart(Some(&i[1]), unit)?.0)
        });
        cases.check("polar_to_cart y", &[&angle], &angle.map(dtype, |angle| radians(angle).sin()), tolerance, |i| {
            Ok(i[0].polar_to_cart(None, unit)?.1)
        });
    }
}

#[test]
fn an_angle_is_below_a_whole_turn() {
    let (x, y) = (Array::row(DType::F32, &[1.0, 1e-20, 0.0]), Array::row(DType::F32, &[-1e-12, 1e-20, 0.0]));
    Cases::new().check("phase", &[&x, &y], &Array::row(DType::F32, &[0.0, 45.0, 0.0]), ulps(DType::F32, 2.0), |i| {
        i[0].phase(&i[1], AngleUnit::Degrees)
    });
}

#[test]
fn transform_multiplies_each_pixel() {
    let mut cases = Cases::new();
    for dtype in TUNED {
        let (dims, outputs, has_offset) = (cases.dims(&[1, 3, 4, 6]), cases.pick(&[1, 3, 5]), cases.rng.bool());
        let a = cases.uniform(dims, dtype, -100.0, 200.0);
        let rows: Vec<Vec<f64>> = (0..outputs)
            .map(|_| (0..dims[3] + usize::from(has_offset)).map(|_| cases.rng.f64() - 0.3).collect())
            .collect();
        let pixel = |[n, y, x, c]: [usize; 4]| {
            rows[c]
                .iter()
                .enumerate()
                .map(|(k, weight)| weight * if k < dims[3] { a.at([n, y, x, k]) } else { 1.0 })
                .sum()
        };
        let want = Array::new([dims[0], dims[1], dims[2], outputs], dtype, pixel);
        cases.check("transform", &[&a], &want, Tolerance::level_or(dtype, ulps(dtype, 4.0).relative, 800.0), |x| {
            x[0].transform(&rows)
        });
    }
}
