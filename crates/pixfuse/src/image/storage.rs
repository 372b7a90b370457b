//! What all views of an image share, and how a write changes it without changing any earlier result.
//!
//! Our own storage holds its current node. A write replaces that node, or changes its buffer if nothing else can read
//! it. Foreign storage has to change in place, so whatever still reads it is first moved to a copy.

use crate::error::{Result, ensure, invalid};
use crate::graph::Node;
use crate::interrupt::lock;
use crate::memory::{Stored, overlap};
use crate::ops::build::{self, Value};
use crate::per_process::PerProcess;
use crate::shape::{Dims, IndexMap};
use crate::{DType, Device, evaluate, transfer};
use parking_lot::Mutex;
use std::sync::{Arc, Weak};

/// Every foreign storage, since two of them may be views of the same memory.
static FOREIGN: PerProcess<Mutex<Vec<Weak<Storage>>>> = PerProcess::new();

enum Content {
    Own(Value),
    Foreign {
        memory: Stored,
        /// Alive while a pending result reads the memory.
        reader: Weak<Node>,
    },
}

pub(super) struct Storage {
    pub dims: Dims,
    pub dtype: DType,
    pub device: Option<Device>,
    writable: bool,
    content: Mutex<Content>,
}

/// The same value in a form that outlives any slice it borrows.
pub(super) fn without_borrows(value: Value) -> Result<Value> {
    if value.borrows { build::reshape(&value, value.dims) } else { Ok(value) }
}

impl Storage {
    pub fn own(node: Value) -> Storage {
        Storage {
            dims: node.dims,
            dtype: node.dtype,
            device: node.device,
            writable: true,
            content: Mutex::new(Content::Own(node)),
        }
    }

    pub fn read_only(node: Value) -> Storage {
        Storage { writable: false, ..Storage::own(node) }
    }

    /// Follow this with [`Storage::register`].
    pub fn foreign(dims: Dims, dtype: DType, device: Option<Device>, memory: Stored, writable: bool) -> Storage {
        Storage { dims, dtype, device, writable, content: Mutex::new(Content::Foreign { memory, reader: Weak::new() }) }
    }

    pub fn register(self: &Arc<Storage>) {
        let mut all = FOREIGN.get().lock();
        all.retain(|storage| storage.strong_count() > 0);
        all.push(Arc::downgrade(self));
    }

    pub fn is_writable(&self) -> bool {
        self.writable
    }

    pub fn foreign_memory(&self) -> Option<Stored> {
        match &*lock(&self.content) {
            Content::Own(_) => None,
            Content::Foreign { memory, .. } => Some(memory.clone()),
        }
    }

    pub fn node(&self) -> Value {
        match &mut *lock(&self.content) {
            Content::Own(node) => node.clone(),
            Content::Foreign { memory, reader } => reader.upgrade().unwrap_or_else(|| {
                let node = Node::stored(self.dims, self.dtype, self.device, memory.clone(), false);
                *reader = Arc::downgrade(&node);
                node
            }),
        }
    }

    /// Moves the pending results that read foreign memory to a copy of it.
    pub fn release_readers(&self) -> Result<()> {
        if let Content::Foreign { memory, reader } = &mut *lock(&self.content) {
            if let Some(node) = reader.upgrade()
                && node.as_stored().is_some_and(|stored| Arc::ptr_eq(&stored.buffer, &memory.buffer))
            {
                node.set_stored(transfer::dense_copy(&node, memory)?);
            }
            *reader = Weak::new();
        }
        Ok(())
    }

    /// Turns foreign storage into our own, with a copy of its pixels.
    pub fn take_over(&self) -> Result<()> {
        let node = self.node();
        self.release_readers()?;
        *lock(&self.content) = Content::Own(node);
        Ok(())
    }

    /// Turns our own storage into foreign storage, whose memory others may keep using.
    pub fn hand_over(self: &Arc<Storage>) -> Result<Stored> {
        let mut content = lock(&self.content);
        let memory = match &mut *content {
            Content::Foreign { memory, .. } => return Ok(memory.clone()),
            Content::Own(node) => self.exclusive(node)?,
        };
        *content = Content::Foreign { memory: memory.clone(), reader: Weak::new() };
        drop(content);
        self.register();
        Ok(memory)
    }

