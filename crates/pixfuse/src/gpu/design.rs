//! The decisions that shape a kernel's text. Sizes, strides and scalars play no part, so they never cause a compile.

use crate::formula::FoldCall;
use crate::graph::Window;
use crate::key::Key;
use crate::plan::Objection;
use crate::plan::pass::{Access, Kind, Pass, Plane, Sink, SinkKind, Step};
use crate::shape::{CHANNELS, COLS, ROWS};
use pixfuse_driver::DeviceInfo;
use smallvec::{SmallVec, smallvec};
use std::hash::Hash;

const THREADS: usize = 256;

/// The widest load or store of one thread.
const VECTOR_BYTES: usize = 16;

/// In a tiled kernel a row of threads is this wide, and each thread gives at least this many pixels of a row.
const TILE_LANES: usize = 16;
const TILE_PIXELS: usize = 4;
const ROWS_PER_THREAD: usize = 4;

/// Filters of narrow types up to this cost give each thread twice as many pixels.
const LIGHT_COST: usize = 64;

/// Work up to this cost needs next to no registers.
const TRIVIAL_COST: usize = 8;

/// A thread that mostly stores writes no more than this, or its vectors leave too many sectors half written.
const MAX_STORED_BYTES: usize = 32;

/// A thread's unrolled work, in units of `Formula::COST`, above which compiling takes longer than it is worth.
const MAX_UNROLLED_COST: usize = 1600;
const LARGE_WINDOW_TAPS: usize = 16;

/// Cheaper work is unrolled over several rows too. Their loads are then in flight together, and their taps overlap.
/// Where that gains less it gets a part of this, as compiling takes about a millisecond for each unit.
const MAX_BLOCK_COST: usize = 800;
const MAX_BLOCK_ROWS: usize = 8;

/// A thread that enlarges keeps up to this many source rows in registers, while it walks down so many of its own.
const MAX_HELD_TAPS: usize = 4;
const ROWS_WHEN_HOLDING: usize = 16;

/// Up to this many weights are kernel arguments, which take no registers, on a device with room for them.
const MAX_WEIGHT_ARGUMENTS: usize = 81;

pub(super) const MAX_UNROLLED_RESAMPLE_TAPS: usize = 8;

/// Recomputing a filter around each tile may add this much to the cost of a pixel; a second kernel costs about the same.
const MAX_HALO_COST: usize = 48;

/// Tables up to this size live in local memory.
pub(super) const LOCAL_ENTRIES: usize = 256;

/// The counts that a histogram may keep there, for all its planes.
const LOCAL_COUNTS: usize = 2048;

/// What kernels may use.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Capabilities {
    pub threads: usize,
    pub local_bytes: usize,
    pub argument_bytes: usize,
    pub has_f64: bool,
    /// The most taps of a window that are part of the kernel's text, rather than a table.
    unrolled_taps: usize,
}

impl Capabilities {
    /// Those of every CUDA device.
    pub const TYPICAL: Self = Capabilities {
        threads: THREADS,
        local_bytes: 48 << 10,
        argument_bytes: 4096,
        has_f64: true,
        unrolled_taps: 128,
    };

    pub(super) fn passes_weights(self, window: &Window) -> bool {
        window.taps.len() <= MAX_WEIGHT_ARGUMENTS.min(self.unrolled_taps)
            && self.argument_bytes >= Self::TYPICAL.argument_bytes
    }

    pub(super) fn unrolls(self, window: &Window) -> bool {
        window.taps.len() <= self.unrolled_taps
    }

