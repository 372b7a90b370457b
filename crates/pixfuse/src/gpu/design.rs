//! The decisions that shape a kernel's text. Sizes, strides and scalars play no part, so they never cause a compile.

use crate::graph::Window;
use crate::plan::Objection;

use crate::plan::pass::{Access, Kind, Pass, Plane, SinkKind, Step};
use crate::shape::{CHANNELS, COLS};
use pixfuse_driver::DeviceInfo;
use std::hash::{Hash, Hasher};

const THREADS: usize = 256;

/// The widest load or store of one thread.
const VECTOR_BYTES: usize = 16;

/// In a tiled kernel a row of threads is this wide, and each thread gives this many pixels of a row.
pub(super) const TILE_LANES: usize = 16;
pub(super) const TILE_PIXELS: usize = 4;

/// Tiles below this leave room for several groups on a multiprocessor.
const PREFERRED_LOCAL_BYTES: usize = 24 << 10;

/// A thread's unrolled work, in units of `Formula::COST`, above which compiling takes longer than it is worth.
const MAX_UNROLLED_COST: usize = 1600;
const MAX_UNROLLED_TAPS: usize = 128;

/// Up to this many weights are kernel arguments, which take no registers, on a device with room for them.
const MAX_WEIGHT_ARGUMENTS: usize = 81;

pub(super) const MAX_UNROLLED_RESAMPLE_TAPS: usize = 8;

/// Recomputing a filter around each tile may add this much to the cost of a pixel; a second kernel costs about the same.
const MAX_HALO_COST: usize = 48;

/// Tables and histograms up to this size live in local memory.
pub(super) const LOCAL_ENTRIES: usize = 256;

/// What kernels may use.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Capabilities {
    pub threads: usize,
    pub local_bytes: usize,
    pub argument_bytes: usize,
    pub has_f64: bool,
}

impl Capabilities {
    /// Those of every CUDA device.
    pub const TYPICAL: Self =
        Capabilities { threads: THREADS, local_bytes: 48 << 10, argument_bytes: 4096, has_f64: true };

    pub(super) fn passes_weights(self, window: &Window) -> bool {
        window.taps.len() <= MAX_WEIGHT_ARGUMENTS && self.argument_bytes >= Self::TYPICAL.argument_bytes
    }

    pub fn of(info: &DeviceInfo) -> Capabilities {
        Capabilities {
            threads: 1 << info.max_group_size.clamp(1, THREADS).ilog2(),
            local_bytes: info.local_memory_bytes.min(Self::TYPICAL.local_bytes),
            argument_bytes: info.max_argument_bytes.min(Self::TYPICAL.argument_bytes),
            has_f64: info.has_f64 && !crate::settings::assume_no_f64(),
        }
    }
}

/// How consecutive pixels of a row lie in memory.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) enum Run {
    Interleaved,
    /// Interleaved, from right to left.
    Reversed,
    /// Side by side within each plane.
    Planar,
    Scattered,
}

impl Run {
    pub fn of(access: &Access, planes: usize, size: usize) -> Run {
        let (stride, pixel) = (access.layout.strides[COLS], (planes * size) as isize);
        match planes == 1 || access.plane_stride == size as isize {
            true if stride == pixel => Run::Interleaved,
            true if stride == -pixel => Run::Reversed,
            _ if stride == size as isize => Run::Planar,
            _ => Run::Scattered,
        }
    }

    pub fn of_sampled(step: &Step, source: &Access) -> Run {
        let Kind::Sample { sampler, .. } = &step.kind else { unreachable!("the caller matched it") };
        Run::of(source, step.planes, sampler.tap_type(step.dtype).size())
    }
}

/// A plane in local memory: the group's tile and a halo around it.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    /// An apron, or a transposed load.
    pub plane: Plane,
    pub halo: [usize; 2],
    /// The number of tiles that must be filled, one after another, before this one.
    pub depth: usize,
}

