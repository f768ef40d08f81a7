//! The `stoker._core` module: convert, release the GIL, call, map the error.

// PyO3 hands most arguments over by value.
#![allow(clippy::needless_pass_by_value)]

mod annotations;
mod archive;
mod arrangements;
mod batch_steps;
mod cache;
mod chunks;
mod collate;
mod column;
mod decode;
mod engine;
mod error;
mod expression;
mod file_name;
mod gil;
mod list_rows;
mod masks;
mod ndarray;
mod objects;
mod pad;
mod paths;
mod picture;
mod queue;
mod random;
mod remote;
mod table;
mod transforms;
mod watch;
mod workers;

use pyo3::prelude::*;

#[pymodule(gil_used = false)]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("DEBUG_BUILD", cfg!(debug_assertions))?;
    module.add("JPEG_SIMD", crate::image::decode::jpeg_has_simd())?;
    archive::register(module)?;
    arrangements::register(module)?;
    batch_steps::register(module)?;
    annotations::register(module)?;
    cache::register(module)?;
    chunks::register(module)?;
    collate::register(module)?;
    column::register(module)?;
    decode::register(module)?;
    gil::register(module)?;
    engine::register(module)?;
    objects::register(module)?;
    masks::register(module)?;
    pad::register(module)?;
    expression::register(module)?;
    list_rows::register(module)?;
    paths::register(module)?;
    picture::register(module)?;
    queue::register(module)?;
    random::register(module)?;
    remote::register(module)?;
    table::register(module)?;
    transforms::register(module)?;
    watch::register(module)?;
    workers::register(module)?;
    // PyO3 lists every name there, and none of them is public.
    module.delattr("__all__")
}
