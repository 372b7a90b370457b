//! Any list of arguments is a command or an error.
#![no_main]

libfuzzer_sys::fuzz_target!(|line: &str| {
    let _ = pixfuse_cli::check_arguments(line.split('\n').map(Into::into));
});
