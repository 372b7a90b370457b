//! Finds the runs of `f32` steps in which each feeds only the next, and makes each run one step.

use crate::DType;
use crate::formula::{Call, Links, Other};
use crate::ops::Chained;
use crate::plan::pass::{Kind, Pass, Planes, Step};
use crate::shape::{COLS, elements};

/// Smaller passes do not repay the search, and shorter rows fill no block of registers.
const FROM_ELEMENTS: usize = 4096;
const FROM_ROW_ELEMENTS: usize = 256;

fn link_of(step: &Step) -> Option<&Call> {
    let Kind::Pointwise(call) = &step.kind else { return None };
    (step.dtype == DType::F32 && Chained::FORMULAS.contains(&call.kernel.id)).then_some(call)
}

pub(super) fn form(pass: &mut Pass) {
    let is_large =
        elements(pass.extent) * pass.packed >= FROM_ELEMENTS && pass.extent[COLS] * pass.packed >= FROM_ROW_ELEMENTS;
    if !is_large || pass.steps.iter().filter_map(link_of).count() < 2 {
        return;
    }
    let mut uses = vec![0; pass.steps.len()];
    let reads = pass.steps.iter().map(|step| &step.inputs).chain(pass.sinks.iter().map(|sink| &sink.planes));
    reads.flatten().for_each(|plane| uses[plane.step()] += 1);
    for last in (0..pass.steps.len()).rev() {
        // From the last link back, each with the operand that runs through it.
        let (mut links, mut next) = (Vec::new(), Some(last).filter(|&last| uses[last] > 0));
        while let Some(step) = next.map(|index| &pass.steps[index])
            && let Some(call) = link_of(step)
        {
            let source = |position: usize| &pass.steps[step.inputs[position].step()];
            let positions = || 0..step.inputs.len();
            let linked = positions()
                .find(|&position| uses[step.inputs[position].step()] == 1 && link_of(source(position)).is_some());
            let varying = positions().find(|&position| !matches!(source(position).kind, Kind::Constant(_)));
            links.push((step, call, linked.or(varying).unwrap_or(0)));
            next = linked.map(|position| step.inputs[position].step());
            next.iter().for_each(|&absorbed| uses[absorbed] = 0);
        }
        let [_, .., (first, _, position)] = links[..] else { continue };
        let (mut chain, mut inputs) = (Chained::start(), Planes::from_slice(&[first.inputs[position]]));
        for &(step, call, position) in links.iter().rev() {
            let other = match step.inputs.get(1 - position).map(|&plane| (plane, &pass.steps[plane.step()].kind)) {
                None => Other::Number(0),
                Some((_, &Kind::Constant(bits))) => Other::Number(bits),
                Some((plane, _)) => {
                    inputs.push(plane);
                    Other::Input(inputs.len() - 1)
                }
            };
            Chained::link(&mut chain, call, position, other);
        }
        (pass.steps[last].kind, pass.steps[last].inputs) = (Kind::Pointwise(chain), inputs);
    }
    pass.prune();
}
