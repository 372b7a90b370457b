//! Reading and writing image files with cv2's conventions: BGR order, its flags, and `None` or `False` on failure.

use crate::array::Array;
use crate::call::{Arg, Call, Input, Object, functions};
use crate::error::{Result, lack, refuse};
use crate::umat::UMat;
use pixfuse::{DType, Flip, Image, Rotation};
use pixfuse_codecs::{EncodeOptions, Format, Frame, FrameRef, Metadata, Samples};
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;
use std::path::PathBuf;

const UNCHANGED: i64 = -1;
const COLOR: i64 = 1;
const ANYDEPTH: i64 = 2;
const ANYCOLOR: i64 = 4;
const IGNORE_ORIENTATION: i64 = 128;
const COLOR_RGB: i64 = 256;

fn check_flags(flags: i64) -> Result<()> {
    match flags & !(COLOR | ANYDEPTH | ANYCOLOR | IGNORE_ORIENTATION | COLOR_RGB) {
        _ if flags == UNCHANGED => Ok(()),
        0 => Ok(()),
        8 => lack!("IMREAD_LOAD_GDAL"),
        16 | 32 | 64 => lack!("reading at a reduced size (IMREAD_REDUCED_*)"),
        _ => refuse!("{flags} is no combination of the IMREAD_ flags"),
    }
}

fn upright(image: Input, orientation: u8) -> pixfuse::Result<Input> {
    match orientation {
        2 => image.flip(Flip::Horizontal),
        3 => image.rotate(Rotation::Half),
        4 => image.flip(Flip::Vertical),
        5 => image.transpose(),
        6 => image.rotate(Rotation::Clockwise90),
        7 => image.transpose()?.rotate(Rotation::Half),
        8 => image.rotate(Rotation::Anticlockwise90),
        _ => Ok(image),
    }
}

fn arranged(Frame { width, height, channels, samples, metadata }: Frame, flags: i64) -> pixfuse::Result<Input> {
    let (shape, has) = ((height, width, channels), |flag: i64| flags & flag != 0);
    let image = match samples {
        Samples::U8(samples) => Image::from_vec(samples, shape),
        Samples::U16(samples) => Image::from_vec(samples, shape),
        Samples::F32(samples) => Image::from_vec(samples, shape),
    }?;
    if flags == UNCHANGED {
        return image.select_channels([&[0][..], &[0, 0, 0, 1], &[2, 1, 0], &[2, 1, 0, 3]][channels - 1]);
    }
    let image = match (channels, has(COLOR | COLOR_RGB) || has(ANYCOLOR) && channels > 1) {
        (..3, true) => image.select_channels(&[0, 0, 0]),
        (..3, false) => image.channel(0),
        (_, true) => image.select_channels(if has(COLOR_RGB) { &[0, 1, 2] } else { &[2, 1, 0] }),
        (_, false) => image.channels(0..3)?.transform(&[[0.299, 0.587, 0.114]]),
    }?;
    let image = match image.dtype() {
        // The upper byte: the offset makes rounding cut instead.
        DType::U16 if !has(ANYDEPTH) => image.convert_scaled(DType::U8, 1.0 / 256.0, -255.0 / 512.0)?,
        DType::F32 if !has(ANYDEPTH) => image.convert_scaled(DType::U8, 255.0, 0.0)?,
        _ => image,
    };
    if has(IGNORE_ORIENTATION) { Ok(image) } else { upright(image, metadata.orientation) }
}

fn decode(call: &mut Call, bytes: &[u8], flags: i64) -> Result<Object> {
    let options = pixfuse::io::decode_options(Some(0))?;
    let decoded = call.py.detach(|| pixfuse_codecs::decode(bytes, &options));
    // cv2 too gives `None` for a damaged file, but raises for one past its limit.
    if let Some(cause) = decoded.as_ref().err().filter(|cause| cause.kind == pixfuse_codecs::ErrorKind::TooLarge) {
        refuse!("cannot read the image: {cause}; PIXFUSE_MAX_PIXELS sets the limit");
    }
    match decoded.ok().and_then(|mut frames| frames.pop()) {
        Some(frame) => call.output(arranged(frame, flags)?, None),
        None => Ok(call.py.None()),
    }
}

