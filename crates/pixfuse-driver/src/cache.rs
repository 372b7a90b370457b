//! Compiled kernels on disk. Whatever goes wrong here costs a recompile and nothing else.
//!
//! A file is named by the hash of its key and holds a checksum, then the binary. Binaries are code that we run, so
//! neither a folder nor a file that another user can write is trusted.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::lock;

/// Room for several thousand kernels.
const MAX_CACHE_BYTES: u64 = 256 << 20;
/// A small file still takes a block of the disk.
const BLOCK_BYTES: u64 = 4096;
/// Marks our files, half-written ones included, so that trimming leaves all others alone.
const SUFFIX: &str = ".pixfuse-kernel";

static CACHE_DIR: Mutex<Option<PathBuf>> = Mutex::new(None);

/// Sets the folder for compiled kernels. `None` restores the default: `PIXFUSE_CACHE_DIR` if that is set, or else
/// `pixfuse` in the user's cache folder. A folder that another user can write is not used.
pub fn set_cache_dir(dir: Option<PathBuf>) {
    *lock(&CACHE_DIR) = dir;
}

/// The place of one binary, which may not exist yet.
pub(crate) struct Entry {
    dir: PathBuf,
    name: String,
}

impl Entry {
    /// Returns `None` if there is no folder we can trust.
    pub fn new(key: &[&str]) -> Option<Entry> {
        let dir = (lock(&CACHE_DIR).clone())
            .or_else(|| std::env::var_os("PIXFUSE_CACHE_DIR").filter(|dir| !dir.is_empty()).map(PathBuf::from))
            .or_else(|| Some(dirs::cache_dir()?.join("pixfuse")))?;
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&dir).ok()?;
        let hash: String = Sha256::digest(key.join("\0")).iter().map(|byte| format!("{byte:02x}")).collect();
        is_private(&fs::metadata(&dir).ok()?).then(|| Entry { dir, name: hash + SUFFIX })
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        let file = File::open(self.dir.join(&self.name)).ok()?;
        // Asking the open file closes the gap in which the folder could have been swapped.
        file.metadata().ok().filter(is_private)?;
        let mut contents = Vec::new();
        (&file).take(MAX_CACHE_BYTES).read_to_end(&mut contents).ok()?;
        let (checksum, binary) = contents.split_first_chunk()?;
        // Trimming goes by this time, so kernels in use stay.
        let _ = file.set_modified(SystemTime::now());
        (*checksum == self.checksum(binary)).then(|| binary.to_vec())
    }

    pub fn write(&self, binary: &[u8]) -> io::Result<()> {
        let mut file = tempfile::Builder::new().suffix(SUFFIX).tempfile_in(&self.dir)?;
        file.write_all(&self.checksum(binary))?;
        file.write_all(binary)?;
        file.persist(self.dir.join(&self.name))?;
        trim(&self.dir)
    }

    /// Covers the name, so that a sound file under the wrong name fails too.
    fn checksum(&self, binary: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(&self.name).chain_update(binary).finalize().into()
    }
}

/// Deletes the least recently used files that do not fit.
fn trim(dir: &Path) -> io::Result<()> {
    let mut files: Vec<_> = (fs::read_dir(dir)?.flatten())
        .filter(|file| file.file_name().to_string_lossy().ends_with(SUFFIX))
        .filter_map(|file| Some((file.metadata().ok()?, file.path())))
        .collect();
    files.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
    let mut kept_bytes = 0;
    for (metadata, path) in files {
        let bytes = metadata.len().next_multiple_of(BLOCK_BYTES);
        if kept_bytes + bytes <= MAX_CACHE_BYTES {
            kept_bytes += bytes;
        } else {
            // Another process may have got there first.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn is_private(metadata: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: `geteuid` takes nothing and cannot fail.
    metadata.uid() == unsafe { libc::geteuid() } && metadata.mode() & 0o022 == 0
}

/// Elsewhere we rely on the access list that the user's cache folder passes down.
#[cfg(not(unix))]
fn is_private(_: &Metadata) -> bool {
    true
}
