//! Random graphs give the same bytes fused and unfused, on every back end.

use crate::array::Array;
use crate::harness::{Cases, Setup, assert_same_bits, gpus, placed, usually};
use crate::layout::BORDERS;
use fastrand::Rng;
use pixfuse::*;

type Picture = Image<'static>;

/// `other` with the shape and type of `like`, by tiling and cropping it.
fn fitted(other: &Picture, like: &Picture) -> Result<Picture> {
    let (from, to) = (other.shape(), like.shape());
    let tiled = other.repeat(to.rows.div_ceil(from.rows), to.cols.div_ceil(from.cols))?;
    let cropped = tiled.crop(Rect { x: tiled.shape().cols - to.cols, y: 0, width: to.cols, height: to.rows })?;
    (if from.channels == to.channels { cropped } else { cropped.channel(from.channels - 1)? }).convert(like.dtype())
}

fn random_step(rng: &mut Rng, a: &Picture, b: &Picture, on_gpu: bool) -> Result<(&'static str, Picture)> {
    let (shape, dtype) = (a.shape(), a.dtype());
    let border = BORDERS[rng.usize(usize::from(shape.channels > 4)..BORDERS.len())];
    let same = fitted(b, a)?;
    let (x, y) = (rng.usize(..shape.cols.div_ceil(3)), rng.usize(..shape.rows.div_ceil(3)));
    Ok(match rng.u8(..28) {
        0 => ("add", a.add(&same)?),
        1 => ("absdiff", a.absdiff(&same)?),
        2 => ("weighted", a.add_weighted(0.6, &same, 0.5, -3.0)?),
        3 => ("scalar", a.multiply(0.77)?.add(9.0)?),
        4 => ("convert", a.convert([DType::U8, DType::I16, DType::F32, DType::U16][rng.usize(..4)])?),
        5 => ("scale_abs", a.convert_scale_abs(1.5, -20.0)?),
        6 => ("lut", a.convert(DType::U8)?.lut(&Image::from_vec((0..256).map(|_| rng.u8(..)).collect(), (1, 256))?)?),
        7 => ("flip", a.flip([Flip::Vertical, Flip::Horizontal, Flip::Both][rng.usize(..3)])?),
        8 => ("transpose", a.transpose()?),
        9 => ("crop", a.crop(Rect { x, y, width: shape.cols - x - rng.usize(..=x), height: shape.rows - y })?),
        10 => ("pad", a.pad(Margins { top: y.min(4), bottom: 2, left: x.min(9), right: rng.usize(..3) }, border)?),
        11..=13 => (
            "blur",
            a.gaussian_blur(GaussianBlur {
                size: [2 * rng.usize(..4) + 1, 2 * rng.usize(..4) + 1],
                sigma: [1.2, 0.9],
                border,
            })?,
        ),
        14 => {
            let to = ResizeTo::Size {
                width: rng.usize(shape.cols / 3..shape.cols + 30) + 1,
                height: rng.usize(shape.rows / 3..shape.rows + 30) + 1,
            };
            ("resize", a.resize(to, Interpolation::Linear)?)
        }
        15 => (
            "channels",
            a.select_channels(&(0..rng.usize(1..=5)).map(|_| rng.usize(..shape.channels)).collect::<Vec<_>>())?,
        ),
        16 => ("masked", a.with_masked(7.0, &same.channel(0)?.compare(Comparison::Greater, 100.0)?)?),
        17 if shape.channels <= 4 => (
            "noise",
            a.add_noise(&Noise {
                seed: Some(rng.u64(..)),
                attenuate: if dtype.is_float() { 255.0 } else { 1.0 },
                ..NoiseKind::Uniform.into()
            })?,
        ),
        18 => (
            "sum",
            a.convert(DType::U8)?
                .sum()?
                .convert_scaled(DType::U8, 0.3 / (shape.rows * shape.cols) as f64, 0.0)?
                .convert(dtype)?
                .add(a)?,
        ),
        19 => ("merge", merge(&[&a.channel(0)?, &same.channel(0)?, &a.channel(shape.channels - 1)?])?),
        20 if shape.channels == same.shape().channels && shape.rows < 100 => ("vconcat", vconcat(&[a, &same])?),
        21 => (
            "steps",
            a.with_rank(4)?.index(&[
                Index::Slice { start: 0, count: shape.batch, step: 1 },
                Index::Slice { start: 0, count: shape.rows.div_ceil(2), step: 2 },
            ])?,
        ),
        24 | 25 => {
            let size = [rng.usize(1..6), rng.usize(1..8)];
            let mut cells: Vec<f64> = (0..size[0] * size[1]).map(|_| f64::from(rng.u8(..4) / 3)).collect();
            cells[rng.usize(..size[0] * size[1])] = 1.0;
            let element = Kernel::new(size, Some(size.map(|side| rng.usize(..side))), cells)?;
            ("lopsided", a.morphology(Morphology::TopHat, &element, 1, Some(border))?)
        }
        26 => {
            let size = [rng.usize(1..12), rng.usize(1..12)];
            let anchor = Some(size.map(|side| rng.usize(..side)));
            ("box", a.box_filter(BoxFilter { anchor, border, ..BoxFilter::mean(size) })?)
        }
        // Devices may differ in these two.
        22 if !on_gpu && shape.channels <= 4 => {
            ("bilateral", a.bilateral(Bilateral { border, ..Bilateral::opencv(5, 40.0, 2.0) })?)
        }
        23 if !on_gpu => ("float sum", a.convert_scaled(DType::F64, 0.1, 0.0)?.sum()?.multiply(1e-4)?.add(a)?),
        _ => {
            let canvas = a.copy()?;
            let corner = Rect { x, y, width: shape.cols - x, height: shape.rows - y };
            canvas.crop(corner)?.assign(&same.crop(Rect { x: 0, y: 0, ..corner })?)?;
            ("assign", canvas)
        }
    })
}

