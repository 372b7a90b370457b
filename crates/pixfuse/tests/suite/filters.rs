use crate::array::Array;
use crate::harness::{Cases, TUNED, Tolerance, in_ci};
use crate::layout::BORDERS;
use pixfuse::{Bilateral, BilateralWindow, Border, ChannelOrder, ColorDistance, DType, GaussianBlur};

pub fn picture(cases: &mut Cases, dims: [usize; 4], dtype: DType) -> (Array, f64) {
    let range = if dtype == DType::U16 { 65535.0 } else { 255.0 };
    let low = if dtype.integer_range().is_some_and(|(min, _)| min < 0) { -128.0 } else { 0.0 };
    // Half the pictures are smooth enough for most neighbours to count.
    let high = cases.pick(&[range, range / 5.0]);
    (cases.uniform(dims, dtype, low * high / range, low * high / range + high), range)
}

fn bilateral_model(a: &Array, options: Bilateral, dtype: DType) -> Array {
    let (down, across) = match options.window {
        BilateralWindow::Disc { radius } => (radius as isize, radius as isize),
        BilateralWindow::Rectangle { width, height } => (height as isize / 2, width as isize / 2),
    };
    Array::new(a.dims, dtype, |[n, y, x, c]| {
        let at =
            |i: isize, j: isize, c: usize| a.bordered([n, y, x, c], y as isize + i, x as isize + j, options.border);
        let luma = |i, j, order| {
            let [r, g, b] = if a.dims[3] < 3 {
                [0; 3]
            } else if order == ChannelOrder::Rgb {
                [0, 1, 2]
            } else {
                [2, 1, 0]
            };
            ((0.212656 * at(i, j, r) + 0.715158 * at(i, j, g) + 0.072186 * at(i, j, b)) * 255.0 / a.dtype.white())
                .clamp(0.0, 255.0)
                .round()
        };
        let (mut sum, mut total) = (0.0, 0.0);
        for (i, j) in (-down..=down).flat_map(|i| (-across..=across).map(move |j| (i, j))) {
            if matches!(options.window, BilateralWindow::Disc { .. }) && i * i + j * j > down * down {
                continue;
            }
            let distance = match options.distance {
                ColorDistance::SumOfChannels => (0..a.dims[3]).map(|c| (at(i, j, c) - at(0, 0, c)).abs()).sum(),
                ColorDistance::PerChannel => at(i, j, c) - at(0, 0, c),
                ColorDistance::Luma(order) => luma(i, j, order) - luma(0, 0, order),
            };
            let weight = (-0.5
                * ((i * i + j * j) as f64 / options.sigma_space.powi(2) + (distance / options.sigma_color).powi(2)))
            .exp();
            (sum, total) = (sum + weight * at(i, j, c), total + weight);
        }
        sum / total
    })
}

fn check_bilateral(cases: &mut Cases, a: &Array, range: f64, options: Bilateral) {
    let dtype = if options.float_result && a.dtype != DType::F64 { DType::F32 } else { a.dtype };
    let tolerance =
        Tolerance::level_or(dtype, if dtype == DType::F64 { 1e-13 } else { 2e-5 }, range).between_devices(true);
    cases.check(&format!("{options:?}"), &[a], &bilateral_model(a, options, dtype), tolerance, |x| {
        x[0].bilateral(options)
    });
}

#[test]
fn bilateral_as_in_opencv() {
    let mut cases = Cases::new();
    let bytes = [DType::U8; 5];
    for (dtype, border) in bytes.into_iter().chain(TUNED).flat_map(|dtype| BORDERS.map(|border| (dtype, border))) {
        let dims = cases.dims(&[1, 1, 3, 3, 2, 4]);
        let ((a, range), diameter) = (picture(&mut cases, dims, dtype), cases.pick(&[0, 3, 5, 9]));
        // These sigmas take one, two and four pages of weights, and more than fit.
        let sigma = cases.pick(&[10.0, 30.0, 75.0, 400.0]) * range / 255.0;
        check_bilateral(&mut cases, &a, range, Bilateral { border, ..Bilateral::opencv(diameter, sigma, 2.0) });
    }
}