pub(super) struct Design {
    pub capabilities: Capabilities,
    /// Consecutive pixels of a row that each thread gives.
    pub pixels: usize,
    /// Rows that each thread gives from one filling of the tiles.
    pub rows: usize,
    /// Whether the rows of threads are [`TILE_LANES`] wide, rather than as wide as suits the image.
    pub fixed_lanes: bool,
    pub tiles: Vec<Tile>,
    pub in_place: bool,
}

impl Design {
    pub fn new(pass: &Pass, capabilities: Capabilities, in_place: bool) -> Design {
        let mut design = Design::with_all_tiles(pass, capabilities, in_place);
        if design.local_bytes(pass) > capabilities.local_bytes {
            // The window outgrows local memory, so its taps read global memory.
            design.tiles.clear();
        }
        design
    }

    fn with_all_tiles(pass: &Pass, capabilities: Capabilities, in_place: bool) -> Design {
        let tiles = tiles(pass);
        let fixed_lanes = !tiles.is_empty() || pass.order_matters();
        let pixels = if fixed_lanes { TILE_PIXELS } else { pixels_per_thread(pass) };
        let rows = if tiles.is_empty() { 1 } else { 4 };
        let mut design = Design { capabilities, pixels, rows, fixed_lanes, tiles, in_place };
        while design.rows > 1 && design.local_bytes(pass) > design.room_for(design.rows) {
            design.rows /= 2;
        }
        design
    }

    fn room_for(&self, rows: usize) -> usize {
        self.capabilities.local_bytes.min(if rows > 2 { PREFERRED_LOCAL_BYTES } else { usize::MAX })
    }

    /// The groups that should fit on a multiprocessor, which limits each thread's registers. Left alone, the compiler
    /// spends them on a resampler's tables and then has too few threads to hide its loads.
    pub fn resident_groups(&self, pass: &Pass) -> usize {
        if pass.has_windows() && self.tiles.is_empty() { 4 } else { 2 }
    }

    pub fn lanes(&self) -> usize {
        TILE_LANES.min(self.capabilities.threads)
    }

    /// The rows and columns of a tile with its halo.
    pub fn tile_extent(&self, halo: [usize; 2]) -> [usize; 2] {
        let lines = self.capabilities.threads / self.lanes();
        [self.rows * lines + 2 * halo[0], self.pixels * self.lanes() + 2 * halo[1]]
    }

    /// The columns that a tile keeps on each side: its halo, in whole runs.
    pub fn margin(&self, halo: [usize; 2]) -> usize {
        halo[1].next_multiple_of(TILE_PIXELS)
    }

    /// Elements from one row of a tile to the next: whole runs for wide reads, and odd in those for the banks.
    pub fn pitch(&self, halo: [usize; 2]) -> usize {
        ((self.lanes() + 2 * self.margin(halo) / TILE_PIXELS) | 1) * TILE_PIXELS
    }

    /// The elements of a tile. Runs in the margins of later tiles read up to a run past either end of a row.
    pub fn tile_elements(&self, halo: [usize; 2]) -> usize {
        self.tile_extent(halo)[0] * self.pitch(halo) + 2 * TILE_PIXELS
    }

    fn local_bytes(&self, pass: &Pass) -> usize {
        let tile = |tile: &Tile| self.tile_elements(tile.halo) * pass.dtype(tile.plane).size();
        let tables =
            pass.steps.iter().filter(|step| matches!(step.kind, Kind::Lookup { entries: ..=LOCAL_ENTRIES, .. }));
        let sinks = pass.sinks.iter().map(|sink| match sink.kind {
            SinkKind::Histogram { bins: ..=LOCAL_ENTRIES } => sink.planes.len() * LOCAL_ENTRIES * 4,
            SinkKind::Reduce(kernel) => self.capabilities.threads * kernel.total.size(),
            _ => 0,
        });
        self.tiles.iter().map(tile).chain(tables.map(|step| LOCAL_ENTRIES * step.dtype.size())).chain(sinks).sum()
    }