/// cv2's defaults, changed by its list of keys and values. As there, a format ignores the keys of others.
fn encode_options(format: Format, params: &[i64]) -> Result<EncodeOptions> {
    let mut options = match format {
        Format::Jpeg => EncodeOptions { quality: Some(95), ..EncodeOptions::default() },
        Format::WebP => EncodeOptions { quality: Some(100), ..EncodeOptions::default() },
        Format::Png => EncodeOptions { compression: Some(1), ..EncodeOptions::default() },
        _ => EncodeOptions::default(),
    };
    let (pairs, []) = params.as_chunks() else { refuse!("params must hold pairs of a key and a value") };
    for &[key, value] in pairs {
        match (format, key, value) {
            (Format::Jpeg, 1, _) => options.quality = Some(value.clamp(1, 100) as u8),
            (Format::Jpeg, 2, _) => options.progressive = value != 0,
            (Format::Jpeg, 3, _) => options.optimize = value != 0,
            (Format::Png, 16, _) => options.compression = Some(value.clamp(0, 9) as u8),
            // Our 100 is lossless, as is anything above 100 in cv2.
            (Format::WebP, 64, _) => options.quality = Some(if value > 100 { 100 } else { value.clamp(1, 99) as u8 }),
            (Format::Tiff, 259, 1) => options.compression = Some(0),
            (Format::Tiff, 259, 8 | 32946) => options.compression = Some(6),
            (Format::Tiff, 259, _) => lack!("IMWRITE_TIFF_COMPRESSION {value}"),
            (_, 1..=3 | 16 | 64 | 259, _) | (_, 32, 1) => {}
            _ => lack!("the IMWRITE_ parameter {key} with the value {value}"),
        }
    }
    Ok(options)
}

fn encode(call: &mut Call, extension: &str, img: Arg, params: Option<Vec<i64>>) -> Result<Vec<u8>> {
    let Some(format) = Format::from_extension(extension) else {
        if ["avif", "exr", "hdr", "jp2", "jxl", "pfm", "pic", "ras", "sr"].contains(&&*extension.to_lowercase()) {
            lack!("writing .{extension} files");
        }
        refuse!("no format has the extension '{extension}'; use png, jpg, tiff, webp, bmp, gif or pnm");
    };
    let (options, image) = (encode_options(format, &params.unwrap_or_default())?, call.image(img)?);
    let shape = image.shape();
    let order: &[usize] = match shape.channels {
        _ if shape.batch != 1 || shape.elements() == 0 => refuse!("cannot write a {shape} image to one file"),
        1 => &[0],
        3 => &[2, 1, 0],
        4 => &[2, 1, 0, 3],
        channels => refuse!("an image file has 1, 3 or 4 channels, not {channels}"),
    };
    let image = image.select_channels(order)?;
    let is_deep = !matches!(format, Format::Jpeg | Format::WebP | Format::Bmp | Format::Gif | Format::Pbm);
    let samples = match (image.dtype(), format) {
        (DType::U16, _) if is_deep => Samples::U16(call.numbers(&image)?),
        (DType::F32, Format::Tiff) => Samples::F32(call.numbers(&image)?),
        (dtype, Format::Tiff) if dtype != DType::U8 => lack!("writing {dtype} to a TIFF file"),
        // Like cv2, this saturates and does not scale.
        _ => Samples::U8(call.numbers(&image.convert(DType::U8)?)?),
    };
    let (width, height, channels, metadata) = (shape.cols, shape.rows, shape.channels, &Metadata::default());
    let frame = FrameRef { width, height, channels, samples: samples.as_ref(), metadata };
    call.py.detach(|| pixfuse_codecs::encode(&[frame], format, &options)).or_else(|error| refuse!("{error}"))
}

functions! {
    /// Reads a PNG, JPEG, TIFF, WebP, BMP, GIF or PNM file as BGR, turned upright. Gives `None` on failure.
    fn imread(call, filename: PathBuf, flags: i64 = COLOR) {
        check_flags(flags)?;
        match call.py.detach(|| std::fs::read(filename)) {
            Ok(bytes) => decode(call, &bytes, flags),
            Err(_) => Ok(call.py.None()),
        }
    }

    /// As `imread`, from an array of bytes or a `bytes` object.
    fn imdecode(call, buf: Arg, flags: i64) {
        check_flags(flags)?;
        // Under `fuse` the bytes may have come as a UMat, but the pixels are on the host either way.
        let mut call = Call::eager(call.py);
        let buffer = if buf.is_instance_of::<UMat>() { &buf.call_method0("get")? } else { buf };
        let copy = PyMemoryView::from(buffer)?.call_method0("tobytes")?;
        match copy.extract::<&[u8]>().map_err(PyErr::from)? {
            [] => refuse!("imdecode: the buffer is empty"),
            bytes => decode(&mut call, bytes, flags),
        }
    }

    /// Writes a gray, BGR or BGRA image in the format that the name ends with. Gives `False` if it cannot be saved.
    fn imwrite(call, filename: PathBuf, img: Arg, params: Option<Vec<i64>> = None) {
        let bytes = encode(call, &filename.extension().unwrap_or_default().to_string_lossy(), img, params)?;
        call.value(call.py.detach(|| pixfuse_codecs::write_atomically(&filename, &bytes)).is_ok())
    }

    /// As `imwrite`, into an array of bytes. Gives `(True, array)`.
    fn imencode(call, ext: &str, img: Arg, params: Option<Vec<i64>> = None) {
        let bytes = encode(call, ext.rsplit('.').next().unwrap_or_default(), img, params)?;
        let length = bytes.len();
        let bytes = Image::from_vec(bytes, (1, length))?.with_rank(1)?;
        let array = call.write(&bytes, Array::like(call.py, &bytes)?)?;
        call.value((true, array))
    }
}
