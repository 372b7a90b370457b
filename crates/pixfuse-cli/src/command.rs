//! Turns the arguments into a command, reading no image.

use crate::error::{about, usage};
use crate::input::Input;
use crate::options;
use crate::output::Output;
use crate::session::{Action, Step};
use crate::values::whole;
use pixfuse::{Device, Result};
use std::ffi::OsString;

/// What the program was asked to do.
pub enum Request {
    Convert(Command),
    Help,
    Version,
    ListDevices,
}

/// Images to read, change and write.
pub struct Command {
    pub steps: Vec<Step>,
    pub output: Output,
    pub device: Option<Device>,
    pub threads: Option<usize>,
    pub explain: bool,
}

impl Request {
    pub fn parse(mut arguments: impl ExactSizeIterator<Item = OsString>) -> Result<Request> {
        if arguments.len() == 0 {
            return Err(usage("no arguments; try 'pixfuse testcard: -negate out.png' or --help"));
        }
        let (mut device, mut threads, mut explain) = (None, None, false);
        let mut steps = Vec::new();
        // A file name is the output unless one of `magick`'s options or another name follows it.
        let mut last_name: Option<OsString> = None;

        while let Some(argument) = arguments.next() {
            let word = argument.to_string_lossy().into_owned();
            let (name, attached) = match word.split_once('=') {
                Some((name @ ("--device" | "--threads"), value)) => (name, Some(value.to_owned())),
                _ => (word.as_str(), None),
            };
            let value = || {
                let next = attached.or_else(|| Some(arguments.next()?.to_string_lossy().into_owned()));
                next.ok_or_else(|| usage(format!("{name} needs a value; see --help")))
            };
            match name {
                "--help" | "-help" | "-h" => return Ok(Request::Help),
                "--version" | "-version" => return Ok(Request::Version),
                "--list-devices" => return Ok(Request::ListDevices),
                "--explain" => explain = true,
                "--device" => device = Some(value()?.parse().map_err(|error| about(name, error))?),
                "--threads" => threads = Some(whole(&value()?).map_err(|error| about(name, error))?),
                _ => {
                    steps.extend(last_name.take().map(read_step).transpose()?);
                    if is_option(name) {
                        steps.push(option_step(name, value)?);
                    } else {
                        last_name = Some(argument);
                    }
                }
            }
        }

        let output = last_name.ok_or_else(|| usage("no output file; it is the last argument"))?;
        check_order(&steps, &output)?;
        Ok(Request::Convert(Command { steps, output: Output::parse(&output)?, device, threads, explain }))
    }
}

fn is_option(word: &str) -> bool {
    let is_standard_stream = word == "-" || word.starts_with("-[");
    word.starts_with(['-', '+']) && !is_standard_stream || matches!(word, "(" | ")")
}

fn read_step(name: OsString) -> Result<Step> {
    let spelling = name.display().to_string();
    Ok(Step { action: Action::Read(Input::parse(&name).map_err(|error| about(&spelling, error))?), spelling })
}

fn option_step(name: &str, value: impl FnOnce() -> Result<String>) -> Result<Step> {
    let option = options::find(name).ok_or_else(|| usage(format!("unsupported option '{name}'; see --help")))?;
    let value = if option.value.is_empty() { String::new() } else { value()? };
    let spelling = format!("{name} {value}").trim_end().to_owned();
    Ok(Step { action: (option.parse)(&value).map_err(|error| about(&spelling, error))?, spelling })
}

fn check_order(steps: &[Step], output: &OsString) -> Result<()> {
    match steps.iter().find(|step| !matches!(step.action, Action::Set(_))) {
        Some(Step { action: Action::Read(_), .. }) => Ok(()),
        Some(Step { spelling, .. }) => Err(usage(format!("{spelling}: there is no image yet; name the input first"))),
        None => Err(usage(format!("both an input and an output are needed, not only '{}'", output.display()))),
    }
}
