//! Turns the arguments into a command, reading no image.

use crate::error::{about, usage};
use crate::input::Input;
use crate::mogrify::Batch;
use crate::options;
use crate::output::Output;
use crate::session::{Action, Step};
use crate::values::whole;
use pixfuse::{Device, Result};
use std::ffi::OsString;

/// What the program was asked to do.
pub enum Request {
    Convert(Vec<Step>, Output, Runtime),
    Mogrify(Batch, Runtime),
    Identify(Vec<OsString>),
    Help,
    Version,
    ListDevices,
}

/// Our own options, which may stand anywhere.
#[derive(Default)]
pub struct Runtime {
    pub device: Option<Device>,
    pub threads: Option<usize>,
    pub explain: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Tool {
    Convert,
    Mogrify,
    Identify,
}

/// A file name, or one of `magick`'s options with its value.
enum Item {
    Name(OsString),
    Option(Step),
}

impl Request {
    pub fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Request> {
        let mut arguments = arguments.peekable();
        if arguments.peek().is_none() {
            return Err(usage("no arguments; try 'pixfuse testcard: -negate out.png' or --help"));
        }
        let tools = [("convert", Tool::Convert), ("mogrify", Tool::Mogrify), ("identify", Tool::Identify)];
        let named = tools.into_iter().find(|(name, _)| arguments.next_if(|first| first == name).is_some());
        let tool = named.map_or(Tool::Convert, |(_, tool)| tool);
        let (mut runtime, mut items, mut folder, mut extension) = (Runtime::default(), Vec::new(), None, None);

        while let Some(argument) = arguments.next() {
            let word = argument.to_string_lossy().into_owned();
            let (name, attached) = match word.split_once('=') {
                Some((name @ ("--device" | "--threads"), value)) => (name, Some(value.into())),
                _ => (word.as_str(), None),
            };
            let value = || {
                attached.or_else(|| arguments.next()).ok_or_else(|| usage(format!("{name} needs a value; see --help")))
            };
            let text = |value: OsString| value.to_string_lossy().into_owned();
            match name {
                "--help" | "-help" | "-h" => return Ok(Request::Help),
                "--version" | "-version" => return Ok(Request::Version),
                "--list-devices" => return Ok(Request::ListDevices),
                _ if !is_option(name) => items.push(Item::Name(argument)),
                _ if tool == Tool::Identify => return Err(usage(format!("identify takes no option '{name}'"))),
                "--explain" => runtime.explain = true,
                "--device" => runtime.device = Some(text(value()?).parse().map_err(|error| about(name, error))?),
                "--threads" => runtime.threads = Some(whole(&text(value()?)).map_err(|error| about(name, error))?),
                "-path" if tool == Tool::Mogrify => folder = Some(value()?.into()),
                "-format" if tool == Tool::Mogrify => extension = Some(text(value()?)),
                _ => items.push(Item::Option(option_step(name, || value().map(text))?)),
            }
        }

        match tool {
            Tool::Convert => conversion(items).map(|(steps, output)| Request::Convert(steps, output, runtime)),
            Tool::Mogrify => {
                let (steps, names) = options_then_names(items)?;
                Ok(Request::Mogrify(Batch::new(steps, folder, extension.as_deref(), &names)?, runtime))
            }
            Tool::Identify if items.is_empty() => Err(usage("identify needs at least one file")),
            Tool::Identify => Ok(Request::Identify(options_then_names(items)?.1)),
        }
    }
}

fn is_option(word: &str) -> bool {
    let is_standard_stream = word == "-" || word.starts_with("-[");
    word.starts_with(['-', '+']) && !is_standard_stream || matches!(word, "(" | ")")
}

fn option_step(name: &str, value: impl FnOnce() -> Result<String>) -> Result<Step> {
    let option = options::find(name).ok_or_else(|| usage(format!("unsupported option '{name}'; see --help")))?;
    let takes_value = option.usage != name;
    let value = if takes_value { value()? } else { String::new() };
    if takes_value && value.trim().is_empty() {
        return Err(usage(format!("{name} needs a value, and this one is empty")));
    }
    let spelling = format!("{name} {value}").trim_end().to_owned();
    Ok(Step { action: (option.parse)(&value).map_err(|error| about(&spelling, error))?, spelling })
}

/// The last name is the output, and the others are inputs.
fn conversion(mut items: Vec<Item>) -> Result<(Vec<Step>, Output)> {
    let Some(Item::Name(output)) = items.pop() else { return Err(usage("no output file; it is the last argument")) };
    let step = |item| match item {
        Item::Option(step) => Ok(step),
        Item::Name(name) => {
            let spelling = name.display().to_string();
            Ok(Step { action: Action::Read(Input::parse(&name).map_err(|error| about(&spelling, error))?), spelling })
        }
    };
    let steps = items.into_iter().map(step).collect::<Result<Vec<_>>>()?;
    match steps.iter().find(|step| !matches!(step.action, Action::Set(_))) {
        Some(Step { action: Action::Read(_), .. }) => Ok((steps, Output::parse(&output)?)),
        Some(Step { spelling, .. }) => Err(usage(format!("{spelling}: there is no image yet; name the input first"))),
        None => Err(usage(format!("both an input and an output are needed, not only '{}'", output.display()))),
    }
}

fn options_then_names(items: Vec<Item>) -> Result<(Vec<Step>, Vec<OsString>)> {
    let (mut steps, mut names) = (Vec::new(), Vec::new());
    for item in items {
        match item {
            Item::Name(name) => names.push(name),
            Item::Option(step) if names.is_empty() => steps.push(step),
            Item::Option(step) => return Err(usage(format!("{}: options go before the files", step.spelling))),
        }
    }
    Ok((steps, names))
}
