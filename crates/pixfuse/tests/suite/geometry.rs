use crate::array::Array;
use crate::filters::picture;
use crate::harness::{Cases, TUNED, Tolerance, placed};
use crate::layout::BORDERS;
use pixfuse::Interpolation::{self, *};
use pixfuse::{
    Border, DType, Device, PositionMap, Rect, ResizeTo, Sampling, Warp, perspective_between, rotation_matrix,
};
use std::f64::consts::PI;

const MODES: [Interpolation; 7] = [Nearest, NearestExact, Linear, LinearExact, Area, Cubic, Lanczos4];

/// The pixels around a position, with their weights.
fn around(position: f64, mode: Interpolation) -> Vec<(isize, f64)> {
    let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
    let (radius, kernel): (isize, &dyn Fn(f64) -> f64) = match mode {
        Cubic => (2, &|t| {
            if t <= 1.0 { 1.25 * t.powi(3) - 2.25 * t * t + 1.0 } else { -0.75 * (t - 1.0) * (t - 2.0).powi(2) }
        }),
        Lanczos4 => (4, &|t| sinc(t) * sinc(t / 4.0)),
        _ => (1, &|t| 1.0 - t),
    };
    let pixels = position.floor() as isize + 1 - radius..=position.floor() as isize + radius;
    let total: f64 = pixels.clone().map(|pixel| kernel((pixel as f64 - position).abs())).sum();
    pixels.map(|pixel| (pixel, kernel((pixel as f64 - position).abs()) / total)).collect()
}

fn blend(a: &Array, at: [usize; 4], rows: &[(isize, f64)], cols: &[(isize, f64)], border: Border) -> f64 {
    let row = |&(y, down): &(isize, f64)| {
        down * cols.iter().map(|&(x, across)| across * a.bordered(at, y, x, border)).sum::<f64>()
    };
    rows.iter().map(row).sum()
}

fn resized(a: &Array, extent: [usize; 2], factors: [f64; 2], mode: Interpolation) -> Array {
    let footprint = |axis: usize, output: usize| {
        let factor = if mode == NearestExact { extent[axis] as f64 / a.dims[axis + 1] as f64 } else { factors[axis] };
        let (step, x) = (1.0 / factor, output as f64);
        match mode {
            _ if a.dims[1..3] == extent => vec![(output as isize, 1.0)],
            Nearest => vec![((x * step) as isize, 1.0)],
            NearestExact => vec![(((x + 0.5) * step) as isize, 1.0)],
            Area if factors[0] > 1.0 || factors[1] > 1.0 => {
                let past = x + 1.0 - ((x * step).floor() + 1.0) * factors[axis];
                around((x * step).floor() + past.max(0.0).fract(), Linear)
            }
            Area => {
                let (low, high) = (x * step, ((x + 1.0) * step).min(a.dims[axis + 1] as f64));
                let share = |pixel: isize| (high.min(pixel as f64 + 1.0) - low.max(pixel as f64)) / (high - low);
                (low as isize..high.ceil() as isize).map(|pixel| (pixel, share(pixel))).collect()
            }
            _ => around((x + 0.5) * step - 0.5, mode),
        }
    };
    let [rows, cols] = [0, 1].map(|axis| (0..extent[axis]).map(|output| footprint(axis, output)).collect::<Vec<_>>());
    Array::new([a.dims[0], extent[0], extent[1], a.dims[3]], a.dtype, |at| {
        blend(a, at, &rows[at[1]], &cols[at[2]], Border::Replicate)
    })
}

fn tolerance(mode: Interpolation, dtype: DType, range: f64) -> Tolerance {
    if matches!(mode, Nearest | NearestExact) { Tolerance::EXACT } else { Tolerance::level_or(dtype, 1e-6, range) }
}

