//! How the threads of a launch cover the image.

use super::arguments::GRID_NAMES;
use super::design::{Design, LOCAL_ENTRIES};
use crate::plan::pass::{Kind, Pass, SinkKind};
use crate::shape::{BATCH, CHANNELS, COLS, ROWS};

/// Each thread of a float reduction combines this many rows, so that its order is the same in every pass.
const ORDERED_ROWS: usize = 16;

/// Groups go on to further rows, to spread their fixed costs, while at least this many remain to fill the device.
const ENOUGH_GROUPS: usize = 1024;
const MAX_REPEATS_FOR_STORES: usize = 4;
const MAX_REPEATS_FOR_REDUCTIONS: usize = 32;

/// A warp: threads of one row that reach memory together.
const MIN_LANES: usize = 32;

pub(super) struct Grid {
    /// One long row is cut into rows of this length.
    pub wrap_at: Option<usize>,
    pub height: usize,
    pub width: usize,
    last_width: usize,
    lanes: usize,
    repeats: usize,
    channels: usize,
    /// Across, down, and over the batch and channel axes.
    pub groups: [usize; 3],
}

impl Grid {
    pub fn new(pass: &Pass, design: &Design) -> Grid {
        let (threads, outer) = (design.capabilities.threads, pass.extent[BATCH] * pass.extent[CHANNELS]);
        let (mut height, mut width, mut last_width) = (pass.extent[ROWS], pass.extent[COLS], pass.extent[COLS]);
        let widest = if design.fixed_lanes { design.lanes() } else { threads };
        let (full_row, is_plain) = (widest * design.pixels, design.tiles.is_empty() && !pass.has_windows());
        let wrap_at = (height == 1 && width > full_row && is_plain).then_some(full_row);
        if wrap_at.is_some() {
            (height, width, last_width) = (width.div_ceil(full_row), full_row, (width - 1) % full_row + 1);
        }
        let needed = width.div_ceil(design.pixels).next_power_of_two();
        let lanes = match wrap_at {
            _ if design.fixed_lanes => design.lanes(),
            Some(_) => threads,
            None => needed.min(MIN_LANES.max(threads / height.next_power_of_two())).min(threads),
        };
        let (across, down) = (width.div_ceil(lanes * design.pixels), height.div_ceil(threads / lanes * design.rows));
        let has_local_table =
            pass.steps.iter().any(|step| matches!(step.kind, Kind::Lookup { entries: ..=LOCAL_ENTRIES, .. }));
        let most = match pass.sinks.iter().all(|sink| matches!(sink.kind, SinkKind::Store)) {
            false => MAX_REPEATS_FOR_REDUCTIONS,
            true if has_local_table || pass.has_samplers() => MAX_REPEATS_FOR_STORES,
            true => 1,
        };
        let repeats = match pass.order_matters() {
            true => ORDERED_ROWS / design.rows,
            false => (across * down * outer / ENOUGH_GROUPS).clamp(1, most),
        };
        let groups = [across, down.div_ceil(repeats), outer];
        Grid { wrap_at, height, width, last_width, lanes, repeats, channels: pass.extent[CHANNELS], groups }
    }

    pub fn groups_per_outer(&self) -> usize {
        self.groups[0] * self.groups[1]
    }

    /// The values of [`GRID_NAMES`] for a launch that starts at the given groups.
    /// A `merging` launch covers no pixels: it combines the partial results of the others.
    pub fn words(&self, [down, outer]: [usize; 2], aligned: bool, merging: bool) -> [usize; GRID_NAMES.len()] {
        let (repeats, to_merge) = if merging { (0, self.groups_per_outer()) } else { (self.repeats, 0) };
        let (lane_bits, groups) = (self.lanes.ilog2() as usize, self.groups_per_outer());
        [
            down,
            outer,
            self.height,
            self.width,
            self.last_width,
            lane_bits,
            repeats,
            aligned.into(),
            self.channels,
            to_merge,
            groups,
        ]
    }
}
