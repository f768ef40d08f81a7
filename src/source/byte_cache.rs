//! The interface through which a source keeps bytes that are costly to fetch.

/// Where remote bytes are kept for later epochs. It may decline or lose any entry.
///
/// Other processes and later runs find entries too, so a key is a hash of the object's name, of its
/// version and of the range.
pub trait ByteCache: Send + Sync {
    fn contains(&self, key: u128) -> bool;
    /// Replaces the contents of `bytes` with the entry, if there is one.
    fn get(&self, key: u128, bytes: &mut Vec<u8>) -> bool;
    fn put(&self, key: u128, bytes: &[u8]);
}
