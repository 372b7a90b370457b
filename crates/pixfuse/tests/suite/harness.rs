//! Runs an operation on every back end, over awkward views, and compares each result with a model and with the others.

use crate::array::{Array, positions};
use fastrand::Rng;
use pixfuse::{DType, Device, Image, Index, Result, SimdLevel, settings};
use std::sync::{LazyLock, PoisonError, RwLock};

pub const TUNED: [DType; 7] = [DType::U8, DType::I8, DType::U16, DType::I16, DType::I32, DType::F32, DType::F64];

/// Settings belong to the process, so a test that changes them shuts the others out.
static SETTINGS: RwLock<()> = RwLock::new(());

fn variable<T: std::str::FromStr>(name: &str, default: T) -> T {
    std::env::var(name).map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} is not valid")))
}

pub fn in_ci() -> bool {
    variable("CI", false)
}

pub fn gpus() -> &'static [Device] {
    static GPUS: LazyLock<Vec<Device>> = LazyLock::new(|| {
        if let Ok(list) = std::env::var("PIXFUSE_TEST_DEVICES") {
            return list.split(',').map(|name| name.parse().unwrap()).filter(|&device| device != Device::Cpu).collect();
        }
        let found: Vec<Device> = pixfuse::devices()
            .iter()
            .map(|info| info.device)
            .filter(|device| matches!(device, Device::OpenCl(0) | Device::Cuda(0)))
            .collect();
        if !found.contains(&Device::OpenCl(0)) {
            assert!(!in_ci(), "CI needs an OpenCL device");
            eprintln!("skipping OpenCL: no device");
        }
        found
    });
    &GPUS
}

pub fn devices() -> Vec<Device> {
    [&[Device::Cpu], gpus()].concat()
}

/// Compiles CUDA text with NVRTC, unless a CUDA device will run it anyway.
fn check_cuda_text(image: &Image) {
    static WANTED: LazyLock<bool> = LazyLock::new(|| {
        let found = pixfuse_driver::check_cuda_source("extern \"C\" __global__ void empty() {}");
        if let Err(error) = &found {
            assert!(!in_ci(), "CI needs NVRTC: {error}");
            eprintln!("skipping CUDA text: {error}");
        }
        found.is_ok() && !gpus().iter().any(|device| matches!(device, Device::Cuda(_)))
    });
    for source in if *WANTED { image.kernel_sources(Device::Cuda(0)).unwrap() } else { Vec::new() } {
        pixfuse_driver::check_cuda_source(&source).unwrap_or_else(|error| panic!("{error}\n{source}"));
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub level: SimdLevel,
    pub threads: usize,
    pub fuse: bool,
    pub no_f64: bool,
}

impl Setup {
    pub const USUAL: Setup = Setup { level: SimdLevel::Avx512, threads: 3, fuse: true, no_f64: false };

    fn apply(self) {
        settings::set_simd_level(self.level);
        settings::set_threads(self.threads).unwrap();
        settings::set_fuse(self.fuse);
        settings::set_assume_no_f64(self.no_f64);
    }

    pub fn run<T>(self, body: impl FnOnce() -> T) -> T {
        struct Restore;
        impl Drop for Restore {
            fn drop(&mut self) {
                Setup::USUAL.apply();
            }
        }
        let (_alone, _restore) = (SETTINGS.write().unwrap_or_else(PoisonError::into_inner), Restore);
        self.apply();
        body()
    }
}

/// Runs `body` with the usual settings, beside other tests.
pub fn usually<T>(body: impl FnOnce() -> T) -> T {
    let _shared = SETTINGS.read().unwrap_or_else(PoisonError::into_inner);
    body()
}

/// How far a result may be from the model's: `absolute` plus `relative` times the model's value.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
    /// Whether a GPU may differ from the CPU, within the same bounds.
    pub devices_differ: bool,
}

impl Tolerance {
    pub const EXACT: Tolerance = Tolerance { absolute: 0.0, relative: 0.0, devices_differ: false };

    pub fn absolute(absolute: f64) -> Tolerance {
        Tolerance { absolute, ..Tolerance::EXACT }
    }