#[test]
fn resize() {
    let mut cases = Cases::new();
    for (dtype, mode) in TUNED.into_iter().chain([DType::U8; 3]).flat_map(|dtype| MODES.map(|mode| (dtype, mode))) {
        let dims = cases.dims(&[1, 2, 3, 4, 5]);
        let (a, range) = picture(&mut cases, dims, dtype);
        let (height, width) = (cases.pick(&[1, 3, 35, 77]), cases.pick(&[1, 2, 32, 50, 301]));
        let (to, extent, factors) = match cases.pick(&[None, None, Some([2.3, 0.7]), Some([0.55, 0.6])]) {
            None => (
                ResizeTo::Size { width, height },
                [height, width],
                [height as f64 / dims[1] as f64, width as f64 / dims[2] as f64],
            ),
            Some(factors @ [down, across]) => {
                let extent = [0, 1].map(|axis| (dims[axis + 1] as f64 * factors[axis]).round_ties_even() as usize);
                (ResizeTo::Factors { across, down }, extent, factors)
            }
        };
        let want = resized(&a, extent, factors, mode);
        cases
            .check(&format!("{to:?} {mode:?}"), &[&a], &want, tolerance(mode, dtype, range), |x| x[0].resize(to, mode));
    }
}

#[test]
fn halving_bytes_rounds_halves_up() {
    let mut cases = Cases::new();
    for (channels, width) in (1..=5).flat_map(|channels| [1, 5, 150, 1027].map(|width| (channels, width))) {
        let (a, mode) = (
            cases.uniform([2, 20, 2 * width, channels], DType::U8, 0.0, 255.0),
            cases.pick(&[Area, Linear, LinearExact]),
        );
        let want =
            resized(&a.map(DType::F64, |x| x), [10, width], [0.5; 2], Area).map(DType::U8, |x| (x + 0.5).floor());
        let halved = |x: &pixfuse::Image<'static>| x.resize(ResizeTo::Size { width, height: 10 }, mode);
        cases.check("halving", &[&a], &want, Tolerance::EXACT, |x| halved(&x[0]));
        cases.check("halving between mirrors", &[&a], &want, Tolerance::EXACT, |x| {
            halved(&x[0].flip(pixfuse::Flip::Both)?)?.flip(pixfuse::Flip::Both)
        });
    }
}

#[test]
fn crops_resize_as_they_would_alone() {
    let mut cases = Cases::new();
    for (dtype, mode) in [DType::U8, DType::F32].into_iter().flat_map(|dtype| MODES.map(|mode| (dtype, mode))) {
        let (dims, extent) = ([cases.pick(&[1, 4]), 50, 90, cases.pick(&[1, 3, 5])], [cases.pick(&[7, 40]), 19]);
        let (a, range) = picture(&mut cases, dims, dtype);
        let rects = [0; 4].map(|_| {
            let (x, y) = (cases.rng.usize(..40), cases.rng.usize(..25));
            Rect { x, y, width: cases.rng.usize(1..=90 - x), height: cases.rng.usize(1..=50 - y) }
        });
        let alone = |(item, rect): (usize, &Rect)| {
            let crop = Array::new([1, rect.height, rect.width, dims[3]], dtype, |[_, y, x, c]| {
                a.at([item % dims[0], rect.y + y, rect.x + x, c])
            });
            resized(&crop, extent, [extent[0] as f64 / rect.height as f64, extent[1] as f64 / rect.width as f64], mode)
                .values
        };
        let want = Array {
            dims: [4, extent[0], extent[1], dims[3]],
            dtype,
            values: rects.iter().enumerate().flat_map(alone).collect(),
        };
        cases.check(&format!("{rects:?} {mode:?}"), &[&a], &want, tolerance(mode, dtype, range), |x| {
            x[0].crop_resize(&rects, [extent[1], extent[0]], mode)
        });
    }
}

