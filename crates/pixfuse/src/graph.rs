//! The lazy graph: what has been asked for.
//!
//! A node is an immutable value. It starts pending, as an operation on other nodes, or stored. Storing a pending node
//! releases its inputs. Pending graphs stay small (see [`MAX_PENDING_NODES`]), so recursion over them is shallow.

use crate::error::{Result, ensure, invalid};
use crate::formula::{Call, FoldCall, ReduceKernel};
use crate::key::Key;
use crate::memory::{Buffer, Stored};
use crate::shape::{Dims, IndexMap, MAX_PLANES, check_size, elements};
use crate::{Border, DType, Device, Error, evaluate};
use foldhash::HashSet;
use lru::LruCache;
use parking_lot::{Mutex, MutexGuard};
use smallvec::{SmallVec, smallvec};
use std::cell::RefCell;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, LazyLock, OnceLock};

/// A node with more pending work than this behind it is evaluated at once, which also bounds a kernel's size.
const MAX_PENDING_NODES: usize = 192;

/// So is one that keeps alive more than this, and more than [`MAX_HELD_COPIES`] times its own size.
const MAX_HELD_BYTES: usize = 128 << 20;
const MAX_HELD_COPIES: usize = 8;

/// Work on a placeholder cannot be evaluated early, so this is all the steps that it may have.
const MAX_UNBOUND_NODES: usize = 2048;

/// Footprints that each thread remembers, and the most positions in one.
const KEPT_FOOTPRINTS: std::num::NonZeroUsize = std::num::NonZeroUsize::new(32).unwrap();
const KEPT_POSITIONS: usize = 1 << 17;

/// The name of the resamplers that add a border.
pub(crate) const PADDING: &str = "pad";

#[derive(Clone)]
pub(crate) enum Op {
    /// An image whose pixels come later, piece by piece.
    #[cfg_attr(not(feature = "distributed"), allow(dead_code))]
    Placeholder,
    Constant(Colour),
    /// The sum of each element's coordinates times these factors, as `i32`.
    Position([isize; 4]),
    View(IndexMap),
    /// The inputs one after another along an axis.
    Concat(usize),
    Pointwise(Call),
    /// Looks the first input up in the second, a row of entries with one channel or as many as the first has.
    /// An index past the end gives the last entry.
    Lookup,
    Filter(FoldCall, Arc<Window>),
    Resample(Option<FoldCall>, Arc<Footprints>),
    /// Reads the first input at the columns and rows that the next two give, as `i32`. Those, and any further inputs,
    /// have one channel. The first has one batch item or as many as they have.
    Sample(Arc<Sampler>),
    /// Over rows and columns.
    Reduce(&'static ReduceKernel),
    /// Counts each value of the input in the column of that number. Other values are skipped.
    Histogram,
}

/// The taps of a filter.
pub(crate) struct Window {
    /// Rows down and columns right of the centre.
    pub taps: Vec<[i32; 2]>,
    /// One for each tap, of the fold's weight type.
    pub weights: Arc<Buffer>,
    /// How far the taps reach, in rows and in columns.
    pub radius: [usize; 2],
    /// Never `Wrap`: a wrapped border is built from index maps. A constant has a value for each channel or input.
    pub border: Border,
}

/// The bits of a pixel's channels. With more channels than these, all have the first value.
pub(crate) type Colour = [u64; MAX_PLANES];

/// The source positions that each output position of a resampler reads, along one axis.
pub(crate) struct Footprints {
    pub name: &'static str,
    /// See [`Footprints::id`].
    pub hash: OnceLock<u64>,
    pub axis: usize,
    pub taps: usize,
    /// The number of output positions, those of all `items` one after another.
    pub extent: usize,
    /// 1 if all batch items have the same footprints.
    pub items: usize,
    /// `i32` source positions, tap by tap. Those of one output lie within `taps` consecutive positions.
    pub positions: Arc<Buffer>,
    /// In the same order. Without weights there is one tap, which is copied.
    pub weights: Option<Arc<Buffer>>,
    /// What a copied tap gives where its position is -1.
    pub fill: Option<Colour>,
}

impl Footprints {
    pub fn new(
        name: &'static str,
        axis: usize,
        taps: usize,
        positions: Vec<i32>,
        weights: Option<Arc<Buffer>>,
    ) -> Self {
        let (extent, positions) = (positions.len() / taps, Buffer::from_vec(positions));
        Footprints { name, hash: OnceLock::new(), axis, taps, extent, items: 1, positions, weights, fill: None }
    }

