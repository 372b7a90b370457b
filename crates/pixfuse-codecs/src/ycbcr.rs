//! YCbCr to RGB, for the two cases that the codecs leave undone: TIFF pages, and JPEG files with inks.

/// Full-range Rec. 601 with 16 fractional bits, which is how JPEG decoders round it.
pub(crate) fn to_rgb(pixel: [u8; 3]) -> [u8; 3] {
    let [y, cb, cr] = pixel.map(i32::from);
    let (cb, cr) = (cb - 128, cr - 128);
    [91_881 * cr, -22_554 * cb - 46_802 * cr, 116_130 * cb]
        .map(|offset| (y + ((offset + 32_768) >> 16)).clamp(0, 255) as u8)
}
