//! Frames encode as ImageMagick writes them.

use pixfuse_codecs::{EncodeOptions, ErrorKind, Format, Frame, Samples, encode};

use crate::support::*;

#[test]
fn every_layout_suits_every_format() {
    if !has_magick() {
        return;
    }
    for (channels, bits) in (1..=4).flat_map(|channels| [8, 16, 32].map(|bits| (channels, bits))) {
        let frames = [noise(channels, bits, 2)];
        let source = write(&frames, Format::Tiff, Default::default());
        assert_close("the source", &rgba16(&frames), &magick_rgba16(&source, ""), 0);
        for format in FORMATS {
            let name = format!("{format} of {channels} channels and {bits} bits");
            let file = write(&frames, format, quality(100));
            let ours = rgba16(&read(&file));
            assert_close(&name, &ours, &magick_rgba16(&file, ""), 0);

            let depth = bits.min(format.max_bits_per_sample());
            let (operators, tolerance) = match format {
                Format::Jpeg => continue,
                Format::Pbm => ("-alpha off -grayscale Rec709Luma -threshold 50%", 0),
                // Luma is rounded after the samples are, and ImageMagick rounds only once.
                Format::Pgm if channels > 2 => ("-alpha off -grayscale Rec709Luma", if depth == 8 { 257 } else { 1 }),
                Format::Gif => ("-channel A -threshold 50% +channel -background black -alpha background", 0),
                _ if format.can_hold_alpha() => ("", 0),
                _ => ("-alpha off", 0),
            };
            let converted = magick(&format!("- {operators} -depth {} pam:-", depth.min(16)), &source);
            assert_close(&name, &ours, &magick_rgba16(&converted, ""), tolerance);
        }
    }
}

#[test]
fn jpeg_has_the_pixels_and_chroma_of_magicks() {
    if !has_magick() {
        return;
    }
    for (channels, level) in [(1, 75), (3, 5), (3, 89), (3, 90), (4, 100)] {
        let frames = [noise(channels, 8, 3)];
        // Left alone, ImageMagick uses the fast, less exact transform. We use libjpeg's default, as OpenCV does.
        let theirs = magick(
            &format!("- -define jpeg:dct-method=islow -quality {level} jpeg:-"),
            &write(&frames, Format::Png, Default::default()),
        );
        for (progressive, optimize) in [(false, false), (true, false), (false, true)] {
            let ours = write(&frames, Format::Jpeg, EncodeOptions { progressive, optimize, ..quality(level) });
            assert_close(&format!("quality {level}"), &rgba16(&read(&ours)), &rgba16(&read(&theirs)), 0);
        }
    }
}

#[test]
fn quality_defaults_to_that_of_the_input() {
    let rewrite = |frames: &[Frame], format, options| read(&write(frames, format, options));
    let frames = [noise(3, 8, 4)];
    assert_eq!(rewrite(&frames, Format::Jpeg, Default::default())[0].metadata.jpeg_quality, Some(92));
    for level in 1..=100 {
        let first = rewrite(&frames, Format::Jpeg, quality(level));
        assert_eq!(rewrite(&first, Format::Jpeg, Default::default())[0].metadata.jpeg_quality, Some(level));
    }
    let lossless = rewrite(&frames, Format::WebP, quality(100));
    assert_eq!(rewrite(&lossless, Format::WebP, Default::default())[0].samples, frames[0].samples);
    assert!(!rewrite(&frames, Format::WebP, Default::default())[0].metadata.lossless_webp);
}

#[test]
fn sample_files_survive_lossless_formats() {
    for (name, file) in sample_files().into_iter().filter(|(_, file)| file.len() < 200_000) {
        let frame = &read(&file)[..1];
        for (format, level) in
            [(Format::Tiff, 0), (Format::Tiff, 6), (Format::Png, 0), (Format::Png, 1), (Format::Png, 2)]
        {
            if frame[0].metadata.bits_per_sample <= Some(format.max_bits_per_sample()) {
                let again =
                    read(&write(frame, format, EncodeOptions { compression: Some(level), ..Default::default() }));
                assert!(again[0].samples == frame[0].samples, "{name} as {format}");
                assert_eq!(again[0].metadata.bits_per_sample, frame[0].metadata.bits_per_sample, "{name} as {format}");
                assert_eq!(again[0].metadata.icc_profile, frame[0].metadata.icc_profile, "{name} as {format}");
            }
        }
    }
}

#[test]
fn a_low_depth_rounds_only_when_asked_for() {
    let mut frames = [Frame { width: 3, height: 1, samples: Samples::U8(vec![0, 100, 200]), ..noise(1, 8, 0) }];
    frames[0].metadata.bits_per_sample = Some(1);
    assert_eq!(read(&write(&frames, Format::Png, Default::default()))[0].samples, frames[0].samples);
    let two_bits = &read(&write(&frames, Format::Png, EncodeOptions { depth: Some(2), ..Default::default() }))[0];
    assert_eq!((&two_bits.samples, two_bits.metadata.bits_per_sample), (&Samples::U8(vec![0, 85, 170]), Some(2)));
}

#[test]
fn frames_are_all_written_or_refused() {
    let mut frames = [5, 6, 7].map(|seed| noise(1, 8, seed));
    frames.iter_mut().for_each(|frame| (frame.metadata.delay_ms, frame.metadata.play_count) = (40, 2));
    for format in FORMATS {
        if !format.can_hold_frames() {
            let refused = encode(&frames.each_ref().map(Frame::as_ref), format, &Default::default());
            assert_eq!(refused.unwrap_err().kind, ErrorKind::Unsupported);
            continue;
        }
        let again = read(&write(&frames, format, quality(100)));
        assert_eq!(again.len(), 3, "{format}");
        if format != Format::Pbm {
            assert_close(&format.to_string(), &rgba16(&again), &rgba16(&frames), 0);
        }
        if matches!(format, Format::Gif | Format::WebP) {
            assert_eq!((again[2].metadata.delay_ms, again[2].metadata.play_count), (40, 2), "{format}");
        }
    }
}

#[test]
fn gif_keeps_transparency_when_it_must_choose_colours() {
    let samples = std::iter::repeat_with(random(1)).take(64 * 64 * 4).map(|value| value as u8).collect();
    let frames = [Frame { width: 64, height: 64, samples: Samples::U8(samples), ..noise(4, 8, 0) }];
    let is_opaque = |frames: &[Frame]| rgba16(frames).chunks(4).map(|pixel| pixel[3] > 32767).collect::<Vec<_>>();
    assert!(is_opaque(&read(&write(&frames, Format::Gif, Default::default()))) == is_opaque(&frames));
}

#[test]
fn impossible_frames_are_refused() {
    let kind = |frame: Frame| encode(&[frame.as_ref()], Format::WebP, &Default::default()).unwrap_err().kind;
    assert_eq!(kind(Frame { width: 20, ..noise(3, 8, 0) }), ErrorKind::Unsupported);
    assert_eq!(kind(noise(5, 8, 0)), ErrorKind::Unsupported);
    let too_wide = Frame { width: 16384, height: 1, samples: Samples::U8(vec![0; 16384]), ..noise(1, 8, 0) };
    assert_eq!(kind(too_wide), ErrorKind::TooLarge);
    assert!(encode(&[], Format::Tiff, &Default::default()).is_err());
}