    /// What `make` gives, unless this thread has lately made footprints for the same `name` and `key`. Each frame of a
    /// video needs the same ones.
    pub fn remembered(name: &str, key: impl Hash, make: impl FnOnce() -> Footprints) -> Arc<Footprints> {
        thread_local!(static KEPT: RefCell<LruCache<Key, Arc<Footprints>>> = RefCell::new(LruCache::new(KEPT_FOOTPRINTS)));
        let mut exact = Key::default();
        (name, key).hash(&mut exact);
        KEPT.with_borrow_mut(|kept| kept.get(&exact).cloned()).unwrap_or_else(|| {
            let made = Arc::new(make());
            if made.taps * made.extent <= KEPT_POSITIONS {
                KEPT.with_borrow_mut(|kept| kept.put(exact, made.clone()));
            }
            made
        })
    }

    /// A hash of the positions and weights, by which each frame of a video finds the work done for the first.
    pub fn id(&self) -> u64 {
        static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
        let weights = self.weights.as_ref().map(|weights| weights.host().as_bytes());
        *self.hash.get_or_init(|| HASHER.hash_one((self.taps, self.positions.host().as_bytes(), weights)))
    }

    pub fn position(&self, tap: usize, output: usize) -> isize {
        self.all_positions()[tap * self.extent + output] as isize
    }

    pub fn all_positions(&self) -> &[i32] {
        bytemuck::cast_slice(self.positions.host().as_bytes())
    }
}

/// A square of pixels read at a computed position, which is that of its top left corner.
pub(crate) struct Sampler {
    pub name: &'static str,
    /// 1, 2 or 4.
    pub side: usize,
    /// Takes one channel of the square, row by row, and the node's further inputs. Without it one pixel is copied.
    pub call: Option<Call>,
    pub border: Border,
}

impl Sampler {
    /// The lane type of the source, for a result of type `dtype`.
    pub fn tap_type(&self, dtype: DType) -> DType {
        self.call.as_ref().and_then(|call| call.kernel.input_types().next()).unwrap_or(dtype)
    }
}

impl Op {
    pub fn name(&self) -> &'static str {
        match self {
            Op::Placeholder => "placeholder",
            Op::Constant(_) => "constant",
            Op::Position(_) => "position",
            Op::View(_) => "view",
            Op::Concat(_) => "concat",
            Op::Pointwise(call) => call.kernel.name,
            Op::Lookup => "lut",
            Op::Filter(call, _) => call.kernel.name,
            Op::Resample(_, footprints) => footprints.name,
            Op::Sample(sampler) => sampler.name,
            Op::Reduce(kernel) => kernel.name,
            Op::Histogram => "histogram",
        }
    }

    /// Whether each result depends only on the pixels around it, or on those that a border repeats.
    pub fn is_local(&self) -> bool {
        match self {
            Op::Resample(call, footprints) => call.is_none() && footprints.name == PADDING,
            _ => !matches!(self, Op::Sample(_) | Op::Reduce(_) | Op::Histogram),
        }
    }
}

pub(crate) type Inputs = SmallVec<[Arc<Node>; 3]>;

#[derive(Clone)]
pub(crate) enum State {
    Stored(Stored),
    Pending(Op, Inputs),
}

pub(crate) struct Node {
    pub dims: Dims,
    pub dtype: DType,
    /// `None` until an image is placed: it then goes wherever the work that uses it runs.
    pub device: Option<Device>,
    /// Whether it may read memory that is only borrowed for the lifetime of the image that it came from.
    pub borrows: bool,
    /// Whether it depends on a placeholder, and so can only be computed in pieces.
    pub is_unbound: bool,
    /// What `explain` should say about how a stored node came to be.
    pub note: Option<&'static str>,
    state: Mutex<State>,
    /// An upper bound on what the node holds, as of when it was made.
    load: Load,
}

#[derive(Clone, Copy)]
struct Load {
    nodes: usize,
    bytes: usize,
}

impl Node {
    pub fn stored(dims: Dims, dtype: DType, device: Option<Device>, stored: Stored, borrows: bool) -> Arc<Node> {
        let load = Load { nodes: 0, bytes: stored.buffer.len() };
        Arc::new(Node {
            dims,
            dtype,
            device,
            borrows,
            is_unbound: false,
            note: None,
            state: Mutex::new(State::Stored(stored)),
            load,
        })
    }

    /// A result that was computed outside the graph.
    pub fn noted(note: &'static str, dims: Dims, dtype: DType, device: Option<Device>, stored: Stored) -> Arc<Node> {
        let mut node = Node::stored(dims, dtype, device, stored, false);
        Arc::get_mut(&mut node).expect("just made").note = Some(note);
        node
    }

    /// Records an operation. Fails if the inputs are on two devices or the result is past the size limits.
    pub fn record(op: Op, inputs: Inputs, dims: Dims, dtype: DType) -> Result<Arc<Node>> {
        let mut device = None;
        for other in inputs.iter().filter_map(|input| input.device) {
            let first = *device.get_or_insert(other);
            if first != other {
                return Err(invalid!("{}: the inputs are on {first} and {other}; move one of them first", op.name()));
            }
        }
        Node::record_on(device, op, inputs, dims, dtype)
    }

