//! `magick`'s options. Each is one row of a table, which drives both parsing and `--help`.

mod colors;
mod colorspace;
mod filters;
mod layout;
mod selection;
mod settings;

use crate::loaded::Loaded;
use crate::session::{Action, Session, Settings};
use pixfuse::Result;

/// An option's spelling, help and meaning.
pub struct Spec {
    /// The name, and after a space how `--help` shows the value, if it takes one.
    pub usage: &'static str,
    pub help: &'static str,
    /// Checks the value's spelling before any file is read.
    pub parse: fn(&str) -> Result<Action>,
}

/// Every option, under its heading in `--help`.
pub const GROUPS: &[(&str, &[Spec])] = &[
    ("Size and position", layout::OPTIONS),
    ("Filters and noise", filters::OPTIONS),
    ("Tone and colour", colors::OPTIONS),
    ("Restricting later operators", selection::OPTIONS),
    ("Settings and metadata", settings::OPTIONS),
];

pub fn find(name: &str) -> Option<&'static Spec> {
    GROUPS.iter().flat_map(|(_, options)| *options).find(|option| option.usage.split(' ').next() == Some(name))
}

const fn option(usage: &'static str, help: &'static str, parse: fn(&str) -> Result<Action>) -> Spec {
    Spec { usage, help, parse }
}

/// An operator on the whole list of images.
fn on_list(operate: impl Fn(&mut Session) -> Result<()> + Sync + 'static) -> Result<Action> {
    Ok(Action::Operate(Box::new(operate)))
}

/// An operator on each image in turn.
fn on_each(operate: impl Fn(&mut Loaded, &mut Settings) -> Result<()> + Sync + 'static) -> Result<Action> {
    on_list(move |session| session.images.iter_mut().try_for_each(|image| operate(image, &mut session.settings)))
}

/// An operator that changes only what is kept beside each image's pixels.
fn mark(mark: impl Fn(&mut Loaded) + Sync + 'static) -> Result<Action> {
    on_list(move |session| {
        session.images.iter_mut().for_each(&mark);
        Ok(())
    })
}

fn setting<T: Copy + Sync + 'static>(value: T, set: fn(&mut Session, T)) -> Result<Action> {
    Ok(Action::Set(Box::new(move |session| {
        set(session, value);
        Ok(())
    })))
}
