//! Pictures: codecs, operations and their kernels. Nothing here knows where bytes come from.

pub mod decode;
mod raster;
pub(crate) mod scratch;
pub mod transform;

pub use raster::{Mode, Orientation, Raster, Rect, Size, Source, View};
