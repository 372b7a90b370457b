//! Every operation on every back end, against plain models.
//!
//! `PIXFUSE_TEST_DEVICES` lists the GPU devices to use (default: all that are found). `PIXFUSE_TEST_GPU_SHARE` is the
//! share of cases that also run on them, since each may cost a compile. `PIXFUSE_TEST_SEED` picks other random cases.

mod arithmetic;
mod array;
mod color;
mod color_spaces;
mod costs;
mod filters;
mod fusion;
mod geometry;
mod harness;
mod histograms;
mod layout;
mod math;
mod neighbourhoods;
mod noise;
mod reductions;
mod refusals;
mod spectra;
mod thresholds;
mod writes;
