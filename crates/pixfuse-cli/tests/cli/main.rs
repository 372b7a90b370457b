//! Runs the program as a user would. Only `against_magick` needs ImageMagick and `../shared`.
//!
//! `PIXFUSE_BIN` names the program, so that a copy of this binary can run on another machine.

mod against_magick;
mod devices;
mod errors;
mod files;
mod mogrify;
mod operators;
mod oracle;
mod support;
