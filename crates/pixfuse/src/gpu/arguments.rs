//! The arguments of a pass's kernel. One list gives both the signature and the values of each launch.

use super::design::{Capabilities, MAX_UNROLLED_RESAMPLE_TAPS, Run, owner_of_arguments};
use crate::DType;
use crate::formula::Params;
use crate::memory::Buffer;
use crate::plan::pass::{Access, Kind, Pass, Place, SinkKind};
use crate::shape::{BATCH, CHANNELS, COLS, Layout, ROWS};

/// The arguments that describe the grid, as `int`s. They come first, in the order of [`Grid::words`](super::grid::Grid).
pub(super) const GRID_NAMES: [&str; 11] = [
    "first_tile_row",
    "first_outer",
    "height",
    "width",
    "last_width",
    "lane_bits",
    "repeats",
    "aligned",
    "channels",
    "partials_to_merge",
    "groups_per_outer",
];

pub(super) enum Value {
    /// Bits of the given type.
    Number(DType, u64),
    Input(Place),
    Output(Place),
    /// Scratch for the totals of each group of a reduction, in 8-byte slots.
    Partials,
}

/// Named `{owner}{index}_{role}` in the kernel, and `..._{role}{position}` for parameters.
pub(super) struct Argument {
    pub owner: &'static str,
    pub index: usize,
    pub role: &'static str,
    pub position: Option<usize>,
    pub value: Value,
}

impl Argument {
    pub fn name(&self) -> String {
        let position = self.position.map_or(String::new(), |position| position.to_string());
        format!("{}{}_{}{position}", self.owner, self.index, self.role)
    }
}

struct List {
    arguments: Vec<Argument>,
    owner: &'static str,
    index: usize,
    has_channel_axis: bool,
    /// The length of the rows that one long row is cut into.
    wrap_at: Option<usize>,
}

impl List {
    fn push(&mut self, role: &'static str, value: Value) {
        self.arguments.push(Argument { owner: self.owner, index: self.index, role, position: None, value });
    }

    fn int(&mut self, role: &'static str, value: isize) {
        self.push(role, Value::Number(DType::I32, value as u64));
    }

    fn long(&mut self, role: &'static str, value: isize) {
        self.push(role, Value::Number(DType::I64, value as u64));
    }

    fn table(&mut self, role: &'static str, buffer: &std::sync::Arc<Buffer>) {
        self.push(role, Value::Input(Place::Buffer(buffer.clone())));
    }

    fn numbers(&mut self, role: &'static str, numbers: impl Iterator<Item = (DType, u64)>) {
        let (owner, index) = (self.owner, self.index);
        let argument = |(position, (dtype, word))| Argument {
            owner,
            index,
            role,
            position: Some(position),
            value: Value::Number(dtype, word),
        };
        self.arguments.extend(numbers.enumerate().map(argument));
    }

    fn params(&mut self, params: &Params) {
        self.numbers("p", params.dtypes.iter().copied().zip(params.words.iter().copied()));
    }

    fn layout(&mut self, layout: &Layout, run: Run) {
        self.long("offset", layout.offset);
        self.long("batch", layout.strides[BATCH]);
        if self.has_channel_axis {
            self.long("channel", layout.strides[CHANNELS]);
        }
        self.long("row", self.wrap_at.map_or(layout.strides[ROWS], |length| length as isize * layout.strides[COLS]));
        if run == Run::Scattered {
            self.long("column", layout.strides[COLS]);
        }
    }

    fn access(&mut self, memory: Value, access: &Access, run: Run) {
        self.push("memory", memory);
        self.layout(&access.layout, run);
        if matches!(run, Run::Planar | Run::Scattered) {
            self.long("plane", access.plane_stride);
        }
    }
}

