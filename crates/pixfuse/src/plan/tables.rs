//! Collapses steps that depend on one 8-bit plane alone into a single table, by running them on all 256 values.
//! On a device without `f64`, so do steps that need it and depend on one 16-bit plane.
#![allow(unsafe_code)]

use super::LOOKUP_COST;
use super::pass::{Access, Kind, Pass, Place, Plane, Step};
use super::snapshot::Snapshot;
use crate::memory::Buffer;
use crate::shape::{Layout, MAX_PLANES};
use crate::{DType, settings};
use smallvec::{SmallVec, smallvec};

/// Wider entries take a gather where bytes take a shuffle, so they only replace real work.
const WIDE_LOOKUP_COST: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Dependence {
    Nothing,
    On(Plane),
    Other,
}

/// The planes of one step for each value of its origin.
type Columns = SmallVec<[Vec<u8>; MAX_PLANES]>;

pub(super) fn collapse(pass: &mut Pass, snapshot: &Snapshot, has_f64: bool) {
    let lacks_f64 = !has_f64 && pass.steps.iter().any(|step| step.dtype == DType::F64);
    let is_origin = |dtype: DType| dtype.size() == 1 || lacks_f64 && dtype.size() == 2;
    let own_cost = |step: &Step| if lacks_f64 && step.dtype == DType::F64 { usize::MAX } else { step.cost() };
    let mut dependences: Vec<(Dependence, usize)> = Vec::with_capacity(pass.steps.len());
    for step in &pass.steps {
        let start = match &step.kind {
            Kind::Constant(_) | Kind::Pointwise(_) => Dependence::Nothing,
            Kind::Lookup { table, .. } if host_table(table, snapshot).is_some() => Dependence::Nothing,
            _ => Dependence::Other,
        };
        dependences.push(step.inputs.iter().fold((start, own_cost(step)), |(so_far, cost), &input| {
            let (dependence, input_cost) = match dependences[input.step()] {
                (Dependence::Other, _) if is_origin(pass.dtype(input)) => (Dependence::On(input), 0),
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
            && (cost == usize::MAX || pass.dtype(origin).size() == 1)
            && cost > if size == 1 { LOOKUP_COST } else { WIDE_LOOKUP_COST }
        {
            columns.resize(pass.steps.len(), Columns::new());
            let entries = column(pass, snapshot, Plane { step: index as u32, index: 0 }, origin, &mut columns);
            let layout = Layout { offset: 0, strides: [0, 0, size as isize, 0] };
            let table = Access { place: Place::Buffer(Buffer::from_vec(entries)), layout, plane_stride: 0 };
            pass.steps[index].kind = Kind::Lookup { table, entries: entry_count(pass, origin) };
            pass.steps[index].inputs = smallvec![origin];
        }
        pass.steps[index].inputs.iter().for_each(|input| needed[input.step()] = true);
    }
    if !columns.is_empty() {
        pass.prune();
    }
}

fn entry_count(pass: &Pass, origin: Plane) -> usize {
    1 << (8 * pass.dtype(origin).size())
}

fn host_table(table: &Access, snapshot: &Snapshot) -> Option<*const u8> {
    match &**table.place.buffer(snapshot)? {
        Buffer::Host(memory) => Some(memory.start().wrapping_offset(table.layout.offset)),
        Buffer::Gpu(_) => None,
    }
}

/// The bytes of `plane` for each bit pattern of `origin`.
fn column(pass: &Pass, snapshot: &Snapshot, plane: Plane, origin: Plane, columns: &mut Vec<Columns>) -> Vec<u8> {
    let count = entry_count(pass, origin);
    if plane == origin {
        return if count == 256 {
            (0..=u8::MAX).collect()
        } else {
            (0..=u16::MAX).flat_map(u16::to_ne_bytes).collect()
        };
    }
    let step = &pass.steps[plane.step()];
    if columns[plane.step()].is_empty() {
        let size = step.dtype.size();
        let inputs: Columns = step.inputs.iter().map(|&input| column(pass, snapshot, input, origin, columns)).collect();
        let mut outputs: Columns = smallvec![vec![0; count * size]; step.planes];
        let pointers: SmallVec<[*mut u8; MAX_PLANES]> = outputs.iter_mut().map(|output| output.as_mut_ptr()).collect();
        let level = settings::simd_level();
        // SAFETY: every input and output holds `count` elements of its type, and a table holds `entries`.
        unsafe {
            match &step.kind {
                Kind::Constant(word) => crate::cpu::fill_pixels(pointers[0], &[*word], size, count),
                Kind::Pointwise(call) => {
                    let inputs: SmallVec<[*const u8; 4]> = inputs.iter().map(|input| input.as_ptr()).collect();
                    call.run(level, &inputs, &pointers, count);
                }
                Kind::Lookup { table, entries } => {
                    let start = host_table(table, snapshot).expect("checked when dependences were found");
                    let table = crate::cpu::Table::new(start, table.layout, *entries, pass.dtype(step.inputs[0]), size);
                    table.look_up(level, inputs[0].as_ptr(), pointers[0], count);
                }
                _ => unreachable!("no other step depends on one plane alone"),
            }
        }
        columns[plane.step()] = outputs;
    }
    columns[plane.step()][plane.index as usize].clone()
}
