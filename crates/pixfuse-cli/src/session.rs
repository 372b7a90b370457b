//! The state that a command builds up from left to right: the images loaded so far, and the settings.

use crate::error::about;
use crate::input::Input;
use crate::loaded::Loaded;
use pixfuse::magick::{Color, Gravity};
use pixfuse::{ModulateSpace, Result};

/// One input or option of a command.
pub struct Step {
    /// As it was typed, for messages.
    pub spelling: String,
    pub action: Action,
}

type Change = dyn Fn(&mut Session) -> Result<()> + Sync;

/// What a step does. It holds no state, so one list of steps can serve many files.
pub enum Action {
    /// Adds images.
    Read(Input),
    /// Changes a setting, for later steps.
    Set(Box<Change>),
    /// Changes the images loaded so far, of which there must be one.
    Operate(Box<Change>),
}

/// Values that last until they are changed. `None` leaves the choice to the library, or to the input.
pub struct Settings {
    pub attenuate: Option<f64>,
    pub background: Color,
    pub border_color: Color,
    pub depth: Option<u8>,
    pub fill: Color,
    pub gravity: Option<Gravity>,
    pub modulate_space: ModulateSpace,
    pub quality: Option<u8>,
    /// The seed of the last noise, or that of `-seed`.
    pub seed: Option<u64>,
    /// Width and height.
    pub size: Option<[usize; 2]>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            attenuate: None,
            background: Color::gray(1.0),
            border_color: Color::gray(223.0 / 255.0),
            depth: None,
            fill: Color::gray(0.0),
            gravity: None,
            modulate_space: ModulateSpace::default(),
            quality: None,
            seed: None,
            size: None,
        }
    }
}

/// The outcome of a command's steps, still to be computed.
#[derive(Default)]
pub struct Session {
    pub images: Vec<Loaded>,
    pub settings: Settings,
    /// Mixed into `-seed`, so that each file of a batch gets noise of its own.
    pub noise_key: u64,
    /// What went wrong without stopping the command.
    pub warnings: Vec<String>,
}

impl Session {
    pub fn run(&mut self, steps: &[Step]) -> Result<()> {
        steps.iter().try_for_each(|step| self.take(&step.action).map_err(|error| about(&step.spelling, error)))
    }

    fn take(&mut self, action: &Action) -> Result<()> {
        match action {
            Action::Read(input) => input.read(&self.settings).map(|images| self.images.extend(images)),
            Action::Set(change) | Action::Operate(change) => change(self),
        }
    }
}
