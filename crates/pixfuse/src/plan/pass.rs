//! A pass: one fused trip over memory, in the form that both back ends run.
//!
//! Views are gone by now, folded into the strides of loads and stores. Channels are gone too. Up to four of them
//! become separate *planes*; otherwise they are one more axis of the pass, or ride along inside each pixel.

use super::snapshot::{EntryId, Snapshot};
use crate::formula::{Call, FoldCall, ReduceKernel};
use crate::graph::{Colour, Footprints, Sampler, Window};
use crate::memory::Buffer;
use crate::shape::{Axis, BATCH, CHANNELS, COLS, Dims, Layout, MAX_PLANES, ROWS};
use crate::{Border, DType};
use smallvec::SmallVec;
use std::ops::Range;
use std::sync::Arc;

/// One single-channel value of a pass: an output of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Plane {
    pub step: u32,
    pub index: u32,
}

impl Plane {
    pub fn step(self) -> usize {
        self.step as usize
    }
}

pub(crate) type Planes = SmallVec<[Plane; 4]>;

#[derive(Clone)]
pub(crate) enum Place {
    Entry(EntryId),
    Buffer(Arc<Buffer>),
}

impl Place {
    /// The buffer, if it exists yet.
    pub fn buffer<'a>(&'a self, snapshot: &'a Snapshot) -> Option<&'a Arc<Buffer>> {
        match self {
            Place::Entry(id) => snapshot[*id].stored.as_ref().map(|stored| &stored.buffer),
            Place::Buffer(buffer) => Some(buffer),
        }
    }
}

/// Memory addressed by the coordinates of a pass.
#[derive(Clone)]
pub(crate) struct Access {
    pub place: Place,
    pub layout: Layout,
    /// Bytes from one plane to the next.
    pub plane_stride: isize,
}

/// The rows and columns, in the coordinates of the pass, that an image covers.
pub(crate) type Bounds = [Range<isize>; 2];

/// A region of a pass in which all steps cover the same pixels. A resampler, or a filter under a crop, opens one.
pub(crate) struct Frame {
    /// `None` where the rows or columns of the frame's image do not follow those of the pass one to one.
    pub bounds: Option<Bounds>,
}

/// A plane held where a window can read around it: rows on the CPU, a local tile on a GPU.
#[derive(Clone)]
pub(crate) struct Apron {
    /// How far readers reach, in rows and columns of the pass.
    pub radius: [usize; 2],
    /// `None` under a resampler, which stays inside the image.
    pub border: Option<Border>,
    /// A constant border, for each element of a packed pixel.
    pub fill: Option<Colour>,
}

/// How a filter's own axes lie in the pass.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Orientation {
    pub transposed: bool,
    pub signs: [i32; 2],
}

impl Orientation {
    /// Rows and columns of the pass for an offset in the filter's rows and columns.
    pub fn offset(self, [down, right]: [i32; 2]) -> [i32; 2] {
        self.order([down * self.signs[0], right * self.signs[1]])
    }

    pub fn order<T>(self, [rows, cols]: [T; 2]) -> [T; 2] {
        if self.transposed { [cols, rows] } else { [rows, cols] }
    }
}

#[derive(Clone)]
pub(crate) enum Kind {
    Load(Access),
    Constant(u64),
    /// A constant for each element of a packed pixel. Never on a GPU.
    Pattern(Colour),
    /// The "address" in this layout, as an `i32`.
    Position(Layout),
    Pointwise(Call),
    /// Entry `i` of the table lies `i` column strides from its offset.
    Lookup {
        table: Access,
        entries: usize,
    },
    Apron(Apron),
    /// Its inputs are aprons.
    Filter {
        call: FoldCall,
        window: Arc<Window>,
        orientation: Orientation,
    },
    /// Its input is an apron. `output` gives the position in the footprints from the coordinates of the pass, and each
    /// batch item of the pass moves that on by `item_step`.
    Resample {
        call: Option<FoldCall>,
        footprints: Arc<Footprints>,
        output: Axis,
        item_step: i32,
    },
    /// The rows and columns of `source` are its own, and there are `extent` of them. `fill` is for each plane.
    Sample {
        sampler: Arc<Sampler>,
        source: Access,
        extent: [usize; 2],
        fill: Colour,
    },
}

