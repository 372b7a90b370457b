//! The state that a command builds up from left to right: the images loaded so far, and the settings.

use crate::channels::Channels;
use crate::error::about;
use crate::input::Input;
use pixfuse::io::{Format, Picture};
use pixfuse::{DType, Image, ModulateSpace, Result};

/// One input or option of a command.
pub struct Step {
    /// As it was typed, for messages.
    pub spelling: String,
    pub action: Action,
}

type Operator = dyn Fn(&mut Loaded, &Settings) -> Result<()> + Sync;

/// What a step does. It holds no state, so one list of steps can serve many files.
pub enum Action {
    /// Adds images.
    Read(Input),
    /// Changes a setting, for later steps.
    Set(Box<dyn Fn(&mut Settings) + Sync>),
    /// Changes each image loaded so far.
    Operate(Box<Operator>),
}

/// Values that last until they are changed. `None` leaves the choice to the library, or to the input.
#[derive(Default)]
pub struct Settings {
    pub attenuate: Option<f64>,
    pub modulate_space: ModulateSpace,
    pub quality: Option<u8>,
    /// Width and height.
    pub size: Option<[usize; 2]>,
}

/// An image, with the state that `magick` keeps for each.
pub struct Loaded {
    /// Its pixels have the file's type until an operator needs [`values`](Loaded::values).
    pub picture: Picture<'static>,
    /// The format that it came in, which an output that names none gets too.
    pub format: Format,
    pub channels: Channels,
}

impl Loaded {
    pub fn new(picture: Picture<'static>, format: Format) -> Loaded {
        Loaded { picture, format, channels: Channels::ALL }
    }

    /// The pixels as f32 with white at 1, so that nothing is rounded or clamped between operators.
    pub fn values(&self) -> Result<Image<'static>> {
        let image = &self.picture.image;
        image.convert_scaled(DType::F32, 1.0 / image.dtype().white(), 0.0)
    }

    /// The channels that `-channel` selects.
    pub fn selected(&self) -> Vec<usize> {
        self.channels.indices(self.picture.image.shape().channels)
    }

    /// Applies an operation that ignores `-channel`.
    pub fn change(&mut self, operation: impl FnOnce(&Image<'static>) -> Result<Image<'static>>) -> Result<()> {
        self.picture.image = operation(&self.values()?)?;
        Ok(())
    }

    /// Applies an operation to the selected channels, and keeps the others.
    pub fn change_selected(&mut self, operation: impl FnOnce(&Image<'static>) -> Result<Image<'static>>) -> Result<()> {
        let selected = self.selected();
        self.change(|image| image.with_channels_from(&operation(image)?, &selected))
    }
}

/// The outcome of a command's steps, still to be computed.
#[derive(Default)]
pub struct Session {
    pub images: Vec<Loaded>,
    pub settings: Settings,
}

impl Session {
    pub fn run(steps: &[Step]) -> Result<Session> {
        let mut session = Session::default();
        for step in steps {
            session.take(&step.action).map_err(|error| about(&step.spelling, error))?;
        }
        Ok(session)
    }

    fn take(&mut self, action: &Action) -> Result<()> {
        match action {
            Action::Read(input) => self.images.extend(input.read(&self.settings)?),
            Action::Set(set) => set(&mut self.settings),
            Action::Operate(operate) => self.images.iter_mut().try_for_each(|image| operate(image, &self.settings))?,
        }
        Ok(())
    }
}
