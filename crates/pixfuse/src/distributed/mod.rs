//! Work that is recorded once for whole images and computed piece by piece, in this process or in others.
//!
//! ```
//! use pixfuse::distributed::{Recipe, placeholder};
//! use pixfuse::{DType, GaussianBlur, Image};
//!
//! let whole = placeholder(&[1, 1000], DType::U8, None)?;
//! let recipe = Recipe::of(&[&whole], &[&whole.gaussian_blur(GaussianBlur::with_size(3))?])?;
//!
//! let wanted = [(0, vec![0..1, 500..502])];
//! assert_eq!(recipe.needs(&wanted)?, [(0, vec![0..1, 499..503])]);
//! let piece = Image::from_slice(&[0u8, 100, 0, 0], (1, 4))?;
//! assert_eq!(recipe.apply(&wanted, &[piece])?[0].to_vec::<u8>()?, [50, 25]);
//! # Ok::<(), pixfuse::Error>(())
//! ```

mod restrict;
mod wire;

use crate::error::{Result, ensure, unsupported};
use crate::graph::{Inputs, Node, Op, State};
use crate::image::shown_axes;
use crate::ops::build::{self, Value};
use crate::{DType, Device, Image, evaluate};
use foldhash::HashMap;
use restrict::{Block, crop, extents, restrict};
use std::ops::Range;
use std::sync::Arc;

/// The number of an input or an output, and a range on each of its axes.
pub type Piece = (usize, Vec<Range<usize>>);

/// An image that stands for pixels which come later. Only pointwise steps, views and local filters can be applied to it.
pub fn placeholder(extents: &[usize], dtype: DType, device: Option<Device>) -> Result<Image<'static>> {
    ensure!(extents.len() <= 4, "an image has at most 4 axes, not {}", extents.len());
    let mut dims = [1; 4];
    shown_axes(extents.len()).iter().zip(extents).for_each(|(&axis, &extent)| dims[axis] = extent);
    ensure!(!dims.contains(&0), "an image that is computed chunk by chunk cannot be empty");
    Ok(Image::of(Node::record_on(device, Op::Placeholder, Inputs::new(), dims, dtype)?, extents.len() as u8))
}

/// A node of a recipe, and the rank of the image that it is.
type End = (usize, usize);

/// A node's operation and the places of its inputs. A stored node has neither.
type Step = (Value, Option<Op>, Vec<usize>);

/// How some outputs follow from some [`placeholder`]s.
pub struct Recipe {
    /// Inputs come first.
    steps: Vec<Step>,
    inputs: Vec<End>,
    outputs: Vec<End>,
}

impl Recipe {
    /// Fails if an input was written to, or if an output depends on another placeholder.
    pub fn of(inputs: &[&Image<'static>], outputs: &[&Image<'static>]) -> Result<Recipe> {
        let (mut steps, mut places) = (Vec::new(), HashMap::default());
        let mut ends = |images: &[&Image]| -> Result<Vec<End>> {
            images.iter().map(|image| Ok((add(&mut steps, &mut places, image.value()?)?, image.rank()))).collect()
        };
        let (inputs, outputs) = (ends(inputs)?, ends(outputs)?);
        let is_placeholder = |place: usize| matches!(steps[place].1, Some(Op::Placeholder));
        if !inputs.iter().all(|&(place, _)| is_placeholder(place)) {
            return Err(unsupported!("writing into an argument cannot be done chunk by chunk; write into a copy"));
        }
        let is_known = |place: usize| !is_placeholder(place) || inputs.iter().any(|input| input.0 == place);
        ensure!((0..steps.len()).all(is_known), "a result depends on an image from an earlier chunked call");
        Ok(Recipe { steps, inputs, outputs })
    }

    fn block(&self, (output, ranges): &Piece) -> Result<(usize, Block)> {
        ensure!(*output < self.outputs.len(), "there is no output {output}");
        let ((place, rank), mut block) = (self.outputs[*output], [0; 4].map(|_| 0..1));
        shown_axes(rank).iter().zip(ranges).for_each(|(&axis, range)| block[axis] = range.clone());
        let is_inside =
            block.iter().zip(self.steps[place].0.dims).all(|(range, extent)| !range.is_empty() && range.end <= extent);
        ensure!(is_inside && ranges.len() == rank, "{ranges:?} is empty or leaves output {output}");
        Ok((place, block))
    }

