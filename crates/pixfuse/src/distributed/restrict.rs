//! Rebuilds one operation for a block of its result, from blocks of its inputs.

use crate::error::Result;
use crate::graph::{Footprints, Inputs, Node, Op};
use crate::ops::build::{self, Value};
use crate::shape::{Axis, CHANNELS, COLS, Dims, IndexMap, MAX_PLANES, ROWS};
use std::ops::Range;
use std::sync::Arc;

/// A range on each axis.
pub(super) type Block = [Range<usize>; 4];

/// Gives a block of the input with that number.
type Fetch<'f> = &'f mut dyn FnMut(usize, &Block) -> Result<Value>;

pub(super) fn extents(block: &Block) -> Dims {
    block.each_ref().map(Range::len)
}

fn whole(dims: Dims) -> Block {
    dims.map(|extent| 0..extent)
}

fn with_range(block: &Block, axis: usize, range: Range<usize>) -> Block {
    let mut block = block.clone();
    block[axis] = range;
    block
}

/// A block of a value that covers `all`.
pub(super) fn crop(value: &Value, all: &Block, block: &Block) -> Result<Value> {
    let axis = |axis: usize| Axis { start: (block[axis].start - all[axis].start) as i32, ..Axis::along(axis) };
    value.view(IndexMap([0, 1, 2, 3].map(axis)), extents(block))
}

/// Adds a block to a list, in one with those that it touches.
pub(super) fn join(blocks: &mut Vec<Block>, mut block: Block) {
    let touch = |a: &Block, b: &Block| a.iter().zip(b).all(|(a, b)| a.start <= b.end && b.start <= a.end);
    while let Some(place) = blocks.iter().position(|other| touch(other, &block)) {
        let other = blocks.remove(place);
        block.iter_mut().zip(other).for_each(|(own, other)| *own = own.start.min(other.start)..own.end.max(other.end));
    }
    blocks.push(block);
}

pub(super) fn restrict(node: &Value, op: Option<&Op>, inputs: &[&Value], block: &Block, fetch: Fetch) -> Result<Value> {
    let Some(op) = op.filter(|_| !inputs.is_empty()) else { return crop(node, &whole(node.dims), block) };
    // Colours and formulas of several channels count from the first.
    let has_colours = node.dims[CHANNELS] <= MAX_PLANES && !matches!(op, Op::View(_) | Op::Concat(_));
    let mut own = if has_colours { with_range(block, CHANNELS, 0..node.dims[CHANNELS]) } else { block.clone() };
    let result = match op {
        Op::View(map) => view(node, *map, block, fetch)?,
        Op::Concat(axis) => {
            let (mut parts, mut first) = (Vec::new(), 0);
            for (index, input) in inputs.iter().enumerate() {
                let within = |position: usize| position.saturating_sub(first).min(input.dims[*axis]);
                let range = within(block[*axis].start)..within(block[*axis].end);
                parts.extend((!range.is_empty()).then(|| fetch(index, &with_range(block, *axis, range))).transpose()?);
                first += input.dims[*axis];
            }
            build::concat("concat", *axis, &parts)?
        }
        Op::Resample(_, footprints) => padded(footprints, &own, fetch)?,
        _ => {
            if let Op::Filter(_, window) = op {
                // Where these edges are not the image's, what the border makes of them is cropped off again.
                for (axis, radius) in [ROWS, COLS].into_iter().zip(window.radius) {
                    own[axis] = own[axis].start.saturating_sub(radius)..node.dims[axis].min(own[axis].end + radius);
                }
            }
            let part = |(index, input): (usize, &&Value)| {
                let area = if matches!((op, index), (Op::Lookup, 1)) { &whole(input.dims) } else { &own };
                let channels = if input.dims[CHANNELS] == node.dims[CHANNELS] { own[CHANNELS].clone() } else { 0..1 };
                fetch(index, &with_range(area, CHANNELS, channels))
            };
            let parts = inputs.iter().enumerate().map(part).collect::<Result<Inputs>>()?;
            Node::record(op.clone(), parts, extents(&own), node.dtype)?
        }
    };
    crop(&result, &own, block)
}

fn view(node: &Value, map: IndexMap, block: &Block, fetch: Fetch) -> Result<Value> {
    let (mut source, mut shifted) = (whole([1; 4]), map);
    for (range, axis) in source.iter_mut().zip(&mut shifted.0) {
        let at = |position: usize| (i64::from(axis.start) + i64::from(axis.step) * position as i64) as usize;
        let (first, last) = (at(block[axis.from as usize].start), at(block[axis.from as usize].end - 1));
        *range = first.min(last)..first.max(last) + 1;
        axis.start = (first - range.start) as i32;
    }
    Node::record(Op::View(shifted), [fetch(0, &source)?].into_iter().collect(), extents(block), node.dtype)
}

/// A wrapped border comes from the far edge, which is fetched as a block of its own.
fn padded(footprints: &Footprints, block: &Block, fetch: Fetch) -> Result<Value> {
    let (axis, all) = (footprints.axis, footprints.all_positions());
    let run = |positions: &[i32]| {
        let inside = positions.iter().copied().filter(|&position| position >= 0);
        let (first, last) = (inside.clone().min().unwrap_or(0), inside.max().unwrap_or(0));
        let shifted = positions.iter().map(|&position| (position - first).max(-1)).collect();
        let own = Footprints { fill: footprints.fill, ..Footprints::new(footprints.name, axis, 1, shifted, None) };
        build::copy_along(&fetch(0, &with_range(block, axis, first as usize..last as usize + 1))?, Arc::new(own))
    };
    let runs = all[block[axis].clone()].chunk_by(|&a, &b| a.min(b) < 0 || a.abs_diff(b) <= 1);
    build::concat(footprints.name, axis, &runs.map(run).collect::<Result<Vec<_>>>()?)
}
