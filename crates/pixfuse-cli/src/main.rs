//! The `pixfuse` program.
fn main() {}
