//! The GPU back end: one kernel for each pass, the same for OpenCL and CUDA but for a table of spellings.

mod arguments;
mod design;
mod dialect;
mod grid;
mod resamplers;
mod samplers;
mod source;
mod tiles;
mod totals;
mod values;

pub(crate) use design::Capabilities;

use crate::error::{Result, unsupported};
use crate::key::Key;
use crate::lanes::F64_FUNCTION;
use crate::memory::Buffer;
use crate::plan::Limits;
use crate::plan::pass::{Access, Kind, Pass, Place, SinkKind};
use crate::plan::snapshot::Snapshot;
use crate::shape::{BATCH, CHANNELS, MAX_EXTENT, ROWS};
use crate::{Device, counters, settings};
use arguments::Value;
use design::{Design, Run};
use grid::Grid;
use lru::LruCache;
use parking_lot::Mutex;
use pixfuse_driver::{Api, Argument, Gpu, Kernel};
use std::hash::BuildHasher;
use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock, Weak};

const KEPT_KERNELS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
const KEPT_TABLES: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// Host data up to this size is recognised by its contents, and uploaded only once.
pub(crate) const SMALL_TABLE_BYTES: usize = 64 << 10;

const KEPT_FIXED_TABLES: NonZeroUsize = NonZeroUsize::new(32).unwrap();
const FIXED_TABLE_BYTES: std::ops::Range<usize> = 2 << 10..2 << 20;

/// The most groups that one launch has on its second and third axes.
const MAX_GROUPS: usize = 65_535;

pub(crate) fn limits(capabilities: Capabilities) -> Limits {
    Limits {
        fuse: settings::fuse(),
        has_f64: capabilities.has_f64,
        streams_rows: false,
        max_resample_taps: 16,
        tables_from_elements: 0,
        objection: Box::new(move |pass| design::objection(pass, capabilities)),
    }
}

/// The text of a pass's kernel. Fails if it needs `f64` arithmetic that the device lacks.
pub(crate) fn kernel_source(
    api: Api,
    capabilities: Capabilities,
    pass: &Pass,
    in_place: bool,
    title: &str,
) -> Result<String> {
    let text = source::write(pass, &Design::new(pass, capabilities, in_place));
    if !capabilities.has_f64 && text.contains(F64_FUNCTION) {
        return Err(unsupported!(
            "{title}: this needs f64 arithmetic, which the device lacks; use f32 or another device"
        ));
    }
    Ok(format!("{}\n// {title}\n\n{text}", dialect::prelude(api, capabilities.has_f64)))
}

fn kernel(gpu: &'static Gpu, pass: &Pass, design: &Design, title: &dyn Fn() -> String) -> Result<Arc<Kernel>> {
    type Kernels = LruCache<(Device, Key), Arc<Kernel>>;
    static KERNELS: LazyLock<Mutex<Kernels>> = LazyLock::new(|| Mutex::new(LruCache::new(KEPT_KERNELS)));
    let key = (Device::of(gpu.info()), design.key(pass));
    let known = KERNELS.lock().get(&key).cloned();
    if let Some(kernel) = known {
        counters::trace(|| "found the kernel in memory".into());
        return Ok(kernel);
    }
    let text = kernel_source(gpu.info().api, design.capabilities, pass, design.in_place, &title())?;
    let kernel = Arc::new(gpu.compile(&text, source::ENTRY)?);
    KERNELS.lock().put(key, kernel.clone());
    Ok(kernel)
}

/// The buffer itself if it is on the device, or else a copy of it there.
fn on_device(gpu: &'static Gpu, buffer: &Arc<Buffer>) -> Result<Arc<Buffer>> {
    type Tables = LruCache<(Device, u64), (Vec<u8>, Arc<Buffer>)>;
    static TABLES: LazyLock<Mutex<Tables>> = LazyLock::new(|| Mutex::new(LruCache::new(KEPT_TABLES)));
    let Buffer::Host(memory) = &**buffer else { return Ok(buffer.clone()) };
    let bytes = memory.as_bytes();
    let upload = || Ok(Arc::new(Buffer::Gpu(gpu.upload(bytes)?)));
    if bytes.len() > 4 * SMALL_TABLE_BYTES {
        return upload();
    }
    let key = (Device::of(gpu.info()), foldhash::fast::FixedState::default().hash_one(bytes));
    let known = TABLES.lock().get(&key).filter(|(contents, _)| contents == bytes).map(|(_, copy)| copy.clone());
    known.map_or_else(|| upload().inspect(|copy| drop(TABLES.lock().put(key, (bytes.to_vec(), copy.clone())))), Ok)
}

/// As [`on_device`], for a table that never changes. One that comes again is known without reading it.
fn fixed_on_device(gpu: &'static Gpu, table: &Arc<Buffer>) -> Result<Arc<Buffer>> {
    // The weak reference keeps the address from being reused.
    type Tables = LruCache<(Device, usize), (Weak<Buffer>, Arc<Buffer>)>;
    static TABLES: LazyLock<Mutex<Tables>> = LazyLock::new(|| Mutex::new(LruCache::new(KEPT_FIXED_TABLES)));
    if !FIXED_TABLE_BYTES.contains(&table.len()) {
        return on_device(gpu, table);
    }
    let key = (Device::of(gpu.info()), Arc::as_ptr(table).addr());
    let known = TABLES.lock().get(&key).map(|(_, copy)| copy.clone());
    let keep = |copy: &Arc<Buffer>| drop(TABLES.lock().put(key, (Arc::downgrade(table), copy.clone())));
    known.map_or_else(|| on_device(gpu, table).inspect(keep), Ok)
}