/// The last three results of a random program, computed together, and its steps.
fn run(seed: u64, inputs: &[Array], device: Device, on_gpu: bool) -> (Vec<Array>, Vec<&'static str>) {
    let (mut rng, mut steps) = (Rng::with_seed(seed), Vec::new());
    let mut images: Vec<Picture> = inputs.iter().map(|input| placed(input, device, rng.usize(..8))).collect();
    for _ in 0..rng.usize(3..10) {
        let (a, b) = (images.len() - 1 - rng.usize(..3) / 2, rng.usize(..images.len()));
        let (name, result) = random_step(&mut rng, &images[a], &images[b], on_gpu)
            .unwrap_or_else(|error| panic!("program {seed} after {steps:?}: {error}"));
        steps.push(name);
        images.push(result);
    }
    let results = images.split_off(images.len() - rng.usize(1..=3));
    if rng.bool() {
        images.clear();
    }
    if rng.bool() {
        compute(&results.iter().collect::<Vec<_>>()).unwrap();
    }
    (results.iter().map(|result| Array::of(result).unwrap()).collect(), steps)
}

fn random_programs(count: usize, gpu_every: usize) {
    let mut cases = Cases::new();
    for index in 0..count {
        let (seed, on_gpu) = (cases.rng.u64(..), index % gpu_every == 0 && cases.includes_gpus());
        let [batch, rows, cols] =
            cases.pick(&[[1, 3, 4], [2, 19, 40], [1, 64, 64], [1, 90, 150], [1, 90, 150], [1, 260, 1100]]);
        let (channels, dtype) = (cases.pick(&[1, 1, 3, 3, 4, 5]), cases.pick(&[DType::U8, DType::U8, DType::F32]));
        let inputs = [(); 2].map(|()| cases.uniform([batch, rows, cols, channels], dtype, 0.0, 255.0));
        let (want, steps) =
            Setup { fuse: false, threads: 1, ..Setup::USUAL }.run(|| run(seed, &inputs, Device::Cpu, on_gpu));
        let check = |device: Device, what: &str| {
            for (got, want) in run(seed, &inputs, device, on_gpu).0.iter().zip(&want) {
                assert_same_bits(
                    &format!("program {seed} {steps:?} on {:?}, {device}, {what}", inputs[0].dims),
                    got,
                    want,
                );
            }
        };
        let setup =
            Setup { level: cases.pick(SimdLevel::available()), threads: cases.pick(&[1, 2, 7]), ..Setup::USUAL };
        setup.run(|| check(Device::Cpu, &format!("{setup:?}")));
        gpus().iter().filter(|_| on_gpu).for_each(|&device| usually(|| check(device, "fused")));
    }
}

#[test]
fn random_programs_on_the_cpu() {
    random_programs(400, usize::MAX);
}

#[test]
fn random_programs_on_every_device() {
    random_programs(150, 1);
}

#[test]
fn a_float_sum_is_the_same_fused_and_unfused() {
    let a = Cases::new().uniform([1, 150, 1300, 3], DType::F64, -1.0, 1.0);
    for device in crate::harness::devices() {
        let total = |style| {
            placed(&a, device, style).multiply(0.1)?.gaussian_blur(GaussianBlur::with_size(3))?.sum()?.to_vec::<f64>()
        };
        let unfused = Setup { fuse: false, threads: 1, ..Setup::USUAL }.run(|| total(0)).unwrap();
        assert_eq!(usually(|| total(2)).unwrap(), unfused, "on {device}");
    }
}

#[test]
fn long_chains_and_diamonds_stay_bounded() -> Result<()> {
    for device in crate::harness::devices() {
        let step = Image::from_vec((0..35).map(|x| x as f32).collect(), (5, 7))?.to_device(device)?;
        let (mut total, mut doubled) = (Image::zeros((5, 7), DType::F32)?, step.clone());
        usually(|| {
            for _ in 0..5000 {
                total = total.add(&step)?;
            }
            assert_eq!(total.to_vec::<f32>()?[34], 34.0 * 5000.0);
            for _ in 0..40 {
                doubled = doubled.flip(Flip::Horizontal)?.add(&doubled.flip(Flip::Vertical)?)?;
            }
            assert_eq!(doubled.to_vec::<f32>()?[17], 17.0 * 2f32.powi(40));
            // Shifted views of shifted views: each path reads another pixel.
            let mut smooth = Image::filled((40, 40), DType::F32, 1.0)?.add(&step.crop(Rect {
                x: 0,
                y: 0,
                width: 1,
                height: 1,
            })?)?;
            for size in (10..40).rev() {
                let part = |x, y| smooth.crop(Rect { x, y, width: size, height: size });
                smooth = part(0, 0)?.add(&part(1, 0)?)?.add(&part(0, 1)?.add(&part(1, 1)?)?)?;
            }
            assert_eq!(smooth.to_vec::<f32>()?, [4f32.powi(30); 100]);
            Ok::<(), Error>(())
        })?;
    }
    Ok(())
}
