//! Turns part of the graph into the steps of one pass.
//!
//! Each node is visited with the map from the coordinates of the pass to its own. Views only change that map, so they
//! sink through pointwise steps and filters until a load absorbs them. A node that cannot be computed under its map is
//! *required*: the pass loads it, and the planner stores it first.

use super::pass::{Access, Apron, Bounds, Frame, Kind, Orientation, Pass, Place, Plane, Planes, Sink, Step};
use super::snapshot::{EntryId, Snapshot};
use super::{Limits, Reason, Status, Task};
use crate::formula::FoldCall;
use crate::graph::{Colour, Footprints, Op, Sampler, Window};
use crate::shape::{Axis, BATCH, CHANNELS, COLS, Dims, IndexMap, Layout, MAX_PLANES, ROWS, with_extent};
use crate::{Border, DType};
use smallvec::{SmallVec, smallvec};
use std::sync::Arc;

/// Past this a GPU kernel takes too long to compile, and views of views could multiply steps without end.
const MAX_STEPS: usize = 400;

/// A node that a pass would repeat more often than this, by broadcasting, is cheaper to store.
const MAX_REPEATS: usize = 16;

pub(super) enum Stop {
    /// The channels are not all treated alike.
    NeedsPlanes,
    TooManySteps,
}

/// A node under a map, and the plane that it became.
pub(super) struct Visit {
    pub entry: EntryId,
    pub map: IndexMap,
    frame: usize,
    plane: Plane,
}

#[derive(PartialEq)]
enum Opening {
    Filter(Bounds),
    Resample(EntryId),
}

struct FrameOrigin {
    parent: usize,
    opening: Option<Opening>,
    /// The product of the tap counts of the resamplers above the frame.
    resample_taps: Option<usize>,
}

pub(super) struct Flattener<'a> {
    snapshot: &'a Snapshot,
    limits: &'a Limits,
    status: &'a [Status],
    tasks: &'a [Task],
    root_map: IndexMap,
    origins: SmallVec<[FrameOrigin; 2]>,
    pub pass: Pass,
    pub visits: Vec<Visit>,
    pub required: Vec<(EntryId, Reason)>,
}

impl<'a> Flattener<'a> {
    /// `order[i]` is the axis of the tasks' images that axis `i` of the pass runs along.
    pub fn new(
        snapshot: &'a Snapshot,
        limits: &'a Limits,
        status: &'a [Status],
        tasks: &'a [Task],
        order: [usize; 4],
        as_planes: bool,
    ) -> Self {
        let dims = snapshot[tasks[0].value].dims();
        let extent = order.map(|axis| dims[axis]);
        let frame = Frame { bounds: Some([0..extent[ROWS] as isize, 0..extent[COLS] as isize]) };
        let pass = Pass {
            extent: if as_planes { with_extent(extent, CHANNELS, 1) } else { extent },
            packed: 1,
            steps: Vec::with_capacity(8),
            sinks: Vec::new(),
            frames: smallvec![frame],
            rows_are_items: false,
        };
        let origins = smallvec![FrameOrigin { parent: 0, opening: None, resample_taps: None }];
        let (root_map, visits) = (IndexMap::permutation(order), Vec::with_capacity(16));
        Flattener { snapshot, limits, status, tasks, root_map, origins, pass, visits, required: Vec::new() }
    }

    pub fn run(&mut self) -> Result<(), Stop> {
        let channel_axis = self.root_map.0.iter().position(|axis| axis.from as usize == CHANNELS).unwrap_or(CHANNELS);
        for task in self.tasks {
            let as_planes = self.pass.extent[CHANNELS] == 1;
            let count = if as_planes { self.snapshot[task.value].dims()[channel_axis] } else { 1 };
            let root_map = self.root_map;
            let map = |plane| if as_planes { root_map.with(channel_axis, Axis::fixed(plane)) } else { root_map };
            let planes = (0..count).map(|plane| self.plane(task.value, map(plane), 0)).collect::<Result<_, _>>()?;
            let (layout, plane_stride) = (task.layout.through(map(0)), task.layout.strides[channel_axis]);
            let target = Access { place: task.place.clone(), layout, plane_stride };
            self.pass.sinks.push(Sink { kind: task.kind, planes, target });
        }
        Ok(())
    }

