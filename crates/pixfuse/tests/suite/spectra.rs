use crate::array::Array;
use crate::harness::{Cases, Tolerance};
use pixfuse::{DType, Dft};

const SIZES: [[usize; 3]; 7] = [[1, 1, 8], [1, 7, 1], [1, 6, 10], [2, 5, 9], [1, 4, 7], [1, 9, 2], [1, 1, 1]];

/// The transform by its definition, in f64, as two channels.
fn transform(a: &Array, by_rows: bool, sign: f64) -> Array {
    let [batch, rows, cols, channels] = a.dims;
    Array::new([batch, rows, cols, 2], DType::F64, |[n, u, v, part]| {
        let term = |y: usize, x: usize| {
            let turns = (v * x) as f64 / cols as f64 + if by_rows { 0.0 } else { (u * y) as f64 / rows as f64 };
            let (sin, cos) = (sign * std::f64::consts::TAU * turns.fract()).sin_cos();
            let (re, im) = (a.at([n, y, x, 0]), if channels == 2 { a.at([n, y, x, 1]) } else { 0.0 });
            [re * cos - im * sin, re * sin + im * cos][part]
        };
        (if by_rows { u..u + 1 } else { 0..rows }).map(|y| (0..cols).map(|x| term(y, x)).sum::<f64>()).sum()
    })
}

/// A real image's spectrum in the packed layout.
fn packed(spectrum: &Array, by_rows: bool, dtype: DType) -> Array {
    let [batch, rows, cols, _] = spectrum.dims;
    let line = |i: usize| if i == 0 { (0, 0) } else { (i.div_ceil(2), 1 - i % 2) };
    Array::new([batch, rows, cols, 1], dtype, |[n, y, x, _]| match line(x) {
        (v, _) if !by_rows && (x == 0 || x == cols - 1 && cols % 2 == 0) => spectrum.at([n, line(y).0, v, line(y).1]),
        (v, part) => spectrum.at([n, y, v, part]),
    })
}

fn tolerance(want: &Array) -> Tolerance {
    Tolerance::absolute(
        want.values.iter().fold(0.0, |most, x| x.abs().max(most)) * if want.dtype == DType::F32 { 1e-6 } else { 1e-14 },
    )
}

fn each_case() -> impl Iterator<Item = ([usize; 3], DType, bool)> {
    SIZES.into_iter().flat_map(|size| [(size, DType::F32, false), (size, DType::F64, false), (size, DType::F32, true)])
}

#[test]
fn transforms_both_ways() {
    let mut cases = Cases::new();
    for ([batch, height, width], dtype, rows) in each_case() {
        let (real, complex) = (
            cases.uniform([batch, height, width, 1], dtype, -1.0, 1.0),
            cases.uniform([batch, height, width, 2], dtype, -1.0, 1.0),
        );
        let (spectrum, plain) = (transform(&real, rows, -1.0), Dft { rows, ..Dft::default() });
        let back = Dft { inverse: true, scale: true, ..plain };
        let first_rows = Array::new(real.dims, dtype, |at| if at[1] < 2 { real.at(at) } else { 0.0 });
        let all = [
            (&real, plain, packed(&spectrum, rows, dtype)),
            (&real, Dft { complex_output: true, ..plain }, spectrum.map(dtype, |x| x)),
            (&real, Dft { nonzero_rows: 2, ..plain }, packed(&transform(&first_rows, rows, -1.0), rows, dtype)),
            (&complex, Dft { inverse: true, ..plain }, transform(&complex, rows, 1.0).map(dtype, |x| x)),
            (&packed(&spectrum, rows, dtype), back, real.clone()),
            (&spectrum.map(dtype, |x| x), Dft { real_output: true, ..back }, real.clone()),
        ];
        for (input, options, want) in all {
            cases.check(&format!("{options:?}"), &[input], &want, tolerance(&want), |x| x[0].dft(options));
        }
    }
}

#[test]
fn products_in_both_layouts() {
    let mut cases = Cases::new();
    for ([batch, height, width], dtype, rows) in each_case() {
        let [a, b] = [(); 2].map(|()| {
            transform(&cases.uniform([batch, height, width, 1], dtype, -1.0, 1.0), rows, -1.0).map(dtype, |x| x)
        });
        let conjugate = cases.rng.bool();
        let want = Array::new(a.dims, dtype, |[n, y, x, part]| {
            let ([p, q], [r, s]) = ([0, 1].map(|c| a.at([n, y, x, c])), [0, 1].map(|c| b.at([n, y, x, c])));
            let s = if conjugate { -s } else { s };
            [p * r - q * s, p * s + q * r][part]
        });
        cases.check("complex", &[&a, &b], &want, Tolerance::EXACT, |x| x[0].mul_spectrums(&x[1], rows, conjugate));
        let [a, b, want] = [a, b, want].map(|spectrum| packed(&spectrum, rows, dtype));
        cases.check("packed", &[&a, &b], &want, tolerance(&want), |x| x[0].mul_spectrums(&x[1], rows, conjugate));
    }
}

#[test]
fn optimal_sizes() {
    let is_smooth = |&size: &usize| {
        [2, 3, 5]
            .into_iter()
            .fold(size, |rest, prime| (0..20).fold(rest, |rest, _| if rest % prime == 0 { rest / prime } else { rest }))
            == 1
    };
    for size in (0..300).chain([4097, 100_001]) {
        assert_eq!(pixfuse::optimal_dft_size(size).unwrap(), (size.max(1)..).find(is_smooth).unwrap());
    }
}
