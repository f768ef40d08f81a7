//! The native core of stoker. Only `bindings` knows Python.

pub mod array;
pub mod collate;
pub mod engine;
pub mod error;
pub mod image;
pub mod runtime;
pub mod sample;

#[cfg(feature = "python")]
mod bindings;
