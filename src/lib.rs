//! The native core of stoker.
//!
//! Each module imports only from those listed before it, and only `bindings` knows Python.

pub mod error;

pub mod runtime;
pub mod sample;

pub mod source;

pub mod image;

pub mod cache;

pub mod column;

pub mod collate;
pub mod engine;

#[cfg(feature = "python")]
mod bindings;