/// Whether every run that the kernel could move in vectors starts on a multiple of the vector's size.
fn is_aligned(pass: &Pass, design: &Design, snapshot: &Snapshot) -> bool {
    let aligned = |access: &Access, planes: usize, size: usize| {
        let run = Run::of(access, planes, size);
        let Some(vector) = design.vector_bytes(run, planes, size) else { return true };
        // Fresh device memory, which is where host data goes, is aligned.
        let address = access
            .place
            .buffer(snapshot)
            .filter(|buffer| matches!(***buffer, Buffer::Gpu(_)))
            .and_then(|buffer| buffer.address());
        let last_pixel = if run == Run::Reversed { ((design.pixels - 1) * planes * size) as isize } else { 0 };
        let start = address.unwrap_or(0) as isize + access.layout.offset - last_pixel;
        let strides = [BATCH, ROWS, CHANNELS]
            .into_iter()
            .filter(|&axis| pass.extent[axis] > 1)
            .map(|axis| access.layout.strides[axis]);
        let plane_stride = (run == Run::Planar).then_some(access.plane_stride);
        strides.chain([start]).chain(plane_stride).all(|bytes| bytes % vector as isize == 0)
    };
    let loads_aligned = pass.steps.iter().all(|step| match &step.kind {
        Kind::Load(access) if step.frame == 0 => aligned(access, step.planes, step.dtype.size()),
        _ => true,
    });
    let mut stores = pass.sinks.iter().filter(|sink| matches!(sink.kind, SinkKind::Store));
    loads_aligned && stores.all(|sink| aligned(&sink.target, sink.planes.len(), pass.dtype(sink.planes[0]).size()))
}

/// Queues a pass. `in_place` says that its one output is also an input, element for element.
pub(crate) fn run(
    gpu: &'static Gpu,
    pass: &Pass,
    snapshot: &Snapshot,
    in_place: bool,
    title: &dyn Fn() -> String,
) -> Result<()> {
    let design = Design::new(pass, Capabilities::of(gpu.info()), in_place);
    let (kernel, grid) = (kernel(gpu, pass, &design, title)?, Grid::new(pass, &design));
    if grid.height.max(grid.width).max(grid.groups[2]).max(grid.groups_per_outer()) > MAX_EXTENT {
        return Err(unsupported!(
            "{}: an axis of this pass is longer than a GPU kernel's limit of {MAX_EXTENT}",
            title()
        ));
    }
    let list = arguments::list(pass, design.capabilities, grid.wrap_at);
    let buffer = |argument: &arguments::Argument| match &argument.value {
        Value::Number(..) => None,
        Value::Input(Place::Buffer(table)) => Some(fixed_on_device(gpu, table)),
        Value::Input(place) | Value::Output(place) => {
            Some(on_device(gpu, place.buffer(snapshot).expect("stored by now")))
        }
        Value::Partials => {
            let slots = pass.sinks[argument.index].planes.len() * grid.groups.iter().product::<usize>();
            Some(Buffer::allocate(Device::of(gpu.info()), 8 * slots))
        }
    };
    let buffers: Vec<Arc<Buffer>> = list.iter().filter_map(buffer).collect::<Result<_>>()?;
    let mut next_buffer = buffers.iter().map(|buffer| buffer.gpu());
    let own = list.iter().map(|argument| match argument.value {
        Value::Number(dtype, word) if dtype.size() == 8 => Argument::Long(word),
        Value::Number(_, word) => Argument::Word(word as u32),
        _ => Argument::Buffer(next_buffer.next().expect("one for each such argument")),
    });
    let mut values: Vec<Argument> = arguments::GRID_NAMES.iter().map(|_| Argument::Word(0)).chain(own).collect();

    for sink in pass.sinks.iter().filter(|sink| matches!(sink.kind, SinkKind::Histogram { .. })) {
        gpu.zero(sink.target.place.buffer(snapshot).expect("outputs are allocated first").gpu())?;
    }
    let aligned = is_aligned(pass, &design, snapshot);
    let mut launch = |[across, down, outer]: [usize; 3], merging: bool| {
        for first_outer in (0..outer).step_by(MAX_GROUPS) {
            for first_down in (0..down).step_by(MAX_GROUPS) {
                let words = grid.words([first_down, first_outer], aligned, merging);
                values.iter_mut().zip(words).for_each(|(value, word)| *value = Argument::Word(word as u32));
                let groups = [across, MAX_GROUPS.min(down - first_down), MAX_GROUPS.min(outer - first_outer)];
                gpu.launch(&kernel, groups.map(|count| count as u32), design.capabilities.threads as u32, &values)?;
            }
        }
        Ok(())
    };
    launch(grid.groups, false)?;
    let reduces = pass.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Reduce(_)));
    if reduces && grid.groups_per_outer() > 1 { launch([1, 1, grid.groups[2]], true) } else { Ok(()) }
}
