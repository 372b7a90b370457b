//! Collapses steps that depend on one 8-bit plane alone into a single table, by running them on all 256 values.
#![allow(unsafe_code)]

use super::LOOKUP_COST;
use super::pass::{Access, Kind, Pass, Place, Plane};
use super::snapshot::Snapshot;
use crate::memory::Buffer;
use crate::settings;
use crate::shape::{Layout, MAX_PLANES};
use smallvec::{SmallVec, smallvec};

const ENTRIES: usize = 256;

/// Wider entries take a gather where bytes take a shuffle, so they only replace real work.
const WIDE_LOOKUP_COST: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Dependence {
    Nothing,
    On(Plane),
    Other,
}

/// The planes of one step for each of the 256 values.
type Columns = SmallVec<[Vec<u8>; MAX_PLANES]>;

pub(super) fn collapse(pass: &mut Pass, snapshot: &Snapshot) {
    let mut dependences: Vec<(Dependence, usize)> = Vec::with_capacity(pass.steps.len());
    for step in &pass.steps {
        let start = match &step.kind {
            Kind::Constant(_) | Kind::Pointwise(_) => Dependence::Nothing,
            Kind::Lookup { table, .. } if host_table(table, snapshot).is_some() => Dependence::Nothing,
            _ => Dependence::Other,
        };
        dependences.push(step.inputs.iter().fold((start, step.cost()), |(so_far, cost), &input| {
            let (dependence, input_cost) = match dependences[input.step()] {
                (Dependence::Other, _) if pass.dtype(input).size() == 1 => (Dependence::On(input), 0),
                derived => derived,
            };
            let both = match (so_far, dependence) {
                (Dependence::Nothing, either) | (either, Dependence::Nothing) => either,
                (a, b) if a == b => a,
                _ => Dependence::Other,
            };
            (both, cost.saturating_add(input_cost))
        }));
    }

    let mut needed = vec![false; pass.steps.len()];
    pass.sinks.iter().flat_map(|sink| &sink.planes).for_each(|plane| needed[plane.step()] = true);
    let mut columns = Vec::new();
    for index in (0..pass.steps.len()).rev() {
        if !needed[index] {
            continue;
        }
        let size = pass.steps[index].dtype.size();
        if let (Dependence::On(origin), cost) = dependences[index]
            && pass.steps[index].planes == 1
            && cost > if size == 1 { LOOKUP_COST } else { WIDE_LOOKUP_COST }
        {
            columns.resize(pass.steps.len(), Columns::new());
            let entries = column(pass, snapshot, Plane { step: index as u32, index: 0 }, origin, &mut columns);
            let layout = Layout { offset: 0, strides: [0, 0, size as isize, 0] };
            let table = Access { place: Place::Buffer(Buffer::from_vec(entries)), layout, plane_stride: 0 };
            pass.steps[index].kind = Kind::Lookup { table, entries: ENTRIES };
            pass.steps[index].inputs = smallvec![origin];
        }
        pass.steps[index].inputs.iter().for_each(|input| needed[input.step()] = true);
    }
    if !columns.is_empty() {
        pass.prune();
    }
}

fn host_table(table: &Access, snapshot: &Snapshot) -> Option<*const u8> {
    match &**table.place.buffer(snapshot)? {
        Buffer::Host(memory) => Some(memory.start().wrapping_offset(table.layout.offset)),
        Buffer::Gpu(_) => None,
    }
}

/// The bytes of `plane` for each bit pattern of `origin`.
fn column(pass: &Pass, snapshot: &Snapshot, plane: Plane, origin: Plane, columns: &mut Vec<Columns>) -> Vec<u8> {
    if plane == origin {
        return (0..=u8::MAX).collect();
    }
    let step = &pass.steps[plane.step()];
    if columns[plane.step()].is_empty() {
        let size = step.dtype.size();
        let inputs: Columns = step.inputs.iter().map(|&input| column(pass, snapshot, input, origin, columns)).collect();
        let mut outputs: Columns = smallvec![vec![0; ENTRIES * size]; step.planes];
        let pointers: SmallVec<[*mut u8; MAX_PLANES]> = outputs.iter_mut().map(|output| output.as_mut_ptr()).collect();
        let level = settings::simd_level();
        // SAFETY: every input and output holds 256 elements of its type, and a table holds `entries`.
        unsafe {
            match &step.kind {
                Kind::Constant(word) => crate::cpu::fill(pointers[0], *word, size, ENTRIES),
                Kind::Pointwise(call) => {
                    let inputs: SmallVec<[*const u8; 4]> = inputs.iter().map(|input| input.as_ptr()).collect();
                    call.run(level, &inputs, &pointers, ENTRIES);
                }
                Kind::Lookup { table, entries } => {
                    let start = host_table(table, snapshot).expect("checked when dependences were found");
                    let table = crate::cpu::Table::new(start, table.layout, *entries, pass.dtype(step.inputs[0]), size);
                    table.look_up(level, inputs[0].as_ptr(), pointers[0], ENTRIES);
                }
                _ => unreachable!("no other step depends on one plane alone"),
            }
        }
        columns[plane.step()] = outputs;
    }
    columns[plane.step()][plane.index as usize].clone()
}
