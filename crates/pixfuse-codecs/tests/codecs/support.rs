//! The oracle, the sample files and made-up frames.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use pixfuse_codecs::{EncodeOptions, Format, Frame, Metadata, Samples, decode, encode};

const SHARED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared");

pub const FORMATS: [Format; 11] = {
    use Format::*;
    [Png, Jpeg, Tiff, WebP, Bmp, Gif, Pbm, Pgm, Ppm, Pam, Pnm]
};

/// Writes past the test harness's capture, so that a skip shows in a passing run.
fn report_skip(reason: &str) {
    let _ = writeln!(std::io::stderr(), "skipped in {}: {reason}", std::thread::current().name().unwrap_or("a test"));
}

pub fn has_magick() -> bool {
    let found = Command::new("magick").arg("-version").output().is_ok();
    if !found {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "CI needs `magick` on PATH");
        report_skip("`magick` is not on PATH");
    }
    found
}

/// Runs `magick` with arguments split at spaces and returns its output. A warning fails the test.
pub fn magick(arguments: &str, input: &[u8]) -> Vec<u8> {
    let mut command = Command::new("magick");
    command.args(arguments.split_whitespace()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && errors.is_empty(), "magick {arguments}: {errors}");
    output.stdout
}

pub fn identify(file: &[u8], format: &str) -> String {
    String::from_utf8(magick(&format!("- -format {format} info:"), file)).unwrap()
}

/// The name and content of each image in `../shared/images`.
pub fn sample_files() -> Vec<(String, Vec<u8>)> {
    let root = Path::new(std::env::var("PIXFUSE_TEST_SHARED").as_deref().unwrap_or(SHARED)).join("images");
    let Ok(folders) = root.read_dir() else {
        report_skip("../shared/images is missing");
        return Vec::new();
    };
    let entries = folders.flat_map(|folder| folder.unwrap().path().read_dir()).flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension != "txt"));
    paths.sort();
    paths.iter().map(|path| (path.file_name().unwrap().display().to_string(), std::fs::read(path).unwrap())).collect()
}

pub fn read(file: &[u8]) -> Vec<Frame> {
    decode(file, &Default::default()).unwrap()
}

pub fn write(frames: &[Frame], format: Format, options: EncodeOptions) -> Vec<u8> {
    encode(&frames.iter().map(Frame::as_ref).collect::<Vec<_>>(), format, &options).unwrap()
}

pub fn quality(quality: u8) -> EncodeOptions {
    EncodeOptions { quality: Some(quality), ..Default::default() }
}

/// A seeded stream of 32-bit numbers.
pub fn random(mut state: u64) -> impl FnMut() -> u32 {
    move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 32) as u32
    }
}

/// Noise of 8, 16 or 32 (float) bits, in a size that is odd for every codec and has under 256 pixels.
pub fn noise(channels: usize, bits: u8, seed: u64) -> Frame {
    let (width, height) = (19, 13);
    let values = std::iter::repeat_with(random(seed)).take(width * height * channels);
    let samples = match bits {
        8 => Samples::U8(values.map(|value| value as u8).collect()),
        16 => Samples::U16(values.map(|value| value as u16).collect()),
        _ => Samples::F32(values.map(|value| f32::from(value as u16) / 65535.0).collect()),
    };
    Frame { width, height, channels, samples, metadata: Metadata::default() }
}

/// The pixels of all frames as 16-bit RGBA.
pub fn rgba16(frames: &[Frame]) -> Vec<u16> {
    let expand = |frame: &Frame| -> Vec<u16> {
        let wide: Vec<u16> = match &frame.samples {
            Samples::U8(samples) => samples.iter().map(|&sample| u16::from(sample) * 257).collect(),
            Samples::U16(samples) => samples.clone(),
            Samples::F32(samples) => samples.iter().map(|&sample| (sample * 65535.0).round() as u16).collect(),
        };
        let pixel = |pixel: &[u16]| match *pixel {
            [v] => [v, v, v, u16::MAX],
            [v, a] => [v, v, v, a],
            [r, g, b] => [r, g, b, u16::MAX],
            _ => pixel.try_into().unwrap(),
        };
        wide.chunks(frame.channels).flat_map(pixel).collect()
    };
    frames.iter().flat_map(expand).collect()
}

/// What `magick` makes of a file after `operators`, in the layout of [`rgba16`].
pub fn magick_rgba16(file: &[u8], operators: &str) -> Vec<u16> {
    let raw = magick(&format!("- {operators} -set colorspace sRGB -depth 16 -endian LSB rgba:-"), file);
    raw.as_chunks().0.iter().map(|&pair| u16::from_le_bytes(pair)).collect()
}

pub fn assert_close(name: &str, ours: &[u16], theirs: &[u16], tolerance: u16) {
    assert_eq!(ours.len(), theirs.len(), "{name}: sample counts");
    if let Some(index) = ours.iter().zip(theirs).position(|(a, b)| a.abs_diff(*b) > tolerance) {
        panic!("{name}: pixel {}, channel {}: {} against {}", index / 4, index % 4, ours[index], theirs[index]);
    }
}