    pub fn relative(relative: f64) -> Tolerance {
        Tolerance { relative, ..Tolerance::EXACT }
    }

    /// One level for an integer type, and otherwise `fraction` of `range`.
    pub fn level_or(dtype: DType, fraction: f64, range: f64) -> Tolerance {
        Tolerance::absolute(if dtype.is_float() { fraction * range } else { 1.0 })
    }

    pub fn between_devices(self, devices_differ: bool) -> Tolerance {
        Tolerance { devices_differ, ..self }
    }
}

pub fn assert_close(what: &str, got: &Array, want: &Array, tolerance: Tolerance) {
    assert_eq!((got.dims, got.dtype), (want.dims, want.dtype), "{what}");
    for (at, (&got, &want)) in positions(want.dims).zip(got.values.iter().zip(&want.values)) {
        let close = got == want
            || got.is_nan() && want.is_nan()
            || want.is_finite() && (got - want).abs() <= tolerance.absolute + tolerance.relative * want.abs();
        assert!(close, "{what}: at {at:?} got {got}, want {want}");
    }
}

pub fn assert_same_bits(what: &str, got: &Array, want: &Array) {
    assert_close(what, got, want, Tolerance::EXACT);
    let sign_differs = got.values.iter().zip(&want.values).position(|(a, b)| !a.is_nan() && a.to_bits() != b.to_bits());
    assert_eq!(sign_differs, None, "{what}: a zero has another sign");
}

/// `array` on a device, as one of several kinds of view into a larger image.
pub fn placed(array: &Array, device: Device, style: usize) -> Image<'static> {
    let dims = array.dims;
    let plain = (0, 1, 0);
    // For each axis the start, the step and the positions to spare; then the order of the axes in memory.
    let (axes, order): ([(usize, isize, usize); 4], [usize; 4]) = match style % 8 {
        0 | 1 => ([plain; 4], [0, 1, 2, 3]),
        2 => ([plain, (1, 1, 2), (3, 1, 5), plain], [0, 1, 2, 3]),
        3 => ([(0, -1, 0), (0, -1, 0), (0, -1, 0), plain], [0, 1, 2, 3]),
        4 => ([plain; 4], [0, 2, 1, 3]),
        5 => ([plain, plain, (0, 1, 16 - dims[2] % 16), plain], [0, 3, 1, 2]),
        6 => ([plain, (0, 2, 0), (1, 3, 1), (1, 1, 1)], [0, 1, 2, 3]),
        _ => ([plain, plain, (0, 1, 16 - dims[2] % 16), (0, -1, 0)], [0, 1, 2, 3]),
    };
    let extents: [usize; 4] = std::array::from_fn(|axis| dims[axis] * axes[axis].1.unsigned_abs() + axes[axis].2);
    let first = |axis: usize| if axes[axis].1 < 0 { dims[axis].max(1) - 1 } else { axes[axis].0 };
    let parent = Array::new(order.map(|axis| extents[axis]), array.dtype, |stored| {
        let mut at = [0; 4];
        for (&axis, position) in order.iter().zip(stored) {
            let (distance, step) = (position as isize - first(axis) as isize, axes[axis].1);
            if distance % step != 0 || !(0..dims[axis] as isize).contains(&(distance / step)) {
                return 77.0;
            }
            at[axis] = (distance / step) as usize;
        }
        array.at(at)
    });
    let back: Vec<usize> = (0..4).map(|axis| order.iter().position(|&other| other == axis).unwrap()).collect();
    let slices: Vec<Index> =
        (0..4).map(|axis| Index::Slice { start: first(axis), count: dims[axis], step: axes[axis].1 }).collect();
    parent.image().to_device(device).unwrap().with_rank(4).unwrap().permute(&back).unwrap().index(&slices).unwrap()
}

/// The source of one test's random cases.
pub struct Cases {
    pub rng: Rng,
    seed: u64,
    count: usize,
}