    /// The bytes of each vector in which a thread moves its pixels, if it can move them in whole words.
    pub fn vector_bytes(&self, run: Run, planes: usize, size: usize) -> Option<usize> {
        let bytes = self.pixels * size * if run == Run::Planar { 1 } else { planes };
        Some(VECTOR_BYTES.min(1 << bytes.trailing_zeros())).filter(|&vector| vector >= 4 && run != Run::Scattered)
    }

    /// Everything that the kernel's text depends on.
    pub fn key(&self, pass: &Pass) -> Vec<u8> {
        let key = &mut Key(Vec::with_capacity(512));
        (self.capabilities, self.in_place, pass.extent[CHANNELS] > 1, pass.steps.len()).hash(key);
        for (index, step) in pass.steps.iter().enumerate() {
            (
                std::mem::discriminant(&step.kind),
                owner_of_arguments(pass, index),
                &step.inputs,
                step.dtype,
                step.planes,
                step.frame,
            )
                .hash(key);
            match &step.kind {
                Kind::Load(access) => {
                    (Run::of(access, step.planes, step.dtype.size()), step.is_transposed_load(1)).hash(key)
                }
                Kind::Constant(_) | Kind::Pattern(_) | Kind::Position(_) => {}
                Kind::Pointwise(call) => call.kernel.id.hash(key),
                Kind::Lookup { entries, .. } => (*entries <= LOCAL_ENTRIES).hash(key),
                Kind::Apron(apron) => {
                    (apron.radius, apron.border.as_ref().map(std::mem::discriminant), apron.fill.is_some()).hash(key)
                }
                Kind::Sample { sampler, source, .. } => {
                    let (id, run) = (sampler.call.as_ref().map(|call| call.kernel.id), Run::of_sampled(step, source));
                    (id, run, sampler.side, std::mem::discriminant(&sampler.border)).hash(key);
                }
                Kind::Filter { call, window, orientation } => {
                    (call.kernel.id, orientation, window.radius, window.taps.len()).hash(key);
                    is_unrolled(&window.taps).then_some(&window.taps).hash(key);
                }
                Kind::Resample { call, footprints, output, .. } => {
                    let taps = footprints.taps.min(MAX_UNROLLED_RESAMPLE_TAPS + 1);
                    (call.as_ref().map(|call| call.kernel.id), taps, output.from).hash(key);
                }
            }
        }
        (self.pixels, self.rows).hash(key);
        for sink in &pass.sinks {
            (std::mem::discriminant(&sink.kind), &sink.planes).hash(key);
            match sink.kind {
                SinkKind::Store => {
                    Run::of(&sink.target, sink.planes.len(), pass.dtype(sink.planes[0]).size()).hash(key)
                }
                SinkKind::Reduce(kernel) => kernel.id.hash(key),
                SinkKind::Histogram { bins } => (bins <= LOCAL_ENTRIES).hash(key),
            }
        }
        std::mem::take(&mut key.0)
    }
}

/// The first step with the same tables and parameters, as a filter or a resampler has for each of its channels.
/// Sharing them lets the compiler share their loads.
pub(super) fn owner_of_arguments(pass: &Pass, index: usize) -> usize {
    let step = &pass.steps[index];
    let is_alike = |other: &Step| match (&step.kind, &other.kind) {
        _ if step.entry != other.entry => false,
        (Kind::Filter { orientation: a, .. }, Kind::Filter { orientation: b, .. }) => a == b,
        (Kind::Resample { output: a, item_step: m, .. }, Kind::Resample { output: b, item_step: n, .. }) => {
            (a, m) == (b, n)
        }
        _ => false,
    };
    let has_tables = matches!(step.kind, Kind::Filter { .. } | Kind::Resample { .. });
    pass.steps[..if has_tables { index } else { 0 }].iter().position(is_alike).unwrap_or(index)
}

/// Whether a window's taps are part of the kernel's text, rather than a table.
pub(super) fn is_unrolled(taps: &[[i32; 2]]) -> bool {
    taps.len() <= MAX_UNROLLED_TAPS
}