    /// Whether a node under `map` lines up, pixel for pixel, with the outputs of the pass.
    pub fn lines_up(&self, entry: EntryId, map: IndexMap) -> bool {
        let dims = self.snapshot[self.tasks[0].value].dims();
        let same =
            |axis: usize| map.0[axis] == self.root_map.0[axis] && self.snapshot[entry].dims()[axis] == dims[axis];
        (0..CHANNELS).all(|axis| same(axis) || self.root_map.0[axis].from as usize == CHANNELS)
    }

    fn plane(&mut self, entry: EntryId, map: IndexMap, frame: usize) -> Result<Plane, Stop> {
        if let Some(plane) = self.recall(entry, map, frame) {
            return Ok(plane);
        }
        if self.pass.steps.len() > MAX_STEPS {
            return Err(Stop::TooManySteps);
        }
        let plane = match self.reason_to_load(entry, map) {
            None => self.compute(entry, map, frame)?,
            Some(reason) => self.require(entry, map, frame, reason),
        };
        self.visits.push(Visit { entry, map, frame, plane });
        Ok(plane)
    }

    fn recall(&self, entry: EntryId, map: IndexMap, frame: usize) -> Option<Plane> {
        let visit =
            self.visits.iter().rfind(|visit| visit.entry == entry && visit.frame == frame && visit.map == map)?;
        Some(visit.plane)
    }

    fn reason_to_load(&self, entry: EntryId, map: IndexMap) -> Option<Reason> {
        let is_output = self.tasks.iter().any(|task| task.value == entry && task.computes_value());
        let op = match (self.status[entry], &self.snapshot[entry].op) {
            (Status::Stored, _) | (_, None) => return Some(Reason::Requested),
            (Status::Wanted(reason), _) if !is_output || !self.lines_up(entry, map) => return Some(reason),
            (_, Some(op)) => op,
        };
        let pixels = |dims: Dims| dims[BATCH] * dims[ROWS] * dims[COLS];
        let repeated = self.snapshot[entry].dims().iter().product::<usize>() * MAX_REPEATS < pixels(self.pass.extent);
        let broadcast = [ROWS, COLS].iter().any(|&axis| map.0.iter().all(|source| source.driver() != Some(axis)));
        match op {
            Op::Reduce(_) | Op::Histogram => Some(Reason::Reduction),
            Op::View(_) | Op::Constant(_) | Op::Position(_) => None,
            _ if is_output => None,
            _ if !self.limits.fuse => Some(Reason::FusionOff),
            _ if repeated && broadcast => Some(Reason::Broadcast),
            _ => None,
        }
    }