#[test]
fn bilateral_as_in_arrayfire() {
    let mut cases = Cases::new();
    for dtype in DType::ALL {
        let dims = cases.dims(&[1, 3, 5]);
        let (a, range) = picture(&mut cases, dims, dtype);
        check_bilateral(&mut cases, &a, range, Bilateral::arrayfire(2.25, 25.56 * range / 255.0));
    }
}

#[test]
fn bilateral_as_in_magick() {
    let mut cases = Cases::new();
    for (dtype, channels) in
        [DType::U8, DType::U16, DType::F32].into_iter().flat_map(|dtype| [1, 2, 3, 4].map(|c| (dtype, c)))
    {
        let (dims, order) = (cases.dims(&[channels]), cases.pick(&[ChannelOrder::Rgb, ChannelOrder::Bgr]));
        // Multiples of 17 levels keep every luma well away from a tie between two levels.
        let a = cases.uniform(dims, DType::U8, 0.0, 4.0).map(dtype, |x| x * 17.0 / 255.0 * dtype.white());
        let options = Bilateral { distance: ColorDistance::Luma(order), ..Bilateral::magick(7, 3, Some(20.0), None) };
        check_bilateral(&mut cases, &a, dtype.white(), options);
    }
}

#[test]
fn bilateral_past_the_image_and_local_memory() {
    for (dims, dtype, diameter) in
        [([1, 19, 35, 1], DType::F32, 121), ([1, 2, 3, 3], DType::U8, 41), ([1, 40, 70, 1], DType::U8, 21)]
    {
        let mut cases = Cases::new();
        let (a, range) = picture(&mut cases, dims, dtype);
        check_bilateral(&mut cases, &a, range, Bilateral::opencv(diameter, 40.0, 20.0));
    }
}

/// The rounding of weights adds up most where all the neighbours of a pixel differ from it alike.
#[test]
fn bilateral_of_lone_pixels_at_any_sigma() {
    let mut cases = Cases::new();
    for (channels, sigma) in
        [1, 3].into_iter().flat_map(|c| [0.3, 0.7, 2.0, 20.0, 56.0, 165.0, 1e3, 1e6].map(|sigma| (c, sigma)))
    {
        let a =
            Array::new(
                [1, 9, 9 * 256, channels],
                DType::U8,
                |[_, y, x, _]| if (y, x % 9) == (4, 4) { (x / 9) as f64 } else { 0.0 },
            );
        check_bilateral(
            &mut cases,
            &a,
            255.0,
            Bilateral { border: pixfuse::Border::ZERO, ..Bilateral::opencv(17, sigma, 100.0) },
        );
    }
}

#[test]
fn bilateral_rounds_to_nearest() {
    let a = Cases::new().uniform([1, 120, 200, 1], DType::U8, 0.0, 255.0);
    let options = Bilateral::opencv(9, 30.0, 3.0);
    let want = bilateral_model(&a, options, DType::U8);
    for device in crate::harness::devices() {
        let got = crate::harness::usually(|| Array::of(&a.image().to_device(device)?.bilateral(options)?)).unwrap();
        let differing = got.values.iter().zip(&want.values).filter(|(a, b)| a != b).count();
        assert!(differing * 1000 < want.values.len(), "{differing} pixels differ on {device}");
    }
}

