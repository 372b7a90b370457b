//! The native half of `pixfuse.fuse` on Dask arrays.
#![allow(unsafe_code)]

use crate::array::dtype_of;
use crate::call::{Arg, Call, Object};
use crate::error::{guard, lack};
use crate::umat::{Handle, UMat};
use numpy::PyArrayDescr;
use pixfuse::distributed::{self, Piece};
use pixfuse::{Device, Image};
use pyo3::prelude::*;

/// A [`Piece`] with each range as its start and stop.
type Bounds = (usize, Vec<(usize, usize)>);

fn pieces(all: Vec<Bounds>) -> Vec<Piece> {
    all.into_iter()
        .map(|(index, ranges)| (index, ranges.into_iter().map(|(start, stop)| start..stop).collect()))
        .collect()
}

/// How a function's results follow from its placeholders.
#[pyclass(frozen, module = "pixfuse._native", name = "_Recipe")]
pub struct Recipe(distributed::Recipe);

#[pymethods]
impl Recipe {
    /// From what `record` gave, in a process with the same build.
    #[new]
    fn new(message: &[u8]) -> PyResult<Recipe> {
        // SAFETY: the one caller, in `_dask.py`, first checks the build that wrote them.
        guard(|| Ok(Recipe(unsafe { distributed::Recipe::from_bytes(message) }?)))
    }

    /// A UMat that stands for an array whose pixels come later.
    #[staticmethod]
    fn placeholder(shape: Vec<usize>, dtype: &Bound<'_, PyArrayDescr>, device: Option<&str>) -> PyResult<UMat> {
        guard(|| {
            let Some(dtype) = dtype_of(dtype) else { lack!("the element type {dtype}") };
            let device = device.map(str::parse).transpose()?.filter(|&device| device != Device::Cpu);
            Ok(UMat::from(Handle::new(distributed::placeholder(&shape, dtype, device)?, true)))
        })
    }

    #[staticmethod]
    fn record(inputs: Arg, outputs: Arg) -> PyResult<Vec<u8>> {
        Call::run(inputs.py(), |call| {
            let [inputs, outputs] = [call.images(inputs)?, call.images(outputs)?];
            let [inputs, outputs] = [&inputs, &outputs].map(|images| images.iter().collect::<Vec<&Image>>());
            call.compute(|| distributed::Recipe::of(&inputs, &outputs)?.to_bytes())
        })
    }

    /// The pieces of the inputs that these pieces of the outputs are made from.
    fn needs(&self, wanted: Vec<Bounds>) -> PyResult<Vec<Bounds>> {
        let bounds =
            |(index, ranges): Piece| (index, ranges.into_iter().map(|range| (range.start, range.end)).collect());
        guard(|| Ok(self.0.needs(&pieces(wanted))?.into_iter().map(bounds).collect()))
    }

    /// Computes pieces of the outputs from an array for each piece that they need.
    fn compute(&self, wanted: Vec<Bounds>, given: Arg) -> PyResult<Vec<Object>> {
        Call::run(given.py(), |call| {
            let (wanted, given) = (pieces(wanted), call.images(given)?);
            let results = call.compute(|| self.0.apply(&wanted, &given))?;
            call.arrays(&results)
        })
    }
}
