use crate::array::{Array, inside, saturate};
use crate::filters::picture;
use crate::harness::{Cases, TUNED, Tolerance, assert_same_bits, devices, placed, usually};
use crate::layout::BORDERS;
use pixfuse::{Aperture, Border, BoxFilter, DType, Filtering, Kernel, KernelShape, Morphology};

fn channels_for(border: Border) -> &'static [usize] {
    if matches!(border, Border::Constant(_)) { &[1, 3, 4] } else { &[1, 1, 2, 3, 4, 5] }
}

/// Each cell of a window around a position: its (x, y) in the window, then its row and column in the image.
fn cells(at: [usize; 4], size: [usize; 2], anchor: [usize; 2]) -> impl Iterator<Item = ([usize; 2], isize, isize)> {
    let all = (0..size[1]).flat_map(move |y| (0..size[0]).map(move |x| [x, y]));
    all.map(move |[x, y]| {
        ([x, y], (at[1] + y) as isize - anchor[1] as isize, (at[2] + x) as isize - anchor[0] as isize)
    })
}

fn correlated(a: &Array, size: [usize; 2], anchor: [usize; 2], weights: &[f64], options: Filtering) -> Array {
    Array::new(a.dims, options.dtype.unwrap_or(a.dtype), |at| {
        let term = |([x, y], row, col): ([usize; 2], _, _)| {
            weights[y * size[0] + x] * a.bordered(at, row, col, options.border)
        };
        cells(at, size, anchor).map(term).sum::<f64>() + options.delta
    })
}

fn outer(across: &[f64], down: &[f64]) -> Vec<f64> {
    down.iter().flat_map(|down| across.iter().map(move |across| across * down)).collect()
}

fn tolerance(want: &Array, range: f64, weights: &[f64]) -> Tolerance {
    Tolerance::level_or(want.dtype, 1e-6, range * weights.iter().map(|weight| weight.abs()).sum::<f64>() + 4.0)
}

#[test]
fn correlation_with_any_kernel() {
    let mut cases = Cases::new();
    for (dtype, border) in TUNED.into_iter().flat_map(|dtype| BORDERS.map(|border| (dtype, border))) {
        let (dims, size) = (cases.dims(channels_for(border)), cases.pick(&[[1, 1], [3, 3], [2, 5], [7, 1], [13, 12]]));
        let ((a, range), anchor) = (picture(&mut cases, dims, dtype), size.map(|side| cases.rng.usize(..side)));
        let unit = cases.pick(&[1.0, 0.13]);
        let mut line = |count: usize| (0..count).map(|_| f64::from(cases.rng.i8(-2..4)) * unit).collect::<Vec<_>>();
        let (across, down, weights) = (line(size[0]), line(size[1]), line(size[0] * size[1]));
        let result = cases.pick(&[None, None, Some(DType::I16), Some(DType::F32), Some(DType::F64)]);
        let options = Filtering { dtype: result, delta: cases.pick(&[0.0, 3.5]), border };
        let (kernel, want) = (
            Kernel::new(size, Some(anchor), weights.clone()).unwrap(),
            correlated(&a, size, anchor, &weights, options),
        );
        cases.check(&format!("{kernel:?} {options:?}"), &[&a], &want, tolerance(&want, range, &weights), |x| {
            x[0].filter_2d(&kernel, options)
        });
        let weights = outer(&across, &down);
        let want = correlated(&a, size, anchor, &weights, options);
        cases.check(
            &format!("{across:?} {down:?} {options:?}"),
            &[&a],
            &want,
            tolerance(&want, range, &weights),
            |x| x[0].sep_filter_2d(&across, &down, Some(anchor), options),
        );
    }
}