    fn compute(&mut self, entry: EntryId, map: IndexMap, frame: usize) -> Result<Plane, Stop> {
        let snapshot = self.snapshot;
        let (inputs, dims) = (&snapshot[entry].inputs, snapshot[entry].dims());
        let channel = map.0[CHANNELS];
        let op = snapshot[entry].op.as_ref().expect("stored entries are loaded");
        // A border colour can ride along in packed pixels.
        let is_moved = channel.driver() != Some(CHANNELS);
        if let Op::Constant(colour) = op
            && self.limits.streams_rows
            && !is_moved
            && (2..=MAX_PLANES).contains(&self.pass.extent[CHANNELS])
            && self.tells_channels_apart(entry, op)
        {
            return Ok(self.push(entry, frame, Kind::Pattern(as_seen(*colour, map, 0)), Planes::new(), 1));
        }
        if channel.step != 0 && (self.tells_channels_apart(entry, op) || is_moved && has_border_colour(op)) {
            if channel.driver() == Some(CHANNELS) && self.pass.extent[CHANNELS] <= MAX_PLANES {
                return Err(Stop::NeedsPlanes);
            }
            return Ok(self.require(entry, map, frame, Reason::ChannelsMoved));
        }
        let channel = if dims[CHANNELS] <= MAX_PLANES { channel.start as usize } else { 0 };
        Ok(match op {
            Op::Constant(words) => self.push(entry, frame, Kind::Constant(words[channel]), Planes::new(), 1),
            Op::Position(factors) => {
                let unit = Layout { offset: 0, strides: *factors };
                self.push(entry, frame, Kind::Position(unit.through(map)), Planes::new(), 1)
            }
            Op::View(view) => self.plane(inputs[0], view.through(map), frame)?,
            Op::Concat(axis) if map.0[*axis].step == 0 => {
                let (mut position, mut parts) = (map.0[*axis].start as usize, inputs.iter());
                loop {
                    let &part = parts.next().expect("a view stays inside its source");
                    match position.checked_sub(snapshot[part].dims()[*axis]) {
                        Some(rest) => position = rest,
                        None => break self.plane(part, map.with(*axis, Axis::fixed(position)), frame)?,
                    }
                }
            }
            Op::Concat(_) => self.require(entry, map, frame, Reason::Assembled),
            Op::Pointwise(call) => self.shared(entry, map, frame, call.kernel.outputs, |this, map| {
                let planes = inputs.iter().map(|&input| this.plane(input, map, frame)).collect::<Result<_, _>>()?;
                Ok((Kind::Pointwise(call.clone()), planes))
            })?,
            Op::Lookup => {
                let (index, table) = (self.plane(inputs[0], map, frame)?, inputs[1]);
                let table_dims = snapshot[table].dims();
                let channel = Axis::fixed(if table_dims[CHANNELS] == 1 { 0 } else { channel });
                let table = self.table(table, IndexMap::IDENTITY.with(CHANNELS, channel), Reason::Table);
                self.push(entry, frame, Kind::Lookup { table, entries: table_dims[COLS] }, smallvec![index], 1)
            }
            Op::Filter(..) | Op::Resample(..) if self.was_visited_elsewhere(entry, map, frame) => {
                self.require(entry, map, frame, Reason::UsedAtSeveralPositions)
            }
            Op::Filter(call, window) => self.filter(entry, map, frame, call, window)?,
            Op::Resample(call, footprints) => self.resample(entry, map, frame, call, footprints)?,
            Op::Sample(sampler) => self.sample(entry, map, frame, sampler)?,
            Op::Reduce(_) | Op::Histogram => unreachable!("reductions are loaded"),
            Op::Placeholder => unreachable!("unbound nodes are refused before planning"),
        })
    }

    fn tells_channels_apart(&self, entry: EntryId, op: &Op) -> bool {
        let channels = self.snapshot[entry].dims()[CHANNELS];
        let few = (2..=MAX_PLANES).contains(&channels);
        few && match op {
            Op::Constant(words) => words[..channels].iter().any(|word| *word != words[0]),
            Op::Concat(axis) => *axis == CHANNELS,
            Op::Pointwise(call) => call.kernel.outputs > 1,
            Op::Lookup => self.snapshot[self.snapshot[entry].inputs[1]].dims()[CHANNELS] > 1,
            Op::Filter(call, _) => call.kernel.outputs > 1,
            Op::Sample(_) => true,
            _ => false,
        }
    }

    fn was_visited_elsewhere(&self, entry: EntryId, map: IndexMap, frame: usize) -> bool {
        let elsewhere = |visit: &Visit| visit.frame != frame || visit.map.0[..CHANNELS] != map.0[..CHANNELS];
        self.visits.iter().any(|visit| visit.entry == entry && elsewhere(visit))
    }

