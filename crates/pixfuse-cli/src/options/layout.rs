//! Options that change an image's size or move its pixels.

use super::{Spec, mark, on_each, on_list, option};
use crate::loaded::Loaded;
use crate::session::{Action, Session};
use crate::values::number;
use pixfuse::magick::{self, Color, Cut, Filter, Geometry, Page, Turn, to_unit_floats};
use pixfuse::{DType, Image, Result};

pub const OPTIONS: &[Spec] = &[
    option(
        "-resize GEOMETRY",
        "fit in WxH, W or xH; then ! for exactly, ^ to cover,\n> only to shrink, < only to enlarge; or 50%, 16:9, 9000@",
        resize,
    ),
    option("-thumbnail GEOMETRY", "a quicker -resize, to 8 bits and without EXIF data", thumbnail),
    option("-crop GEOMETRY", "keep WxH+X+Y; with no offset, cut into tiles", crop),
    option("+repage", "forget where a crop came from", |_| mark(|loaded| loaded.page = Page::of(loaded.size()))),
    option("-extent GEOMETRY", "cut or pad to WxH+X+Y, over -background", extent),
    option("-border WxH", "add a border, and lay the image over -bordercolor", border),
    option("-rotate DEGREES", "clockwise, over -background; 90> if wide, 90< if tall", rotate),
    option("-flip", "mirror top to bottom", |_| on_each(|loaded, _| turn(loaded, Turn::FLIP))),
    option("-flop", "mirror left to right", |_| on_each(|loaded, _| turn(loaded, Turn::FLOP))),
    option("-transpose", "swap rows and columns", |_| on_each(|loaded, _| turn(loaded, Turn::TRANSPOSE))),
    option("-transverse", "mirror on the other diagonal", |_| on_each(|loaded, _| turn(loaded, Turn::TRANSVERSE))),
    option("-auto-orient", "apply the EXIF orientation, and reset it", |_| {
        on_each(|loaded, _| {
            let orientation = std::mem::replace(&mut loaded.picture.metadata.orientation, 1);
            turn(loaded, Turn::upright(orientation))
        })
    }),
];

fn resize(text: &str) -> Result<Action> {
    let geometry: Geometry = text.parse()?;
    on_each(move |loaded, settings| {
        let size = geometry.resized(loaded.size())?;
        if size == loaded.size() {
            return Ok(());
        }
        let filter = loaded.picture.metadata.is_indexed.then_some(Filter::Mitchell);
        loaded.redraw(settings.background, |image, _| magick::resize(&to_unit_floats(image)?, size, filter))
    })
}

fn thumbnail(text: &str) -> Result<Action> {
    let geometry: Geometry = text.parse()?;
    on_each(move |loaded, settings| {
        let size = geometry.resized(loaded.size())?;
        loaded.redraw(settings.background, |image, _| magick::thumbnail(&to_unit_floats(image)?, size))?;
        loaded.page = Page::of(size);
        loaded.picture.metadata.bits_per_sample = Some(8);
        loaded.picture.metadata.strip_exif();
        Ok(())
    })
}

fn crop(text: &str) -> Result<Action> {
    let (geometry, missed): (Geometry, _) = (text.parse()?, format!("-crop {text} misses the image"));
    on_list(move |Session { images, settings, warnings, .. }| {
        for whole in std::mem::take(images) {
            for Cut { rect, page } in whole.page.crop(whole.size(), &geometry, settings.gravity)? {
                let mut piece = Loaded { page, ..whole.clone() };
                match rect {
                    Some(rect) => piece.rearrange(|image| image.crop(rect))?,
                    None => {
                        let clear = Color { alpha: 0.0, ..settings.background };
                        (piece.picture.image, piece.mask) =
                            (Image::filled((1, 1, 4), DType::F32, clear.samples(4))?, None);
                        warnings.push(format!("{missed}, and leaves one transparent pixel"));
                    }
                }
                images.push(piece);
            }
        }
        warnings.dedup();
        Ok(())
    })
}

fn extent(text: &str) -> Result<Action> {
    let geometry: Geometry = text.parse()?;
    on_each(move |loaded, settings| {
        let area = geometry.area(loaded.size(), settings.gravity.unwrap_or_default());
        loaded.redraw(settings.background, |image, color| magick::extent(&to_unit_floats(image)?, area, color))
    })
}

fn border(text: &str) -> Result<Action> {
    let geometry: Geometry = text.parse()?;
    on_each(move |loaded, settings| {
        let (widths, page) = (geometry.border(loaded.size()), loaded.page);
        loaded.redraw(settings.border_color, |image, color| magick::border(&to_unit_floats(image)?, widths, color))?;
        loaded.page = page.bordered(widths);
        Ok(())
    })
}

fn rotate(text: &str) -> Result<Action> {
    let (degrees, if_wide, if_tall) = (number(text.trim_matches(['<', '>']))?, text.contains('>'), text.contains('<'));
    on_each(move |loaded, settings| {
        let [width, height] = loaded.size();
        if if_wide && width <= height || if_tall && width >= height {
            return Ok(());
        }
        if let Some(quarters) = Turn::clockwise(degrees) {
            return turn(loaded, quarters);
        }
        let page = loaded.page.rotated([width, height], degrees);
        loaded.redraw(settings.background, |image, color| magick::rotate(image, degrees, color))?;
        loaded.page = page;
        Ok(())
    })
}

fn turn(loaded: &mut Loaded, turn: Turn) -> Result<()> {
    loaded.rearrange(|image| turn.apply(image))?;
    loaded.page = loaded.page.turned(turn, loaded.size());
    Ok(())
}
