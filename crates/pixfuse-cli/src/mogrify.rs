//! `pixfuse mogrify`: one list of options over many files.
//!
//! Codecs use one thread, so each thread takes whole files. One file's decoding then overlaps another's computing and
//! encoding, and no pixels pass between threads.

use crate::budget::Budget;
use crate::error::{about, file, report, usage};
use crate::input::Source;
use crate::output::{Output, print};
use crate::session::{Session, Step};
use indicatif::{ProgressBar, ProgressStyle};
use pixfuse::io::{self, Format, FrameInfo};
use pixfuse::{Result, settings};
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The most bytes of decoded pixels in flight: seven photos of 24 megapixels. A larger file runs alone.
const DECODED_BYTES: usize = 512 << 20;

/// Files to change, and where to put the results.
pub struct Batch {
    steps: Vec<Step>,
    folder: PathBuf,
    jobs: Vec<Job>,
    /// The job that each output name belongs to.
    owners: Mutex<HashMap<PathBuf, usize>>,
}

struct Job {
    spelling: String,
    source: Source,
    output: PathBuf,
}

impl Batch {
    /// Fails if there is no folder or no file, or if two files would get one output name.
    pub fn new(
        steps: Vec<Step>,
        folder: Option<PathBuf>,
        extension: Option<&str>,
        names: &[OsString],
    ) -> Result<Batch> {
        let folder = folder.ok_or_else(|| usage("mogrify needs -path FOLDER; to replace the files, name their own"))?;
        if let Some(unknown) = extension.filter(|extension| Format::from_extension(extension).is_none()) {
            return Err(usage(format!("-format {unknown}: unknown format; use png, jpg, tif, webp, bmp, gif or pnm")));
        }
        if names.is_empty() {
            return Err(usage("mogrify needs at least one file, after the options"));
        }
        let (mut jobs, mut owners) = (Vec::<Job>::new(), HashMap::new());
        for name in names {
            let job = Job::new(name, &folder, extension).map_err(|error| about(name.display(), error))?;
            if let Some(other) = owners.insert(job.output.clone(), jobs.len()) {
                let (first, second, output) = (&jobs[other].spelling, job.spelling, job.output.display());
                return Err(usage(format!("{first} and {second} would both become {output}")));
            }
            jobs.push(job);
        }
        Ok(Batch { steps, folder, jobs, owners: owners.into() })
    }

    /// Changes every file. One that fails is reported, and the rest go on.
    pub fn run(&self, explains: bool) -> Result<()> {
        if !self.folder.is_dir() {
            return Err(file(format!("-path: there is no folder {}", self.folder.display())));
        }
        let workers = if explains { 1 } else { settings::threads().min(self.jobs.len()) };
        settings::set_threads(settings::threads() / workers)?;
        // It draws only on a terminal.
        let style =
            ProgressStyle::with_template("{wide_bar} {pos}/{len} files, {eta} left").expect("it is well formed");
        let progress = ProgressBar::new(self.jobs.len() as u64).with_style(style);
        let (next, failed, budget) = (AtomicUsize::new(0), AtomicUsize::new(0), Budget::new(DECODED_BYTES));
        let work = || {
            while let index = next.fetch_add(1, Relaxed)
                && let Some(job) = self.jobs.get(index)
            {
                let messages = self.change(index, &budget, explains).unwrap_or_else(|error| {
                    failed.fetch_add(1, Relaxed);
                    vec![error.to_string()]
                });
                messages.iter().for_each(|message| progress.suspend(|| report(format!("{}: {message}", job.spelling))));
                progress.inc(1);
            }
        };
        std::thread::scope(|scope| {
            // If the system gives no more threads, this one does all the work.
            (1..workers).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, work)));
            work();
        });
        progress.finish_and_clear();
        match failed.into_inner() {
            0 => Ok(()),
            failed => Err(file(format!("{failed} of {} files failed", self.jobs.len()))),
        }
    }

    /// Does one job, and returns its warnings.
    fn change(&self, index: usize, budget: &Budget, explains: bool) -> Result<Vec<String>> {
        let job = &self.jobs[index];
        let bytes = job.source.bytes()?;
        let _share = budget.take(io::probe(&bytes)?.frames.iter().map(decoded_bytes).fold(0, usize::saturating_add));
        let mut session =
            Session { images: job.source.decode(&bytes)?, noise_key: job.noise_key(), ..Session::default() };
        drop(bytes);
        session.run(&self.steps)?;
        let (warnings, output) = (std::mem::take(&mut session.warnings), Output::exactly(job.output.clone()));
        match explains {
            true => print(format!("{}:\n{}", job.spelling, output.explain(&session)?).as_bytes())?,
            false => output.write(session, |path| self.claim(index, path))?,
        }
        Ok(warnings)
    }

    /// The numbered files of frames and tiles are known only now, and may not take another file's name.
    fn claim(&self, index: usize, path: &Path) -> Result<()> {
        match *self.owners.lock().expect("nothing panics under this lock").entry(path.into()).or_insert(index) {
            owner if owner == index => Ok(()),
            owner => Err(file(format!("{} is also the result of {}", path.display(), self.jobs[owner].spelling))),
        }
    }
}

impl Job {
    fn new(name: &OsString, folder: &Path, extension: Option<&str>) -> Result<Job> {
        let source = Source::parse(name)?;
        let own_name = source.path.as_deref().and_then(Path::file_name);
        let mut output = folder.join(own_name.ok_or_else(|| usage("mogrify takes only the names of files"))?);
        if let Some(extension) = extension {
            output.set_extension(extension);
        }
        Ok(Job { spelling: name.display().to_string(), source, output })
    }

    /// An FNV hash of the name, so that a file's noise depends on neither its place in the list nor its folder.
    fn noise_key(&self) -> u64 {
        let name = self.source.path.as_deref().and_then(Path::file_name).unwrap_or_default();
        let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        name.as_encoded_bytes().iter().fold(0xcbf2_9ce4_8422_2325, mix)
    }
}

fn decoded_bytes(frame: &FrameInfo) -> usize {
    let pixel_bytes = frame.channels * usize::from(frame.bits_per_sample.div_ceil(8));
    frame.width.saturating_mul(frame.height).saturating_mul(pixel_bytes)
}
