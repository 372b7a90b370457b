//! Devices, threads and the aids for seeing what the engine does.

use crate::call::{Arg, Call, functions};
use crate::error::{Result, guard};
use crate::umat::UMat;
use pixfuse::{Device, Image, raw, settings};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyTuple};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

struct Devices {
    /// Where new UMats go, if not to the best device. The library's own default stays unset, so that arrays, which
    /// are never placed, always run on the CPU.
    chosen: Option<Device>,
    /// Those that have had a UMat, and so may have work queued.
    used: Vec<Device>,
}

fn state() -> MutexGuard<'static, Devices> {
    static STATE: Mutex<Devices> = Mutex::new(Devices { chosen: None, used: Vec::new() });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn start(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let while_unlocked = |wait: &(dyn Fn() + Sync)| Python::try_attach(|py| py.detach(wait)).unwrap_or_else(wait);
    raw::set_host(raw::Host { is_interrupted: crate::error::is_interrupted, while_unlocked });
    state().chosen = settings::device();
    guard(|| Ok(settings::set_device(None)?))?;
    module.add_function(wrap_pyfunction!(finish, module)?)?;
    register(module)
}

/// Fails if the device is missing.
pub fn check_present(device: Device) -> Result<Device> {
    raw::stream(device)?;
    let mut state = state();
    if !state.used.contains(&device) {
        state.used.push(device);
    }
    Ok(device)
}

/// The device of that name, or the default one for UMats.
pub fn device_named(name: Option<&str>) -> Result<Device> {
    settings::check()?;
    let chosen = name.map(str::parse).transpose()?.or(state().chosen);
    check_present(chosen.unwrap_or_else(Device::best))
}

/// The images of a UMat, or of a list of them.
fn lazy_images(call: &mut Call, umats: Arg) -> Result<Vec<Image<'static>>> {
    if umats.is_instance_of::<UMat>() { Ok(vec![call.image(umats)?]) } else { call.images(umats) }
}

/// Computes the UMats together and waits until they are done. With none, waits for all the work already queued.
#[pyfunction]
#[pyo3(signature = (*umats))]
fn finish(umats: &Bound<'_, PyTuple>) -> PyResult<()> {
    Call::run(umats.py(), |call| {
        let images = call.images(umats)?;
        let mut devices: Vec<Device> = images.iter().map(Image::device).collect();
        devices.dedup();
        if umats.is_empty() {
            devices = state().used.clone();
        }
        Ok(call.py.detach(|| {
            pixfuse::compute(&images.iter().collect::<Vec<_>>())?;
            devices.into_iter().try_for_each(Device::finish)
        })?)
    })
}

functions! {
    /// The names of the usable devices, such as `["cpu", "cuda:0", "opencl:0"]`. This loads the GPU drivers.
    fn devices(call) {
        call.value(pixfuse::devices().iter().map(|info| info.device.to_string()).collect::<Vec<_>>())
    }

    /// Chooses where new UMats go: `"cpu"`, `"opencl"` or `"cuda"`, with an optional `:index`. `None` is the best one.
    fn setDevice(call, name: Option<&str>) {
        let chosen = name.map(|name| device_named(Some(name))).transpose()?;
        state().chosen = chosen;
        Ok(call.py.None())
    }

    /// The name of the device that new UMats go to.
    fn getDevice(call) {
        let chosen = state().chosen;
        call.value(chosen.unwrap_or_else(Device::best).to_string())
    }

    /// The passes that computing a UMat, or a list of them, would take: one on each line, with the reason it ends.
    fn explain(call, x: Arg) {
        if x.is_instance_of::<numpy::PyUntypedArray>() {
            return call.value("a NumPy array is already computed; wrap the inputs in UMat, or use fuse\n");
        }
        let images = lazy_images(call, x)?;
        call.value(pixfuse::explain(&images.iter().collect::<Vec<_>>())?)
    }

    /// The text of each `"opencl"` or `"cuda"` kernel that computing a UMat would take. It needs no GPU.
    fn kernelSources(call, x: Arg, device: &str = "opencl") {
        let sources = call.image(x)?.kernel_sources(device.parse()?)?;
        call.value(sources)
    }

    /// What this thread's work has cost so far: passes, compiles, uploads, downloads and bytes.
    fn counters(call) {
        let now = pixfuse::counters();
        let counts = [
            ("passes", now.passes),
            ("compiles", now.compiles),
            ("uploads", now.uploads),
            ("downloads", now.downloads),
            ("transferred_bytes", now.transferred_bytes),
            ("stored_bytes", now.stored_bytes),
        ];
        call.value(counts.into_py_dict(call.py)?)
    }

    /// Sets the number of CPU threads. As in cv2, 0 means no extra threads and a negative number one for each core.
    fn setNumThreads(call, nthreads: i64) {
        settings::set_threads(usize::try_from(nthreads).map_or(0, |threads| threads.max(1)))?;
        Ok(call.py.None())
    }

    /// The number of CPU threads that work is spread over.
    fn getNumThreads(call) {
        call.value(settings::threads())
    }

    /// The name of the best GPU, or `"cpu"`.
    fn _best_device(call) {
        call.value(Device::best().to_string())
    }

    /// Adds a folder to the search for NVRTC.
    fn _add_library_dir(call, folder: PathBuf) {
        raw::add_library_dir(folder);
        Ok(call.py.None())
    }

    /// Panics, for the test that a panic is an ordinary exception.
    fn _panic(_call) {
        std::panic::resume_unwind(Box::new("as asked"))
    }
}