pub(super) fn list(pass: &Pass, capabilities: Capabilities, wrap_at: Option<usize>) -> Vec<Argument> {
    let arguments = Vec::with_capacity(32);
    let mut list = List { arguments, owner: "s", index: 0, has_channel_axis: pass.extent[CHANNELS] > 1, wrap_at };
    for (index, step) in pass.steps.iter().enumerate() {
        list.index = index;
        match &step.kind {
            _ if owner_of_arguments(pass, index) != index => {}
            Kind::Load(access) => {
                list.access(
                    Value::Input(access.place.clone()),
                    access,
                    Run::of(access, step.planes, step.dtype.size()),
                );
            }
            Kind::Constant(word) => list.push("value", Value::Number(step.dtype, *word)),
            Kind::Pattern(_) => unreachable!("pixels are never packed on a GPU"),
            Kind::Position(layout) => list.layout(layout, Run::Scattered),
            Kind::Pointwise(call) => list.params(&call.params),
            Kind::Lookup { table, entries } => {
                list.push("table", Value::Input(table.place.clone()));
                list.long("offset", table.layout.offset);
                list.long("stride", table.layout.strides[COLS]);
                list.int("last", *entries as isize - 1);
            }
            Kind::Apron(apron) => {
                if let Some(fill) = apron.fill {
                    list.push("fill", Value::Number(step.dtype, fill[0]));
                }
            }
            Kind::Sample { sampler, source, extent, fill } => {
                // Its rows are its own, however those of the pass are cut.
                list.wrap_at = None;
                list.access(Value::Input(source.place.clone()), source, Run::Scattered);
                list.wrap_at = wrap_at;
                list.int("rows", extent[0] as isize);
                list.int("cols", extent[1] as isize);
                list.numbers("fill", fill[..step.planes].iter().map(|&word| (sampler.tap_type(step.dtype), word)));
                sampler.call.iter().for_each(|call| list.params(&call.params));
            }
            Kind::Filter { call, window, orientation } => {
                list.params(&call.params);
                match (call.kernel.weight, capabilities.passes_weights(window)) {
                    (dtype, true) => {
                        let weights = window.weights.host().as_bytes().chunks(dtype.size()).take(window.taps.len());
                        list.numbers("w", weights.map(|bytes| (dtype, dtype.word_from_bytes(bytes))));
                    }
                    _ => list.table("weights", &window.weights),
                }
                if !capabilities.unrolls(window) {
                    let offsets = window.taps.iter().flat_map(|&tap| orientation.offset(tap)).collect::<Vec<i32>>();
                    list.table("taps", &Buffer::from_vec(offsets));
                }
            }
            Kind::Resample { call, footprints, output, item_step } => {
                list.table("positions", &footprints.positions);
                list.int("start", output.start as isize);
                list.int("step", output.step as isize);
                list.int("item_step", *item_step as isize);
                list.long("extent", footprints.extent as isize);
                if footprints.taps > MAX_UNROLLED_RESAMPLE_TAPS {
                    list.int("taps", footprints.taps as isize);
                }
                if let (Some(call), Some(weights)) = (call, &footprints.weights) {
                    list.params(&call.params);
                    list.table("weights", weights);
                }
            }
        }
    }
    list.owner = "frame";
    for (index, frame) in pass.frames.iter().enumerate() {
        let has_border =
            |step: &crate::plan::pass::Step| matches!(&step.kind, Kind::Apron(apron) if apron.border.is_some());
        let is_tiled = |step: &crate::plan::pass::Step| has_border(step) || index == 0 && step.is_transposed_load(1);
        if let Some([rows, cols]) = &frame.bounds
            && pass.steps.iter().any(|step| step.frame == index && is_tiled(step))
        {
            list.index = index;
            let edges = [("top", rows.start), ("bottom", rows.end), ("left", cols.start), ("right", cols.end)];
            edges.into_iter().for_each(|(role, edge)| list.int(role, edge));
        }
    }
    list.owner = "out";
    for (index, sink) in pass.sinks.iter().enumerate() {
        list.index = index;
        let run = match sink.kind {
            SinkKind::Store => Run::of(&sink.target, sink.planes.len(), pass.dtype(sink.planes[0]).size()),
            _ => Run::Scattered,
        };
        list.access(Value::Output(sink.target.place.clone()), &sink.target, run);
        match sink.kind {
            SinkKind::Store => {}
            SinkKind::Reduce(_) => list.push("partials", Value::Partials),
            SinkKind::Histogram { bins } => list.int("bins", bins as isize),
        }
    }
    list.arguments
}

/// An upper bound on the bytes that the arguments take, padding included.
pub(super) fn most_bytes(pass: &Pass, capabilities: Capabilities) -> usize {
    let of_step = |(index, step): (usize, &crate::plan::pass::Step)| match &step.kind {
        _ if owner_of_arguments(pass, index) != index => 0,
        Kind::Constant(_) | Kind::Pattern(_) | Kind::Apron(_) => 1,
        Kind::Pointwise(call) => call.params.words.len(),
        Kind::Filter { call, window, .. } => {
            call.params.words.len() + if capabilities.passes_weights(window) { window.taps.len() } else { 2 }
        }
        Kind::Sample { sampler, .. } => 13 + sampler.call.as_ref().map_or(0, |call| call.params.words.len()),
        Kind::Resample { call, .. } => 7 + call.as_ref().map_or(0, |call| call.params.words.len()),
        Kind::Load(_) | Kind::Position(_) | Kind::Lookup { .. } => 7,
    };
    8 * (GRID_NAMES.len()
        + 2 * pass.frames.len()
        + 8 * pass.sinks.len()
        + pass.steps.iter().enumerate().map(of_step).sum::<usize>())
}
