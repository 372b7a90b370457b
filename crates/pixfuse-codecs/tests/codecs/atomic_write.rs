//! Replacing files.
#![cfg(unix)]

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use pixfuse_codecs::{ErrorKind, write_atomically};

fn empty_folder(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("atomic_write").join(name);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
}

#[test]
fn links_and_permissions_stay() {
    let folder = empty_folder("links");
    let [target, link, plain] = ["target", "link", "plain"].map(|name| folder.join(name));
    let permissions = |path: &Path| path.metadata().unwrap().permissions();
    symlink("target", &link).unwrap();
    fs::write(&plain, "").unwrap();
    write_atomically(&link, b"old").unwrap();
    assert_eq!(permissions(&target), permissions(&plain));

    fs::set_permissions(&target, Permissions::from_mode(0o640)).unwrap();
    let old = fs::File::open(&target).unwrap();
    write_atomically(&link, b"new").unwrap();
    assert_eq!(std::io::read_to_string(old).unwrap(), "old");
    assert_eq!(fs::read(&target).unwrap(), b"new");
    assert_eq!(permissions(&target).mode() & 0o777, 0o640);
    assert!(link.is_symlink());
    assert_eq!(folder.read_dir().unwrap().count(), 3);
}

#[test]
fn a_pipe_is_written_directly() {
    let pipe = empty_folder("pipe").join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let reader = std::thread::spawn({
        let pipe = pipe.clone();
        || fs::read(pipe).unwrap()
    });
    write_atomically(&pipe, b"pixels").unwrap();
    assert!(pipe.metadata().unwrap().file_type().is_fifo());
    assert_eq!(reader.join().unwrap(), b"pixels");
}

#[test]
fn a_failure_names_the_file_and_leaves_nothing() {
    let folder = empty_folder("failure");
    for path in [folder.clone(), folder.join("missing/out.png")] {
        let error = write_atomically(&path, b"").unwrap_err();
        assert!(error.kind == ErrorKind::Io && error.message.contains(path.to_str().unwrap()), "{error}");
    }
    assert_eq!(folder.read_dir().unwrap().count(), 0);
}