pub(crate) struct Step {
    pub kind: Kind,
    pub inputs: Planes,
    /// The lane type of every plane that it gives.
    pub dtype: DType,
    pub planes: usize,
    pub frame: usize,
    /// The node that it came from.
    pub entry: EntryId,
}

#[derive(Clone, Copy)]
pub(crate) enum SinkKind {
    Store,
    /// The target's row and column strides are unused.
    Reduce(&'static ReduceKernel),
    /// The target's column stride is that of its bins.
    Histogram {
        bins: usize,
    },
}

pub(crate) struct Sink {
    pub kind: SinkKind,
    pub planes: Planes,
    pub target: Access,
}

pub(crate) struct Pass {
    /// Batch and channels are outer loops; rows and columns are tiled.
    pub extent: Dims,
    /// Consecutive elements of each plane that make a pixel and are treated alike. Always 1 on a GPU.
    pub packed: usize,
    /// Inputs come first. Every step is needed by some sink.
    pub steps: Vec<Step>,
    pub sinks: Vec<Sink>,
    pub frames: SmallVec<[Frame; 2]>,
    /// Whether each row is a batch item, with reductions of its own. Never on a GPU.
    pub rows_are_items: bool,
}

impl Pass {
    pub fn dtype(&self, plane: Plane) -> DType {
        self.steps[plane.step()].dtype
    }