#[test]
fn derivatives() {
    let mut cases = Cases::new();
    let (slope, smooth_5, curve_5) = ([-1.0, 0.0, 1.0], [1.0, 4.0, 6.0, 4.0, 1.0], [1.0, 0.0, -2.0, 0.0, 1.0]);
    let all: [(_, _, &[f64], &[f64]); 5] = [
        ([1, 0], Aperture::Sobel(3), &slope, &[1.0, 2.0, 1.0]),
        ([0, 2], Aperture::Sobel(1), &[1.0], &[1.0, -2.0, 1.0]),
        ([0, 1], Aperture::Scharr, &[3.0, 10.0, 3.0], &slope),
        ([2, 1], Aperture::Sobel(5), &curve_5, &[-1.0, -2.0, 0.0, 2.0, 1.0]),
        ([1, 0], Aperture::Sobel(7), &[-1.0, -4.0, -5.0, 0.0, 5.0, 4.0, 1.0], &[1.0, 6.0, 15.0, 20.0, 15.0, 6.0, 1.0]),
    ];
    let laplacian: Vec<f64> =
        outer(&curve_5, &smooth_5).iter().zip(outer(&smooth_5, &curve_5)).map(|(a, b)| a + b).collect();
    for (dtype, (orders, aperture, across, down)) in
        [DType::U8, DType::U8, DType::I16, DType::F32].into_iter().flat_map(|dtype| all.map(|case| (dtype, case)))
    {
        let (border, factor) = (cases.pick(&BORDERS), cases.pick(&[1.0, 0.125]));
        let dims = cases.dims(channels_for(border));
        let (a, range) = picture(&mut cases, dims, dtype);
        let options = Filtering { dtype: cases.pick(&[None, Some(DType::I16), Some(DType::F32)]), delta: 0.0, border };
        let mut check = |size: [usize; 2], weights: &[f64], op: &dyn Fn(&pixfuse::Image<'static>) -> _| {
            let weights: Vec<f64> = weights.iter().map(|weight| weight * factor).collect();
            let want = correlated(&a, size, size.map(|side| side / 2), &weights, options);
            let tolerance = if dtype == DType::U8 { Tolerance::EXACT } else { tolerance(&want, range, &weights) };
            cases.check(&format!("{weights:?} {options:?}"), &[&a], &want, tolerance, |x| op(&x[0]));
        };
        check([across.len(), down.len()], &outer(across, down), &|x| x.derivative(orders, aperture, factor, options));
        match orders {
            [0, _] => {
                check([3, 3], &[0.0, 1.0, 0.0, 1.0, -4.0, 1.0, 0.0, 1.0, 0.0], &|x| x.laplacian(1, factor, options))
            }
            _ => check([5, 5], &laplacian, &|x| x.laplacian(5, factor, options)),
        }
    }
}

/// Short and long, with and without a remainder, and longer than the images.
const SIZES: [[usize; 2]; 8] = [[1, 1], [3, 3], [2, 4], [15, 12], [31, 1], [5, 47], [140, 3], [2, 301]];

#[test]
fn box_filters() {
    let mut cases = Cases::new();
    for (dtype, border) in
        TUNED.into_iter().chain([DType::U8; 2]).flat_map(|dtype| BORDERS.map(|border| (dtype, border)))
    {
        let (dims, size, normalize) = (cases.dims(channels_for(border)), cases.pick(&SIZES), cases.rng.u8(..4) > 0);
        let anchor =
            if cases.rng.bool() { size.map(|side| side / 2) } else { size.map(|side| cases.rng.usize(..side)) };
        let ((a, range), result) =
            (picture(&mut cases, dims, dtype), cases.pick(&[None, None, Some(DType::I32), Some(DType::F32)]));
        let (options, area) =
            (BoxFilter { size, anchor: Some(anchor), normalize, dtype: result, border }, size[0] * size[1]);
        let weights = vec![if normalize { 1.0 / area as f64 } else { 1.0 }; area];
        let want = correlated(&a, size, anchor, &weights, Filtering { dtype: result, delta: 0.0, border });
        let is_exact = dtype == DType::U8 && !want.dtype.is_float() && (area % 2 == 1 || !normalize);
        let tolerance = if is_exact { Tolerance::EXACT } else { tolerance(&want, range, &weights) };
        cases.check(&format!("{options:?}"), &[&a], &want, tolerance, |x| x[0].box_filter(options));
    }
}