    /// Stores `node`, replacing it by a copy unless its buffer is ours alone, on our device.
    fn exclusive(&self, node: &mut Value) -> Result<Stored> {
        let device = evaluate::device_for(self.device);
        evaluate::store(device, std::slice::from_ref(node))?;
        if !self.is_exclusive(node) {
            let copy = node.alias_on(self.device)?;
            evaluate::store(device, std::slice::from_ref(&copy))?;
            *node = copy;
        }
        Ok(node.as_stored().expect("just stored"))
    }

    fn is_exclusive(&self, node: &Value) -> bool {
        let device = evaluate::device_for(self.device);
        // The two counts of the buffer are the node's and this copy's.
        let alone = |stored: Stored| Arc::strong_count(&stored.buffer) == 2 && stored.buffer.device() == device;
        Arc::strong_count(node) == 1 && self.writable && node.as_stored().is_some_and(alone)
    }

    /// Writes `value` through the view that `map` describes.
    pub fn write(&self, map: IndexMap, value: Value) -> Result<()> {
        ensure!(self.writable, "this image is read-only, as it borrows its pixels; write to a copy of it");
        if let (Some(ours), Some(theirs)) = (self.device, value.device)
            && ours != theirs
        {
            return Err(invalid!("cannot write an image on {theirs} into one on {ours}; move it first"));
        }
        let repeats = |axis: usize| value.dims[axis] > 1 && map.0.iter().all(|source| source.driver() != Some(axis));
        ensure!(!(0..4).any(repeats), "cannot write through a view that repeats its elements");
        if value.bytes() == 0 {
            return Ok(());
        }
        let device = evaluate::device_for(value.device.or(self.device));
        let into = |memory: Stored| Stored { layout: memory.layout.through(map), ..memory };
        if let Some(memory) = self.foreign_memory() {
            let target = into(memory);
            target.layout.check_writable(value.dims, self.dtype.size())?;
            release_overlapping(&target, value.dims, self.dtype)?;
            return evaluate::write(device, &[(value, target)]);
        }
        let mut content = lock(&self.content);
        let Content::Own(node) = &mut *content else {
            // Another thread has just handed the storage over.
            drop(content);
            return self.write(map, value);
        };
        if map == IndexMap::IDENTITY
            && value.dims == self.dims
            && value.device.is_none_or(|_| value.device == self.device)
        {
            *node = without_borrows(if value.device == self.device { value } else { value.alias_on(self.device)? })?;
            return Ok(());
        }
        if node.is_unbound || value.is_unbound {
            *node = overlaid(node, map, &value, 0)?;
            return Ok(());
        }
        if Arc::strong_count(node) > 1 {
            // If it is only the new value that reads the old ones, computing it first saves copying them all.
            evaluate::store(device, std::slice::from_ref(&value))?;
        }
        let target = into(self.exclusive(node)?);
        evaluate::write(device, &[(value, target)])
    }
}

/// `whole` with `value` in place of the view that `map` describes, whose axes before `axis` are all of theirs.
fn overlaid(whole: &Value, map: IndexMap, value: &Value, axis: usize) -> Result<Value> {
    let Some(&along) = map.0.get(axis) else { return Ok(value.clone()) };
    let (start, count) = (along.start as usize, value.dims[axis]);
    if !((along.driver(), along.step) == (Some(axis), 1) || along.step == 0 && count == 1) {
        return Err(crate::Error::not_local("writing through a stepped or turned view"));
    }
    let (part, end) = (|start, count| build::part(whole, axis, start, count), start + count);
    let middle = overlaid(&part(start, count)?, map, value, axis + 1)?;
    build::concat("assign", axis, &[part(0, start)?, middle, part(end, whole.dims[axis] - end)?])
}

/// Moves every pending reader of foreign memory that `target` overlaps to a copy.
pub(super) fn release_overlapping(target: &Stored, dims: Dims, dtype: DType) -> Result<()> {
    let all: Vec<Arc<Storage>> = FOREIGN.get().lock().iter().filter_map(Weak::upgrade).collect();
    let span = target.layout.span(dims, dtype.size());
    let overlaps = |storage: &&Arc<Storage>| {
        let own_span = |memory: &Stored| memory.layout.span(storage.dims, storage.dtype.size());
        storage
            .foreign_memory()
            .is_some_and(|memory| overlap(&target.buffer, span.clone(), &memory.buffer, own_span(&memory)))
    };
    all.iter().filter(overlaps).try_for_each(|storage| storage.release_readers())
}