    pub fn has_windows(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.kind, Kind::Apron(_)))
    }

    pub fn has_patterns(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.kind, Kind::Pattern(_)))
    }

    pub fn has_samplers(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.kind, Kind::Sample { .. }))
    }

    /// Whether a sink needs blocks that are the same whatever was fused into the pass.
    pub fn order_matters(&self) -> bool {
        self.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Reduce(kernel) if kernel.order_matters))
    }

    pub fn only_stores(&self) -> bool {
        self.sinks.iter().all(|sink| matches!(sink.kind, SinkKind::Store))
    }

    /// For each element of the pass.
    pub fn stored_bytes(&self) -> usize {
        let stores = self.sinks.iter().filter(|sink| matches!(sink.kind, SinkKind::Store));
        stores.map(|sink| sink.planes.len() * self.dtype(sink.planes[0]).size()).sum()
    }

    /// For each step, how many rows and columns around a tile of its frame are needed.
    pub fn halos(&self) -> Vec<[usize; 2]> {
        let mut halos = vec![[0; 2]; self.steps.len()];
        for (index, step) in self.steps.iter().enumerate().rev() {
            if let Kind::Apron(apron) = &step.kind {
                halos[index] = [0, 1].map(|axis| halos[index][axis] + apron.radius[axis]);
            }
            let mut halo = halos[index];
            if let Kind::Resample { output, .. } = &step.kind {
                halo[output.from as usize - ROWS] = 0;
            }
            for input in &step.inputs {
                halos[input.step()] = [0, 1].map(|axis| halos[input.step()][axis].max(halo[axis]));
            }
        }
        halos
    }

    /// Every layout that the coordinates of the pass run through, with the size of its elements.
    fn layouts(&mut self) -> impl Iterator<Item = (&mut Layout, isize)> {
        let sizes: SmallVec<[usize; 4]> = self.sinks.iter().map(|sink| self.dtype(sink.planes[0]).size()).collect();
        let loads = self.steps.iter_mut().filter_map(|step| match &mut step.kind {
            Kind::Load(access) => Some((&mut access.layout, step.dtype.size() as isize)),
            Kind::Position(layout) => Some((layout, 0)),
            _ => None,
        });
        let stores = self.sinks.iter_mut().zip(sizes).filter(|(sink, _)| matches!(sink.kind, SinkKind::Store));
        loads.chain(stores.map(|(sink, size)| (&mut sink.target.layout, size as isize)))
    }

    /// Folds axis `outer` into the columns if memory runs on without a gap there.
    fn merge_into_columns(&mut self, outer: usize) -> bool {
        let (columns, count) = (self.extent[COLS] as isize, self.extent[outer]);
        if count == 1 {
            return true;
        }
        // Packed pixels were only allowed for how they follow each other.
        if columns == 1 && self.packed == 1 {
            self.layouts().for_each(|(layout, _)| layout.strides[COLS] = layout.strides[outer]);
        } else if !self.layouts().all(|(layout, _)| layout.strides[outer] == layout.strides[COLS] * columns) {
            return false;
        }
        self.extent[COLS] *= count;
        self.extent[outer] = 1;
        true
    }

    /// Moves the channel axis inside the pixels, if every load and store has its channels side by side.
    /// Unless `keep_pixels` allows otherwise, that succeeds only where pixels then dissolve into plain elements.
    pub fn pack_channels(&mut self, keep_pixels: impl FnOnce(&Pass) -> bool) -> bool {
        let channels = self.extent[CHANNELS];
        let counts = self.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Histogram { .. }));
        let is_number = |layout: &Layout| layout.strides[ROWS..] == [0; 3];
        let is_repeated = |step: &Step| {
            step.repeats_over_channels() && !step.source().is_some_and(|access| is_number(&access.layout))
        };
        let repeats = self.steps.iter().any(is_repeated);
        let is_adjacent = |(layout, size): (&mut Layout, isize)| {
            let is_mask = layout.strides[COLS..] == [size, 0] && channels <= MAX_PLANES;
            size != 0 && (layout.strides[CHANNELS] == size || is_mask || is_number(layout))
        };
        if counts
            || !self.layouts().all(is_adjacent)
            || self.has_samplers()
            || channels > MAX_PLANES && !self.only_stores()
        {
            return false;
        }
        // Work on a repeated image alone would be done once for each channel.
        let is_wasted = |step: &Step| {
            let inputs = || step.inputs.iter().map(|input| &self.steps[input.step()]);
            inputs().any(is_repeated)
                && inputs().all(|input| input.repeats_over_channels() || matches!(input.kind, Kind::Constant(_)))
        };
        if repeats && self.steps.iter().any(|step| is_wasted(step) || is_repeated(step) && step.planes > 1) {
            return false;
        }
        let single_column = self.extent[COLS] == 1;
        let follows = |(layout, size): (&mut Layout, isize)| {
            single_column || layout.strides[COLS] == size * channels as isize || is_number(layout)
        };
        if !repeats && !self.has_patterns() && self.layouts().all(follows) && !self.has_windows() && self.only_stores()
        {
            self.layouts().for_each(|(layout, _)| layout.strides[COLS] = layout.strides[CHANNELS]);
            self.extent[COLS] *= channels;
        } else if keep_pixels(self) {
            self.packed = channels;
        } else {
            return false;
        }
        self.extent[CHANNELS] = 1;
        true
    }

    /// Makes rows as long as memory allows.
    pub fn merge_rows(&mut self) {
        let merged = !self.has_windows() && !self.order_matters() && self.merge_into_columns(ROWS);
        if merged {
            // One row is left. With its old stride, a load could be taken for a transposed one of the old size.
            self.layouts().for_each(|(layout, _)| layout.strides[ROWS] = 0);
        }
        if merged && self.only_stores() && !self.has_samplers() {
            self.merge_into_columns(BATCH);
        }
    }

    /// Turns a batch of single rows that are reduced into one image, which spares the CPU a job for each.
    pub fn stack_items(&mut self) {
        let reduces = self.sinks.iter().all(|sink| matches!(sink.kind, SinkKind::Reduce(_)));
        // Packed pixels only take a number that is the same throughout a job.
        let has_numbers = self.packed > 1 && self.layouts().any(|(layout, _)| layout.strides[COLS] == 0);
        if reduces && self.extent[ROWS] == 1 && !has_numbers && !self.has_windows() && !self.has_samplers() {
            self.layouts().for_each(|(layout, _)| layout.strides.swap(BATCH, ROWS));
            self.sinks.iter_mut().for_each(|sink| sink.target.layout.strides.swap(BATCH, ROWS));
            self.extent.swap(BATCH, ROWS);
            self.frames[0].bounds = Some([0..self.extent[ROWS] as isize, 0..self.extent[COLS] as isize]);
            self.rows_are_items = true;
        }
    }

    /// Drops the steps that no sink needs.
    pub fn prune(&mut self) {
        let mut needed = vec![false; self.steps.len()];
        self.sinks.iter().flat_map(|sink| &sink.planes).for_each(|plane| needed[plane.step()] = true);
        for (index, step) in self.steps.iter().enumerate().rev() {
            if needed[index] {
                step.inputs.iter().for_each(|input| needed[input.step()] = true);
            }
        }
        let new_index: Vec<u32> =
            needed.iter().scan(0, |kept, &keep| Some(std::mem::replace(kept, *kept + u32::from(keep)))).collect();
        let mut keep = needed.into_iter();
        self.steps.retain(|_| keep.next() == Some(true));
        let inputs = self.steps.iter_mut().flat_map(|step| &mut step.inputs);
        for plane in inputs.chain(self.sinks.iter_mut().flat_map(|sink| &mut sink.planes)) {
            plane.step = new_index[plane.step()];
        }
    }
}