    fn push(&mut self, entry: EntryId, frame: usize, kind: Kind, inputs: Planes, planes: usize) -> Plane {
        let dtype = self.snapshot[entry].node.dtype.lane();
        self.pass.steps.push(Step { kind, inputs, dtype, planes, frame, entry });
        Plane { step: self.pass.steps.len() as u32 - 1, index: 0 }
    }

    /// The asked-for plane of a step that gives all `planes` channels of its node at once.
    fn shared(
        &mut self,
        entry: EntryId,
        map: IndexMap,
        frame: usize,
        planes: usize,
        build: impl FnOnce(&mut Self, IndexMap) -> Result<(Kind, Planes), Stop>,
    ) -> Result<Plane, Stop> {
        let at = |channel| if planes == 1 { map } else { map.with(CHANNELS, Axis::fixed(channel)) };
        let (kind, inputs) = build(self, at(0))?;
        let first = self.push(entry, frame, kind, inputs, planes);
        if planes == 1 {
            return Ok(first);
        }
        let plane = |index: usize| Plane { index: index as u32, ..first };
        self.visits.extend((0..planes).map(|channel| Visit { entry, map: at(channel), frame, plane: plane(channel) }));
        Ok(plane(map.0[CHANNELS].start as usize))
    }

    fn access(&mut self, entry: EntryId, map: IndexMap, reason: Reason) -> Access {
        if self.status[entry] != Status::Stored && self.required.iter().all(|&(other, _)| other != entry) {
            self.required.push((entry, reason));
        }
        let layout = self.snapshot[entry].layout();
        Access { place: Place::Entry(entry), layout: layout.through(map), plane_stride: layout.strides[CHANNELS] }
    }

    /// An entry that is read at any position. Views of it need no copy, but a part of pending work is stored alone.
    fn table(&mut self, entry: EntryId, map: IndexMap, reason: Reason) -> Access {
        let is_part_of_pending = |source: EntryId| {
            let is_smaller = 2 * self.snapshot[entry].node.bytes() <= self.snapshot[source].node.bytes();
            is_smaller && reason == Reason::Sampled && self.is_fusable_work(source)
        };
        match self.snapshot[entry].op {
            Some(Op::View(view))
                if self.status[entry] != Status::Stored && !is_part_of_pending(self.snapshot[entry].inputs[0]) =>
            {
                self.table(self.snapshot[entry].inputs[0], view.through(map), reason)
            }
            _ => self.access(entry, map, reason),
        }
    }

    /// Whether an entry, or what it is a view of, is work that nothing has asked to store.
    fn is_fusable_work(&self, entry: EntryId) -> bool {
        let inputs = &self.snapshot[entry].inputs;
        self.status[entry] == Status::Fusable
            && (!matches!(self.snapshot[entry].op, Some(Op::View(_))) || self.is_fusable_work(inputs[0]))
    }

    fn require(&mut self, entry: EntryId, map: IndexMap, frame: usize, reason: Reason) -> Plane {
        let channels = self.snapshot[entry].dims()[CHANNELS];
        let planes = if map.0[CHANNELS].step == 0 && channels <= MAX_PLANES { channels } else { 1 };
        let load = |this: &mut Self, map| Ok((Kind::Load(this.access(entry, map, reason)), Planes::new()));
        self.shared(entry, map, frame, planes, load).unwrap_or_else(|_| unreachable!("a load has no inputs"))
    }

    /// Where the rows and columns of a node lie in the pass, if they follow the pass's own one to one.
    fn placement(&self, entry: EntryId, map: IndexMap) -> Option<(Bounds, Orientation)> {
        let (rows, cols) = (map.0[ROWS], map.0[COLS]);
        let transposed = match (rows.driver()?, cols.driver()?) {
            _ if rows.step.abs() != 1 || cols.step.abs() != 1 => return None,
            (ROWS, COLS) => false,
            (COLS, ROWS) => true,
            _ => return None,
        };
        let range = |axis: Axis, extent: usize| {
            let (start, extent) = (axis.start as isize, extent as isize);
            if axis.step == 1 { -start..extent - start } else { start + 1 - extent..start + 1 }
        };
        let (dims, orientation) =
            (self.snapshot[entry].dims(), Orientation { transposed, signs: [rows.step, cols.step] });
        Some((orientation.order([range(rows, dims[ROWS]), range(cols, dims[COLS])]), orientation))
    }

