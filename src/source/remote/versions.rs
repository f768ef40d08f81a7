//! Tells the contents that an object has had apart.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU64;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use object_store::ObjectMeta;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::failure::Failure;
use crate::error::Result;

/// A hash of an object's size and its entity tag or, without one, its time of modification.
/// The lowest bit says whether the server sent either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version(pub NonZeroU64);

impl Version {
    pub(super) fn of(meta: &ObjectMeta) -> Self {
        let seconds = meta.last_modified.timestamp();
        // Listings and headers differ in how they quote one tag.
        let tag = (meta.e_tag.as_ref()).map(|tag| tag.trim_start_matches("W/").trim_matches('"'));
        let time = seconds.to_le_bytes();
        let hash = xxh3_64_with_seed(tag.map_or(&time, str::as_bytes), meta.size);
        let is_reliable = tag.is_some() || seconds != 0;
        let number = hash << 1 | u64::from(is_reliable);
        Self(NonZeroU64::new(number).unwrap_or(NonZeroU64::MAX))
    }

    /// False if the server told only the size. Such an object is not cached by its name.
    pub(super) fn is_reliable(self) -> bool {
        self.0.get() & 1 == 1
    }

    /// Gives an unreliable version a random upper half. What is derived from one opening of the
    /// object, such as an archive's index or its decoded pictures, then never serves another.
    pub(super) fn for_one_opening(self) -> Self {
        if self.is_reliable() {
            return self;
        }
        // Forks share the state of the hasher, so the time goes in too.
        let random = RandomState::new().hash_one(SystemTime::now()) << 32;
        NonZeroU64::new(self.0.get() ^ random).map_or(self, Self)
    }

    /// Whether a response's version is this one, which may come from `for_one_opening`.
    pub(super) fn matches(self, response: Self) -> bool {
        self == response || (!self.is_reliable() && self.0.get() as u32 == response.0.get() as u32)
    }
}

/// The version in which each of many objects was first seen, by this process or by a fork of it.
/// Workers that last for one epoch thus leave what they have learnt to the next ones.
pub(super) struct Versions(shared::Numbers);

impl Versions {
    pub fn new(count: usize) -> Result<Self> {
        shared::Numbers::zeroed(count).map(Self)
    }

    pub fn get(&self, row: usize) -> Option<Version> {
        NonZeroU64::new(self.0[row].load(Relaxed)).map(Version)
    }

    /// Fails if the object was seen in another version.
    pub fn record(&self, row: usize, Version(number): Version) -> Result<(), Failure> {
        match self.0[row].compare_exchange(0, number.get(), Relaxed, Relaxed) {
            Err(earlier) if earlier != number.get() => Err(Failure::Changed),
            _ => Ok(()),
        }
    }
}

#[cfg(unix)]
#[allow(unsafe_code)]
mod shared {
    use super::{AtomicU64, Result};
    use crate::error::Error;

    /// Memory that a fork shares, and does not copy.
    pub struct Numbers(&'static [AtomicU64]);

    impl Numbers {
        pub fn zeroed(count: usize) -> Result<Self> {
            let count = count.max(1);
            let bytes = count * size_of::<AtomicU64>();
            let access = libc::PROT_READ | libc::PROT_WRITE;
            let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
            // SAFETY: the kernel picks the address.
            let start = unsafe { libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0) };
            if start == libc::MAP_FAILED {
                return Err(Error::Memory(bytes));
            }
            // SAFETY: the pages are zeros, and `deref` lends them for no longer than they last.
            Ok(Self(unsafe {
                std::slice::from_raw_parts(start.cast(), count)
            }))
        }
    }

    impl std::ops::Deref for Numbers {
        type Target = [AtomicU64];

        fn deref(&self) -> &[AtomicU64] {
            self.0
        }
    }

    impl Drop for Numbers {
        fn drop(&mut self) {
            // SAFETY: this is the mapping that `zeroed` made, and nothing borrows it.
            unsafe { libc::munmap(self.0.as_ptr().cast_mut().cast(), size_of_val(self.0)) };
        }
    }
}

#[cfg(not(unix))]
mod shared {
    use super::{AtomicU64, Result};

    pub struct Numbers(Vec<AtomicU64>);

    impl Numbers {
        pub fn zeroed(count: usize) -> Result<Self> {
            Ok(Self((0..count).map(|_| AtomicU64::new(0)).collect()))
        }
    }

    impl std::ops::Deref for Numbers {
        type Target = [AtomicU64];

        fn deref(&self) -> &[AtomicU64] {
            &self.0
        }
    }
}
