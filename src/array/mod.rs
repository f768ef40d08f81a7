//! Arrays in memory or in mapped files, and the columns that gather from them.

mod cast;
mod gather;
mod guard;
mod mapping;
mod readahead;
mod shard;
mod slices;
mod table;

pub use cast::{Conversion, Scalar, nearest_half};
pub use gather::{Gather, Slots, Span};
pub use guard::arm_guard;
pub use mapping::{Mapping, Stamp};
pub use shard::{Shard, Storage};
pub use slices::{Cut, Slices};
pub use table::Table;