    fn open(&mut self, parent: usize, opening: Opening, bounds: Option<Bounds>, resample_taps: Option<usize>) -> usize {
        let opening = Some(opening);
        self.origins.iter().position(|origin| origin.parent == parent && origin.opening == opening).unwrap_or_else(
            || {
                self.origins.push(FrameOrigin { parent, opening, resample_taps });
                self.pass.frames.push(Frame { bounds });
                self.origins.len() - 1
            },
        )
    }

    fn apron(&mut self, entry: EntryId, map: IndexMap, frame: usize, apron: Apron) -> Result<Plane, Stop> {
        let inputs: Planes = smallvec![self.plane(entry, map, frame)?];
        for (index, step) in self.pass.steps.iter_mut().enumerate() {
            if let Kind::Apron(other) = &mut step.kind
                && (&step.inputs, other.border, other.fill) == (&inputs, apron.border, apron.fill)
            {
                other.radius = [0, 1].map(|axis| other.radius[axis].max(apron.radius[axis]));
                return Ok(Plane { step: index as u32, index: 0 });
            }
        }
        Ok(self.push(entry, frame, Kind::Apron(apron), inputs, 1))
    }

    fn filter(
        &mut self,
        entry: EntryId,
        map: IndexMap,
        frame: usize,
        call: &FoldCall,
        window: &Arc<Window>,
    ) -> Result<Plane, Stop> {
        let resample_taps = self.origins[frame].resample_taps;
        if resample_taps.is_some() && !self.limits.streams_rows {
            return Ok(self.require(entry, map, frame, Reason::Resampled));
        }
        let Some((bounds, orientation)) = self.placement(entry, map) else {
            return Ok(self.require(entry, map, frame, Reason::Strided));
        };
        let inner = match self.pass.frames[frame].bounds.as_ref() == Some(&bounds) {
            true => frame,
            false => self.open(frame, Opening::Filter(bounds.clone()), Some(bounds), resample_taps),
        };
        let snapshot = self.snapshot;
        self.shared(entry, map, frame, call.kernel.outputs, |this, map| {
            let inputs = snapshot[entry].inputs.iter().enumerate().map(|(position, &input)| {
                let fill = colour_of(window.border, snapshot[input].node.dtype);
                let fill = fill.map(|colour| as_seen(colour, map, position));
                let border = Some(window.border.map_constant(|_| 0.0));
                this.apron(input, map, inner, Apron { radius: orientation.order(window.radius), border, fill })
            });
            let kind = Kind::Filter { call: call.clone(), window: window.clone(), orientation };
            Ok((kind, inputs.collect::<Result<_, _>>()?))
        })
    }

