//! Objects in S3, on web servers and in other stores, read through the `object_store` crate.
//!
//! Requests run on a few threads of their own. A [`Prefetch`] collects the hints for one batch and
//! starts their requests together. The reads of that batch then wait for those.

mod clients;
mod download;
mod failure;
mod files;
mod list;
mod location;
mod object;
mod pieces;
mod prefetch;
mod request;
mod task;
mod versions;
mod wholes;

pub use download::Limits;
pub use files::RemoteFiles;
pub use list::{Listed, Listing, list};
pub use location::{Location, Settings, is_in_use, public_name};
pub use object::RemoteObject;
pub use prefetch::Prefetch;
pub use request::Meta;
pub use versions::Version;
