//! One stored object that is read by position: a local file, or an object in a store.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use crate::error::Result;
use crate::runtime::Interrupt;

/// An object as it was when it was opened. All methods are called on many threads at once.
pub trait Object: Send + Sync {
    /// The path or URL as users know it, for errors. It holds no secret.
    fn name(&self) -> PathBuf;

    /// What tells this object from all others on any run: an absolute path or a full URL.
    fn location(&self) -> Vec<u8>;

    fn size(&self) -> u64;

    /// Changes whenever the location comes to hold other bytes.
    fn version(&self) -> u64;

    /// Fills `bytes` from `offset` on. The caller keeps within `size`, and adds `name` to errors.
    /// Fails with an error that is not bad data if the object has changed or cannot be reached.
    fn read_at(&self, offset: u64, bytes: &mut [u8], interrupt: Interrupt<'_>) -> Result<()>;

    /// A hint that exactly these ranges will be read soon, in this order. It must not wait for them.
    fn read_ahead(&self, _ranges: &[Range<u64>]) {}

    /// Whether each read waits for a network, so that few large reads beat many small ones.
    fn is_remote(&self) -> bool {
        false
    }

    /// The same object, made cheaper for many reads in a row by holding something scarce.
    fn held_open(&self) -> Result<Option<Arc<dyn Object>>> {
        Ok(None)
    }
}
