//! The `pixfuse` program: `magick`'s options, translated into calls of the library.
//!
//! The whole command is parsed before any file is read. Its steps then only record operations, and all the work is
//! done, fused, when the output is encoded.

mod budget;
mod channels;
mod color;
mod command;
mod error;
mod file_name;
mod help;
mod identify;
mod input;
mod loaded;
mod mogrify;
mod options;
mod output;
mod session;
mod values;

use command::{Request, Runtime};
use output::Output;
use pixfuse::{Device, ErrorKind, Result, settings};
use session::{Session, Step};
use std::panic;
use std::process::ExitCode;
use std::sync::Mutex;

/// Runs the program on the arguments of the process.
pub fn main() -> ExitCode {
    // A codec's panic on a damaged file comes back as an error, so only a panic that gets this far is shown.
    static LAST_PANIC: Mutex<String> = Mutex::new(String::new());
    panic::set_hook(Box::new(|panic| drop(LAST_PANIC.lock().map(|mut last| *last = panic.to_string()))));

    let (status, message) = match panic::catch_unwind(run) {
        Ok(Ok(())) => return ExitCode::SUCCESS,
        Ok(Err(error)) => (exit_status(error.kind()), error.to_string()),
        Err(_) => (101, format!("internal error: {}", LAST_PANIC.lock().as_deref().map_or("", String::as_str))),
    };
    error::report(message);
    ExitCode::from(status)
}

/// Only parses arguments, for the fuzzer.
pub fn check_arguments(arguments: impl Iterator<Item = std::ffi::OsString>) -> Result<()> {
    Request::parse(arguments).map(drop)
}

fn exit_status(kind: ErrorKind) -> u8 {
    match kind {
        ErrorKind::InvalidArgument | ErrorKind::Unsupported => 2,
        ErrorKind::Device => 3,
        ErrorKind::OutOfMemory => 4,
        _ => 1,
    }
}

fn run() -> Result<()> {
    let text = match Request::parse(std::env::args_os().skip(1))? {
        Request::Convert(steps, output, runtime) => return convert(&steps, &output, &runtime),
        Request::Mogrify(batch, runtime) => return set_up(&runtime).and_then(|()| batch.run(runtime.explain)),
        Request::Identify(names) => return identify::run(&names),
        Request::Help => help::text(),
        Request::Version => format!("pixfuse {}\n", env!("CARGO_PKG_VERSION")),
        Request::ListDevices => {
            pixfuse::devices().iter().map(|info| format!("{:<10}{}\n", info.device.to_string(), info.name)).collect()
        }
    };
    output::print(text.as_bytes())
}

fn set_up(runtime: &Runtime) -> Result<()> {
    settings::check()?;
    runtime.threads.map(settings::set_threads).transpose()?;
    settings::set_device(runtime.device.or(settings::device()).or(Some(Device::Cpu)))
}

fn convert(steps: &[Step], output: &Output, runtime: &Runtime) -> Result<()> {
    set_up(runtime)?;
    output.check()?;
    let mut session = Session::default();
    session.run(steps)?;
    session.warnings.iter().for_each(error::report);
    if runtime.explain {
        output::print(output.explain(&session)?.as_bytes())
    } else {
        output.write(session, |_| Ok(()))
    }
}
