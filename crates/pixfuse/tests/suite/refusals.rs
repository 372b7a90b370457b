//! Bad input is an error at the call, with a message that names the cause.

use crate::array::Array;
use crate::harness::{Cases, Setup, assert_same_bits, gpus, usually};
use pixfuse::*;

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{:?}: {error}", error.kind());
}

#[test]
fn bad_arguments() -> Result<()> {
    let (a, other) = (Image::zeros((5, 7, 3), DType::U8)?, Image::zeros((6, 7, 3), DType::U8)?);
    let (wide, float) = (Image::zeros((5, 7, 6), DType::U8)?, a.convert(DType::F32)?);
    let huge = usize::MAX / 2;
    let cases = [
        (a.add(&other), "5x7x3 and 6x7x3 differ in rows"),
        (wide.add([1.0, 2.0]), "at most 4 channels"),
        (Image::from_vec(vec![0u8; 5], (2, 3)), "6 elements, not 5"),
        (Image::from_strided(&[0u8; 6], (2, 3), 1, [0, 3, 1, 0]), "leaves its slice"),
        (Image::from_strided(&[0u8; 6], (2, 3), 0, [0, isize::MIN, isize::MAX, 0]), "leaves its slice"),
        (Image::zeros((huge, huge), DType::U8), "too large"),
        (Image::zeros((1 << 30, 1 << 30), DType::U8), "too large"),
        (a.crop(Rect { x: 3, y: 0, width: usize::MAX, height: 1 }), "do not lie inside"),
        (a.channel(3), "do not lie inside"),
        (a.index(&[Index::Slice { start: 1, count: 3, step: isize::MAX }]), "does not lie inside"),
        (a.permute(&[0, 0, 1]), "not an order"),
        (a.lut(&other), "256 entries"),
        (float.lut(&a), "8- or 16-bit"),
        (a.with_masked(1.0, &float), "a mask is u8"),
        (a.with_masked(1.0, &other), "does not fit"),
        (a.bitwise(Bitwise::And, &float), "u8 and f32 differ"),
        (a.gaussian_blur(GaussianBlur::with_size(4)), "must be odd"),
        (a.gaussian_blur(GaussianBlur::with_sigma(1e300)), "past the limits"),
        (a.bilateral(Bilateral::opencv(0, 10.0, 1e18)), "past the limits"),
        (a.bilateral(Bilateral::opencv(5, f64::NAN, 1.0)), "NaN"),
        (a.pad(Margins { top: huge, bottom: huge, ..Margins::default() }, Border::Wrap), "too large"),
        (a.repeat(huge, 2), "too large"),
        (a.resize(ResizeTo::Factors { across: f64::NAN, down: 1.0 }, Interpolation::Linear), "no pixels"),
        (a.resize(ResizeTo::Factors { across: 1e30, down: 1.0 }, Interpolation::Linear), "too large"),
        (a.add_noise(&Noise { attenuate: 0.0, ..NoiseKind::Poisson.into() }), "above 0"),
        (a.add_noise(&Noise { channels: Some(vec![3]), ..NoiseKind::Random.into() }), "no channel 3"),
        (wide.modulate(Modulate::default()), "not 6 channels"),
        (a.histogram(0, 0.0..1.0), "bins"),
        (merge(&[&a, &other]), "do not fit together"),
        (a.dft(Dft::default()), "f32 or f64"),
    ];
    for (result, words) in cases {
        assert_refused(result, ErrorKind::InvalidArgument, words);
    }
    let writes = [
        (a.to_vec::<f32>().map(drop), "holds u8, not f32"),
        (a.write_to_strided(&mut [0u8; 200], 0, [0, 0, 3, 1]), "overlap"),
        (Image::from_slice(&[0u8], (1, 1))?.assign(1.0), "read-only"),
        (a.broadcast_to(&[2, 5, 7, 3])?.assign(1.0), "repeats"),
        (a.assign(&float), "convert it first"),
        ("metal".parse::<Device>().map(drop), "unknown device"),
        ("Fog".parse::<NoiseKind>().map(drop), "Gaussian"),
    ];
    writes.into_iter().for_each(|(result, words)| assert_refused(result, ErrorKind::InvalidArgument, words));
    Ok(())
}

#[test]
fn devices_are_never_swapped() -> Result<()> {
    let a = Image::zeros((2, 2), DType::U8)?;
    for missing in [Device::Cuda(99), Device::OpenCl(99)] {
        assert_eq!(a.to_device(missing).unwrap_err().kind(), ErrorKind::Device);
        assert_eq!(settings::set_device(Some(missing)).unwrap_err().kind(), ErrorKind::Device);
    }
    for &device in gpus() {
        assert_eq!(a.add(&a.to_device(device)?)?.device(), device);
        assert_refused(
            a.to_device(Device::Cpu)?.add(&a.to_device(device)?),
            ErrorKind::InvalidArgument,
            "move one of them",
        );
    }
    Ok(())
}

#[test]
fn running_out_of_memory_is_an_ordinary_error() -> Result<()> {
    for device in crate::harness::devices() {
        let vast = Image::zeros((1 << 22, 1 << 22), DType::F64)?.to_device(device)?;
        assert_eq!(usually(|| vast.compute()).unwrap_err().kind(), ErrorKind::OutOfMemory, "on {device}");
        assert_eq!(vast.crop(Rect { x: 9, y: 9, width: 2, height: 1 })?.to_vec::<f64>()?, [0.0; 2]);
    }
    Ok(())
}

#[test]
fn without_f64_data_still_moves_and_small_types_still_compute() {
    let mut cases = Cases::new();
    let dims = [1, 9, 40, 3];
    let inputs = [DType::F64, DType::U8, DType::U16, DType::I16].map(|dtype| cases.awkward(dims, dtype));
    let table = cases.awkward([1, 1, 256, 1], DType::F64);
    type Op<'t> = &'t dyn Fn(&[Image<'static>; 4]) -> Result<Image<'static>>;
    let ops: [Op; 7] = [
        &|[f, ..]| f.transpose()?.pad(Margins { top: 2, left: 3, ..Margins::default() }, Border::Constant([0.1; 4])),
        &|[f, bytes, ..]| f.with_masked(2.5, &bytes.channel(0)?)?.select_channels(&[2, 0]),
        &|[_, bytes, ..]| bytes.lut(&table.image()),
        &|[_, bytes, ..]| bytes.multiply(0.3)?.add(0.5),
        &|[_, _, words, _]| words.multiply([0.3, 1.7, 2.0])?.absdiff(0.5),
        &|[_, _, words, signed]| {
            arithmetic(Arithmetic::Divide { scale: 3.0 }, words, signed, Some(DType::I16))?.divide(0.7)
        },
        &|[_, _, words, _]| words.compare(Comparison::Less, 100.5)?.sum(),
    ];
    for &device in gpus() {
        let on = |device| inputs.each_ref().map(|input| input.image().to_device(device).unwrap());
        Setup { no_f64: true, ..Setup::USUAL }.run(|| {
            for (index, op) in ops.iter().enumerate() {
                let [got, want] = [device, Device::Cpu].map(|device| Array::of(&op(&on(device)).unwrap()).unwrap());
                assert_same_bits(&format!("operation {index} on {device}"), &got, &want);
            }
            let [f, ..] = on(device);
            assert_refused(f.add(&f).and_then(|sum| sum.compute()), ErrorKind::Unsupported, "f64");
        });
    }
}