impl Cases {
    pub fn new() -> Cases {
        let seed = variable("PIXFUSE_TEST_SEED", 1u64);
        let test = std::thread::current()
            .name()
            .unwrap_or_default()
            .bytes()
            .fold(seed, |hash, byte| hash.wrapping_mul(31) + u64::from(byte));
        Cases { rng: Rng::with_seed(test), seed, count: 0 }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Tiny, one past a vector, wider than a strip or a tile, or a batch.
    pub fn dims(&mut self, channels: &[usize]) -> [usize; 4] {
        let [batch, rows, cols] = self.pick(&[
            [1, 1, 1],
            [1, 1, 65],
            [1, 7, 1],
            [1, 2, 3],
            [1, 5, 17],
            [2, 9, 33],
            [1, 37, 64],
            [1, 70, 131],
            [1, 3, 1100],
            [3, 4, 16],
            [1, 129, 140],
        ]);
        [batch, rows, cols, self.pick(channels)]
    }

    pub fn awkward(&mut self, dims: [usize; 4], dtype: DType) -> Array {
        Array::awkward(&mut self.rng, dims, dtype)
    }

    pub fn uniform(&mut self, dims: [usize; 4], dtype: DType, low: f64, high: f64) -> Array {
        Array::uniform(&mut self.rng, dims, dtype, low, high)
    }

    pub fn mask(&mut self, dims: [usize; 4]) -> Array {
        Array::mask(&mut self.rng, dims)
    }

    /// Whether the next case also runs on the GPUs. The first of each test does.
    pub fn includes_gpus(&mut self) -> bool {
        self.count += 1;
        self.rng.f64() < variable("PIXFUSE_TEST_GPU_SHARE", 0.12) || self.count == 1
    }

    /// Checks an operation that gives an image.
    pub fn check(
        &mut self,
        what: &str,
        inputs: &[&Array],
        want: &Array,
        tolerance: Tolerance,
        op: impl Fn(&[Image<'static>]) -> Result<Image<'static>>,
    ) {
        self.check_with(what, inputs, want, tolerance, |images, with_text| {
            let result = op(images)?;
            if with_text {
                check_cuda_text(&result);
            }
            Array::of(&result)
        });
    }

    /// Checks an operation that gives numbers.
    pub fn check_numbers(
        &mut self,
        what: &str,
        inputs: &[&Array],
        want: &[f64],
        tolerance: Tolerance,
        op: impl Fn(&[Image<'static>]) -> Result<Vec<f64>>,
    ) {
        self.check_with(what, inputs, &Array::row(DType::F64, want), tolerance, |images, _| {
            Ok(Array::row(DType::F64, &op(images)?))
        });
    }

    fn check_with(
        &mut self,
        what: &str,
        inputs: &[&Array],
        want: &Array,
        tolerance: Tolerance,
        op: impl Fn(&[Image<'static>], bool) -> Result<Array>,
    ) {
        let (on_gpus, seed) = (self.includes_gpus(), self.seed);
        let shapes: Vec<_> = inputs.iter().map(|input| (input.dtype, input.dims)).collect();
        let mut first: Option<Array> = None;
        let mut run = |device: Device, setup: Setup, styles: Vec<usize>, with_text: bool| {
            let what = format!("{what} of {shapes:?} on {device}, {setup:?}, views {styles:?}, seed {seed}");
            let images: Vec<_> = inputs.iter().zip(styles).map(|(input, style)| placed(input, device, style)).collect();
            let got = op(&images, with_text).unwrap_or_else(|error| panic!("{what}: {error}"));
            assert_close(&what, &got, want, tolerance);
            match &first {
                Some(first) if device == Device::Cpu || !tolerance.devices_differ => {
                    assert_same_bits(&format!("{what}, against the first"), &got, first)
                }
                _ => first = Some(got),
            }
        };
        let mut styles = || inputs.iter().map(|_| self.rng.usize(..8)).collect::<Vec<_>>();
        usually(|| run(Device::Cpu, Setup::USUAL, vec![0; inputs.len()], false));
        for (index, &level) in SimdLevel::available().iter().enumerate() {
            let setup = Setup { level, threads: 1 + index, ..Setup::USUAL };
            setup.run(|| run(Device::Cpu, setup, styles(), false));
        }
        if on_gpus {
            usually(|| {
                run(Device::Cpu, Setup::USUAL, styles(), true);
                gpus().iter().for_each(|&device| run(device, Setup::USUAL, styles(), false));
            });
        }
    }
}
