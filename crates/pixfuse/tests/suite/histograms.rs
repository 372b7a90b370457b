//! Joint histograms and equalisation.

use crate::array::{Array, positions};
use crate::costs::{cost, frame};
use crate::harness::{Cases, Tolerance, devices, usually};
use crate::refusals::assert_refused;
use pixfuse::{Border, Clahe, DType, ErrorKind, HistogramAxis, Image, Result};

#[test]
fn joint_histograms() {
    let mut cases = Cases::new();
    for (dtype, count) in [DType::U8, DType::U16, DType::F32].into_iter().flat_map(|t| [1, 1, 2, 3].map(|n| (t, n))) {
        let dims = cases.dims(&[3]);
        let (a, mask) = (cases.uniform(dims, dtype, -20.0, 300.0), cases.mask([dims[0], dims[1], dims[2], 1]));
        let choices = [(256, 0.0, 256.0), (180, 0.0, 180.0), (32, 0.0, 256.0), (10, 20.0, 180.0), (3, -8.0, 16.0)];
        let mut axis = |_| {
            let (bins, low, high) = cases.pick(&choices[if count == 3 { 2 } else { 0 }..]);
            HistogramAxis { channel: cases.pick(&[0, 1, 2]), bins, range: low..high }
        };
        let axes: Vec<HistogramAxis> = (0..count).map(&mut axis).collect();
        let (sizes, is_masked) = (axes.iter().map(|axis| axis.bins).collect::<Vec<_>>(), cases.rng.bool());
        let [rows, cols, channels] =
            if count == 1 { [1, sizes[0], 1] } else { [0, 1, 2].map(|i| *sizes.get(i).unwrap_or(&1)) };
        let mut want = Array::new([dims[0], rows, cols, channels], DType::U32, |_| 0.0);
        for [n, y, x, _] in positions(mask.dims).filter(|&at| !is_masked || mask.at(at) != 0.0) {
            let place = axes.iter().try_fold(n, |place, HistogramAxis { channel, bins, range }| {
                let value = Some(a.at([n, y, x, *channel])).filter(|value| range.contains(value))?;
                Some(place * bins + ((value - range.start) * *bins as f64 / (range.end - range.start)) as usize)
            });
            place.into_iter().for_each(|place| want.values[place] += 1.0);
        }
        cases.check(&format!("{axes:?}"), &[&a, &mask], &want, Tolerance::EXACT, |x| {
            x[0].calc_hist(&axes, is_masked.then_some(&x[1]))
        });
    }
}

#[test]
fn equalisation() {
    let mut cases = Cases::new();
    for high in [60.0, 61.0, 90.0, 255.0].repeat(3) {
        let dims = cases.dims(&[1]);
        let a = cases.uniform(dims, DType::U8, 60.0, high);
        let want = Array::new(dims, DType::U8, |at| {
            let item = a.values.chunks(dims[1] * dims[2]).nth(at[0]).unwrap();
            let (darkest, level) = (item.iter().copied().fold(255.0, f64::min), a.at(at));
            let up_to = |top: f64| item.iter().filter(|&&x| darkest < x && x <= top).count() as f32;
            if up_to(255.0) == 0.0 { level } else { f64::from(up_to(level) * (255.0 / up_to(255.0))) }
        });
        cases.check("equalize_hist", &[&a], &want, Tolerance::EXACT, |x| x[0].equalize_hist());
    }
}

fn tile_table(values: &[f64], clip_limit: f64, white: f64) -> Vec<f32> {
    let mut counts = vec![0; white as usize + 1];
    values.iter().for_each(|&value| counts[value as usize] += 1);
    let (bins, pixels) = (counts.len(), values.len());
    let limit = if clip_limit > 0.0 { ((clip_limit * pixels as f64 / bins as f64) as usize).max(1) } else { pixels };
    let excess: usize = counts.iter().map(|count: &usize| count.saturating_sub(limit)).sum();
    counts.iter_mut().for_each(|count| *count = limit.min(*count) + excess / bins);
    let remainder = excess % bins;
    counts.iter_mut().step_by(bins / remainder.max(1)).take(remainder).for_each(|count| *count += 1);
    let mut sum = 0;
    let entry = |count: &usize| {
        sum += count;
        (sum as f32 * (white as f32 / pixels as f32)).round_ties_even()
    };
    counts.iter().map(entry).collect()
}