#[test]
fn a_nan_reaches_only_the_boxes_that_hold_it() {
    let a = Array::new([1, 90, 90, 1], DType::F32, |at| if at[1..3] == [40, 50] { f64::NAN } else { 2.0 });
    let is_near = |at: [usize; 4]| at[1].abs_diff(40) <= 15 && at[2].abs_diff(50) <= 15;
    let want = Array::new(a.dims, DType::F32, |at| if is_near(at) { f64::NAN } else { 2.0 });
    Cases::new().check("blur", &[&a], &want, Tolerance::relative(1e-6), |x| x[0].box_filter(BoxFilter::mean([31, 31])));
}

fn extreme(a: &Array, element: &Kernel, anchor: [usize; 2], border: Option<Border>, least: bool) -> Array {
    let size = element.size();
    Array::new(a.dims, a.dtype, |at| {
        let is_seen = |row, col| {
            border.is_some() || inside(row, a.dims[1], Border::ZERO).and(inside(col, a.dims[2], Border::ZERO)).is_some()
        };
        let seen = cells(at, size, anchor)
            .filter(|&([x, y], row, col)| element.values()[y * size[0] + x] != 0.0 && is_seen(row, col));
        let values = seen.map(|(_, row, col)| a.bordered(at, row, col, border.unwrap_or_default()));
        let largest = if a.dtype == DType::F32 { f32::MAX.into() } else { f64::MAX };
        if least { values.fold(largest, f64::min) } else { values.fold(-largest, f64::max) }
    })
}

#[test]
fn morphology() {
    use Morphology::*;
    let mut cases = Cases::new();
    let ops = [Erode, Dilate, Erode, Dilate, Open, Close, Gradient, TopHat, BlackHat];
    for (dtype, op) in TUNED.into_iter().flat_map(|dtype| ops.map(|op| (dtype, op))) {
        let border = if cases.rng.bool() { None } else { Some(cases.pick(&BORDERS)) };
        let (shape, size) = match cases.pick(&[
            KernelShape::Rectangle,
            KernelShape::Rectangle,
            KernelShape::Ellipse,
            KernelShape::Cross,
        ]) {
            KernelShape::Rectangle => (KernelShape::Rectangle, cases.pick(&SIZES)),
            shape => (shape, cases.pick(&[[3, 3], [5, 5], [6, 9]])),
        };
        let anchor =
            if cases.rng.bool() { size.map(|side| side / 2) } else { size.map(|side| cases.rng.usize(..side)) };
        let (element, dims) =
            (Kernel::shaped(shape, size, Some(anchor)).unwrap(), cases.dims(channels_for(border.unwrap_or_default())));
        // OpenCV repeats a rectangle by enlarging it, which only the default border cannot tell apart.
        let iterations = if border.is_none() { cases.pick(&[0, 1, 1, 2]) } else { 1 };
        let (a, _) = picture(&mut cases, dims, dtype);
        let probe =
            |a: &Array, least| (0..iterations).fold(a.clone(), |a, _| extreme(&a, &element, anchor, border, least));
        let less = |a: &Array, b: &Array| a.zip(b, dtype, |a, b| saturate(a - b, dtype));
        let want = match op {
            Erode | Dilate => probe(&a, op == Erode),
            Open | Close => probe(&probe(&a, op == Open), op == Close),
            Gradient => less(&probe(&a, false), &probe(&a, true)),
            TopHat => less(&a, &probe(&probe(&a, true), false)),
            _ => less(&probe(&probe(&a, false), true), &a),
        };
        let what = format!("{op:?} {shape:?} {size:?} at {anchor:?}, {iterations} times, {border:?}");
        cases.check(&what, &[&a], &want, Tolerance::EXACT, |x| x[0].morphology(op, &element, iterations, border));
    }
}

