//! Options that keep later operators to some channels or pixels of the images loaded so far.

use super::{Spec, mark, on_each, on_list, option};
use crate::channels::Channels;
use crate::input::Input;
use crate::session::Action;
use pixfuse::Result;
use pixfuse::magick::{self, Geometry};

pub const OPTIONS: &[Spec] = &[
    option("-channel LIST", "only these channels, as in RGB or red,alpha", |text| select(text.parse()?)),
    option("+channel", "all channels again, alpha too", |_| select(Channels::DEFAULT)),
    option("-region GEOMETRY", "only the rectangle WxH+X+Y", region),
    option("+region", "all pixels again", |_| unmask()),
    option("-write-mask FILE", "only where that picture is black; white protects", write_mask),
    option("+write-mask", "all pixels again", |_| unmask()),
];

fn select(channels: Channels) -> Result<Action> {
    mark(move |loaded| loaded.channels = channels)
}

fn unmask() -> Result<Action> {
    mark(|loaded| loaded.mask = None)
}

fn region(text: &str) -> Result<Action> {
    let geometry: Geometry = text.parse()?;
    on_each(move |loaded, settings| {
        let area = geometry.area(loaded.size(), settings.gravity.unwrap_or_default());
        magick::region_mask(loaded.size(), area).map(|mask| loaded.mask = Some(mask))
    })
}

fn write_mask(text: &str) -> Result<Action> {
    let input = Input::parse(text.as_ref())?;
    on_list(move |session| {
        let picture = &input.read(&session.settings)?[0].picture.image;
        let mut images = session.images.iter_mut();
        images.try_for_each(|loaded| magick::write_mask(loaded.size(), picture).map(|mask| loaded.mask = Some(mask)))
    })
}
