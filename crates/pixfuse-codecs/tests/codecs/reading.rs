//! Files decode as ImageMagick reads them.

use pixfuse_codecs::{DecodeOptions, ErrorKind, Format, decode, probe};

use crate::support::*;

/// Half an 8-bit level: we round to the file's 8 bits what ImageMagick computes and keeps in 16.
const ROUNDED_TO_8_BITS: u16 = 129;

fn assert_reads_as_magick(name: &str, file: &[u8], operators: &str, tolerance: u16) {
    let frames = decode(file, &Default::default()).unwrap_or_else(|error| panic!("{name}: {error}"));
    assert_close(name, &rgba16(&frames), &magick_rgba16(file, operators), tolerance);
    let sizes: String = frames.iter().map(|frame| format!("{}x{},", frame.width, frame.height)).collect();
    assert_eq!(sizes.as_bytes(), magick(&format!("- {operators} -format %wx%h, info:"), file), "{name}");
    for (index, frame) in frames.iter().enumerate() {
        let alone = decode(file, &DecodeOptions { frame: Some(index), ..Default::default() }).unwrap();
        assert!(alone == [frame.clone()], "{name}: frame {index} differs when read alone");
    }
}

#[test]
fn sample_files_read_as_in_magick() {
    if !has_magick() {
        return;
    }
    for (name, file) in sample_files() {
        let is_cmyk = name.contains("cmyk");
        let tolerance = if is_cmyk || name.starts_with("palette") { ROUNDED_TO_8_BITS } else { 0 };
        assert_reads_as_magick(&name, &file, if is_cmyk { "-colorspace sRGB" } else { "" }, tolerance);
        let metadata = &read(&file)[0].metadata;
        if probe(&file).unwrap().format == Format::Jpeg {
            assert_eq!(metadata.jpeg_quality.unwrap().to_string(), identify(&file, "%Q"), "{name}");
        }
        if let Some(suffix) = name.strip_prefix("Portrait_") {
            assert_eq!(format!("{}.jpg", metadata.orientation), suffix);
        }
    }
}

#[test]
fn variants_written_by_magick_read_back_alike() {
    if !has_magick() {
        return;
    }
    let exact = [
        (3, "-quality 60 jpeg"),
        (3, "-sampling-factor 2x1 jpeg"),
        (3, "-sampling-factor 1x2 jpeg"),
        (3, "-sampling-factor 4x1 jpeg"),
        (3, "-quality 70 -interlace JPEG jpeg"),
        (3, "-define jpeg:arithmetic-coding=true jpeg"),
        (1, "-depth 2 png"),
        (4, "-define webp:lossless=true webp"),
        (4, "bmp"),
        (3, "bmp2"),
        (3, "-colors 16 -compress RLE bmp3"),
        (1, "-monochrome bmp3"),
        (3, "-interlace GIF gif"),
        (1, "-monochrome pbm"),
        (1, "-monochrome -compress none ( +clone -flip ) pbm"),
        (1, "-depth 4 pgm"),
        (3, "( +clone -rotate 90 ) ppm"),
        (3, "-compress none ppm"),
        (2, "pam"),
        (2, "-depth 8 tiff"),
        (1, "-depth 4 tiff"),
        (3, "-depth 1 tiff"),
        (4, "-depth 4 -compress lzw -define tiff:predictor=1 tiff"),
        (3, "-define tiff:tile-geometry=16x16 -interlace plane -compress lzw tiff"),
        (4, "-define tiff:tile-geometry=32x16 -interlace plane -depth 8 -define tiff:endian=msb tiff"),
        (4, "-interlace plane -compress zip tiff"),
        (3, "-depth 8 -compress RLE ( +clone -rotate 90 ) tiff"),
        (3, "-define quantum:format=floating-point -depth 64 tiff"),
        (3, "-depth 32 tiff"),
        (3, "-depth 8 -compress JPEG tiff"),
        (1, "-monochrome -compress Group4 tiff"),
        (1, "-monochrome -compress Group4 -define tiff:fill-order=lsb tiff"),
        (1, "-monochrome -compress Fax -define tiff:rows-per-strip=4 tiff"),
    ];
    let rounded = [
        (1, "-depth 3 tiff"),
        (2, "-depth 6 -compress RLE tiff"),
        (1, "-depth 10 tiff"),
        (3, "-depth 12 -define tiff:endian=msb -define tiff:rows-per-strip=4 -compress zip tiff"),
        (4, "-depth 14 -define tiff:tile-geometry=16x16 tiff"),
        (3, "-depth 12 -interlace plane tiff"),
        (3, "-colorspace CMYK jpeg"),
        (3, "-colorspace CMYK -sampling-factor 2x2,1x1,1x1,1x1 jpeg"),
        (3, "-colorspace CMYK -sampling-factor 2x2,1x1,1x1,2x2 -interlace JPEG jpeg"),
        (4, "-colorspace CMYK -depth 8 tiff"),
        (3, "-colors 16 -type palette -define tiff:endian=msb tiff"),
        (3, "-type palette -depth 8 tiff64"),
    ];
    // ImageMagick truncates where we round: on making 16 bits of 10, of half floats or of premultiplied colour.
    let truncated = [
        (3, "-depth 10 ppm"),
        (3, "-define quantum:format=floating-point -depth 16 tiff"),
        (4, "-channel A +level 50%,100% +channel -define tiff:alpha=associated tiff"),
    ];
    for (cases, tolerance) in [(&exact[..], 0), (&rounded, ROUNDED_TO_8_BITS), (&truncated, 1)] {
        for (channels, recipe) in cases {
            let source = write(&[noise(*channels, 16, 1)], Format::Png, Default::default());
            let operators = if recipe.contains("CMYK") { "-colorspace sRGB" } else { "" };
            assert_reads_as_magick(recipe, &magick(&format!("- {recipe}:-"), &source), operators, tolerance);
        }
    }
}

