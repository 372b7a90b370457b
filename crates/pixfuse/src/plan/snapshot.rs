//! A private copy of the pending graph, so that planning needs no locks and other threads may evaluate the same nodes.

use crate::graph::{Node, Op, State};
use crate::memory::Stored;
use crate::shape::{Dims, Layout};
use smallvec::SmallVec;
use std::sync::Arc;

/// An index into [`Snapshot::entries`].
pub(crate) type EntryId = usize;

pub(crate) struct Entry {
    pub node: Arc<Node>,
    /// `None` if the node was already stored.
    pub op: Option<Op>,
    pub stored: Option<Stored>,
    pub inputs: SmallVec<[EntryId; 4]>,
    /// How many inputs of other entries are this one.
    pub uses: usize,
}

impl Entry {
    pub fn dims(&self) -> Dims {
        self.node.dims
    }

    /// Where the elements lie, or will once they are stored.
    pub fn layout(&self) -> Layout {
        self.stored.as_ref().map_or_else(|| Layout::dense(self.dims(), self.node.dtype.size()), |stored| stored.layout)
    }

    /// Whether an image, or a pending node outside the snapshot, refers to this node.
    pub fn is_held_outside(&self) -> bool {
        Arc::strong_count(&self.node) > 1 + self.uses
    }
}

/// Inputs come before the entries that use them.
pub(crate) struct Snapshot {
    pub entries: Vec<Entry>,
}

impl Snapshot {
    pub fn new() -> Snapshot {
        Snapshot { entries: Vec::with_capacity(8) }
    }

    pub fn add(&mut self, node: &Arc<Node>) -> EntryId {
        if let Some(id) = self.entries.iter().rposition(|entry| Arc::ptr_eq(&entry.node, node)) {
            return id;
        }
        let state = node.state().clone();
        let (op, stored, inputs) = match state {
            State::Stored(stored) => (None, Some(stored), SmallVec::new()),
            State::Pending(op, inputs) => (Some(op), None, inputs.iter().map(|input| self.add(input)).collect()),
        };
        for &input in &inputs {
            self.entries[input as EntryId].uses += 1;
        }
        self.entries.push(Entry { node: node.clone(), op, stored, inputs, uses: 0 });
        self.entries.len() - 1
    }
}

impl std::ops::Index<EntryId> for Snapshot {
    type Output = Entry;

    fn index(&self, id: EntryId) -> &Entry {
        &self.entries[id]
    }
}
