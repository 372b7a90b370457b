//! Moves stored pixels between the host and GPUs.
#![allow(unsafe_code)]

use crate::error::Result;
use crate::gpu::SMALL_TABLE_BYTES;
use crate::graph::Node;
use crate::memory::{Buffer, Stored};
use crate::plan::snapshot::Snapshot;
use crate::shape::Layout;
use crate::{Device, evaluate};
use pixfuse_driver::Gpu;
use std::sync::Arc;

/// Makes every stored input of a snapshot readable on `device`.
pub(crate) fn bring_inputs(snapshot: &mut Snapshot, device: Device) -> Result<()> {
    for entry in &mut snapshot.entries {
        let Some(stored) = entry.stored.as_ref().filter(|stored| stored.buffer.device() != device) else { continue };
        let placed_here = entry.node.device == Some(device);
        let small = matches!(*stored.buffer, Buffer::Host(_)) && stored.buffer.len() <= SMALL_TABLE_BYTES;
        // Small host arrays stay readable for the planner, which folds tables, and go up with the launch.
        if small && !placed_here && is_compact(&entry.node, stored) {
            continue;
        }
        if let Some(shared) = share(&entry.node, stored, device)? {
            entry.stored = Some(shared);
            continue;
        }
        let copy = copy_to(&entry.node, stored, device)?;
        if placed_here {
            entry.node.set_stored(copy.clone());
        }
        entry.stored = Some(copy);
    }
    Ok(())
}

/// Whether the bytes from the first element to the last are worth moving as they are, and a GPU can address them.
fn is_compact(node: &Node, stored: &Stored) -> bool {
    let size = node.dtype.size();
    let mut steps = stored.layout.strides.into_iter().chain([stored.layout.offset]);
    steps.all(|bytes| bytes % size as isize == 0) && stored.layout.span(node.dims, size).len() <= node.bytes()
}

/// Host memory as a buffer of a device that can read it where it lies.
pub(crate) fn share(node: &Node, stored: &Stored, device: Device) -> Result<Option<Stored>> {
    let (Some(gpu), Buffer::Host(memory)) = (device.gpu()?, &*stored.buffer) else { return Ok(None) };
    if !gpu.info().shares_host_memory || !is_compact(node, stored) {
        return Ok(None);
    }
    // SAFETY: the owner keeps the memory alive, and holding it stops writes in place. Inputs are only read, and the
    // snapshot drops the result, waiting for the device, before any borrow can end.
    let wrapped = unsafe { gpu.wrap_host(memory.start(), stored.buffer.len(), stored.buffer.clone()) }?;
    Ok(wrapped.map(|buffer| Stored { buffer: Arc::new(Buffer::Gpu(buffer)), layout: stored.layout }))
}

/// A copy of a node's elements on another device.
pub(crate) fn copy_to(node: &Node, stored: &Stored, device: Device) -> Result<Stored> {
    match (&*stored.buffer, device.gpu()?) {
        (Buffer::Host(_), Some(gpu)) => upload(gpu, node, stored),
        (_, gpu) => {
            let host = Stored::allocate(Device::Cpu, node.dims, node.dtype)?;
            download(node, stored, &host)?;
            gpu.map_or(Ok(host.clone()), |gpu| upload(gpu, node, &host))
        }
    }
}

/// A dense copy on the device that holds the elements.
pub(crate) fn dense_copy(node: &Node, stored: &Stored) -> Result<Stored> {
    let device = stored.buffer.device();
    let copy = Stored::allocate(device, node.dims, node.dtype)?;
    evaluate::write(device, &[(Node::stored(node.dims, node.dtype, None, stored.clone(), false), copy.clone())])?;
    Ok(copy)
}

fn upload(gpu: &'static Gpu, node: &Node, stored: &Stored) -> Result<Stored> {
    let compact = if is_compact(node, stored) { stored.clone() } else { dense_copy(node, stored)? };
    let span = compact.layout.span(node.dims, node.dtype.size());
    let bytes = &compact.buffer.host().as_bytes()[span.start as usize..span.end as usize];
    let layout = Layout { offset: compact.layout.offset - span.start, ..compact.layout };
    Ok(Stored { buffer: Arc::new(Buffer::Gpu(gpu.upload(bytes)?)), layout })
}

/// Copies from a GPU into dense host memory.
fn download(node: &Node, stored: &Stored, target: &Stored) -> Result<()> {
    let dense =
        if stored.layout.is_dense(node.dims, node.dtype.size()) { stored.clone() } else { dense_copy(node, stored)? };
    // SAFETY: the target is dense, so these bytes are all its own, and the caller may write them.
    let bytes = unsafe { std::slice::from_raw_parts_mut(target.first(), node.bytes()) };
    let buffer = dense.buffer.gpu();
    Ok(buffer.gpu().download(buffer, dense.layout.offset as usize, bytes)?)
}

/// Copies a stored node, or a view of one, into memory on any device.
pub(crate) fn copy_into(node: &Arc<Node>, target: &Stored) -> Result<()> {
    let (base, map) = node.base();
    let source = base.as_stored().expect("the caller stored it");
    let source = Stored { layout: source.layout.through(map), ..source };
    if matches!((&*source.buffer, &*target.buffer), (Buffer::Gpu(_), Buffer::Host(_)))
        && target.layout.is_dense(node.dims, node.dtype.size())
    {
        return download(node, &source, target);
    }
    let source = Node::stored(node.dims, node.dtype, None, source, false);
    evaluate::write(target.buffer.device(), &[(source, target.clone())])
}

/// Computes small nodes together and gives each densely on the host. They leave a GPU in one download.
pub(crate) fn fetch_all(device: Device, nodes: &[Arc<Node>]) -> Result<Vec<Stored>> {
    evaluate::store(device, nodes)?;
    let dense =
        |node: &Arc<Node>| node.as_stored().filter(|stored| stored.layout.is_dense(node.dims, node.dtype.size()));
    let on_host = |node: &Arc<Node>| dense(node).filter(|stored| stored.buffer.device() == Device::Cpu);
    if let Some(all) = nodes.iter().map(on_host).collect() {
        return Ok(all);
    }
    if let [node] = nodes
        && device != Device::Cpu
        && node.as_stored().is_some_and(|stored| stored.buffer.device() == device)
    {
        return Ok(vec![copy_to(node, &node.as_stored().expect("just checked"), Device::Cpu)?]);
    }
    let room = |node: &Arc<Node>| node.bytes().next_multiple_of(16);
    let bytes = nodes.iter().map(room).sum();
    let places = |buffer: &Arc<Buffer>| -> Vec<Stored> {
        let place = |next: &mut usize, node: &Arc<Node>| {
            let offset = std::mem::replace(next, *next + room(node)) as isize;
            Some(Stored {
                buffer: buffer.clone(),
                layout: Layout { offset, ..Layout::dense(node.dims, node.dtype.size()) },
            })
        };
        nodes.iter().scan(0, place).collect()
    };
    let (gathered, host) = (Buffer::allocate(device, bytes)?, Buffer::allocate(Device::Cpu, bytes)?);
    evaluate::write(device, &nodes.iter().cloned().zip(places(&gathered)).collect::<Vec<_>>())?;
    let Buffer::Gpu(from) = &*gathered else { return Ok(places(&gathered)) };
    // SAFETY: the host buffer is new, with that many bytes.
    from.gpu().download(from, 0, unsafe { std::slice::from_raw_parts_mut(host.host().start(), bytes) })?;
    Ok(places(&host))
}
