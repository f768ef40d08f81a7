//! Many paths in a few flat buffers, with each folder stored once.

use std::ffi::OsStr;
use std::path::PathBuf;

#[derive(Default)]
pub struct PathList {
    /// The directory that relative paths start from. If empty, whichever is current at each read.
    pub base: PathBuf,
    /// Each folder, with the number of its first file.
    folders: Vec<(usize, PathBuf)>,
    names: Vec<u8>,
    name_ends: Vec<usize>,
}

impl PathList {
    /// The names pushed from now on lie in `folder`.
    pub fn enter(&mut self, folder: PathBuf) {
        self.folders.push((self.count(), folder));
    }

    pub fn reserve(&mut self, names: usize, bytes: usize) {
        self.name_ends.reserve_exact(names);
        self.names.reserve_exact(bytes);
    }

    pub fn push(&mut self, name: &OsStr) {
        self.names.extend_from_slice(name.as_encoded_bytes());
        self.name_ends.push(self.names.len());
    }

    pub fn count(&self) -> usize {
        self.name_ends.len()
    }

    pub fn name_bytes(&self) -> usize {
        self.names.len()
    }

    pub fn name(&self, number: usize) -> &OsStr {
        let start = number
            .checked_sub(1)
            .map_or(0, |before| self.name_ends[before]);
        #[allow(unsafe_code)]
        // SAFETY: these are exactly the encoded bytes of one pushed name.
        unsafe {
            OsStr::from_encoded_bytes_unchecked(&self.names[start..self.name_ends[number]])
        }
    }

    /// The path to open.
    pub fn resolved(&self, number: usize) -> PathBuf {
        let path = self.path(number);
        // An empty path must stay missing, and not come to name the base.
        if path.is_absolute() || path.as_os_str().is_empty() {
            path
        } else {
            self.base.join(path)
        }
    }

    /// The path as it was given, to be shown to users.
    pub fn path(&self, number: usize) -> PathBuf {
        let entered = self.folders.partition_point(|(first, _)| *first <= number);
        match self.folders[..entered].last() {
            Some((_, folder)) => folder.join(self.name(number)),
            None => self.name(number).into(),
        }
    }
}

/// The current directory, or an empty path if it was deleted or cannot be reached from the root.
pub fn current_base() -> PathBuf {
    let directory = std::env::current_dir().ok();
    directory.filter(|path| path.is_dir()).unwrap_or_default()
}