#[test]
fn a_small_window_past_local_memory() {
    let (a, _) = picture(&mut Cases::new(), [1, 70, 131, 4], DType::F64);
    let element = Kernel::shaped(KernelShape::Ellipse, [6, 9], Some([3, 2])).unwrap();
    let want = extreme(&a, &element, [3, 2], None, false);
    for (device, style) in devices().into_iter().flat_map(|device| [(device, 0), (device, 3)]) {
        let got =
            usually(|| Array::of(&placed(&a, device, style).morphology(Morphology::Dilate, &element, 1, None)?));
        assert_same_bits(&format!("view {style} on {device}"), &got.unwrap(), &want);
    }
}

#[test]
fn large_round_elements() {
    let mut cases = Cases::new();
    let shapes = [KernelShape::Ellipse, KernelShape::Diamond, KernelShape::Cross];
    for (shape, size) in
        shapes.into_iter().flat_map(|shape| [[9, 9], [21, 13], [7, 25], [31, 31], [14, 14]].map(|size| (shape, size)))
    {
        let border = if cases.rng.bool() { None } else { Some(cases.pick(&BORDERS)) };
        let (element, dtype) = (Kernel::shaped(shape, size, None).unwrap(), cases.pick(&[DType::U8, DType::I16]));
        let (dims, op) = (
            cases.pick(&[[1, 60, 90, 1], [2, 5, 40, 3], [1, 33, 2, 1]]),
            cases.pick(&[Morphology::Erode, Morphology::Dilate]),
        );
        let (a, _) = picture(&mut cases, dims, dtype);
        let want = extreme(&a, &element, size.map(|side| side / 2), border, op == Morphology::Erode);
        let what = format!("{op:?} {shape:?} {size:?}, {border:?}");
        cases.check(&what, &[&a], &want, Tolerance::EXACT, |x| x[0].morphology(op, &element, 1, border));
    }
}

#[test]
fn hit_or_miss_finds_left_ends() {
    let (a, want) = (
        Array::row(DType::U8, &[0.0, 255.0, 255.0, 0.0, 255.0]),
        Array::row(DType::U8, &[0.0, 255.0, 0.0, 0.0, 255.0]),
    );
    let element = Kernel::new([3, 1], None, vec![-1.0, 1.0, 0.0]).unwrap();
    Cases::new().check("hit or miss", &[&a], &want, Tolerance::EXACT, |x| {
        x[0].morphology(Morphology::HitOrMiss, &element, 1, None)
    });
}

#[test]
fn medians() {
    let mut cases = Cases::new();
    let small = TUNED.into_iter().flat_map(|dtype| [1, 3, 5].map(|size| (dtype, size)));
    for (dtype, size) in small.chain([3, 5, 7, 9, 15, 17, 31].map(|size| (DType::U8, size))) {
        let dims = if size <= 5 && cases.rng.bool() { [1, 70, 131, 1] } else { cases.dims(&[1, 3, 4]) };
        let (a, _) = picture(&mut cases, dims, dtype);
        let want = Array::new(dims, dtype, |at| {
            let window =
                cells(at, [size; 2], [size / 2; 2]).map(|(_, row, col)| a.bordered(at, row, col, Border::Replicate));
            *window.collect::<Vec<_>>().select_nth_unstable_by(size * size / 2, f64::total_cmp).1
        });
        cases.check(&format!("median {size}"), &[&a], &want, Tolerance::EXACT, |x| x[0].median_blur(size));
    }
}

#[test]
fn long_windows_agree_across_bands_and_tiles() {
    let mut cases = Cases::new();
    let (a, line) = (
        cases.uniform([1, 700, 1500, 1], DType::U8, 0.0, 255.0),
        Kernel::shaped(KernelShape::Rectangle, [1, 15], None).unwrap(),
    );
    let dilated = extreme(&a, &line, [0, 7], None, false);
    let want =
        correlated(&dilated, [3, 31], [1, 15], &[1.0 / 93.0; 93], Filtering::default())
            .zip(&a, DType::U8, |x, y| (x - y).abs());
    cases.check("dilate and blur", &[&a], &want, Tolerance::EXACT, |x| {
        x[0].morphology(Morphology::Dilate, &line, 1, None)?.box_filter(BoxFilter::mean([3, 31]))?.absdiff(&x[0])
    });
}