#[test]
fn animations_are_coalesced() {
    if !has_magick() {
        return;
    }
    for disposal in ["None", "Background", "Previous"] {
        for format in ["gif", "webp"] {
            let patches = "-size 4x3 -page +2+1 xc:blue -page +4+3 xc:lime -page +0+0 xc:white";
            let recipe =
                format!("-delay 7 -loop 3 -size 9x7 xc:red -dispose {disposal} {patches} -quality 100 {format}:-");
            let file = magick(&recipe, &[]);
            // The colour of a transparent pixel is arbitrary.
            let visible = |mut pixels: Vec<u16>| {
                pixels.chunks_mut(4).filter(|pixel| pixel[3] == 0).for_each(|pixel| pixel.fill(0));
                pixels
            };
            let frames = read(&file);
            assert_close(&recipe, &visible(rgba16(&frames)), &visible(magick_rgba16(&file, "-coalesce")), 0);
            assert_eq!((frames[3].metadata.delay_ms, frames[3].metadata.play_count), (70, 3), "{recipe}");
            let past_the_end = DecodeOptions { frame: Some(4), ..Default::default() };
            assert_eq!(decode(&file, &past_the_end).unwrap_err().kind, ErrorKind::Unsupported);
        }
    }
}

#[test]
fn an_animated_png_gives_every_frame() {
    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, 2, 1);
    encoder.set_color(png::ColorType::GrayscaleAlpha);
    encoder.set_animated(2, 0).unwrap();
    let mut writer = encoder.write_header().unwrap();
    writer.write_image_data(&[10, 255, 0, 255]).unwrap();
    writer.set_frame_dimension(1, 1).unwrap();
    writer.set_frame_position(1, 0).unwrap();
    writer.set_blend_op(png::BlendOp::Over).unwrap();
    writer.write_image_data(&[255, 51]).unwrap();
    writer.finish().unwrap();
    let samples: Vec<_> = read(&file).into_iter().map(|frame| frame.samples).collect();
    assert_eq!(samples, [vec![10, 255, 0, 255], vec![10, 255, 51, 255]].map(pixfuse_codecs::Samples::U8));
}

#[test]
fn a_12_bit_jpeg_is_scaled_to_16() {
    let file =
        libjpeg_turbo_rs::compress_12bit(&[4095; 64], 8, 8, 1, 100, libjpeg_turbo_rs::Subsampling::S444).unwrap();
    let frame = read(&file).remove(0);
    assert_eq!(
        (frame.samples, frame.metadata.bits_per_sample),
        (pixfuse_codecs::Samples::U16(vec![65535; 64]), Some(12))
    );
}