/// `a` at the (x, y) that `position` gives for each item, row and column.
fn sampled(
    a: &Array,
    dims: [usize; 4],
    mode: Interpolation,
    border: Border,
    position: impl Fn([usize; 4]) -> [f64; 2],
) -> Array {
    let in_steps = mode == Lanczos4 || mode == Linear && matches!(a.dtype, DType::I16 | DType::F64);
    Array::new([dims[0], dims[1], dims[2], a.dims[3]], a.dtype, |at| {
        let [cols, rows] = position(at).map(|position| match mode {
            Nearest => vec![(position.round_ties_even() as isize, 1.0)],
            _ => around(if in_steps { (position * 32.0).round_ties_even() / 32.0 } else { position }, mode),
        });
        blend(a, [at[0] % a.dims[0], 0, 0, at[3]], &rows, &cols, border)
    })
}

const WARP_MODES: [Interpolation; 5] = [Nearest, Linear, Linear, Cubic, Lanczos4];

#[test]
fn remap() {
    let mut cases = Cases::new();
    for (dtype, mode) in TUNED.into_iter().chain([DType::U8; 3]).flat_map(|dtype| WARP_MODES.map(|mode| (dtype, mode)))
    {
        let border = cases.pick(&BORDERS);
        let dims = cases.dims(if matches!(border, Border::Constant(_)) { &[1, 3, 4] } else { &[1, 2, 3, 4, 5] });
        let ((a, range), size) = (picture(&mut cases, dims, dtype), [dims[0], 3, cases.pick(&[1, 40, 700]), 1]);
        let spill = cases.pick(&[0.0, 6.0, 200.0]);
        let [x, y] = [2, 1].map(|axis| cases.uniform(size, DType::F32, -spill, dims[axis] as f64 + spill));
        let want = sampled(&a, size, mode, border, |[n, row, col, _]| [x.at([n, row, col, 0]), y.at([n, row, col, 0])]);
        let sampling = Sampling { interpolation: mode, border, backdrop: None };
        cases.check(&format!("{sampling:?}"), &[&a, &x, &y], &want, tolerance(mode, dtype, 2.0 * range), |images| {
            images[0].remap(PositionMap::Planes(&images[1], &images[2]), sampling)
        });
    }
}

#[test]
fn positions_that_are_no_numbers_lie_outside() {
    let (a, y) = (Array::row(DType::F32, &[1.0, 2.0]), Array::row(DType::F32, &[0.0; 4]));
    let x = Array::row(DType::F32, &[f64::NAN, 1e20, f64::NEG_INFINITY, 1.0]);
    for interpolation in [Nearest, Linear, Cubic, Lanczos4] {
        let sampling = Sampling { interpolation, border: Border::Constant([7.0; 4]), backdrop: None };
        Cases::new().check(
            "remap",
            &[&a, &x, &y],
            &Array::row(DType::F32, &[7.0, 7.0, 7.0, 2.0]),
            Tolerance::EXACT,
            |images| images[0].remap(PositionMap::Planes(&images[1], &images[2]), sampling),
        );
    }
}

#[test]
fn fixed_point_maps_and_backdrops() {
    let (a, backdrop) = (Array::row(DType::U8, &[0.0, 64.0]), Array::row(DType::U8, &[200.0; 3]));
    let whole = Array { dims: [1, 1, 3, 2], dtype: DType::I16, values: vec![0.0, 0.0, 1.0, 0.0, 5.0, 0.0] };
    let steps = Array::row(DType::U16, &[8.0, 16.0 * 32.0, 0.0]);
    let want = Array::row(DType::U8, &[16.0, 132.0, 200.0]);
    Cases::new().check("remap", &[&a, &whole, &steps, &backdrop], &want, Tolerance::EXACT, |x| {
        x[0].remap(PositionMap::FixedPoint(&x[1], &x[2]), Sampling { backdrop: Some(&x[3]), ..Sampling::default() })
    });
}

