//! A plan in words.

use super::pass::{Kind, Place};
use super::snapshot::Snapshot;
use super::{Planned, Reason};
use crate::{Device, Shape};
use std::fmt::Write;

impl Reason {
    fn describe(self) -> &'static str {
        match self {
            Reason::Requested => "asked for",
            Reason::Reduction => "a reduction ends before its result is used",
            Reason::Table => "it is read as a table",
            Reason::Sampled => "it is read at computed positions",
            Reason::Broadcast => "it is small and repeated by broadcasting",
            Reason::Assembled => "it is assembled from parts",
            Reason::ChannelsMoved => "its channels are read along another axis",
            Reason::Strided => "it reads neighbours, and is itself read in steps or along another axis",
            Reason::Resampled => "a resampler reads it at scattered positions",
            Reason::UsedAtSeveralPositions => "it reads neighbours, and is needed at several positions",
            Reason::Halo => "later filters reach too far around a tile to recompute it",
            Reason::TooLarge => "the kernel would be too large",
            Reason::NeededAgain => "needed again, and cheaper to keep than to recompute",
            Reason::FusionOff => "fusion is off",
        }
    }
}

impl Planned {
    /// The operations in the pass, in order.
    pub fn operations(&self, snapshot: &Snapshot) -> String {
        let mut names: Vec<(usize, String)> = Vec::new();
        for step in &self.pass.steps {
            let name = snapshot[step.entry].op.as_ref().map_or("", |op| op.name());
            match &step.kind {
                Kind::Load(_) | Kind::Constant(_) | Kind::Pattern(_) | Kind::Position(_) | Kind::Apron(_) => {}
                Kind::Lookup { table, .. } if matches!(table.place, Place::Buffer(_)) => {
                    names.push((step.entry, format!("one table up to {name}")));
                }
                _ => names.push((step.entry, name.into())),
            }
        }
        for task in self.tasks.iter().filter(|task| !task.computes_value()) {
            names.extend(task.owner().and_then(|owner| Some((owner, snapshot[owner].op.as_ref()?.name().into()))));
        }
        names.sort();
        names.dedup();
        let names: Vec<String> = names.into_iter().map(|(_, name)| name).collect();
        if names.is_empty() { "copy".into() } else { names.join(", ") }
    }
}

/// One line for each pass: its operations, what it stores, and why it ends there.
pub(crate) fn explain(snapshot: &Snapshot, passes: &[Planned], device: Device) -> String {
    let notes = snapshot.entries.iter().filter_map(|entry| entry.node.note);
    let mut text: String = notes.map(|note| format!("already done: {note}\n")).collect();
    for (index, planned) in passes.iter().enumerate() {
        let outputs = planned.tasks.iter().map(|task| {
            let node = &snapshot[task.owner().unwrap_or(task.value)].node;
            format!("{} {} (stored: {})", node.dtype, Shape::from(node.dims), task.reason.describe())
        });
        let outputs = outputs.collect::<Vec<_>>().join("; ");
        let _ = writeln!(text, "pass {} on {device}: {} -> {outputs}", index + 1, planned.operations(snapshot));
    }
    if text.is_empty() { "nothing to do: already computed\n".into() } else { text }
}
