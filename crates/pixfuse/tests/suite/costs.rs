//! What work costs, in passes, compiles, transfers and stored bytes.

use crate::harness::{Setup, devices, gpus, usually};
use pixfuse::*;

pub fn cost(work: impl FnOnce() -> Result<()>) -> Counters {
    let before = counters();
    work().unwrap();
    counters() - before
}

pub fn frame(rows: usize, cols: usize, channels: usize, device: Device) -> Image<'static> {
    let pixels = (0..rows * cols * channels).map(|index| (index * 7 % 251) as u8).collect();
    Image::from_vec(pixels, (rows, cols, channels)).unwrap().to_device(device).unwrap()
}

fn five_steps(a: &Image<'static>, b: &Image<'static>, mask: &Image<'static>, weight: f64) -> Result<Image<'static>> {
    let table = Image::from_vec((0..=255u8).rev().collect(), (1, 256))?;
    a.add_weighted(weight, b, 0.3, 0.0)?
        .absdiff(b)?
        .convert_scale_abs(1.5, weight)?
        .lut(&table)?
        .with_masked([1.0, 2.0, 3.0], mask)
}

#[test]
fn fused_work_is_one_pass_that_stores_only_its_result() {
    for device in devices() {
        let (a, mask, blur) = (frame(200, 300, 3, device), frame(200, 300, 1, device), GaussianBlur::with_size(5));
        let model_input = || {
            let small = a.resize(ResizeTo::Size { width: 64, height: 36 }, Interpolation::Linear)?;
            let boxed =
                small.pad(Margins { top: 14, bottom: 14, ..Margins::default() }, Border::Constant([114.0; 4]))?;
            boxed.select_channels(&[2, 1, 0])?.convert_scaled(DType::F32, 1.0 / 255.0, 0.0)?.permute(&[2, 0, 1])?.copy()
        };
        let all: [&dyn Fn() -> Result<Image<'static>>; 6] = [
            &|| five_steps(&a, &a.flip(Flip::Vertical)?, &mask, 0.7),
            &|| a.add(3.0)?.gaussian_blur(blur)?.gaussian_blur(blur)?.absdiff(&a),
            &|| {
                a.transpose()?
                    .gaussian_blur(blur)?
                    .flip(Flip::Both)?
                    .crop(Rect { x: 5, y: 9, width: 100, height: 50 })?
                    .copy()
            },
            &|| {
                a.bilateral(Bilateral::magick(5, 5, None, None))?
                    .modulate(Modulate::default())?
                    .gamma(1.1)?
                    .add_noise(&Noise { seed: Some(1), ..NoiseKind::Gaussian.into() })
            },
            &|| a.absdiff(&a.flip(Flip::Vertical)?)?.sum(),
            &model_input,
        ];
        for make in all {
            let result = make().unwrap();
            let (plan, spent) = usually(|| (result.explain().unwrap(), cost(|| result.compute())));
            let own_bytes = (result.shape().elements() * result.dtype().size()) as u64;
            assert_eq!((spent.passes, spent.stored_bytes, spent.downloads), (1, own_bytes, 0), "{plan}");
        }
    }
}

#[test]
fn results_asked_for_together_share_a_pass() {
    for device in devices() {
        let a = frame(64, 80, 3, device);
        let gray = a.grayscale(GrayMethod::Average, ChannelOrder::Rgb).unwrap();
        let results = [a.add(1.0).unwrap(), gray.sum().unwrap(), gray.histogram(256, 0.0..256.0).unwrap(), gray];
        assert_eq!(usually(|| cost(|| compute(&results.each_ref()))).passes, 1, "on {device}");
    }
}

#[test]
fn a_reduction_feeds_later_work_and_keeps_what_is_costly() {
    for device in devices() {
        let a = frame(64, 80, 1, device);
        let (costly, cheap) = (a.bilateral(Bilateral::opencv(5, 30.0, 2.0)).unwrap(), a.add(&a).unwrap());
        let stretched = costly.absdiff(&cheap).unwrap().normalize(Normalize::Range(0.0, 255.0), None, None).unwrap();
        let (plan, spent) = usually(|| (stretched.explain().unwrap(), cost(|| stretched.compute())));
        assert_eq!((plan.matches("bilateral").count(), spent.downloads), (1, 0), "{plan}");
        assert_eq!((costly.is_computed(), cheap.is_computed()), (true, false), "{plan}");
    }
}

#[test]
fn a_warp_computes_only_what_it_can_reach() {
    for device in devices() {
        let (a, shift) = (frame(200, 300, 1, device), [1.0, 0.0, -100.5, 0.0, 1.0, -50.0]);
        let warped = a.add(&a).unwrap().warp_affine(&[shift], Warp::to_size([20, 20])).unwrap();
        let spent = usually(|| cost(|| warped.compute()));
        assert!(spent.passes == 2 && spent.stored_bytes < 2000, "{spent:?} on {device}");
    }
}

#[test]
fn new_values_and_sizes_compile_nothing() {
    for &device in gpus() {
        let run = |rows, cols, weight| {
            let (a, mask) = (frame(rows, cols, 3, device), frame(rows, cols, 1, device));
            let blur = GaussianBlur { size: [5, 5], sigma: [weight; 2], border: Border::Constant([weight; 4]) };
            five_steps(&a, &a, &mask, weight)?
                .gaussian_blur(blur)?
                .add_noise(&Noise { attenuate: weight, seed: Some(rows as u64), ..NoiseKind::Uniform.into() })?
                .compute()
        };
        usually(|| {
            cost(|| run(64, 64, 0.7));
            assert_eq!(cost(|| run(301, 77, 1.3).and(run(2, 1025, 0.1))).compiles, 0, "on {device}");
        });
    }
}

#[test]
fn data_crosses_to_a_device_once() {
    for &device in gpus() {
        let shares_memory = devices_sharing_memory().contains(&device);
        let host = Image::zeros((600, 600, 3), DType::U8).unwrap();
        usually(|| host.compute()).unwrap();
        let spent = usually(|| cost(|| host.to_device(device)?.bitwise_not()?.compute()));
        assert_eq!(spent.uploads, u64::from(!shares_memory), "on {device}");
        let placed = host.to_device(device).unwrap();
        let spent =
            usually(|| cost(|| placed.add(&placed)?.flip(Flip::Both)?.absdiff(&placed)?.to_vec::<u8>().map(drop)));
        assert_eq!((spent.uploads, spent.downloads), (0, 1), "on {device}");
    }
}

fn devices_sharing_memory() -> Vec<Device> {
    let all = pixfuse_driver::devices(pixfuse_driver::Api::OpenCl).unwrap_or_default();
    all.iter().filter(|info| info.shares_host_memory).map(|info| Device::OpenCl(info.index)).collect()
}

#[test]
fn explain_says_why_each_pass_ends() -> Result<()> {
    let a = frame(100, 120, 3, Device::Cpu);
    let chain = five_steps(&a, &frame(100, 120, 3, Device::Cpu), &frame(100, 120, 1, Device::Cpu), 0.7)?;
    let centred = a.convert(DType::F32)?.subtract(&a.sum()?.convert_scaled(DType::F32, 1.0 / 12000.0, 0.0)?)?;
    let plans = usually(|| [&chain, &centred, &a].map(|image| image.explain().unwrap()));
    assert_eq!(
        plans[0],
        "pass 1 on cpu: add_weighted, absdiff, one table up to lut, select -> u8 100x120x3 (stored: asked for)\n"
    );
    let reasons: Vec<&str> = plans[1].lines().filter_map(|line| line.split("stored: ").nth(1)).collect();
    assert_eq!(
        reasons,
        ["a reduction ends before its result is used)", "it is small and repeated by broadcasting)", "asked for)"]
    );
    assert_eq!(plans[2], "nothing to do: already computed\n");
    assert!(!chain.is_computed() && format!("{chain:?}") == "Image(u8 100x120x3 on cpu, pending)");
    assert_eq!(Setup { fuse: false, ..Setup::USUAL }.run(|| chain.explain())?.matches("fusion is off").count(), 4);
    assert!(a.channel(0)?.convert(DType::F32)?.dft(Dft::default())?.add(1.0)?.explain()?.contains("dft, on the host"));
    Ok(())
}