impl Step {
    /// Roughly the vector instructions for 16 pixels.
    pub fn cost(&self) -> usize {
        match &self.kind {
            Kind::Constant(_) | Kind::Pattern(_) => 0,
            Kind::Load(_) | Kind::Position(_) | Kind::Apron(_) => self.planes,
            Kind::Pointwise(call) => call.kernel.cost as usize,
            Kind::Lookup { .. } => super::LOOKUP_COST,
            Kind::Filter { call, window, .. } => call.kernel.cost as usize * window.taps.len(),
            Kind::Resample { call, footprints, .. } => {
                footprints.taps * (2 + call.as_ref().map_or(0, |call| call.kernel.cost as usize))
            }
            Kind::Sample { sampler, .. } => {
                let blend = sampler.call.as_ref().map_or(0, |call| call.kernel.cost as usize);
                sampler.side * super::GATHER_COST + self.planes * blend
            }
        }
    }

    /// The stored image or table that it reads.
    pub fn source(&self) -> Option<&Access> {
        match &self.kind {
            Kind::Load(source) | Kind::Lookup { table: source, .. } | Kind::Sample { source, .. } => Some(source),
            _ => None,
        }
    }

    /// The bytes that it loads for each element of its frame, if it is a load.
    pub fn loaded_bytes(&self) -> usize {
        if matches!(self.kind, Kind::Load(_)) { self.planes * self.dtype.size() } else { 0 }
    }

    /// Whether this load gives one element for all the channels of the pass.
    pub fn repeats_over_channels(&self) -> bool {
        matches!(&self.kind, Kind::Load(access) if access.layout.strides[CHANNELS] == 0)
    }

    /// Whether this load runs down the columns of its source.
    pub fn is_transposed_load(&self, packed: usize) -> bool {
        let Kind::Load(access) = &self.kind else { return false };
        let pixel = packed * self.planes * self.dtype.size();
        access.layout.strides[ROWS].unsigned_abs() == pixel
            && access.layout.strides[COLS].unsigned_abs() > pixel
            && (self.planes == 1 || access.plane_stride == self.dtype.size() as isize)
    }
}
