//! Pictures: decoding, transforms and folders.

mod cache;
mod column;
mod converted;
pub mod decode;
mod decoded;
mod origin;
mod paths;
mod raster;
pub mod scan;
mod scratch;
pub mod transform;
mod with_paths;

pub use cache::{Cache, Usage};
pub use column::Images;
pub use converted::Converted;
pub use decoded::{Apart, Bench, Decode};
pub use origin::Origin;
pub use paths::{PathList, current_base};
pub use raster::{Mode, Raster, Rect, Size, Source, View};
pub use with_paths::WithPaths;
