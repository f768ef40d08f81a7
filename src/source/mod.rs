//! Where bytes come from: arrays in memory or in mapped files, lists of paths, and the folder scan.

pub mod archive;
mod backing;
mod byte_cache;
mod bytes;
pub mod chunks;
mod files;
mod foreign_end;
mod local_object;
mod mapping;
mod object;
mod paths;
mod readahead;
mod region;
pub mod remote;
mod remote_rows;
pub mod scan;
mod shard;
mod strided;
mod table;

pub use byte_cache::ByteCache;
pub use bytes::{ByteSource, Contents, Identity, READ_LIMIT, ReadOptions};
pub use files::read_file;
pub use local_object::LocalObject;
pub use mapping::{Mapping, Stamp};
pub use object::Object;
pub use paths::{PathList, current_base};
pub use readahead::{PassWatch, ReadAhead};
pub use region::Region;
pub use shard::{Shard, Storage};
pub use table::{Span, Table};