    fn resample(
        &mut self,
        entry: EntryId,
        map: IndexMap,
        frame: usize,
        call: &Option<FoldCall>,
        footprints: &Arc<Footprints>,
    ) -> Result<Plane, Stop> {
        let (input, output) = (self.snapshot[entry].inputs[0], map.0[footprints.axis]);
        // A fold is compiled for weights that are either shared along a row or not, so its axis cannot change.
        let Some(along) = output.driver().filter(|&along| match call {
            Some(_) => along == footprints.axis,
            None => along == ROWS || along == COLS,
        }) else {
            return Ok(self.require(entry, map, frame, Reason::Strided));
        };
        let (item, per_item) = (map.0[BATCH], (footprints.extent / footprints.items) as i32);
        let (output, item_step) = match item.driver() {
            _ if footprints.items == 1 => (output, 0),
            None | Some(BATCH) => {
                (Axis { start: output.start + item.start * per_item, ..output }, item.step * per_item)
            }
            _ => return Ok(self.require(entry, map, frame, Reason::Strided)),
        };
        let above = self.origins[frame].resample_taps;
        let taps = above.unwrap_or(1).saturating_mul(footprints.taps);
        // Rectangles of a batch are small, so a second launch would cost more than any recomputing.
        if above.is_some() && taps > self.limits.max_resample_taps && footprints.items == 1 {
            return Ok(self.require(entry, map, frame, Reason::Resampled));
        }
        let inner_map = map.with(footprints.axis, Axis::along(along));
        let bounds = self.placement(input, inner_map).map(|(bounds, _)| bounds);
        let inner = self.open(frame, Opening::Resample(entry), bounds, Some(taps));
        let fill = footprints.fill.map(|colour| as_seen(colour, map, 0));
        let apron = self.apron(input, inner_map, inner, Apron { radius: [0; 2], border: None, fill })?;
        let kind = Kind::Resample { call: call.clone(), footprints: footprints.clone(), output, item_step };
        Ok(self.push(entry, frame, kind, smallvec![apron], 1))
    }
    fn sample(&mut self, entry: EntryId, map: IndexMap, frame: usize, sampler: &Arc<Sampler>) -> Result<Plane, Stop> {
        if [BATCH, CHANNELS].iter().any(|&axis| matches!(map.0[axis].driver(), Some(ROWS | COLS))) {
            return Ok(self.require(entry, map, frame, Reason::Strided));
        }
        let snapshot = self.snapshot;
        let (inputs, dims) = (&snapshot[entry].inputs, snapshot[snapshot[entry].inputs[0]].dims());
        let planes = if dims[CHANNELS] <= MAX_PLANES { dims[CHANNELS] } else { 1 };
        self.shared(entry, map, frame, planes, |this, map| {
            let own = |axis: usize| if dims[axis] == 1 { Axis::fixed(0) } else { map.0[axis] };
            let Access { place, layout, .. } = this.table(inputs[0], IndexMap::IDENTITY, Reason::Sampled);
            let outer = IndexMap::IDENTITY.with(BATCH, own(BATCH)).with(CHANNELS, own(CHANNELS));
            let source = Access { place, layout: layout.through(outer), plane_stride: layout.strides[CHANNELS] };
            let fill = colour_of(sampler.border, snapshot[inputs[0]].node.dtype).unwrap_or_default();
            let kind = Kind::Sample { sampler: sampler.clone(), source, extent: [dims[ROWS], dims[COLS]], fill };
            let others = inputs[1..].iter().map(|&input| this.plane(input, map.with(CHANNELS, Axis::fixed(0)), frame));
            Ok((kind, others.collect::<Result<_, _>>()?))
        })
    }
}

fn colour_of(border: Border, dtype: DType) -> Option<Colour> {
    if let Border::Constant(values) = border { Some(values.map(|value| dtype.bits_of(value))) } else { None }
}

fn has_border_colour(op: &Op) -> bool {
    match op {
        Op::Filter(_, window) => matches!(window.border, Border::Constant(fill) if fill != [fill[0]; MAX_PLANES]),
        Op::Resample(_, footprints) => footprints.fill.is_some_and(|fill| fill != [fill[0]; MAX_PLANES]),
        _ => false,
    }
}

/// A node's colour in the order of the pass's channels, from the node's channel `first` on.
fn as_seen(colour: Colour, map: IndexMap, first: usize) -> Colour {
    let channel = |own: usize| first as i64 + map.0[CHANNELS].start as i64 + own as i64 * map.0[CHANNELS].step as i64;
    std::array::from_fn(|own| colour[channel(own).clamp(0, MAX_PLANES as i64 - 1) as usize])
}
