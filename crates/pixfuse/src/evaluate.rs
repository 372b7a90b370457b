//! Carries out plans: brings inputs to the device, allocates outputs and runs the passes.
#![allow(unsafe_code)]

use crate::error::Result;
use crate::gpu::{self, Capabilities};
use crate::graph::{Node, Op, State};
use crate::memory::{Buffer, Stored, overlap};
use crate::plan::pass::{Access, Kind};
use crate::plan::snapshot::{EntryId, Snapshot};
use crate::plan::{self, Limits, Planned};
use crate::shape::elements;
use crate::{Device, Error, counters, cpu, settings, transfer};
use pixfuse_driver::Api;
use smallvec::SmallVec;
use std::sync::Arc;

/// Up to this size one pointwise operation is too quick for threads, and planning would take longer than it does.
const DIRECT_ELEMENTS: usize = 32 << 10;

/// Where work on an image with the given placement runs.
pub(crate) fn device_for(placement: Option<Device>) -> Device {
    placement.or_else(settings::device).unwrap_or(Device::Cpu)
}

fn limits(device: Device) -> Result<Limits> {
    Ok(device.gpu()?.map_or_else(cpu::limits, |gpu| gpu::limits(Capabilities::of(gpu.info()))))
}

fn snapshot_of<'a>(nodes: impl IntoIterator<Item = &'a Arc<Node>>) -> Result<(Snapshot, SmallVec<[EntryId; 4]>)> {
    let mut snapshot = Snapshot::new();
    let add = |node: &Arc<Node>| {
        if node.is_unbound { Err(Error::not_local("reading pixels")) } else { Ok(snapshot.add(node)) }
    };
    let roots = nodes.into_iter().map(add).collect::<Result<_>>()?;
    Ok((snapshot, roots))
}

/// Computes `nodes` together, each into a buffer of its own. On a GPU the work is only queued.
pub(crate) fn store(device: Device, nodes: &[Arc<Node>]) -> Result<()> {
    settings::check()?;
    if nodes.iter().all(|node| matches!(*node.state(), State::Stored(_))) {
        return Ok(());
    }
    let (mut snapshot, roots) = snapshot_of(nodes)?;
    transfer::bring_inputs(&mut snapshot, device)?;
    let passes = plan::plan(&snapshot, &limits(device)?, &roots, &[]);
    run(device, &mut snapshot, passes, None)
}

/// Computes each node into the memory given with it, as if every input were read before anything is written.
pub(crate) fn write(device: Device, outputs: &[(Arc<Node>, Stored)]) -> Result<()> {
    settings::check()?;
    if let [(node, target)] = outputs
        && device == Device::Cpu
        && write_directly(node, target)
    {
        return Ok(());
    }
    let outputs = outputs.iter().filter(|(node, _)| node.bytes() > 0);
    if outputs.clone().any(|(_, target)| target.buffer.device() != device) {
        // A node that is stored on the target's device need not visit this one.
        let elsewhere = outputs.clone().filter(|(node, target)| !is_stored_on(node, target.buffer.device()));
        store(device, &elsewhere.map(|(node, _)| node.clone()).collect::<Vec<_>>())?;
        return outputs.into_iter().try_for_each(|(node, target)| transfer::copy_into(node, target));
    }
    let (mut snapshot, roots) = snapshot_of(outputs.clone().map(|(node, _)| node))?;
    transfer::bring_inputs(&mut snapshot, device)?;
    let written: SmallVec<[_; 2]> = roots.into_iter().zip(outputs.clone().map(|(_, target)| target.clone())).collect();
    let passes = plan::plan(&snapshot, &limits(device)?, &[], &written);
    match find_overlap(&snapshot, &passes) {
        Overlap::None => run(device, &mut snapshot, passes, None),
        Overlap::InPlace(pass) => run(device, &mut snapshot, passes, Some(pass)),
        Overlap::Harmful => {
            let copies: Vec<Arc<Node>> =
                outputs.clone().map(|(node, _)| node.alias_on(Some(device))).collect::<Result<_>>()?;
            store(device, &copies)?;
            write(device, &copies.into_iter().zip(outputs.map(|(_, target)| target.clone())).collect::<Vec<_>>())
        }
    }
}

fn is_stored_on(node: &Arc<Node>, device: Device) -> bool {
    node.base().0.as_stored().is_some_and(|stored| stored.buffer.device() == device)
}

/// Runs one pointwise operation on small, dense host images with no plan. False if the case is any other.
fn write_directly(node: &Node, target: &Stored) -> bool {
    let count = elements(node.dims);
    let dense = |stored: &Stored, node: &Node| {
        let is_dense =
            matches!(*stored.buffer, Buffer::Host(_)) && stored.layout.is_dense(node.dims, node.dtype.size());
        is_dense.then(|| stored.first())
    };
    let state = node.state();
    let (State::Pending(Op::Pointwise(call), inputs), Some(output)) = (&*state, dense(target, node)) else {
        return false;
    };
    let separate = |input: &Arc<Node>| match &*input.state() {
        State::Stored(stored) => dense(stored, input)
            .filter(|start| {
                start.addr() + input.bytes() <= output.addr() || output.addr() + node.bytes() <= start.addr()
            })
            .map(|start| (start.cast_const(), stored.buffer.clone())),
        State::Pending(..) => None,
    };
    if call.kernel.outputs > 1 || count > DIRECT_ELEMENTS || settings::trace() {
        return false;
    }
    let Some(held) = inputs.iter().map(separate).collect::<Option<SmallVec<[_; 4]>>>() else { return false };
    let pointers: SmallVec<[*const u8; 4]> = held.iter().map(|(start, _)| *start).collect();
    // SAFETY: the inputs and the output are dense, hold `count` elements each, and were just checked for overlap.
    unsafe { call.run(settings::simd_level(), &pointers, &[output], count) };
    counters::count(|counters| counters.passes += 1);
    true
}