#[test]
fn warps_with_a_matrix_for_each_item() {
    let mut cases = Cases::new();
    for (dtype, mode) in
        [DType::U8, DType::U16, DType::F32].into_iter().flat_map(|dtype| WARP_MODES.map(|mode| (dtype, mode)))
    {
        let (border, count, channels) = (cases.pick(&BORDERS), cases.pick(&[1, 3]), cases.pick(&[1, 3, 4]));
        let dims = [cases.pick(&[1, count]), 37, 64, channels];
        let (a, range) = picture(&mut cases, dims, dtype);
        // In 64ths, so that f32 positions are exact.
        let matrices: Vec<[f64; 6]> = (0..count)
            .map(|item| {
                rotation_matrix([30.0, 20.0], 25.0 + 70.0 * item as f64, 0.3).map(|x| (x * 64.0).round() / 64.0)
            })
            .collect();
        let want = sampled(&a, [count, 21, 270, 1], mode, border, |[item, y, x, _]| {
            [0, 3].map(|row| {
                matrices[item][row] * x as f64 + matrices[item][row + 1] * y as f64 + matrices[item][row + 2]
            })
        });
        let sampling = Sampling { interpolation: mode, border, backdrop: None };
        let (options, tolerance) =
            (Warp { size: [270, 21], inverse: true, sampling }, tolerance(mode, dtype, 2.0 * range));
        cases.check(&format!("{options:?}"), &[&a], &want, tolerance, |x| x[0].warp_affine(&matrices, options));
        let doubled: Vec<[f64; 9]> =
            matrices.iter().map(|m| std::array::from_fn(|at| 2.0 * [&m[..], &[0.0, 0.0, 1.0]].concat()[at])).collect();
        cases.check(&format!("perspective, {options:?}"), &[&a], &want, tolerance, |x| {
            x[0].warp_perspective(&doubled, options)
        });
    }
}

#[test]
fn long_runs_inside_the_source_of_a_linear_warp() {
    let mut cases = Cases::new();
    let matrix = [61.0 / 64.0, 0.25, -9.5, 1.0 / 32.0, 1.125, -2.25];
    for (dtype, channels) in
        [DType::U8, DType::U16, DType::F32].into_iter().flat_map(|dtype| [1, 2, 3, 4].map(|c| (dtype, c)))
    {
        let ((a, range), border) = (picture(&mut cases, [1, 14, 400, channels], dtype), cases.pick(&BORDERS));
        let want = sampled(&a, [1, 15, 450, 1], Interpolation::Linear, border, |[_, y, x, _]| {
            [0, 3].map(|row| matrix[row] * x as f64 + matrix[row + 1] * y as f64 + matrix[row + 2])
        });
        let options = Warp { size: [450, 15], inverse: true, sampling: Sampling { border, ..Sampling::default() } };
        let tolerance = tolerance(Interpolation::Linear, dtype, 2.0 * range);
        cases.check(&format!("{options:?}"), &[&a], &want, tolerance, |x| x[0].warp_affine(&[matrix], options));
    }
}

#[test]
fn a_perspective_warp_takes_its_points_where_it_was_asked() {
    let (from, to) =
        ([[2.0, 3.0], [30.0, 5.0], [27.0, 20.0], [4.0, 25.0]], [[0.0, 0.0], [19.0, 0.0], [19.0, 9.0], [0.0, 9.0]]);
    let (matrix, ramps) =
        (perspective_between(from, to).unwrap(), Array::new([1, 32, 32, 2], DType::F32, |at| at[2 - at[3]] as f64));
    let warped =
        crate::harness::usually(|| Array::of(&ramps.image().warp_perspective(&[matrix], Warp::to_size([20, 10]))?))
            .unwrap();
    for (from, [x, y]) in from.into_iter().zip(to) {
        let got = [0, 1].map(|channel| warped.at([0, y as usize, x as usize, channel]));
        assert!((got[0] - from[0]).abs().max((got[1] - from[1]).abs()) < 1e-4, "{got:?} is not {from:?}");
    }
    assert!(perspective_between([[0.0, 0.0], [1.0, 1.0], [2.0, 2.0], [0.0, 5.0]], to).is_err());
}

