//! Where images go: one file, numbered files, or standard output.

use crate::error::{file, usage};
use crate::file_name::FileName;
use crate::session::Session;
use pixfuse::Result;
use pixfuse::io::{self, EncodeOptions, Format, Picture};
use std::ffi::OsStr;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

/// The output argument. If it names no format, it gets that of the first image.
pub struct Output {
    name: FileName,
    /// Whether a `%d` in the name stands for a number.
    has_patterns: bool,
}

/// One file to write, or with no path standard output.
struct Target {
    path: Option<PathBuf>,
    pictures: Vec<Picture<'static>>,
}

impl Output {
    pub fn parse(name: &OsStr) -> Result<Output> {
        let mut name = FileName::parse(name)?;
        if let (None, Some(path)) = (name.format, &name.path) {
            name.format = path.extension().map(|_| io::format_of(path)).transpose()?;
        }
        Ok(Output { name, has_patterns: true })
    }

    /// The file of this very name. An extension that names no format is no error.
    pub fn exactly(path: PathBuf) -> Output {
        Output { name: FileName { format: io::format_of(&path).ok(), path: Some(path) }, has_patterns: false }
    }

    /// Finds the usual reasons that writing would fail, before any work is done.
    pub fn check(&self) -> Result<()> {
        self.name.path.as_deref().map_or(Ok(()), check_path)
    }

    /// The passes that [`write`](Output::write) would run.
    pub fn explain(&self, session: &Session) -> Result<String> {
        let (format, options) = self.encoding(session);
        session.images.iter().map(|loaded| loaded.picture.to_stored(format, &options)?.explain()).collect()
    }

    /// Computes, encodes and stores the images. `claim` may refuse the name of a file before any is written.
    pub fn write(&self, session: Session, claim: impl Fn(&Path) -> Result<()>) -> Result<()> {
        let (format, options) = self.encoding(&session);
        let targets = self.targets(session, format)?;
        let mut paths = targets.iter().filter_map(|target| target.path.as_deref());
        paths.try_for_each(|path| check_path(path).and_then(|()| claim(path)))?;
        // All are encoded before any is written, so that an image that fails leaves none of the others behind.
        let files = targets.into_iter().map(|target| Ok((target.path, io::encode(target.pictures, format, &options)?)));
        for (path, bytes) in files.collect::<Result<Vec<_>>>()? {
            path.map_or_else(|| print(&bytes), |path| io::write_bytes(path, &bytes))?;
        }
        Ok(())
    }

    fn encoding(&self, session: &Session) -> (Format, EncodeOptions) {
        let (format, quality) = (self.name.format.unwrap_or(session.images[0].format), session.settings.quality);
        // For PNG, `magick` takes the tens as the zlib level, and still compresses at 0.
        let compression = quality.filter(|_| format == Format::Png).map(|quality| (quality / 10).clamp(1, 9));
        (format, EncodeOptions { quality, compression, depth: session.settings.depth, ..EncodeOptions::default() })
    }

    fn targets(&self, session: Session, format: Format) -> Result<Vec<Target>> {
        let pictures: Vec<_> = session.images.into_iter().map(|loaded| loaded.picture).collect();
        let fits_one_file = pictures.len() == 1 || format.can_hold_frames();
        let filled_in = |path, index| by_pattern(path, index).filter(|_| self.has_patterns);
        match &self.name.path {
            Some(path) if !fits_one_file || filled_in(path, 0).is_some() => {
                let name = |index| filled_in(path, index).unwrap_or_else(|| numbered(path, index));
                let target = |(index, picture)| Target { path: Some(name(index)), pictures: vec![picture] };
                Ok(pictures.into_iter().enumerate().map(target).collect())
            }
            None if !fits_one_file => Err(usage(format!(
                "{} images do not fit one {format} stream; pick one with file[0], or write tiff:-",
                pictures.len()
            ))),
            path => Ok(vec![Target { path: path.clone(), pictures }]),
        }
    }
}

fn check_path(path: &Path) -> Result<()> {
    let refusal = |cause| Err(file(format!("cannot write {}: {cause}", path.display())));
    match path.parent().filter(|folder| !folder.as_os_str().is_empty()) {
        _ if path.is_dir() => refusal("it is a folder".to_owned()),
        Some(folder) if !folder.is_dir() => refusal(format!("there is no folder {}", folder.display())),
        _ => Ok(()),
    }
}

/// The name of one image among several, as in `name-0.png`.
fn numbered(path: &Path, index: usize) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{index}"));
    path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default())
}

/// Fills in a `%d` or `%03d` in the file's name, if it has one.
fn by_pattern(path: &Path, index: usize) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    name.match_indices('%').find_map(|(at, _)| {
        let (digits, rest) = name[at + 1..].split_once('d')?;
        // Only `%0N` with one digit, so that the `%20d` of a name from a URL stays as it is.
        let width = match digits.as_bytes() {
            [] => 0,
            [b'0', digit @ b'0'..=b'9'] => usize::from(digit - b'0'),
            _ => return None,
        };
        Some(path.with_file_name(format!("{}{index:0width$}{rest}", &name[..at])))
    })
}

/// Writes to standard output. A reader that has left, as `head` does, is no error.
pub fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(file(format!("cannot write standard output: {error}")))
        }
        _ => Ok(()),
    }
}
