//! The extension module `pixfuse._native`.
//!
//! [`functions`] translates cv2's spellings, one file for each family. Every function goes through one dispatcher,
//! [`call::Call`], which alone knows about arrays, UMats, `dst`, masks and the GIL.
// Functions and parameters have their Python names.
#![allow(non_snake_case)]

mod array;
mod call;
mod codes;
mod dlpack;
mod error;
mod functions;
mod operand;
mod recipe;
mod runtime;
mod scope;
mod sharing;
mod umat;

use pyo3::prelude::*;

#[pymodule(name = "_native", gil_used = true)]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("error", module.py().get_type::<error::error>())?;
    module.add_class::<umat::UMat>()?;
    module.add_class::<scope::Scope>()?;
    module.add_class::<recipe::Recipe>()?;
    module.add("_NotLocal", module.py().get_type::<error::_NotLocal>())?;
    module.add_function(wrap_pyfunction!(dlpack::from_dlpack, module)?)?;
    runtime::start(module)?;
    functions::register(module)?;
    // PyO3 lists all that was added, but names with an underscore are for the package alone.
    let mut names: Vec<String> = module.getattr("__all__")?.extract()?;
    names.retain(|name| !name.starts_with('_'));
    module.setattr("__all__", names)
}