/// Keeps what it is given, so that equal keys mean equal kernels.
struct Key(Vec<u8>);

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("the bytes are the key")
    }
}

fn pixels_per_thread(pass: &Pass) -> usize {
    // Scattered reads cost by the cache lines that a warp touches, so its threads should take neighbouring pixels.
    let last_fold = pass.steps.iter().rev().find(|step| matches!(step.kind, Kind::Resample { call: Some(_), .. }));
    let shrinks = last_fold
        .is_some_and(|step| matches!(step.kind, Kind::Resample { output, .. } if output.from as usize == COLS));
    let warps = pass.steps.iter().any(|step| matches!(&step.kind, Kind::Sample { sampler, .. } if sampler.side > 1));
    if warps || shrinks {
        return 1;
    }
    let loads =
        pass.steps.iter().filter(|step| step.frame == 0 && matches!(step.kind, Kind::Load(_))).map(|step| step.dtype);
    let widest = loads.chain(pass.sinks.iter().map(|sink| pass.dtype(sink.planes[0]))).map(|dtype| dtype.size()).max();
    let mut pixels = VECTOR_BYTES / widest.unwrap_or(1);
    let cost: usize =
        pass.steps.iter().map(|step| if matches!(step.kind, Kind::Resample { .. }) { 64 } else { step.cost() }).sum();
    while pixels > 1 && pixels * cost > MAX_UNROLLED_COST {
        pixels /= 2;
    }
    if pass.has_windows() || pass.has_samplers() { pixels.min(TILE_PIXELS) } else { pixels }
}

fn tiles(pass: &Pass) -> Vec<Tile> {
    let is_tile = |step: &Step| match &step.kind {
        Kind::Apron(apron) => apron.border.is_some(),
        _ => step.frame == 0 && step.is_transposed_load(1),
    };
    if !pass.steps.iter().any(is_tile) {
        return Vec::new();
    }
    let (halos, mut depths, mut tiles) = (pass.halos(), vec![0; pass.steps.len()], Vec::new());
    for (index, step) in pass.steps.iter().enumerate() {
        let depth = step.inputs.iter().map(|input| depths[input.step()]).max().unwrap_or(0);
        depths[index] = depth + usize::from(is_tile(step));
        let planes = (0..step.planes).map(|plane| Plane { step: index as u32, index: plane as u32 });
        tiles.extend(planes.filter(|_| is_tile(step)).map(|plane| Tile { plane, halo: halos[index], depth }));
    }
    tiles.sort_by_key(|tile| tile.depth);
    tiles
}

pub(super) fn objection(pass: &Pass, capabilities: Capabilities) -> Option<Objection> {
    let design = Design::with_all_tiles(pass, capabilities, false);
    let overflows = design.local_bytes(pass) > capabilities.local_bytes;
    if !design.tiles.is_empty() {
        let area = |halo| design.tile_extent(halo).iter().product::<usize>();
        let too_costly = |(step, &halo): (&Step, &[usize; 2])| {
            let added = step.cost() / step.planes * (area(halo) - area([0; 2])) / area([0; 2]);
            matches!(step.kind, Kind::Filter { .. }) && halo != [0; 2] && (overflows || added > MAX_HALO_COST)
        };
        if let Some(step) = pass.steps.iter().zip(&pass.halos()).rposition(too_costly) {
            return Some(Objection::Halo(step));
        }
    }
    let filters: std::collections::BTreeSet<_> =
        pass.steps.iter().filter(|step| matches!(step.kind, Kind::Filter { .. })).map(|step| step.entry).collect();
    let crowded = overflows
        && (filters.len() != 1 || Design { tiles: Vec::new(), ..design }.local_bytes(pass) > capabilities.local_bytes);
    (crowded || super::arguments::most_bytes(pass, capabilities) > capabilities.argument_bytes)
        .then_some(Objection::TooLarge)
}