enum Overlap {
    None,
    /// This pass reads each element that it overwrites, and no other of them.
    InPlace(usize),
    Harmful,
}

/// How the caller's targets relate to the memory that is still to be read when they are written.
fn find_overlap(snapshot: &Snapshot, passes: &[Planned]) -> Overlap {
    let mut found = Overlap::None;
    for (position, Planned { pass, tasks }) in passes.iter().enumerate() {
        for (sink, task) in pass.sinks.iter().zip(tasks).filter(|(_, task)| task.owner().is_none()) {
            let (target, size) = (&sink.target, pass.dtype(sink.planes[0]).size());
            let target_buffer = target.place.buffer(snapshot).expect("the caller's memory exists");
            let target_span = task.layout.span(snapshot[task.value].dims(), size);
            let start = |access: &Access| {
                Some(access.place.buffer(snapshot)?.address().unwrap_or(0) as isize + access.layout.offset)
            };
            let later = passes.iter().enumerate().skip(position);
            for (reader, step) in
                later.flat_map(|(index, later)| later.pass.steps.iter().map(move |step| (index, step)))
            {
                let Some(access) = step.source() else { continue };
                let plan::pass::Place::Entry(source) = access.place else { continue };
                let Some(stored) = &snapshot[source].stored else { continue };
                let span = stored.layout.span(snapshot[source].dims(), snapshot[source].node.dtype.size());
                if !overlap(target_buffer, target_span.clone(), &stored.buffer, span) {
                    continue;
                }
                let same_elements = matches!(step.kind, Kind::Load(_))
                    && (start(access), step.planes, step.dtype.size()) == (start(target), sink.planes.len(), size)
                    && (step.planes == 1 || access.plane_stride == target.plane_stride)
                    && (0..4).all(|axis| {
                        pass.extent[axis] == 1 || access.layout.strides[axis] == target.layout.strides[axis]
                    });
                if !(same_elements && reader == position && pass.sinks.len() == 1 && !pass.has_windows())
                    || matches!(found, Overlap::InPlace(other) if other != position)
                {
                    return Overlap::Harmful;
                }
                found = Overlap::InPlace(position);
            }
        }
    }
    found
}

fn run(device: Device, snapshot: &mut Snapshot, mut passes: Vec<Planned>, in_place: Option<usize>) -> Result<()> {
    let gpu = device.gpu()?;
    for (index, planned) in passes.iter_mut().enumerate() {
        for owner in planned.tasks.iter().filter_map(|task| task.owner()) {
            let entry = &mut snapshot.entries[owner];
            if entry.stored.is_none() {
                entry.stored = Some(Stored::allocate(device, entry.dims(), entry.node.dtype)?);
                counters::count(|counters| counters.stored_bytes += entry.node.bytes() as u64);
            }
        }
        let traced = settings::trace().then(|| (planned.operations(snapshot), std::time::Instant::now()));
        match gpu {
            None => cpu::run(&mut planned.pass, snapshot, in_place == Some(index))?,
            Some(gpu) => {
                gpu::run(gpu, &planned.pass, snapshot, in_place == Some(index), &|| planned.operations(snapshot))?
            }
        }
        counters::count(|counters| counters.passes += 1);
        if let Some((title, started)) = traced {
            device.finish()?;
            counters::trace(|| format!("pass on {device} ({title}) took {:.1?}", started.elapsed()));
        }
    }
    // Only now are nodes that take several passes whole.
    for owner in passes.iter().flat_map(|planned| &planned.tasks).filter_map(|task| task.owner()) {
        let entry = &snapshot[owner];
        entry.node.set_stored(entry.stored.clone().expect("allocated above"));
    }
    Ok(())
}

/// The passes that storing `nodes` would take, in words.
pub(crate) fn explain(device: Device, nodes: &[Arc<Node>]) -> Result<String> {
    let (snapshot, roots) = snapshot_of(nodes)?;
    Ok(plan::explain(&snapshot, &plan::plan(&snapshot, &limits(device)?, &roots, &[]), device))
}

/// The kernels that storing `nodes` would take on a typical GPU.
pub(crate) fn kernel_sources(api: Api, nodes: &[Arc<Node>]) -> Result<Vec<String>> {
    let (snapshot, roots) = snapshot_of(nodes)?;
    let passes = plan::plan(&snapshot, &gpu::limits(Capabilities::TYPICAL), &roots, &[]);
    let source = |planned: &Planned| {
        gpu::kernel_source(api, Capabilities::TYPICAL, &planned.pass, false, &planned.operations(&snapshot))
    };
    passes.iter().map(source).collect()
}
