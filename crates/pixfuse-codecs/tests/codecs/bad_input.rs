//! Truncated, corrupt and oversized files are errors.

use pixfuse_codecs::{DecodeOptions, ErrorKind, Format, Limits, decode, probe};

use crate::support::*;

fn small_files() -> Vec<(String, Vec<u8>)> {
    let made = FORMATS.map(|format| (format.to_string(), write(&[noise(4, 8, 9)], format, Default::default())));
    let animations = [Format::Gif, Format::WebP].map(|format| {
        (format!("animated {format}"), write(&[noise(4, 8, 1), noise(4, 8, 2)], format, Default::default()))
    });
    sample_files().into_iter().filter(|(_, file)| file.len() < 50_000).chain(made).chain(animations).collect()
}

fn within(max_pixels: u64) -> DecodeOptions {
    DecodeOptions { limits: Limits { max_pixels }, frame: None }
}

#[test]
fn a_truncated_file_never_gives_part_of_a_picture() {
    for (name, file) in small_files() {
        let whole = rgba16(&read(&file));
        for length in (0..file.len()).step_by(file.len().div_ceil(60)).chain(file.len() - 8..file.len()) {
            // Losing only a trailer or unused bytes may pass, with every pixel intact.
            match decode(&file[..length], &Default::default()) {
                Ok(frames) => assert!(rgba16(&frames) == whole, "{name} cut to {length} bytes"),
                Err(error) => assert!(!error.message.contains("codec failed"), "{name} cut to {length} bytes"),
            }
        }
    }
}

#[test]
fn a_jpeg_whose_scan_ends_early_is_damaged() {
    for (name, file) in sample_files().into_iter().filter(|(name, file)| name.ends_with(".jpg") && file.len() > 1000) {
        let closed = [&file[..file.len() - 100], &[0xff, 0xd9]].concat();
        if let Ok(frames) = decode(&closed, &Default::default()) {
            // A progressive file may end after any whole scan, but none of these cuts falls there.
            panic!("{name} gave {} frames", frames.len());
        }
    }
}

#[test]
fn stray_bytes_between_jpeg_segments_are_harmless() {
    let file = write(&[noise(3, 8, 9)], Format::Jpeg, Default::default());
    let tables = file.windows(2).position(|marker| marker == [0xff, 0xdb]).unwrap();
    assert_eq!(read(&[&file[..tables], &[1, 2, 3, 4, 5], &file[tables..]].concat()), read(&file));
}

#[test]
fn flipped_bytes_never_panic() {
    for (name, file) in small_files() {
        for seed in 0..150 {
            let (mut next, mut damaged) = (random(seed), file.clone());
            // Half of the runs aim at the headers.
            let span = if seed % 2 == 0 { file.len() } else { file.len().min(200) };
            for _ in 0..=seed % 3 {
                damaged[next() as usize % span] ^= (next() % 255 + 1) as u8;
            }
            if let Err(error) = decode(&damaged, &within(1 << 22)) {
                assert!(!error.message.contains('\n'), "{name}, seed {seed}: {error}");
                assert!(!error.message.contains("codec failed"), "{name}, seed {seed}: the codec panicked");
            }
        }
    }
}

#[test]
fn the_pixel_limit_covers_all_frames() {
    for format in FORMATS {
        let frames: Vec<_> = (0..if format.can_hold_frames() { 3 } else { 1 }).map(|seed| noise(3, 8, seed)).collect();
        let pixels = (frames.len() * frames[0].width * frames[0].height) as u64;
        let file = write(&frames, format, Default::default());
        assert!(decode(&file, &within(pixels)).is_ok(), "{format}");
        assert_eq!(decode(&file, &within(pixels - 1)).unwrap_err().kind, ErrorKind::TooLarge, "{format}");
    }
}

#[test]
fn huge_headers_can_be_probed_but_not_decoded() {
    let mut jpeg = write(&[noise(3, 8, 0)], Format::Jpeg, Default::default());
    let size = jpeg.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap() + 5;
    jpeg[size..][..4].fill(0xf0);
    let mut gif = write(&[noise(3, 8, 0)], Format::Gif, Default::default());
    gif[6..10].fill(0xf0);
    for file in [jpeg, gif, b"P6 61680 61680 255 ".to_vec()] {
        assert_eq!(probe(&file).unwrap().frames[0].width, 61680);
        assert_eq!(decode(&file, &Default::default()).unwrap_err().kind, ErrorKind::TooLarge);
    }
    let beyond_any_memory = b"P6 1000000000 1000000000 255 ";
    assert_eq!(decode(beyond_any_memory, &within(u64::MAX)).unwrap_err().kind, ErrorKind::TooLarge);
}

#[test]
fn other_content_is_unsupported() {
    for bytes in [&b""[..], b"<svg/>"] {
        assert_eq!(probe(bytes).unwrap_err().kind, ErrorKind::Unsupported);
    }
    assert_eq!(Format::from_extension("JPeG"), Some(Format::Jpeg));
}
