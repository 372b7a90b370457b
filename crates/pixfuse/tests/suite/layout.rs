use crate::array::Array;
use crate::harness::{Cases, TUNED, Tolerance, assert_same_bits, devices, placed, usually};
use pixfuse::{Border, DType, Flip, Image, Margins, Rect, Rotation, Shape};

const CHANNELS: &[usize] = &[1, 2, 3, 4, 5];
pub const BORDERS: [Border; 5] =
    [Border::Constant([9.0, 300.0, -4.0, 2.5]), Border::Replicate, Border::Reflect, Border::Wrap, Border::Reflect101];

#[test]
fn flips_and_turns() {
    let mut cases = Cases::new();
    for (dtype, channels) in [DType::U8, DType::I16, DType::F32, DType::F64]
        .into_iter()
        .flat_map(|dtype| CHANNELS.iter().map(move |&c| (dtype, c)))
    {
        for dims in [cases.dims(&[channels]), [1, 150, 275, channels]] {
            let a = cases.awkward(dims, dtype);
            let ([batch, rows, cols, _], flip) = (dims, cases.pick(&[Flip::Vertical, Flip::Horizontal, Flip::Both]));
            let mirrored = |[n, y, x, c]: [usize; 4]| {
                a.at([
                    n,
                    if flip == Flip::Horizontal { y } else { rows - 1 - y },
                    if flip == Flip::Vertical { x } else { cols - 1 - x },
                    c,
                ])
            };
            cases.check(&format!("{flip:?}"), &[&a], &Array::new(dims, dtype, mirrored), Tolerance::EXACT, |x| {
                x[0].flip(flip)
            });
            let turned = [batch, cols, rows, channels];
            cases.check(
                "transpose",
                &[&a],
                &Array::new(turned, dtype, |[n, y, x, c]| a.at([n, x, y, c])),
                Tolerance::EXACT,
                |x| x[0].transpose(),
            );
            let rotation = cases.pick(&[Rotation::Clockwise90, Rotation::Half, Rotation::Anticlockwise90]);
            let want = match rotation {
                Rotation::Clockwise90 => Array::new(turned, dtype, |[n, y, x, c]| a.at([n, rows - 1 - x, y, c])),
                Rotation::Half => Array::new(dims, dtype, |[n, y, x, c]| a.at([n, rows - 1 - y, cols - 1 - x, c])),
                Rotation::Anticlockwise90 => Array::new(turned, dtype, |[n, y, x, c]| a.at([n, x, cols - 1 - y, c])),
            };
            cases.check(&format!("{rotation:?}"), &[&a], &want, Tolerance::EXACT, |x| x[0].rotate(rotation));
        }
    }
}

/// The planner folds the rows and the batch of these into columns.
/// A GPU turns these in words, but only where whole tiles are aligned.
#[test]
fn turns_of_narrow_elements_in_whole_tiles() {
    let mut cases = Cases::new();
    for (dtype, channels) in [(DType::U8, 1), (DType::I8, 3), (DType::U8, 4), (DType::I16, 1), (DType::U16, 3)] {
        let (a, [rows, cols]) = (cases.awkward([2, 261, 136, channels], dtype), [261, 136]);
        let turned = |source: &dyn Fn(usize, usize) -> [usize; 2]| {
            Array::new([2, cols, rows, channels], dtype, |[n, y, x, c]| a.at([n, source(y, x)[0], source(y, x)[1], c]))
        };
        let wanted = [
            (Rotation::Clockwise90, turned(&|y, x| [rows - 1 - x, y])),
            (Rotation::Anticlockwise90, turned(&|y, x| [x, cols - 1 - y])),
        ];
        for (device, (rotation, want)) in
            devices().into_iter().flat_map(|device| wanted.iter().map(move |case| (device, case)))
        {
            let got = usually(|| Array::of(&placed(&a, device, 0).rotate(*rotation)?)).unwrap();
            assert_same_bits(&format!("{rotation:?} on {device}"), &got, want);
        }
    }
}