#[test]
fn bilateral_matches_arrayfire_reference_values() {
    let folder =
        std::env::var("PIXFUSE_TEST_SHARED").unwrap_or(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared").into());
    for name in ["rectangle.test", "rectangle_batch.test"] {
        let Ok(text) = std::fs::read_to_string(format!("{folder}/cases/arrayfire/{name}")) else {
            assert!(!in_ci(), "CI needs {folder}/cases/arrayfire");
            return eprintln!("skipping: {folder}/cases/arrayfire is missing");
        };
        let numbers: Vec<f64> = text.split_whitespace().map(|word| word.parse().unwrap()).collect();
        let (dims, count) = ([numbers[3] as usize, numbers[2] as usize, numbers[1] as usize, 1], numbers[6] as usize);
        let array = |values: &[f64]| Array {
            dims,
            dtype: DType::F32,
            values: values.iter().map(|&x| f64::from(x as f32)).collect(),
        };
        let (input, want) = (array(&numbers[7..7 + count]), array(&numbers[7 + count..]));
        let tolerance = Tolerance::absolute(1e-4).between_devices(true);
        Cases::new().check(name, &[&input], &want, tolerance, |x| x[0].bilateral(Bilateral::arrayfire(2.25, 25.56)));
    }
}

/// OpenCV's taps: fixed point for unsigned types, rounded from the outside in.
fn gaussian_taps(size: usize, sigma: f64, dtype: DType) -> Vec<f64> {
    let radius = size / 2;
    let bell: Vec<f64> = match (size, sigma) {
        (5, 0.0) => vec![1.0, 4.0, 6.0, 4.0, 1.0],
        (1, _) => vec![1.0],
        _ => {
            let sigma = if sigma > 0.0 { sigma } else { 0.3 * (radius as f64 - 1.0) + 0.8 };
            (0..size).map(|i| (-(i as f64 - radius as f64).powi(2) / (2.0 * sigma * sigma)).exp()).collect()
        }
    };
    let mut taps: Vec<f64> = bell.iter().map(|tap| tap / bell.iter().sum::<f64>()).collect();
    if matches!(dtype, DType::U8 | DType::U16) {
        let (one, mut carry) = (dtype.white() + 1.0, 0.0);
        for i in 0..radius {
            let exact = taps[i] * one + carry;
            carry = exact - exact.round_ties_even();
            (taps[i], taps[size - 1 - i]) = (exact.round_ties_even() / one, exact.round_ties_even() / one);
        }
        taps[radius] = 1.0 - 2.0 * taps[..radius].iter().sum::<f64>();
    }
    taps
}

pub fn gaussian_model(a: &Array, options: GaussianBlur) -> Array {
    let [across, down] = [0, 1].map(|axis| gaussian_taps(options.size[axis], options.sigma[axis], a.dtype));
    Array::new(a.dims, a.dtype, |at| {
        let value = |i: usize, j: usize| {
            a.bordered(
                at,
                (at[1] + i) as isize - down.len() as isize / 2,
                (at[2] + j) as isize - across.len() as isize / 2,
                options.border,
            )
        };
        let sum: f64 =
            (0..down.len()).map(|i| down[i] * (0..across.len()).map(|j| across[j] * value(i, j)).sum::<f64>()).sum();
        if matches!(a.dtype, DType::U8 | DType::U16) { (sum + 0.5).floor() } else { sum }
    })
}

#[test]
fn gaussian_blur() {
    let mut cases = Cases::new();
    for (dtype, border) in TUNED.into_iter().flat_map(|dtype| BORDERS.map(|border| (dtype, border))) {
        let dims = cases.dims(if matches!(border, Border::Constant(_)) { &[1, 3, 4] } else { &[1, 2, 3, 4, 6] });
        let (a, range) = picture(&mut cases, dims, dtype);
        let (size, sigma) = cases.pick(&[
            ([5, 5], [0.0; 2]),
            ([3, 11], [0.7, 2.0]),
            ([13, 1], [0.0; 2]),
            ([41, 37], [9.0, 5.0]),
            ([131, 3], [30.0, 1.0]),
        ]);
        let options = GaussianBlur { size, sigma, border };
        let tolerance = if matches!(dtype, DType::U8 | DType::U16) {
            Tolerance::EXACT
        } else {
            Tolerance::level_or(dtype, 1e-6, range)
        };
        cases.check(&format!("{options:?}"), &[&a], &gaussian_model(&a, options), tolerance, |x| {
            x[0].gaussian_blur(options)
        });
    }
}

#[test]
fn chained_filters_agree_across_bands_and_tiles() {
    let mut cases = Cases::new();
    let a = cases.uniform([1, 300, 2500, 1], DType::U8, 0.0, 255.0);
    let (first, second) =
        (GaussianBlur::with_size(5), GaussianBlur { size: [3, 13], sigma: [1.0, 3.0], border: Border::ZERO });
    let blurred = gaussian_model(&a, first);
    let want =
        gaussian_model(&blurred.map(DType::U8, |x| x + 100.0), second).zip(&blurred, DType::U8, |a, b| (a - b).abs());
    cases.check("two blurs", &[&a], &want, Tolerance::EXACT, |x| {
        let blurred = x[0].gaussian_blur(first)?;
        blurred.add(100.0)?.gaussian_blur(second)?.absdiff(&blurred)
    });
}