#[test]
fn a_warp_of_a_part_equals_that_of_the_whole() {
    let mut cases = Cases::new();
    for _ in 0..60 {
        let source = cases.uniform([1, 90, 120, 1], DType::U8, 0.0, 255.0);
        let [x, y] = [0; 2].map(|_| cases.pick(&[-300.0, -25.5, -3.25, 40.0, 77.5, 108.75, 131.0, 260.0]));
        let [across, slant] = [cases.pick(&[0.5, -1.25]), cases.pick(&[0.0, 0.25])];
        let sampling = Sampling { interpolation: cases.pick(&MODES), border: cases.pick(&BORDERS), backdrop: None };
        let warp = Warp { size: [13, 9], inverse: true, sampling };
        // A perspective warp takes the whole source, and these positions are exact in both.
        let whole = placed(&source, Device::Cpu, 0).add(3.0).unwrap();
        let want = whole.warp_perspective(&[[across, slant, x, -slant, 1.0, y, 0.0, 0.0, 1.0]], warp).unwrap();
        cases.check("warp of a part", &[&source], &Array::of(&want).unwrap(), Tolerance::EXACT, |images| {
            images[0].add(3.0)?.warp_affine(&[[across, slant, x, -slant, 1.0, y]], warp)
        });
    }
}

#[test]
fn a_shift_by_whole_pixels_copies_them() {
    let mut cases = Cases::new();
    for (dtype, border) in
        [DType::U8, DType::I16, DType::F32].into_iter().flat_map(|dtype| BORDERS.map(|border| (dtype, border)))
    {
        let dims = [cases.pick(&[1, 2]), 23, 300, cases.pick(&[1, 3])];
        let (a, size) = (cases.awkward(dims, dtype), cases.pick(&[[300, 23], [7, 5], [420, 40]]));
        let [x, y] = [0; 2].map(|_| cases.pick(&[-700.0, -3.0, 0.0, 2.0, 17.0, 650.0]));
        let want = sampled(&a, [dims[0], size[1], size[0], 1], Interpolation::Nearest, border, |[_, row, col, _]| {
            [col as f64 - x, row as f64 - y]
        });
        let warp = Warp {
            size,
            inverse: false,
            sampling: Sampling { interpolation: cases.pick(&MODES), border, backdrop: None },
        };
        cases.check(&format!("{x}, {y}, {warp:?}"), &[&a], &want, Tolerance::EXACT, |images| {
            images[0].warp_affine(&[[1.0, 0.0, x, 0.0, 1.0, y]], warp)
        });
    }
}

#[test]
fn an_upright_warp_equals_any_other() {
    let mut cases = Cases::new();
    for (dtype, border) in
        [DType::U8, DType::U16, DType::F32].into_iter().flat_map(|dtype| BORDERS.map(|border| (dtype, border)))
    {
        for _ in 0..3 {
            let dims = [cases.pick(&[1, 2]), cases.pick(&[1, 50]), cases.pick(&[1, 2, 170]), cases.pick(&[1, 3, 4])];
            let source = cases.awkward(dims, dtype);
            let [x, y] = [0; 2].map(|_| cases.pick(&[-300.0, -25.3, -1.0, 0.0, 4.7, 1e12]));
            let [across, down] = [0; 2].map(|_| cases.pick(&[0.0, 0.11, 0.5, -1.3, 3.7]));
            let warp = Warp {
                size: [cases.pick(&[5, 300]), 40],
                inverse: true,
                sampling: Sampling { border, ..Sampling::default() },
            };
            let want = placed(&source, Device::Cpu, 0)
                .warp_perspective(&[[across, 0.0, x, 0.0, down, y, 0.0, 0.0, 1.0]], warp);
            let (matrix, want) = ([across, 0.0, x, 0.0, down, y], Array::of(&want.unwrap()).unwrap());
            let what = format!("{matrix:?} {warp:?}");
            cases.check(&what, &[&source], &want, Tolerance::EXACT, |images| images[0].warp_affine(&[matrix], warp));
            cases.check(&format!("{what}, placed afterwards"), &[&source], &want, Tolerance::EXACT, |images| {
                source.image().warp_affine(&[matrix], warp)?.to_device(images[0].device())
            });
        }
    }
}