#[test]
fn single_pixels_rows_and_columns_of_a_batch() {
    let a = Cases::new().uniform([3, 5, 9, 1], DType::U8, 0.0, 255.0);
    for (device, style) in devices().into_iter().flat_map(|device| (1..8).map(move |style| (device, style))) {
        for [height, width] in [[1, 1], [1, 9], [5, 1]] {
            let part = placed(&a, device, style).crop(Rect { x: 0, y: 0, width, height }).unwrap();
            let got = usually(|| Array::of(&part.add(1.0).unwrap()).unwrap());
            let want = Array::new([3, height, width, 1], a.dtype, |at| (a.at(at) + 1.0).min(255.0));
            assert_same_bits(&format!("{height}x{width} of view {style} on {device}"), &got, &want);
        }
    }
}

#[test]
fn borders_of_any_width() {
    let mut cases = Cases::new();
    for (border, dtype) in BORDERS.into_iter().flat_map(|border| TUNED.map(|dtype| (border, dtype))) {
        let dims = cases.dims(if matches!(border, Border::Constant(_)) { &CHANNELS[..4] } else { CHANNELS });
        let (a, [top, bottom, left, right]) =
            (cases.awkward(dims, dtype), [(); 4].map(|()| cases.pick(&[0, 1, 5, 40])));
        let padded = [dims[0], dims[1] + top + bottom, dims[2] + left + right, dims[3]];
        let want = Array::new(padded, dtype, |at| {
            a.bordered(at, at[1] as isize - top as isize, at[2] as isize - left as isize, border)
        });
        let margins = Margins { top, bottom, left, right };
        cases.check(&format!("{border:?} {margins:?}"), &[&a], &want, Tolerance::EXACT, |x| x[0].pad(margins, border));
    }
}

#[test]
fn joining_and_splitting() {
    let mut cases = Cases::new();
    for (dtype, axis) in TUNED.into_iter().flat_map(|dtype| [1, 2, 3].map(|axis| (dtype, axis))) {
        let dims = cases.dims(&[1, 2, 3]);
        let (mut other, mut both) = (dims, dims);
        other[axis] = cases.pick(&[1, 2, 9]);
        both[axis] += other[axis];
        let (a, b) = (cases.awkward(dims, dtype), cases.awkward(other, dtype));
        let want = Array::new(both, dtype, |mut at| match at[axis].checked_sub(dims[axis]) {
            Some(rest) => {
                at[axis] = rest;
                b.at(at)
            }
            None => a.at(at),
        });
        let join = [pixfuse::vconcat, pixfuse::hconcat, pixfuse::merge][axis - 1];
        cases.check(&format!("join along {axis}"), &[&a, &b], &want, Tolerance::EXACT, |x| join(&[&x[0], &x[1]]));
        let last = Array::new([both[0], both[1], both[2], 1], dtype, |[n, y, x, _]| want.at([n, y, x, both[3] - 1]));
        cases
            .check("split", &[&a, &b], &last, Tolerance::EXACT, |x| Ok(join(&[&x[0], &x[1]])?.split()?.pop().unwrap()));
    }
}

#[test]
fn channel_moves() {
    let mut cases = Cases::new();
    for dtype in TUNED {
        let dims = cases.dims(&[3, 4, 6]);
        let (a, b) = (cases.awkward(dims, dtype), cases.awkward(dims, dtype));
        let want = Array::new([dims[0], dims[1], dims[2], 4], dtype, |[n, y, x, c]| a.at([n, y, x, [2, 0, 2, 1][c]]));
        cases.check("select_channels", &[&a], &want, Tolerance::EXACT, |x| x[0].select_channels(&[2, 0, 2, 1]));
        let want = Array::new(dims, dtype, |[n, y, x, c]| {
            [a.at([n, y, x, 2]), b.at([n, y, x, 1]), 0.0].get(c).copied().unwrap_or(b.at([n, y, x, c]))
        });
        cases.check("mix_channels", &[&a, &b], &want, Tolerance::EXACT, |x| {
            pixfuse::mix_channels(&[&x[0]], &[&x[1]], &[(Some(2), 0), (None, 2)]).map(|()| x[1].clone())
        });
        let want = Array::new([dims[0], dims[3], dims[1], dims[2]], DType::F32, |[n, c, y, x]| a.at([n, y, x, c]));
        cases.check("to CHW", &[&a], &want, Tolerance::EXACT, |x| x[0].permute(&[0, 3, 1, 2])?.convert(DType::F32));
    }
}