    pub fn record_on(device: Option<Device>, op: Op, inputs: Inputs, dims: Dims, dtype: DType) -> Result<Arc<Node>> {
        check_size(dims)?;
        let own_bytes = elements(dims) * dtype.size();
        if own_bytes == 0 {
            // So no pass ever runs over nothing.
            return Ok(Node::stored(dims, dtype, device, Stored::allocate(Device::Cpu, dims, dtype)?, false));
        }
        let largest = inputs.iter().map(|input| input.bytes()).fold(own_bytes, usize::max);
        let too_much = |load: Load| {
            load.nodes > MAX_PENDING_NODES || load.bytes > MAX_HELD_BYTES.max(largest.saturating_mul(MAX_HELD_COPIES))
        };
        let mut load = inputs.iter().fold(Load { nodes: 1, bytes: 0 }, |sum, input| Load {
            nodes: sum.nodes + input.load.nodes,
            // An input that is pending now may be stored by the time the next node is recorded.
            bytes: sum.bytes.saturating_add(input.load.bytes.max(input.bytes())),
        });
        if too_much(load) {
            // The bound counts a shared node once for each path to it.
            load = exact_load(&inputs);
        }
        let is_unbound = matches!(op, Op::Placeholder) || inputs.iter().any(|input| input.is_unbound);
        if is_unbound && !op.is_local() {
            return Err(Error::not_local(op.name()));
        }
        if is_unbound {
            ensure!(
                load.nodes <= MAX_UNBOUND_NODES,
                "work that is done chunk by chunk has at most {MAX_UNBOUND_NODES} steps"
            );
        } else if too_much(load) {
            let pending = inputs.iter().filter_map(Node::worth_storing).collect::<Inputs>();
            evaluate::store(evaluate::device_for(device), &pending)?;
            load = exact_load(&inputs);
        }
        let borrows = inputs.iter().any(|input| input.borrows);
        Ok(Arc::new(Node {
            dims,
            dtype,
            device,
            borrows,
            is_unbound,
            note: None,
            state: Mutex::new(State::Pending(op, inputs)),
            load,
        }))
    }

    /// A view of this node.
    pub fn view(self: &Arc<Node>, map: IndexMap, dims: Dims) -> Result<Arc<Node>> {
        if map == IndexMap::IDENTITY && dims == self.dims {
            return Ok(self.clone());
        }
        Node::record(Op::View(map), smallvec![self.clone()], dims, self.dtype)
    }

    /// A pending node with the same value, placed on `device`. Storing it makes a dense copy.
    pub fn alias_on(self: &Arc<Node>, device: Option<Device>) -> Result<Arc<Node>> {
        Node::record_on(device, Op::View(IndexMap::IDENTITY), smallvec![self.clone()], self.dims, self.dtype)
    }

    /// The node that this one is a view of, or itself, and the map to it.
    pub fn base(self: &Arc<Node>) -> (Arc<Node>, IndexMap) {
        let (mut node, mut map) = (self.clone(), IndexMap::IDENTITY);
        loop {
            let source = match &*node.state() {
                State::Pending(Op::View(view), inputs) => Some((inputs[0].clone(), view.through(map))),
                _ => None,
            };
            match source {
                Some(source) => (node, map) = source,
                None => return (node, map),
            }
        }
    }

    /// The pending node that does the work behind this one, looking through views.
    fn worth_storing(self: &Arc<Node>) -> Option<Arc<Node>> {
        match self.state().clone() {
            State::Stored(_) | State::Pending(Op::Constant(_) | Op::Position(_), _) => None,
            State::Pending(Op::View(_), inputs) if !matches!(*inputs[0].state(), State::Pending(Op::View(_), _)) => {
                inputs[0].worth_storing()
            }
            State::Pending(..) => Some(self.clone()),
        }
    }

    pub fn bytes(&self) -> usize {
        elements(self.dims) * self.dtype.size()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn as_stored(&self) -> Option<Stored> {
        match &*self.state() {
            State::Stored(stored) => Some(stored.clone()),
            State::Pending(..) => None,
        }
    }

    /// Records where the node's value now lies.
    pub fn set_stored(&self, stored: Stored) {
        let before = std::mem::replace(&mut *self.state(), State::Stored(stored));
        // Dropped with the lock released: it may free a foreign owner.
        drop(before);
    }
}

fn exact_load(inputs: &[Arc<Node>]) -> Load {
    let mut load = Load { nodes: 1, bytes: 0 };
    let mut seen = HashSet::default();
    let mut stack = inputs.to_vec();
    while let Some(node) = stack.pop() {
        if seen.insert(Arc::as_ptr(&node)) {
            match &*node.state() {
                State::Stored(stored) => load.bytes += stored.buffer.len(),
                State::Pending(_, inputs) => {
                    load.nodes += 1;
                    stack.extend(inputs.iter().cloned());
                }
            }
        }
    }
    load
}