fn clahe_by_definition(a: &Array, Clahe { clip_limit, tiles: [across, down] }: Clahe) -> Array {
    let [batch, rows, cols, _] = a.dims;
    let spare = usize::from(rows % down + cols % across > 0);
    let (height, width) = (rows / down + spare, cols / across + spare);
    let table = |[n, row, col, _]: [usize; 4]| {
        let pixel = |[_, y, x, _]: [usize; 4]| {
            a.bordered([n, 0, 0, 0], (row * height + y) as isize, (col * width + x) as isize, Border::Reflect101)
        };
        tile_table(&positions([1, height, width, 1]).map(pixel).collect::<Vec<_>>(), clip_limit, a.dtype.white())
    };
    let tables: Vec<Vec<f32>> = positions([batch, down, across, 1]).map(table).collect();
    let blend = |position: usize, side: usize, tiles: usize, of_tile: &dyn Fn(usize) -> f32| {
        let centre = position as f32 * (1.0 / side as f32) - 0.5;
        let (before, weight) = (centre.floor(), centre - centre.floor());
        of_tile(before as usize) * (1.0 - weight) + of_tile(((before + 1.0) as usize).min(tiles - 1)) * weight
    };
    Array::new(a.dims, a.dtype, |at @ [n, y, x, _]| {
        let in_row =
            |row: usize| blend(x, width, across, &|col| tables[(n * down + row) * across + col][a.at(at) as usize]);
        blend(y, height, down, &in_row).into()
    })
}

#[test]
fn adaptive_equalisation() {
    let mut cases = Cases::new();
    for dtype in [DType::U8, DType::U16, DType::U8, DType::U8].repeat(3) {
        let (dims, high) = (cases.dims(&[1]), cases.pick(&[20.0, dtype.white()]));
        let a = cases.uniform(dims, dtype, 0.0, high);
        let tiles = cases.pick(&[[1, 1], [2, 1], [3, 2], [8, 2], [5, 3]]);
        let options = Clahe { clip_limit: cases.pick(&[0.0, 2.0, 40.0]), tiles };
        let want = clahe_by_definition(&a, options);
        cases.check(&format!("{options:?}"), &[&a], &want, Tolerance::EXACT, |x| x[0].clahe(options));
    }
}

#[test]
fn equalising_leaves_nothing_to_the_host() {
    for device in devices() {
        let gray = frame(70, 90, 1, device);
        let spent = usually(|| cost(|| gray.equalize_hist()?.clahe(Clahe::default())?.compute()));
        assert_eq!(spent.downloads, 0, "on {device}");
    }
}

#[test]
fn refusals_and_empty_images() -> Result<()> {
    let (gray, colour) = (Image::zeros((5, 8), DType::U8)?, Image::zeros((5, 8, 3), DType::U8)?);
    let axis = |channel, bins| HistogramAxis { channel, bins, range: 0.0..1.0 };
    let cases = [
        (gray.calc_hist(&[], None), "at least one axis"),
        (gray.calc_hist(&[axis(1, 2)], None), "do not lie inside"),
        (gray.calc_hist(&[axis(0, 1 << 20), axis(0, 1 << 20)], None), "bins in all"),
        (gray.calc_hist(&[axis(0, 2)], Some(&colour)), "does not fit"),
        (colour.equalize_hist(), "not 3 of u8"),
        (gray.convert(DType::F32)?.clahe(Clahe::default()), "not 1 of f32"),
        (gray.clahe(Clahe { tiles: [0, 8], ..Clahe::default() }), "0x8 tiles"),
        (gray.clahe(Clahe { tiles: [usize::MAX, 8], ..Clahe::default() }), "too many"),
        (gray.clahe(Clahe { clip_limit: f64::NAN, ..Clahe::default() }), "NaN"),
    ];
    for (result, words) in cases {
        assert_refused(result, ErrorKind::InvalidArgument, words);
    }
    let empty = Image::zeros((0, 8), DType::U8)?;
    assert_eq!(empty.equalize_hist()?.clahe(Clahe::default())?.to_vec::<u8>()?, []);
    assert_eq!(empty.calc_hist(&[axis(0, 2), axis(0, 2)], None)?.to_vec::<u32>()?, [0; 4]);
    Ok(())
}
