//! Columns turn a row number into a sample's values.
//!
//! There are two kinds. A `Gather` column knows its samples' sizes and copies a batch in bulk: rows,
//! windows and sequences. A `Decode` column makes one sample at a time, and may fill several fields
//! with it: pictures, and whole records of pictures and annotations. An `IndexMap` puts subsets,
//! concatenations and mixtures in front of either.

mod annotated;
mod any;
mod bounded;
mod converted;
mod decode;
mod expression;
mod gather;
mod index_map;
mod lists;
mod member_values;
mod npy;
mod packing;
mod patches;
mod pictures;
mod row_bytes;
mod slices;
mod views;
mod windows;
mod with_paths;

pub use annotated::{Annotated, MaskSource, Member};
pub use any::Column;
pub use bounded::Bounded;
pub use converted::Converted;
pub use decode::{Decode, FieldSinks, HeapSink, Workspace};
pub use expression::{Computed, Expression, Operation};
pub use gather::{Gather, Slots};
pub use index_map::IndexMap;
pub use lists::Lists;
pub use member_values::{MemberFormat, MemberValues};
pub use npy::NpyType;
pub use packing::{BestFit, Concat, Numbering, PackedNumbers, PackedTokens, Packing};
pub use patches::Patches;
pub use pictures::{PictureStorage, Pictures};
pub use row_bytes::RowBytes;
pub use slices::{Slices, Slicing};
pub use views::Views;
pub use windows::{Progression, WindowGrid, Windows};
pub use with_paths::WithPaths;
