//! A folder to run commands in, and ways to compare what they write.

use pixfuse::io::{self, Picture};
use pixfuse::{DType, Image};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output};
use tempfile::TempDir;

/// The options of the command that the README leads with, up to its noise.
pub const MAIN_EDITS: &str = "-bilateral-blur 9x9+30+3 -modulate 105,130 -gamma 1.1";
pub const MAIN_NOISE: &str = "-seed 7 -attenuate 0.5 +noise Gaussian";

/// Says that a test is skipped, past the harness's capture. In CI nothing may be missing.
pub fn skip(missing: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "{missing} is missing");
    let _ = writeln!(std::io::stderr(), "skipped: {missing} is missing");
}

/// A temporary folder. Commands are split at spaces.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self, arguments: &str) -> Command {
        let program = std::env::var_os("PIXFUSE_BIN").unwrap_or(env!("CARGO_BIN_EXE_pixfuse").into());
        let mut command = Command::new(std::path::absolute(program).unwrap());
        command.current_dir(&self.0).args(arguments.split_whitespace());
        command.env_remove("PIXFUSE_DEVICE").env_remove("PIXFUSE_FUSE").env_remove("PIXFUSE_TRACE");
        command
    }

    /// Runs a command that must succeed, and returns what it prints.
    pub fn pixfuse(&self, arguments: &str) -> String {
        String::from_utf8(succeed(&mut self.command(arguments))).unwrap()
    }

    pub fn magick(&self, arguments: &str) -> String {
        let mut command = Command::new("magick");
        String::from_utf8(succeed(command.current_dir(&self.0).args(arguments.split_whitespace()))).unwrap()
    }

    pub fn read(&self, name: &str) -> Picture<'static> {
        io::read(self.path(name)).unwrap()
    }

    pub fn frames(&self, name: &str) -> Vec<Picture<'static>> {
        io::read_frames(self.path(name), &Default::default()).unwrap()
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// Writes one row of 8-bit pixels.
    pub fn write_row(&self, name: &str, channels: usize, samples: &[u8]) {
        let image = Image::from_slice(samples, (1, samples.len() / channels, channels)).unwrap();
        Picture::from(image).write(self.path(name)).unwrap();
    }

    /// A file's samples in its own units.
    pub fn samples(&self, name: &str) -> Vec<f32> {
        self.read(name).image.convert(DType::F32).unwrap().to_vec().unwrap()
    }

    pub fn names(&self) -> Vec<String> {
        let entries = std::fs::read_dir(&self.0).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().display().to_string()).collect();
        names.sort();
        names
    }

    /// The largest difference between two files' samples, and the share of samples that differ.
    pub fn difference(&self, a: &str, b: &str) -> (f32, f64) {
        let layout = |name| (self.read(name).image.shape(), self.read(name).image.dtype());
        assert_eq!(layout(a), layout(b));
        let gaps: Vec<f32> = self.samples(a).iter().zip(self.samples(b)).map(|(a, b)| (a - b).abs()).collect();
        let differing = gaps.iter().filter(|&&gap| gap != 0.0).count();
        (gaps.iter().copied().max_by(f32::total_cmp).unwrap(), differing as f64 / gaps.len() as f64)
    }
}

pub fn succeed(command: &mut Command) -> Vec<u8> {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{command:?}: {status}: {}", String::from_utf8_lossy(&stderr));
    stdout
}

pub fn mean_and_deviation(samples: &[f32]) -> (f64, f64) {
    let mean_of =
        |term: &dyn Fn(f64) -> f64| samples.iter().map(|&x| term(x.into())).sum::<f64>() / samples.len() as f64;
    let mean = mean_of(&|x| x);
    (mean, mean_of(&|x| (x - mean).powi(2)).sqrt())
}
