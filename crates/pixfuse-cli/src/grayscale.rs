//! `-grayscale`, whose weighted methods depend on the tone curve that the file declares.

use crate::session::Loaded;
use pixfuse::GrayMethod::{self, Rec601Luma, Rec601Luminance, Rec709Luma, Rec709Luminance};
use pixfuse::io::PngColor;
use pixfuse::{ChannelOrder, Result};

/// The `gAMA` of a PNG whose values are linear in light.
const LINEAR_GAMMA: u32 = 100_000;

pub fn grayscale(loaded: &mut Loaded, method: GrayMethod) -> Result<()> {
    if loaded.picture.image.shape().channels < 3 {
        return Ok(());
    }
    let metadata = &mut loaded.picture.metadata;
    let is_linear = metadata.png_color.gamma == Some(LINEAR_GAMMA) && metadata.png_color.srgb_intent.is_none();
    let (encodes, method) = match method {
        Rec709Luminance if is_linear => (false, Rec709Luma),
        Rec601Luminance if is_linear => (false, Rec601Luma),
        Rec709Luma | Rec601Luma => (is_linear, method),
        _ => (false, method),
    };
    if encodes || matches!(method, Rec709Luminance | Rec601Luminance) {
        // The file's tone curve no longer describes the values, which `magick` writes untagged.
        (metadata.png_color, metadata.icc_profile) = (PngColor::default(), None);
    }
    loaded.change(|image| {
        let image = if encodes { &image.with_channels_from(&image.encode_srgb()?, &[0, 1, 2])? } else { image };
        image.grayscale(method, ChannelOrder::Rgb)
    })
}
