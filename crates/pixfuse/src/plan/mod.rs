//! The planner: a pure function from a graph and a device's limits to a list of passes.
//!
//! Tasks of one size are flattened into one pass. Whatever that pass turns out to require is planned first, and the
//! pass is flattened again, now with loads in those places.

mod explain;
mod flatten;
pub(crate) mod pass;
pub(crate) mod snapshot;
mod tables;

pub(crate) use explain::explain;

use crate::graph::Op;
use crate::memory::Stored;
use crate::shape::{BATCH, CHANNELS, COLS, Dims, IndexMap, Layout, MAX_PLANES, ROWS, elements};
use flatten::{Flattener, Stop};
use pass::{Kind, Pass, Place, SinkKind};
use smallvec::SmallVec;
use snapshot::{EntryId, Snapshot};

/// The cost of a look-up, in the units of `Formula::COST`.
const LOOKUP_COST: usize = 6;

/// Of fetching pixels one by one, in the same units.
const GATHER_COST: usize = 64;

/// Storing a byte and loading it again costs about this much arithmetic, in the same units.
const STORE_COST_PER_BYTE: usize = 12;

/// What a back end can fuse.
pub(crate) struct Limits {
    pub fuse: bool,
    pub has_f64: bool,
    /// Whether whole rows stream through the pass, as on the CPU, rather than tiles.
    pub streams_rows: bool,
    /// Nested resamplers recompute their input this many times at most.
    pub max_resample_taps: usize,
    /// Passes with fewer elements do not repay building a table.
    pub tables_from_elements: usize,
    /// Says why a pass cannot run as it is.
    pub objection: Box<Review>,
}

type Review = dyn Fn(&Pass) -> Option<Objection>;

pub(crate) enum Objection {
    /// The filter at this step is recomputed too far around each tile.
    Halo(usize),
    TooLarge,
}

/// Why a node is stored, and so why a pass ends there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reason {
    Requested,
    Reduction,
    Table,
    Sampled,
    Broadcast,
    Assembled,
    ChannelsMoved,
    Strided,
    Resampled,
    UsedAtSeveralPositions,
    Halo,
    TooLarge,
    NeededAgain,
    FusionOff,
}

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Fusable,
    Wanted(Reason),
    Stored,
}

/// One output of a pass.
pub(crate) struct Task {
    /// The image that the pass runs over.
    pub value: EntryId,
    kind: SinkKind,
    place: Place,
    pub layout: Layout,
    pub reason: Reason,
}

impl Task {
    /// The entry whose buffer is written, unless it is the caller's.
    pub fn owner(&self) -> Option<EntryId> {
        match self.place {
            Place::Entry(entry) => Some(entry),
            Place::Buffer(_) => None,
        }
    }

    fn computes_value(&self) -> bool {
        self.owner().is_none_or(|owner| owner == self.value)
    }
}

pub(crate) struct Planned {
    pub pass: Pass,
    /// One for each sink.
    pub tasks: Vec<Task>,
}

/// Plans storing each of `wanted` in a buffer of its own, and writing each of `written` to the memory given.
pub(crate) fn plan(
    snapshot: &Snapshot,
    limits: &Limits,
    wanted: &[EntryId],
    written: &[(EntryId, Stored)],
) -> Vec<Planned> {
    let status = snapshot.entries.iter().map(|entry| if entry.op.is_none() { Status::Stored } else { Status::Fusable });
    let mut planner = Planner { snapshot, limits, status: status.collect(), passes: Vec::new() };
    let mut tasks = planner.tasks(wanted.iter().map(|&entry| (entry, Reason::Requested)));
    for (value, target) in written {
        let place = Place::Buffer(target.buffer.clone());
        planner.push_stores(&mut tasks, *value, place, target.layout, Reason::Requested);
    }
    planner.schedule(tasks, true);
    planner.passes
}

struct Planner<'a> {
    snapshot: &'a Snapshot,
    limits: &'a Limits,
    status: SmallVec<[Status; 32]>,
    passes: Vec<Planned>,
}

enum Attempt {
    Ready(Pass),
    /// These must be stored by earlier passes.
    Requires(Vec<(EntryId, Reason)>),
    /// These should be outputs as well.
    Keeps(Vec<EntryId>),
    /// The tasks do not fit one pass.
    Divide,
}

