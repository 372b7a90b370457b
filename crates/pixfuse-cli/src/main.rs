//! The `pixfuse` program. Its code is a library, so that the fuzzer can call it.

fn main() -> std::process::ExitCode {
    pixfuse_cli::main()
}
