//! Process-wide settings. Each starts from its `PIXFUSE_*` environment variable and can be changed at any time.

use crate::error::{Result, ensure, invalid};
use crate::{Device, Error};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize, Ordering::Relaxed};

/// More threads than any machine has cores would only exhaust the process.
const MAX_THREADS: usize = 1024;

const DEFAULT_MAX_PIXELS: u64 = 1_000_000_000;

/// An instruction set for CPU kernels. Every level gives the same bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SimdLevel {
    /// What every CPU of the architecture has: SSE2 or NEON.
    Baseline,
    /// AVX2 with FMA.
    Avx2,
    /// AVX-512 as on Ice Lake, Zen 4 and later.
    Avx512,
}

impl SimdLevel {
    pub(crate) const COUNT: usize = 3;
    const ALL: [SimdLevel; SimdLevel::COUNT] = [SimdLevel::Baseline, SimdLevel::Avx2, SimdLevel::Avx512];

    /// The levels that this CPU can run, lowest first.
    pub fn available() -> &'static [SimdLevel] {
        #[cfg(target_arch = "x86_64")]
        let count = {
            let level = fearless_simd::Level::new();
            1 + usize::from(level.as_avx2().is_some()) + usize::from(level.as_avx512().is_some())
        };
        #[cfg(not(target_arch = "x86_64"))]
        let count = 1;
        &SimdLevel::ALL[..count]
    }

    fn limited_to_this_cpu(self) -> SimdLevel {
        SimdLevel::ALL[(self as usize).min(SimdLevel::available().len() - 1)]
    }

    /// The proof that `fearless_simd` needs to run at this level.
    pub(crate) fn token(self) -> fearless_simd::Level {
        let best = fearless_simd::Level::new();
        match self {
            SimdLevel::Avx512 => best,
            #[cfg(target_arch = "x86_64")]
            SimdLevel::Avx2 => best.as_avx2().map_or(best, fearless_simd::Level::Avx2),
            _ => fearless_simd::Level::baseline(),
        }
    }
}

impl FromStr for SimdLevel {
    type Err = Error;

    fn from_str(name: &str) -> Result<SimdLevel> {
        match name.to_ascii_lowercase().as_str() {
            "baseline" | "sse" | "sse2" | "sse4.2" | "neon" => Ok(SimdLevel::Baseline),
            "avx2" => Ok(SimdLevel::Avx2),
            "avx512" | "avx-512" => Ok(SimdLevel::Avx512),
            _ => Err(invalid!("unknown SIMD level '{name}'; use baseline, avx2 or avx512")),
        }
    }
}

struct Settings {
    /// See [`device_code`]. A lock could be held at a `fork`.
    device: AtomicUsize,
    threads: AtomicUsize,
    simd_level: AtomicU8,
    max_pixels: AtomicU64,
    fuse: AtomicBool,
    trace: AtomicBool,
    assume_no_f64: AtomicBool,
    /// The first environment variable that could not be understood.
    fault: Option<Error>,
}

fn settings() -> &'static Settings {
    static SETTINGS: OnceLock<Settings> = OnceLock::new();
    SETTINGS.get_or_init(|| {
        let mut fault = None;
        let switch = |text: &str| match text.to_ascii_lowercase().as_str() {
            "1" | "true" | "on" | "yes" => Ok(true),
            "0" | "false" | "off" | "no" => Ok(false),
            _ => Err(invalid!("expected 0 or 1, not '{text}'")),
        };
        let whole = |text: &str| text.parse::<u64>().map_err(|_| invalid!("expected a count, not '{text}'"));
        let count = |text: &str| thread_count(whole(text)?.try_into().unwrap_or(usize::MAX));
        let level = variable("PIXFUSE_SIMD", str::parse, &mut fault).unwrap_or(SimdLevel::Avx512);
        Settings {
            device: device_code(variable("PIXFUSE_DEVICE", str::parse, &mut fault)).into(),
            threads: variable("PIXFUSE_THREADS", count, &mut fault).unwrap_or_else(core_count).into(),
            simd_level: AtomicU8::new(level.limited_to_this_cpu() as u8),
            max_pixels: variable("PIXFUSE_MAX_PIXELS", whole, &mut fault).unwrap_or(DEFAULT_MAX_PIXELS).into(),
            fuse: variable("PIXFUSE_FUSE", switch, &mut fault).unwrap_or(true).into(),
            trace: variable("PIXFUSE_TRACE", switch, &mut fault).unwrap_or(false).into(),
            assume_no_f64: variable("PIXFUSE_NO_F64", switch, &mut fault).unwrap_or(false).into(),
            fault,
        }
    })
}

