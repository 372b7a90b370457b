//! A recipe as bytes. Kernels are compiled in, so each travels as its place in the program, and only the same build of
//! the library can read it back.
#![allow(unsafe_code)]

use super::{End, Recipe, Step};
use crate::error::{Result, invalid};
use crate::formula::{Call, FoldCall, Params};
use crate::graph::{Colour, Footprints, Node, Op, PADDING, Window};
use crate::memory::{Buffer, HostMemory, Stored};
use crate::ops::build::Value;
use crate::shape::{Axis, Dims, IndexMap, Layout};
use crate::{Border, DType, evaluate};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Kernels lie at the same distance from this in every process.
static ANCHOR: u8 = 0;

#[derive(Serialize, Deserialize)]
struct Kernel {
    place: isize,
    params: Vec<(DType, u64)>,
}

impl Kernel {
    fn of<K>(kernel: &'static K, params: &Params) -> Kernel {
        let place = std::ptr::from_ref(kernel).expose_provenance().wrapping_sub((&raw const ANCHOR).addr()) as isize;
        Kernel { place, params: params.dtypes.iter().copied().zip(params.words.iter().copied()).collect() }
    }

    /// # Safety
    /// It was made from a `K`, by this build.
    unsafe fn open<K>(self) -> (&'static K, Params) {
        let kernel = std::ptr::with_exposed_provenance((&raw const ANCHOR).addr().wrapping_add_signed(self.place));
        let (dtypes, words) = self.params.into_iter().unzip();
        // SAFETY: passed on from the caller.
        (unsafe { &*kernel }, Params { words, dtypes })
    }
}

#[derive(Serialize, Deserialize)]
enum Work {
    Stored(Vec<u8>),
    Placeholder(Option<String>),
    Constant(Colour),
    Position([isize; 4]),
    View([(i32, i32, u8); 4]),
    Concat(usize),
    Pointwise(Kernel),
    Lookup,
    Filter { kernel: Kernel, taps: Vec<[i32; 2]>, weights: Vec<u8>, radius: [usize; 2], border: Border },
    Padding { axis: usize, positions: Vec<i32>, fill: Option<Colour> },
}

type Message = (Vec<(Work, Dims, DType, Vec<usize>)>, Vec<End>, Vec<End>);

/// Aligned for any element.
fn buffer(bytes: &[u8]) -> Result<Arc<Buffer>> {
    let memory = HostMemory::allocate(bytes.len())?;
    // SAFETY: just allocated with that size.
    unsafe { memory.start().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    Ok(Arc::new(Buffer::Host(memory)))
}

fn pack(node: &Value, op: Option<&Op>) -> Result<Work> {
    Ok(match op {
        Some(Op::Placeholder) => Work::Placeholder(node.device.map(|device| device.to_string())),
        Some(Op::Constant(colour)) => Work::Constant(*colour),
        Some(Op::Position(factors)) => Work::Position(*factors),
        Some(Op::View(map)) => Work::View(map.0.map(|axis| (axis.start, axis.step, axis.from))),
        Some(Op::Concat(axis)) => Work::Concat(*axis),
        Some(Op::Pointwise(call)) => Work::Pointwise(Kernel::of(call.kernel, &call.params)),
        Some(Op::Lookup) => Work::Lookup,
        Some(Op::Filter(call, window)) => Work::Filter {
            kernel: Kernel::of(call.kernel, &call.params),
            taps: window.taps.clone(),
            weights: window.weights.host().as_bytes().to_vec(),
            radius: window.radius,
            border: window.border,
        },
        Some(Op::Resample(_, own)) => {
            Work::Padding { axis: own.axis, positions: own.all_positions().to_vec(), fill: own.fill }
        }
        _ => {
            let copy = Stored::allocate(crate::Device::Cpu, node.dims, node.dtype)?;
            evaluate::write(evaluate::device_for(node.device), &[(node.clone(), copy.clone())])?;
            Work::Stored(copy.buffer.host().as_bytes().to_vec())
        }
    })
}

/// # Safety
/// As for [`Recipe::from_bytes`].
unsafe fn unpack(work: Work, dims: Dims, dtype: DType, inputs: Vec<usize>) -> Result<Step> {
    let mut device = None;
    let op = match work {
        Work::Stored(bytes) => {
            let stored = Stored { buffer: buffer(&bytes)?, layout: Layout::dense(dims, dtype.size()) };
            return Ok((Node::stored(dims, dtype, None, stored, false), None, inputs));
        }
        Work::Placeholder(name) => {
            device = name.map(|name| name.parse()).transpose()?;
            Op::Placeholder
        }
        Work::Constant(colour) => Op::Constant(colour),
        Work::Position(factors) => Op::Position(factors),
        Work::View(axes) => Op::View(IndexMap(axes.map(|(start, step, from)| Axis { start, step, from }))),
        Work::Concat(axis) => Op::Concat(axis),
        Work::Lookup => Op::Lookup,
        Work::Pointwise(kernel) => {
            // SAFETY: passed on from the caller.
            let (kernel, params) = unsafe { kernel.open() };
            Op::Pointwise(Call { kernel, params })
        }
        Work::Filter { kernel, taps, weights, radius, border } => {
            // SAFETY: as above.
            let (kernel, params) = unsafe { kernel.open() };
            Op::Filter(
                FoldCall { kernel, params },
                Arc::new(Window { taps, weights: buffer(&weights)?, radius, border }),
            )
        }
        Work::Padding { axis, positions, fill } => {
            Op::Resample(None, Arc::new(Footprints { fill, ..Footprints::new(PADDING, axis, 1, positions, None) }))
        }
    };
    // Of a node with inputs, only the size and the type are ever used.
    let own = if inputs.is_empty() { op.clone() } else { Op::Placeholder };
    Ok((Node::record_on(device, own, Default::default(), dims, dtype)?, Some(op), inputs))
}

impl Recipe {
    /// The recipe, with the tables and small images that it uses. The bytes are for sending, not for keeping.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let step = |(node, op, inputs): &Step| Ok((pack(node, op.as_ref())?, node.dims, node.dtype, inputs.clone()));
        let message: Message =
            (self.steps.iter().map(step).collect::<Result<_>>()?, self.inputs.clone(), self.outputs.clone());
        Ok(postcard::to_stdvec(&message).expect("every part of it can be written"))
    }

    /// # Safety
    /// The bytes come from [`to_bytes`](Recipe::to_bytes), in a process that runs the very same binary.
    pub unsafe fn from_bytes(bytes: &[u8]) -> Result<Recipe> {
        let (steps, inputs, outputs): Message =
            postcard::from_bytes(bytes).map_err(|error| invalid!("not a recipe: {error}"))?;
        // SAFETY: passed on from the caller.
        let steps = steps.into_iter().map(|(work, dims, dtype, inputs)| unsafe { unpack(work, dims, dtype, inputs) });
        Ok(Recipe { steps: steps.collect::<Result<_>>()?, inputs, outputs })
    }
}