impl Planner<'_> {
    /// Marks entries as wanted, and gives the tasks that fill their buffers.
    fn tasks(&mut self, entries: impl IntoIterator<Item = (EntryId, Reason)>) -> Vec<Task> {
        let mut tasks: Vec<Task> = Vec::new();
        for (id, reason) in entries {
            let reason = match self.status[id] {
                Status::Stored => continue,
                _ if tasks.iter().any(|task| task.owner() == Some(id)) => continue,
                Status::Wanted(earlier) => earlier,
                Status::Fusable => reason,
            };
            self.status[id] = Status::Wanted(reason);
            let entry = &self.snapshot[id];
            let (place, layout) = (Place::Entry(id), entry.layout());
            let kind = match entry.op {
                Some(Op::Reduce(kernel)) => SinkKind::Reduce(kernel),
                Some(Op::Histogram) => SinkKind::Histogram { bins: entry.dims()[COLS] },
                _ => {
                    self.push_stores(&mut tasks, id, place, layout, reason);
                    continue;
                }
            };
            tasks.push(Task { value: entry.inputs[0], kind, place, layout, reason });
        }
        tasks
    }

    /// Adds the tasks that store an entry: one for each part of it, if it is assembled from parts.
    fn push_stores(&self, tasks: &mut Vec<Task>, id: EntryId, place: Place, mut layout: Layout, reason: Reason) {
        let (entry, kind) = (&self.snapshot[id], SinkKind::Store);
        match entry.op {
            Some(Op::Concat(axis)) if axis != CHANNELS || entry.dims()[CHANNELS] > MAX_PLANES => {
                for &value in &entry.inputs {
                    tasks.push(Task { value, kind, place: place.clone(), layout, reason });
                    layout.offset += self.snapshot[value].dims()[axis] as isize * layout.strides[axis];
                }
            }
            _ => tasks.push(Task { value: id, kind, place, layout, reason }),
        }
    }

    fn can_share_a_pass(&self, a: Dims, b: Dims) -> bool {
        let few = |dims: Dims| (1..=MAX_PLANES).contains(&dims[CHANNELS]);
        self.limits.fuse && (a == b || a[..CHANNELS] == b[..CHANNELS] && few(a) && few(b))
    }

    fn schedule(&mut self, mut tasks: Vec<Task>, outermost: bool) {
        let mut most = usize::MAX;
        loop {
            tasks.retain(|task| task.owner().is_none_or(|owner| self.status[owner] != Status::Stored));
            let Some(first) = tasks.first() else { return };
            let dims = self.snapshot[first.value].dims();
            let mut count = 1;
            for index in 1..tasks.len() {
                if count < most && self.can_share_a_pass(dims, self.snapshot[tasks[index].value].dims()) {
                    tasks[count..=index].rotate_right(1);
                    count += 1;
                }
            }
            match self.attempt(&tasks[..count], outermost && count == tasks.len()) {
                Attempt::Requires(entries) => {
                    let earlier = self.tasks(entries);
                    self.schedule(earlier, false);
                }
                Attempt::Keeps(entries) => {
                    let kept = self.tasks(entries.into_iter().map(|entry| (entry, Reason::NeededAgain)));
                    tasks.splice(count..count, kept);
                }
                Attempt::Divide => most = count / 2,
                Attempt::Ready(pass) => {
                    let rest = tasks.split_off(count);
                    for owner in tasks.iter().filter_map(Task::owner) {
                        if rest.iter().all(|task| task.owner() != Some(owner)) {
                            self.status[owner] = Status::Stored;
                        }
                    }
                    self.passes.push(Planned { pass, tasks: std::mem::replace(&mut tasks, rest) });
                    most = usize::MAX;
                }
            }
        }
    }

    fn attempt(&self, tasks: &[Task], is_last: bool) -> Attempt {
        let order = self.axis_order(tasks);
        let channels = |task: &Task| self.snapshot[task.value].dims()[order[CHANNELS]];
        let few = (1..=MAX_PLANES).contains(&channels(&tasks[0]));
        let alike = tasks.iter().all(|task| channels(task) == channels(&tasks[0]));
        let mut as_planes = few && (!alike || channels(&tasks[0]) == 1);
        let mut flat = loop {
            let mut flat = Flattener::new(self.snapshot, self.limits, &self.status, tasks, order, as_planes);
            match flat.run() {
                Err(Stop::TooManySteps) => return self.split(&flat, tasks).unwrap_or(Attempt::Divide),
                Ok(()) if !flat.required.is_empty() => return Attempt::Requires(flat.required),
                Ok(()) if as_planes || flat.pass.pack_channels(|pass| self.suits_packing(pass)) || !few => break flat,
                Ok(()) | Err(Stop::NeedsPlanes) => as_planes = true,
            }
        };
        if self.limits.fuse && elements(flat.pass.extent) * flat.pass.packed >= self.limits.tables_from_elements {
            tables::collapse(&mut flat.pass, self.snapshot, self.limits.has_f64);
        }
        flat.pass.merge_rows();
        if self.limits.streams_rows {
            flat.pass.stack_items();
        }
        match (self.limits.objection)(&flat.pass) {
            Some(Objection::Halo(step)) => return Attempt::Requires(vec![(flat.pass.steps[step].entry, Reason::Halo)]),
            Some(Objection::TooLarge) => {
                if let Some(attempt) = self.split(&flat, tasks).or((tasks.len() > 1).then_some(Attempt::Divide)) {
                    return attempt;
                }
            }
            None => {}
        }
        if self.limits.fuse && order == [0, 1, 2, 3] && (!is_last || !flat.pass.only_stores()) {
            let kept = self.worth_keeping(&flat, tasks);
            if !kept.is_empty() {
                return Attempt::Keeps(kept);
            }
        }
        Attempt::Ready(flat.pass)
    }

    /// The CPU moves whole pixels quickly where they follow each other, or in transposed blocks.
    fn suits_packing(&self, pass: &Pass) -> bool {
        let channels = pass.extent[CHANNELS];
        let follow = |layout: Layout, size: usize| layout.strides[COLS] == (size * channels) as isize;
        let loads_suit = pass.steps.iter().all(|step| match &step.kind {
            Kind::Load(_) if step.repeats_over_channels() => true,
            Kind::Load(access) if access.layout.strides[ROWS..=COLS] == [0, 0] => true,
            Kind::Load(access) => follow(access.layout, step.dtype.size()) || step.is_transposed_load(channels),
            _ => true,
        });
        let mut stores = pass.sinks.iter().filter(|sink| matches!(sink.kind, SinkKind::Store));
        let stores_suit = stores.all(|sink| follow(sink.target.layout, pass.dtype(sink.planes[0]).size()));
        // As planes, work on bytes and a colour collapses into a table for each channel.
        let has_bytes = pass.steps.iter().any(|step| matches!(step.kind, Kind::Load(_)) && step.dtype.size() == 1);
        let work: usize =
            pass.steps.iter().filter(|step| matches!(step.kind, Kind::Pointwise(_))).map(|step| step.cost()).sum();
        let takes_colour = |step: &&pass::Step| {
            step.inputs.iter().any(|input| matches!(pass.steps[input.step()].kind, Kind::Pattern(_)))
        };
        let wants_tables = pass.steps.iter().filter(takes_colour).any(|step| step.inputs.len() == 2)
            && has_bytes
            && work > LOOKUP_COST;
        self.limits.streams_rows && (channels > MAX_PLANES || loads_suit && stores_suit && !wants_tables)
    }

    /// A view that moves the channels off the last axis, as from HWC to CHW, is best run in its source's order.
    fn axis_order(&self, tasks: &[Task]) -> [usize; 4] {
        let (mut id, mut map) = (tasks[0].value, IndexMap::IDENTITY);
        let dims = self.snapshot[id].dims();
        let mut order = [BATCH, ROWS, COLS, CHANNELS];
        if dims[CHANNELS] <= MAX_PLANES || tasks.iter().any(|task| !matches!(task.kind, SinkKind::Store)) {
            return order;
        }
        let source_elements = |&&input: &&EntryId| match &self.snapshot[input].op {
            Some(Op::View(_)) => elements(self.snapshot[self.snapshot[input].inputs[0]].dims()),
            Some(Op::Constant(_)) => 0,
            _ => elements(self.snapshot[input].dims()),
        };
        while self.status[id] != Status::Stored {
            match &self.snapshot[id].op {
                Some(Op::View(view)) => map = view.through(map),
                Some(Op::Pointwise(call)) if call.kernel.outputs == 1 => {}
                _ => break,
            }
            id = *self.snapshot[id].inputs.iter().max_by_key(source_elements).expect("both kinds have inputs");
        }
        if let Some(axis) = map.0[CHANNELS].driver().filter(|&axis| (1..=MAX_PLANES).contains(&dims[axis])) {
            order[axis..].rotate_left(1);
        }
        order
    }

    /// The fusable entries that a pass computes, inputs first.
    fn computed(&self, flat: &Flattener, tasks: &[Task]) -> Vec<EntryId> {
        let mut entries: Vec<EntryId> = flat.visits.iter().map(|visit| visit.entry).collect();
        entries.retain(|&id| {
            self.status[id] == Status::Fusable
                && !matches!(self.snapshot[id].op, Some(Op::View(_) | Op::Constant(_) | Op::Position(_)))
                && tasks.iter().all(|task| task.value != id || !task.computes_value())
        });
        entries.sort_unstable();
        entries.dedup();
        entries
    }

    /// Stores a node from the middle of a pass that is too large.
    fn split(&self, flat: &Flattener, tasks: &[Task]) -> Option<Attempt> {
        let computed = self.computed(flat, tasks);
        Some(Attempt::Requires(vec![(*computed.get(computed.len() / 2)?, Reason::TooLarge)]))
    }

    /// The values in a pass that something later needs, and that cost more to recompute than to store.
    fn worth_keeping(&self, flat: &Flattener, tasks: &[Task]) -> Vec<EntryId> {
        let count = self.snapshot.entries.len();
        let (mut visited, mut uses_here, mut costs) = (vec![false; count], vec![0; count], vec![0; count]);
        flat.visits.iter().for_each(|visit| visited[visit.entry] = self.status[visit.entry] != Status::Stored);
        let owners = tasks.iter().filter(|task| !task.computes_value()).map(|task| task.value);
        let inputs = (0..count).filter(|&id| visited[id]).flat_map(|id| self.snapshot[id].inputs.iter().copied());
        inputs.chain(owners).for_each(|input| uses_here[input] += 1);
        for step in flat.pass.steps.iter().filter(|step| !matches!(step.kind, Kind::Load(_) | Kind::Apron(_))) {
            costs[step.entry] = step.cost() / step.planes;
        }
        let (computed, dims) = (self.computed(flat, tasks), self.snapshot[tasks[0].value].dims());
        let all_loaded: usize = flat.pass.steps.iter().map(pass::Step::loaded_bytes).sum();
        let size = |id: EntryId| self.snapshot[id].node.dtype.size();
        // The bytes that are loaded for each element of an entry.
        let mut loaded: Vec<usize> =
            (0..count).map(|id| if self.status[id] == Status::Stored { size(id) } else { 0 }).collect();
        let mut kept = Vec::new();
        for id in (0..count).filter(|&id| visited[id]) {
            let entry = &self.snapshot[id];
            costs[id] += entry.inputs.iter().map(|&input| costs[input]).max().unwrap_or(0);
            loaded[id] = entry.inputs.iter().map(|&input| loaded[input]).sum::<usize>().min(all_loaded);
            let spared_bytes = loaded[id].saturating_sub(size(id));
            let keep = computed.contains(&id)
                && costs[id] + STORE_COST_PER_BYTE / 2 * spared_bytes > STORE_COST_PER_BYTE * size(id)
                && (entry.is_held_outside() || uses_here[id] < entry.uses)
                && self.can_share_a_pass(dims, entry.dims())
                && flat.visits.iter().any(|visit| visit.entry == id && flat.lines_up(id, visit.map));
            if keep {
                kept.push(id);
            }
            if keep || self.status[id] != Status::Fusable {
                (costs[id], loaded[id]) = (0, size(id));
            }
        }
        kept
    }
}