    pub fn of(info: &DeviceInfo) -> Capabilities {
        Capabilities {
            threads: 1 << info.max_group_size.clamp(1, THREADS).ilog2(),
            local_bytes: info.local_memory_bytes.min(Self::TYPICAL.local_bytes),
            argument_bytes: info.max_argument_bytes.min(Self::TYPICAL.argument_bytes),
            has_f64: info.has_f64 && !crate::settings::assume_no_f64(),
            ..Self::TYPICAL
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
#[derive(Clone, Copy, Hash)]
pub(super) struct Tile {
    /// An apron, or a transposed load.
    pub plane: Plane,
    pub halo: [usize; 2],
    /// The number of tiles that must be filled, one after another, before this one.
    pub depth: usize,
    /// Of one pixel, from memory and earlier tiles.
    pub cost: usize,
    /// Whether filling it loads from memory.
    pub loads: bool,
}

pub(super) struct Design {
    pub capabilities: Capabilities,
    /// Consecutive pixels of a row that each thread gives.
    pub pixels: usize,
    /// Rows that each thread gives from one filling of the tiles.
    pub rows: usize,
    /// How many of those it works on at once.
    pub block_rows: usize,
    /// Whether its runs are unrolled even where they cannot move as vectors.
    pub unrolls_unaligned: bool,
    /// The resampler of rows whose taps stay in registers from one row to the next.
    pub held: Option<usize>,
    /// Whether the rows of threads are [`TILE_LANES`] wide, rather than as wide as suits the image.
    pub fixed_lanes: bool,
    pub tiles: Vec<Tile>,
    pub in_place: bool,
}

impl Design {
    pub fn new(pass: &Pass, capabilities: Capabilities, in_place: bool) -> Design {
        let mut design = Design::with_all_tiles(pass, capabilities, in_place);
        if design.local_bytes(pass) > capabilities.local_bytes {
            // The window outgrows local memory, so its taps read global memory, in a loop. Unrolled, their border tests
            // outnumber the registers, and NVIDIA's assembler (driver 580) then gave wrong pixels.
            design.tiles.clear();
            design.capabilities.unrolled_taps = 0;
            if !pass.order_matters() {
                (design.pixels, design.fixed_lanes) = (1, false);
            }
        }
        let (each, _) = work_for(pass, pass.sinks.iter().flat_map(|sink| &sink.planes), &design.tiles);
        let cost = design.pixels * each;
        // A float sum visits its pixels in one order, whatever was fused into the pass.
        if pass.order_matters() {
            return design;
        }
        if design.tiles.is_empty() {
            design.held = held_resampler(pass);
            design.rows = match design.held {
                Some(_) => ROWS_WHEN_HOLDING,
                None if pass.has_windows() && pass.steps.iter().all(has_few_taps) => {
                    rows_that_fit(cost, MAX_BLOCK_ROWS)
                }
                None if pass.has_samplers() => rows_that_fit(cost, ROWS_PER_THREAD),
                None => 1,
            };
        }
        if design.held.is_none() {
            let has_large_window = pass
                .steps
                .iter()
                .any(|step| matches!(&step.kind, Kind::Filter { call, window, .. } if goes_tap_by_tap(call, window)));
            let charged = match (design.tiles.is_empty(), has_large_window) {
                (true, _) => cost,
                (false, true) => cost / 2,
                (false, false) => cost * 2,
            };
            design.block_rows = rows_that_fit(charged, design.rows);
        }
        design.unrolls_unaligned = design.pixels > 1 && design.affords_both_forms(design.block_rows, each);
        design
    }

    fn with_all_tiles(pass: &Pass, capabilities: Capabilities, in_place: bool) -> Design {
        let tiles = tiles(pass);
        let fixed_lanes = !tiles.is_empty() || pass.order_matters();
        let pixels = if fixed_lanes { TILE_PIXELS } else { pixels_per_thread(pass) };
        let rows = if tiles.is_empty() { 1 } else { ROWS_PER_THREAD };
        let (block_rows, unrolls_unaligned, held) = (1, false, None);
        let mut design =
            Design { capabilities, pixels, rows, block_rows, unrolls_unaligned, held, fixed_lanes, tiles, in_place };
        let is_light = pass.steps.iter().map(Step::cost).sum::<usize>() <= LIGHT_COST;
        if !design.tiles.is_empty()
            && pass.has_windows()
            && is_light
            && !pass.order_matters()
            && widest_element(pass) <= 2
        {
            design.pixels = 2 * TILE_PIXELS;
            if design.local_bytes(pass) > capabilities.local_bytes {
                design.pixels = TILE_PIXELS;
            }
        }
        while design.rows > 1 && design.local_bytes(pass) > capabilities.local_bytes {
            design.rows /= 2;
        }
        design
    }

    /// The groups that should fit on a multiprocessor, which limits each thread's registers. Left alone, the compiler
    /// spends them freely, and then has too few threads to hide its loads.
    pub fn resident_groups(&self, pass: &Pass) -> usize {
        let keeps_window = |step: &Step| matches!(&step.kind, Kind::Filter { call, .. } if call.kernel.rounds > 1);
        let is_wide = pass.has_windows() && pass.steps.iter().any(|step| step.dtype.size() == 8 || keeps_window(step));
        let turns_bytes = matches!(self.tiles[..], [tile] if !pass.has_windows() && pass.dtype(tile.plane).size() == 1)
            && pass.steps.iter().map(Step::cost).sum::<usize>() <= TRIVIAL_COST;
        match self.held.map(|index| &pass.steps[index].kind) {
            _ if is_wide => 2,
            Some(Kind::Resample { footprints, .. }) if footprints.taps > 2 => 2,
            Some(_) => 3,
            None if turns_bytes => 8,
            None => 4,
        }
    }

    /// Whether so many rows of such work are cheap enough to write twice, with vectors and without.
    pub fn affords_both_forms(&self, rows: usize, cost: usize) -> bool {
        rows * self.pixels * cost <= MAX_BLOCK_COST / 2
    }

    /// How many rows of a run a thread fills at once, so that few threads of the group go round twice.
    pub fn fill_rows(&self, tiles: &[Tile]) -> usize {
        let (rows, side_by_side) = (self.tile_extent(tiles[0].halo)[0], self.runs(tiles[0].halo));
        let each = rows.div_ceil((self.capabilities.threads / side_by_side).max(1));
        let cost = self.pixels * tiles.iter().map(|tile| tile.cost).sum::<usize>();
        each.div_ceil(each.div_ceil((MAX_BLOCK_COST / 2 / cost.max(1)).clamp(1, MAX_BLOCK_ROWS)))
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
        halo[1].next_multiple_of(self.pixels)
    }

    /// The runs in a row of a tile.
    pub fn runs(&self, halo: [usize; 2]) -> usize {
        self.lanes() + 2 * self.margin(halo) / self.pixels
    }

    /// Elements from one row of a tile to the next: whole runs for wide reads, and odd in those for the banks.
    pub fn pitch(&self, halo: [usize; 2]) -> usize {
        (self.runs(halo) | 1) * self.pixels
    }

    /// The elements of a tile. Runs in the margins of later tiles read up to a run past either end of a row.
    pub fn tile_elements(&self, halo: [usize; 2]) -> usize {
        self.tile_extent(halo)[0] * self.pitch(halo) + 2 * self.pixels
    }

    fn local_bytes(&self, pass: &Pass) -> usize {
        let tile = |tile: &Tile| self.tile_elements(tile.halo) * pass.dtype(tile.plane).size();
        let tables =
            pass.steps.iter().filter(|step| matches!(step.kind, Kind::Lookup { entries: ..=LOCAL_ENTRIES, .. }));
        let sinks = pass.sinks.iter().map(|sink| match sink.kind {
            SinkKind::Reduce(kernel) => self.capabilities.threads * kernel.total.size() * sink.planes.len(),
            _ => local_bins(sink).map_or(0, |bins| sink.planes.len() * bins * 4),
        });
        self.tiles.iter().map(tile).chain(tables.map(|step| LOCAL_ENTRIES * step.dtype.size())).chain(sinks).sum()
    }

    /// The bytes of each vector in which a thread moves its pixels, if it can move them in whole words.
    pub fn vector_bytes(&self, run: Run, planes: usize, size: usize) -> Option<usize> {
        let bytes = self.pixels * size * if run == Run::Planar { 1 } else { planes };
        Some(VECTOR_BYTES.min(1 << bytes.trailing_zeros())).filter(|&vector| vector >= 4 && run != Run::Scattered)
    }

    /// Everything that the kernel's text depends on.
    pub fn key(&self, pass: &Pass) -> Key {
        let key = &mut Key::default();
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
                    self.capabilities.unrolls(window).then_some(&window.taps).hash(key);
                }
                Kind::Resample { call, footprints, output, .. } => {
                    let taps = footprints.taps.min(MAX_UNROLLED_RESAMPLE_TAPS + 1);
                    (call.as_ref().map(|call| call.kernel.id), taps, output.from).hash(key);
                }
            }
        }
        (self.pixels, self.rows, self.block_rows, self.unrolls_unaligned, self.held, &self.tiles).hash(key);
        for sink in &pass.sinks {
            (std::mem::discriminant(&sink.kind), &sink.planes).hash(key);
            match sink.kind {
                SinkKind::Store => {
                    Run::of(&sink.target, sink.planes.len(), pass.dtype(sink.planes[0]).size()).hash(key)
                }
                SinkKind::Reduce(kernel) => kernel.id.hash(key),
                SinkKind::Histogram { .. } => local_bins(sink).hash(key),
            }
        }
        std::mem::take(key)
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

/// Whether the pixels of a run take each tap together. One by one, they would keep a large window in registers,
/// which only a fold of several rounds gains from.
pub(super) fn goes_tap_by_tap(call: &FoldCall, window: &Window) -> bool {
    window.taps.len() >= LARGE_WINDOW_TAPS && call.kernel.taps.is_none() && call.kernel.rounds == 1
}

/// The bins that a histogram has in local memory, if it fits there.
pub(super) fn local_bins(sink: &Sink) -> Option<usize> {
    let SinkKind::Histogram { bins } = sink.kind else { return None };
    [LOCAL_ENTRIES, LOCAL_COUNTS / sink.planes.len()].into_iter().find(|&room| bins <= room)
}

/// The cost of one pixel of `planes`, given the tiles that are ready, and whether that loads from memory.
fn work_for<'p>(pass: &Pass, planes: impl IntoIterator<Item = &'p Plane>, ready: &[Tile]) -> (usize, bool) {
    let mut times: SmallVec<[usize; 32]> = smallvec![0; pass.steps.len()];
    planes.into_iter().for_each(|plane| times[plane.step()] = 1);
    let (mut total, mut loads) = (0usize, false);
    for (index, step) in pass.steps.iter().enumerate().rev() {
        if times[index] > 0 && ready.iter().all(|tile| tile.plane.step() != index) {
            loads |= matches!(step.kind, Kind::Load(_));
            let is_untiled = |input: &Plane| ready.iter().all(|tile| tile.plane != *input);
            let (own, each) = match &step.kind {
                Kind::Resample { footprints, .. } => {
                    let taps = footprints.taps.min(MAX_UNROLLED_RESAMPLE_TAPS + 1);
                    (4 * taps, taps)
                }
                Kind::Filter { window, .. } if is_untiled(&step.inputs[0]) => (step.cost(), window.taps.len()),
                _ => (step.cost(), 1),
            };
            total = total.saturating_add(times[index].saturating_mul(own));
            let behind = times[index].saturating_mul(each);
            step.inputs.iter().for_each(|input| times[input.step()] = times[input.step()].max(behind));
        }
    }
    (total.min(MAX_UNROLLED_COST), loads)
}

/// The most rows, up to the power of two `most`, that are worth unrolling at this cost for each.
fn rows_that_fit(cost: usize, most: usize) -> usize {
    1 << (MAX_BLOCK_COST / cost.max(1)).clamp(1, most).ilog2()
}

/// The last resampler with weights, and the axis of the pass that it runs along.
fn last_fold(pass: &Pass) -> Option<(usize, usize)> {
    pass.steps.iter().enumerate().rev().find_map(|(index, step)| match step.kind {
        Kind::Resample { call: Some(_), output, .. } => Some((index, output.from as usize)),
        _ => None,
    })
}

fn has_few_taps(step: &Step) -> bool {
    !matches!(&step.kind, Kind::Resample { footprints, .. } if footprints.taps > MAX_UNROLLED_RESAMPLE_TAPS)
}

/// Rows go last only when they are enlarged, so neighbouring ones share most of their taps.
fn held_resampler(pass: &Pass) -> Option<usize> {
    let (index, _) = last_fold(pass).filter(|&(index, axis)| axis == ROWS && pass.steps[index].frame == 0)?;
    let fits = matches!(&pass.steps[index].kind, Kind::Resample { footprints, .. } if footprints.taps <= MAX_HELD_TAPS);
    fits.then(|| owner_of_arguments(pass, index))
}

/// Among those that the pass itself loads and stores.
fn widest_element(pass: &Pass) -> usize {
    let loads =
        pass.steps.iter().filter(|step| step.frame == 0 && matches!(step.kind, Kind::Load(_))).map(|step| step.dtype);
    let stores = pass.sinks.iter().filter(|sink| matches!(sink.kind, SinkKind::Store));
    loads.chain(stores.map(|sink| pass.dtype(sink.planes[0]))).map(|dtype| dtype.size()).max().unwrap_or(1)
}

fn pixels_per_thread(pass: &Pass) -> usize {
    // Scattered reads cost by the cache lines that a warp touches, so its threads should take neighbouring pixels.
    let shrinks = last_fold(pass).is_some_and(|(_, axis)| axis == COLS);
    let warps = pass.steps.iter().any(|step| matches!(&step.kind, Kind::Sample { sampler, .. } if sampler.side > 1));
    if warps || shrinks {
        return 1;
    }
    if held_resampler(pass).is_some() {
        return TILE_PIXELS;
    }
    let mut pixels = VECTOR_BYTES / widest_element(pass);
    if pass.stored_bytes() > pass.steps.iter().map(Step::loaded_bytes).sum()
        && pixels * pass.stored_bytes() > MAX_STORED_BYTES
    {
        pixels /= 2;
    }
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
    let (halos, mut depths, mut tiles) = (pass.halos(), vec![0; pass.steps.len()], Vec::<Tile>::new());
    for (index, step) in pass.steps.iter().enumerate() {
        let depth = step.inputs.iter().map(|input| depths[input.step()]).max().unwrap_or(0);
        depths[index] = depth + usize::from(is_tile(step));
        let planes = (0..step.planes).map(|plane| Plane { step: index as u32, index: plane as u32 });
        for plane in planes.filter(|_| is_tile(step)) {
            let (cost, loads) = work_for(pass, [&plane], &tiles);
            tiles.push(Tile { plane, halo: halos[index], depth, cost, loads });
        }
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