    /// The blocks of each node that go into these pieces. Those that touch are joined.
    fn demands(&self, wanted: &[Piece]) -> Result<Vec<Vec<Block>>> {
        let mut demands = vec![Vec::new(); self.steps.len()];
        for piece in wanted {
            let (place, block) = self.block(piece)?;
            restrict::join(&mut demands[place], block);
        }
        for (place, (node, op, inputs)) in self.steps.iter().enumerate().rev() {
            let sources: Vec<&Value> = inputs.iter().map(|&input| &self.steps[input].0).collect();
            for block in demands[place].clone() {
                restrict(node, op.as_ref(), &sources, &block, &mut |input, block| {
                    restrict::join(&mut demands[inputs[input]], block.clone());
                    build::constant(extents(block), sources[input].dtype, 0.0.into())
                })?;
            }
        }
        Ok(demands)
    }

    /// The pieces of the inputs that these pieces of the outputs are made from.
    pub fn needs(&self, wanted: &[Piece]) -> Result<Vec<Piece>> {
        let (demands, mut pieces) = (self.demands(wanted)?, Vec::new());
        for (input, &(place, rank)) in self.inputs.iter().enumerate() {
            let shown = |block: &Block| (input, shown_axes(rank).iter().map(|&axis| block[axis].clone()).collect());
            pieces.extend(demands[place].iter().map(shown));
        }
        Ok(pieces)
    }

    /// These pieces of the outputs, as lazy images, from the pieces that [`needs`](Recipe::needs) lists for them.
    pub fn apply<'a>(&self, wanted: &[Piece], given: &[Image<'a>]) -> Result<Vec<Image<'a>>> {
        let (demands, mut given) = (self.demands(wanted)?, given.iter());
        let mut made: Vec<Vec<Value>> = Vec::with_capacity(self.steps.len());
        let find = |made: &[Vec<Value>], place: usize, block: &Block| {
            let holds =
                |(all, _): &(&Block, &Value)| all.iter().zip(block).all(|(a, b)| a.start <= b.start && b.end <= a.end);
            let (all, value) = demands[place].iter().zip(&made[place]).find(holds).expect("it was demanded");
            crop(value, all, block)
        };
        for ((node, op, inputs), blocks) in self.steps.iter().zip(&demands) {
            let sources: Vec<&Value> = inputs.iter().map(|&input| &self.steps[input].0).collect();
            let mut make = |block: &Block| {
                if !matches!(op, Some(Op::Placeholder)) {
                    return restrict(node, op.as_ref(), &sources, block, &mut |input, block| {
                        find(&made, inputs[input], block)
                    });
                }
                let fits = |piece: &&Image| (piece.shape().dims(), piece.dtype()) == (extents(block), node.dtype);
                let piece = given.next().filter(fits).ok_or_else(|| {
                    crate::error::invalid!(
                        "a {} piece of {block:?} is missing; do the chunks match their array?",
                        node.dtype
                    )
                })?;
                node.device.map_or(Ok(piece.clone()), |device| piece.to_device(device))?.value()
            };
            let values = blocks.iter().map(&mut make).collect::<Result<_>>()?;
            made.push(values);
        }
        let result = |piece: &Piece| {
            let (place, block) = self.block(piece)?;
            Ok(Image::of(find(&made, place, &block)?, piece.1.len() as u8))
        };
        wanted.iter().map(result).collect()
    }
}

/// Lists a node after all that it depends on, and gives its place. What is not local depends on no placeholder.
fn add(steps: &mut Vec<Step>, places: &mut HashMap<*const Node, usize>, root: Value) -> Result<usize> {
    let mut stack = vec![root.clone()];
    while let Some(node) = stack.last().cloned() {
        let state = node.state().clone();
        let (op, inputs) = match state {
            State::Pending(op, inputs) if op.is_local() => (Some(op), inputs),
            _ => (None, Inputs::new()),
        };
        if let Some(input) = inputs.iter().find(|input| !places.contains_key(&Arc::as_ptr(input))) {
            stack.push(input.clone());
            continue;
        }
        if op.is_none() {
            evaluate::store(evaluate::device_for(node.device), std::slice::from_ref(&node))?;
        }
        let inputs = inputs.iter().map(|input| places[&Arc::as_ptr(input)]).collect();
        places.entry(Arc::as_ptr(&node)).or_insert_with(|| {
            steps.push((node, op, inputs));
            steps.len() - 1
        });
        stack.pop();
    }
    Ok(places[&Arc::as_ptr(&root)])
}
