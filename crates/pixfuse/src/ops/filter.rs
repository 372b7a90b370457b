//! What every filter and resampler shares: its limits, its border and its place in the graph.

use super::build::{self, Value};
use super::layout::padded;
use crate::error::{Result, ensure};
use crate::formula::FoldCall;
use crate::graph::{Footprints, Inputs, Node, Op, Window};
use crate::memory::Buffer;
use crate::shape::{CHANNELS, COLS, MAX_PLANES, ROWS, with_extent};
use crate::{Border, Element, Margins};
use smallvec::smallvec;
use std::sync::Arc;

/// The farthest that a window reaches from its centre, and the most taps that it has.
pub(super) const MAX_RADIUS: usize = 1 << 15;
const MAX_TAPS: usize = 1 << 22;

/// Refuses a window past the limits, before its taps are listed.
pub(super) fn check_window(name: &str, [down, across]: [usize; 2]) -> Result<()> {
    let fits = down.max(across) <= MAX_RADIUS && (2 * down + 1) * (2 * across + 1) <= MAX_TAPS;
    ensure!(fits, "{name}: the window is past the limits of {MAX_RADIUS} pixels from its centre and {MAX_TAPS} in all");
    Ok(())
}

/// Folds `inputs`, all of one shape, over a window given as (rows down, columns right) and a weight for each tap.
pub(super) fn filter<W: Element>(
    call: FoldCall,
    inputs: &[Value],
    taps: Vec<[i32; 2]>,
    weights: Vec<W>,
    border: Border,
) -> Result<Value> {
    let (kernel, dims) = (call.kernel, inputs[0].dims);
    // Strip loops trust these.
    assert!(inputs.iter().map(|input| input.dtype).eq((kernel.inputs)()), "wrong input types for {}", kernel.name);
    assert!(
        W::DTYPE == kernel.weight
            && weights.len() >= taps.len()
            && !taps.is_empty()
            && kernel.taps.is_none_or(|count| count == taps.len()),
        "wrong weights for {}",
        kernel.name
    );
    assert!(inputs.iter().all(|input| input.dims == dims) && (kernel.outputs == 1 || dims[CHANNELS] == 1));
    if let Border::Constant(fill) = border {
        ensure!(
            dims[CHANNELS] <= MAX_PLANES || fill == [fill[0]; MAX_PLANES],
            "{}: a border colour has at most 4 channels",
            kernel.name
        );
    }
    let radius = [0, 1].map(|axis| taps.iter().map(|tap| tap[axis].unsigned_abs() as usize).max().unwrap_or(0));
    if border == Border::Wrap && inputs[0].bytes() > 0 {
        // The far edge is not near a tile or a band, so it is fetched by an index map.
        let margins = Margins { top: radius[0], bottom: radius[0], left: radius[1], right: radius[1] };
        let wrapped = inputs.iter().map(|input| padded(input, margins, border)).collect::<Result<Vec<_>>>()?;
        let result = filter(call, &wrapped, taps, weights, Border::Replicate)?;
        return build::part(&build::part(&result, ROWS, radius[0], dims[ROWS])?, COLS, radius[1], dims[COLS]);
    }
    let window = Arc::new(Window { taps, weights: Buffer::from_vec(weights), radius, border });
    let dims = with_extent(dims, CHANNELS, dims[CHANNELS] * kernel.outputs);
    Node::record(Op::Filter(call, window), inputs.iter().cloned().collect::<Inputs>(), dims, kernel.dtype)
}

/// Folds along the rows or the columns alone, with the middle weight on the centre.
pub(super) fn filter_along<W: Element>(
    call: FoldCall,
    input: &Value,
    axis: usize,
    weights: Vec<W>,
    border: Border,
) -> Result<Value> {
    let offsets = (0..weights.len() as i32).map(|tap| tap - weights.len() as i32 / 2);
    let taps = offsets.map(|offset| if axis == ROWS { [offset, 0] } else { [0, offset] }).collect();
    filter(call, std::slice::from_ref(input), taps, weights, border)
}

/// Folds `input` over footprints. For the columns, `call` must come from `Fold::with_varying_weights`.
pub(super) fn resample(call: FoldCall, input: &Value, footprints: Arc<Footprints>) -> Result<Value> {
    let (dims, kernel) = (with_extent(input.dims, footprints.axis, footprints.extent / footprints.items), call.kernel);
    assert!((kernel.inputs)() == [input.dtype] && kernel.outputs == 1, "wrong input type for {}", footprints.name);
    Node::record(Op::Resample(Some(call), footprints), smallvec![input.clone()], dims, kernel.dtype)
}
