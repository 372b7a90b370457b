//! Replaces a file so that it is at all times either the old one or the whole new one.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Error, ErrorKind, Result};

/// Linux's own bound on a chain of symbolic links.
const MAX_LINKS: usize = 40;

/// Writes `bytes` to a temporary file beside `path` and renames it, so that a failure never harms an existing file.
///
/// An existing file keeps its permissions, and a new one gets the usual ones. A symbolic link stays and its target is
/// replaced. Devices and pipes are written directly. The data is not synced, so a power cut may still lose it.
///
/// # Errors
/// [`ErrorKind::Io`] if the file is read-only, or its directory is missing, full or not writable.
pub fn write_atomically(path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    let path = path.as_ref();
    write(path, bytes).map_err(|cause| Error::new(ErrorKind::Io, format!("cannot write {}: {cause}", path.display())))
}

fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    // Opening the old file finds out whether we may change it; a rename alone would ask only the directory.
    let permissions = match OpenOptions::new().write(true).open(path) {
        Ok(mut existing) => match existing.metadata()? {
            metadata if metadata.is_file() => Some(metadata.permissions()),
            _ => return existing.write_all(bytes),
        },
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let target = follow_links(path);
    let (temporary, file) = create_beside(&target)?;
    fill(file, permissions, bytes).and_then(|()| fs::rename(&temporary, &target)).inspect_err(|_| {
        let _ = fs::remove_file(&temporary);
    })
}

/// Unlike `fs::canonicalize`, this also follows a link whose target does not exist yet.
fn follow_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else { break };
        path.pop();
        path.push(target);
    }
    path
}

fn create_beside(target: &Path) -> io::Result<(PathBuf, File)> {
    static SERIAL: AtomicU64 = AtomicU64::new(0);
    loop {
        let name = format!(".pixfuse-{}-{}.tmp", std::process::id(), SERIAL.fetch_add(1, Ordering::Relaxed));
        let path = target.with_file_name(name);
        match File::create_new(&path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
            created => return created.map(|file| (path, file)),
        }
    }
}

fn fill(mut file: File, permissions: Option<Permissions>, bytes: &[u8]) -> io::Result<()> {
    if let Some(permissions) = permissions {
        file.set_permissions(permissions)?;
    }
    file.write_all(bytes)
}