#[test]
fn reordered_and_mirrored_pixels_at_every_short_width() {
    let mut cases = Cases::new();
    for (cols, dtype) in (1..40).zip([DType::U8, DType::U8, DType::U16, DType::F32, DType::F64].into_iter().cycle()) {
        let (from, to, is_mirrored) = (cases.pick(&[2, 3, 4]), cases.pick(&[2, 3, 4]), cases.rng.bool());
        let (a, picks) =
            (cases.awkward([1, 3, cols, from], dtype), (0..to).map(|_| cases.rng.usize(..from)).collect::<Vec<_>>());
        let want = Array::new([1, 3, cols, to], dtype, |[n, y, x, c]| {
            a.at([n, y, if is_mirrored { cols - 1 - x } else { x }, picks[c]])
        });
        cases.check(&format!("{picks:?}, mirrored: {is_mirrored}"), &[&a], &want, Tolerance::EXACT, |x| {
            let picked = x[0].select_channels(&picks)?;
            if is_mirrored { picked.flip(Flip::Horizontal) } else { Ok(picked) }
        });
    }
}

#[test]
fn repeat_and_identity() {
    let mut cases = Cases::new();
    for dtype in TUNED {
        let dims = cases.dims(&[1, 3, 4]);
        let a = cases.awkward(dims, dtype);
        let want = Array::new([dims[0], 2 * dims[1], 3 * dims[2], dims[3]], dtype, |[n, y, x, c]| {
            a.at([n, y % dims[1], x % dims[2], c])
        });
        cases.check("repeat", &[&a], &want, Tolerance::EXACT, |x| x[0].repeat(2, 3));
        let colour = [1.0, 2.5, 300.0, -1.0];
        let want = Array::new(dims, dtype, |[_, y, x, c]| if y == x { colour[c] } else { 0.0 });
        cases.check("identity", &[&a], &want, Tolerance::EXACT, |x| {
            Image::identity(Shape::from(dims), dtype, colour)?.to_device(x[0].device())
        });
    }
}

#[test]
fn tables_of_any_type() {
    let mut cases = Cases::new();
    for (from, to) in
        [DType::U8, DType::I8, DType::U16, DType::I16].into_iter().flat_map(|from| DType::ALL.map(|to| (from, to)))
    {
        let (dims, entries) = (cases.dims(CHANNELS), 1 << (8 * from.size()));
        let channels = cases.pick(&[1, dims[3]]);
        let table_dims = cases.pick(&[[1, 1, entries, channels], [1, entries, 1, channels]]);
        let (a, table) = (cases.awkward(dims, from), cases.awkward(table_dims, to));
        let entry = |at| (a.at(at) as i64).rem_euclid(entries as i64) as usize;
        let want = Array::new(dims, to, |at| table.at([0, entry(at), entry(at), at[3]]));
        cases.check("lut", &[&a, &table], &want, Tolerance::EXACT, |x| x[0].lut(&x[1]));
    }
}

#[test]
fn empty_images_give_empty_results() {
    let mut cases = Cases::new();
    for dims in [[1, 0, 5, 3], [1, 4, 0, 1], [0, 4, 5, 3]] {
        let a = cases.awkward(dims, DType::U8);
        let blur = pixfuse::GaussianBlur::with_size(3);
        cases.check("empty", &[&a], &a, Tolerance::EXACT, |x| x[0].add(&x[0])?.flip(Flip::Both)?.gaussian_blur(blur));
        cases.check(
            "empty sum",
            &[&a],
            &Array::new([dims[0], 1, 1, dims[3]], DType::I64, |_| 0.0),
            Tolerance::EXACT,
            |x| x[0].sum(),
        );
    }
}