fn variable<T>(name: &str, parse: impl Fn(&str) -> Result<T>, fault: &mut Option<Error>) -> Option<T> {
    let text = std::env::var_os(name).filter(|text| !text.is_empty())?;
    parse(text.to_string_lossy().trim()).map_err(|error| fault.get_or_insert(invalid!("{name}: {error}"))).ok()
}

fn core_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn thread_count(asked: usize) -> Result<usize> {
    ensure!(asked <= MAX_THREADS, "{asked} threads are more than the limit of {MAX_THREADS}");
    Ok(if asked == 0 { core_count() } else { asked })
}

/// Fails if a `PIXFUSE_*` variable holds something that makes no sense. Every evaluation checks this.
pub fn check() -> Result<()> {
    settings().fault.clone().map_or(Ok(()), Err)
}

/// The device chosen by [`set_device`] or `PIXFUSE_DEVICE`, if any.
///
/// Work on images that were never placed with [`Image::to_device`](crate::Image::to_device) runs there, or on the CPU.
pub fn device() -> Option<Device> {
    let code = settings().device.load(Relaxed);
    [None, Some(Device::Cpu), Some(Device::OpenCl(code / 4)), Some(Device::Cuda(code / 4))][code % 4]
}

fn device_code(device: Option<Device>) -> usize {
    let index = |index: usize| 4 * index.min(usize::MAX / 4);
    match device {
        None => 0,
        Some(Device::Cpu) => 1,
        Some(Device::OpenCl(number)) => 2 + index(number),
        Some(Device::Cuda(number)) => 3 + index(number),
    }
}

/// Chooses the default device, or with `None` withdraws the choice. Fails if the device is missing.
pub fn set_device(device: Option<Device>) -> Result<()> {
    device.map(Device::gpu).transpose()?;
    settings().device.store(device_code(device), Relaxed);
    Ok(())
}

/// The number of CPU threads that work is spread over, the caller's included (`PIXFUSE_THREADS`).
pub fn threads() -> usize {
    settings().threads.load(Relaxed)
}

/// Sets the number of CPU threads; 0 means one for each core. Fails above 1,024.
pub fn set_threads(threads: usize) -> Result<()> {
    settings().threads.store(thread_count(threads)?, Relaxed);
    Ok(())
}

/// The instruction set that CPU kernels use: the best one this CPU has, up to the cap (`PIXFUSE_SIMD`).
pub fn simd_level() -> SimdLevel {
    SimdLevel::ALL[settings().simd_level.load(Relaxed) as usize]
}

/// Caps the instruction set.
pub fn set_simd_level(cap: SimdLevel) {
    settings().simd_level.store(cap.limited_to_this_cpu() as u8, Relaxed);
}

/// The most pixels that a file may have, over all its frames, unless a call gives a limit (`PIXFUSE_MAX_PIXELS`).
pub fn max_pixels() -> u64 {
    settings().max_pixels.load(Relaxed)
}

/// Sets that limit, which is 1,000,000,000 by default.
pub fn set_max_pixels(pixels: u64) {
    settings().max_pixels.store(pixels, Relaxed);
}

/// Whether operations are fused (`PIXFUSE_FUSE`).
pub fn fuse() -> bool {
    settings().fuse.load(Relaxed)
}

/// With `false`, every step is stored. Results stay the same, so a difference points at the planner.
pub fn set_fuse(fuse: bool) {
    settings().fuse.store(fuse, Relaxed);
}

/// Whether compiles, cache hits, transfers and kernel times are logged to standard error (`PIXFUSE_TRACE`).
pub fn trace() -> bool {
    settings().trace.load(Relaxed)
}

/// Turns the log on or off. To time each kernel, tracing waits for it.
pub fn set_trace(trace: bool) {
    settings().trace.store(trace, Relaxed);
}

/// Whether GPUs are treated as lacking `f64`, as many integrated ones do (`PIXFUSE_NO_F64`).
pub fn assume_no_f64() -> bool {
    settings().assume_no_f64.load(Relaxed)
}

/// Treats every GPU as lacking `f64`, to test a program for such devices.
pub fn set_assume_no_f64(assume: bool) {
    settings().assume_no_f64.store(assume, Relaxed);
}

/// Sets the folder for compiled GPU kernels. `None` restores `PIXFUSE_CACHE_DIR`, or the user's cache folder.
pub fn set_cache_dir(folder: Option<PathBuf>) {
    pixfuse_driver::set_cache_dir(folder);
}
