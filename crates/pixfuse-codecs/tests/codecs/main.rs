//! Tests of the public interface, most of them against ImageMagick.

mod atomic_write;
mod bad_input;
mod metadata;
mod reading;
mod support;
mod writing;
