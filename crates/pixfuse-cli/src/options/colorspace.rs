//! `-grayscale` and `-colorspace`, which depend on the tone curve that the file declares.

use super::on_each;
use crate::error::usage;
use crate::loaded::Loaded;
use crate::session::Action;
use pixfuse::GrayMethod::{self, Rec601Luma, Rec601Luminance, Rec709Luma, Rec709Luminance};
use pixfuse::io::PngColor;
use pixfuse::{ChannelOrder, Result, magick};

/// The `gAMA` of a PNG whose values are linear in light.
const LINEAR_GAMMA: u32 = 100_000;

fn is_linear(loaded: &Loaded) -> bool {
    let PngColor { gamma, srgb_intent, .. } = loaded.picture.metadata.png_color;
    gamma == Some(LINEAR_GAMMA) && srgb_intent.is_none()
}

fn is_gray(loaded: &Loaded) -> bool {
    loaded.picture.image.shape().channels < 3
}

/// For when the file's tone curve no longer describes the values, which `magick` then writes untagged.
fn untag(loaded: &mut Loaded) {
    (loaded.picture.metadata.png_color, loaded.picture.metadata.icc_profile) = (PngColor::default(), None);
}

fn encode_if_linear(loaded: &mut Loaded) -> Result<()> {
    if !is_linear(loaded) {
        return Ok(());
    }
    untag(loaded);
    let colors: &[usize] = if is_gray(loaded) { &[0] } else { &[0, 1, 2] };
    loaded.change(|image| image.with_channels_from(&image.encode_srgb()?, colors))
}

pub fn grayscale(loaded: &mut Loaded, method: GrayMethod) -> Result<()> {
    let method = match method {
        _ if is_gray(loaded) => method,
        Rec709Luminance if is_linear(loaded) => Rec709Luma,
        Rec601Luminance if is_linear(loaded) => Rec601Luma,
        Rec709Luma | Rec601Luma => encode_if_linear(loaded).map(|()| method)?,
        Rec709Luminance | Rec601Luminance => {
            untag(loaded);
            method
        }
        _ => method,
    };
    loaded.change(|image| image.grayscale(method, ChannelOrder::Rgb))
}

pub fn colorspace(text: &str) -> Result<Action> {
    let to_gray = match text.to_ascii_lowercase().as_str() {
        "gray" => true,
        "srgb" => false,
        _ => return Err(usage("unsupported colour space; use Gray or sRGB")),
    };
    on_each(move |loaded, _| {
        encode_if_linear(loaded)?;
        match (is_gray(loaded), to_gray) {
            (false, true) => grayscale(loaded, Rec709Luma),
            (true, false) => loaded.change(magick::to_rgb),
            _ => Ok(()),
        }
    })
}
