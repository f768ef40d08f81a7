//! Lists the files of class folders, in parallel, in torchvision's order.

use std::cmp::Ordering;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rayon::prelude::*;

use super::{PathList, current_base};
use crate::error::{Error, Result, is_shortage};

pub struct Rules {
    /// Endings in lower case. None takes every file.
    pub extensions: Option<Vec<String>>,
    /// Endings of files that are not taken, but that the user may have expected to be.
    pub noteworthy: Vec<String>,
    pub skip_hidden: bool,
}

/// What the user should hear about.
#[derive(Default)]
pub struct Notices {
    pub left_out: usize,
    pub first_left_out: Option<PathBuf>,
    /// Hidden folders whose files were taken.
    pub hidden: Vec<PathBuf>,
    pub unreadable: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Listing {
    pub paths: PathList,
    /// How many of the paths belong to each class.
    pub counts: Vec<usize>,
    pub notices: Notices,
}

struct Folder {
    path: PathBuf,
    names: PathList,
    notices: Notices,
}

/// A folder and the folders through which it was reached.
struct Ancestry {
    /// With links resolved.
    real: PathBuf,
    hidden: Option<PathBuf>,
    parent: Option<Arc<Ancestry>>,
}

/// A folder that is still to be listed.
struct Pending {
    path: PathBuf,
    may_be_link: bool,
    parent: Arc<Ancestry>,
}

struct Walker<'a> {
    rules: &'a Rules,
    cancelled: &'a AtomicBool,
}

/// Runs on the current rayon pool. An unreadable folder is only noted, but a shortage is an error.
pub fn scan(
    root: &Path,
    classes: &[PathBuf],
    rules: &Rules,
    cancelled: &AtomicBool,
) -> Result<Listing> {
    let base = current_base();
    let top = Arc::new(Ancestry {
        real: unless_shortage(root.canonicalize(), root)?.unwrap_or_else(|| root.into()),
        hidden: None,
        parent: None,
    });
    let walker = Walker { rules, cancelled };
    let walk_class = |class: &PathBuf| {
        let mut folders = walker.walk(root.join(class), top.clone())?;
        folders.sort_unstable_by(|a, b| python_order(a.path.as_os_str(), b.path.as_os_str()));
        Ok(folders)
    };
    let found: Vec<Vec<Folder>> = classes.par_iter().map(walk_class).collect::<Result<_>>()?;

    let mut listing = Listing::default();
    listing.paths.base = base;
    let total = |measure: fn(&PathList) -> usize| {
        found
            .iter()
            .flatten()
            .map(|folder| measure(&folder.names))
            .sum()
    };
    listing
        .paths
        .reserve(total(PathList::count), total(PathList::name_bytes));
    for folders in found {
        listing
            .counts
            .push(folders.iter().map(|folder| folder.names.count()).sum());
        for Folder {
            path,
            names,
            notices,
        } in folders
        {
            listing.paths.enter(path);
            (0..names.count()).for_each(|number| listing.paths.push(names.name(number)));
            listing.notices.merge(notices);
        }
    }
    listing.notices.hidden.dedup();
    Ok(listing)
}

/// `None` if the call failed because of the path. A shortage would leave good files out in silence.
fn unless_shortage<T>(result: io::Result<T>, path: &Path) -> Result<Option<T>> {
    match result {
        Err(error) if is_shortage(&error) => Err(Error::from(error).in_file(path)),
        result => Ok(result.ok()),
    }
}

/// Follows links. A broken one is no folder.
fn is_folder(path: &Path) -> io::Result<bool> {
    match path.metadata() {
        Err(error) if is_shortage(&error) => Err(error),
        result => Ok(result.is_ok_and(|metadata| metadata.is_dir())),
    }
}

impl Walker<'_> {
    /// Goes level by level, since recursion would overflow the stack in a very deep tree.
    fn walk(&self, path: PathBuf, top: Arc<Ancestry>) -> Result<Vec<Folder>> {
        let mut folders = Vec::new();
        let mut level = vec![Pending {
            path,
            may_be_link: true,
            parent: top,
        }];
        while !level.is_empty() {
            let visits = level
                .into_par_iter()
                .filter_map(|each| self.visit(each).transpose());
            let (listed, below): (Vec<_>, Vec<_>) = visits.collect::<Result<_>>()?;
            folders.extend(listed);
            level = below.into_iter().flatten().collect();
        }
        Ok(folders)
    }

    /// `None` for a folder that is passed over.
    fn visit(&self, pending: Pending) -> Result<Option<(Folder, Vec<Pending>)>> {
        let Pending {
            path,
            may_be_link,
            parent,
        } = pending;
        let name = path.file_name().unwrap_or_default();
        let hidden = is_hidden(name);
        if hidden && self.rules.skip_hidden {
            return Ok(None);
        }
        let real = if may_be_link {
            match unless_shortage(path.canonicalize(), &path)? {
                Some(real) if !parent.would_loop(&real) => real,
                _ => return Ok(None),
            }
        } else {
            parent.real.join(name)
        };
        let ancestry = Arc::new(Ancestry {
            real,
            hidden: (parent.hidden.clone()).or_else(|| hidden.then(|| path.clone())),
            parent: Some(parent),
        });
        let (mut folder, subfolders) = self.list(&path)?;
        if folder.names.count() > 0 {
            folder.notices.hidden.extend(ancestry.hidden.clone());
        }
        let below = subfolders.into_iter().map(|(path, may_be_link)| Pending {
            path,
            may_be_link,
            parent: ancestry.clone(),
        });
        Ok(Some((folder, below.collect())))
    }

    /// One folder's files, and its subfolders with whether each is a link.
    fn list(&self, path: &Path) -> Result<(Folder, Vec<(PathBuf, bool)>)> {
        let mut folder = Folder {
            path: path.into(),
            names: PathList::default(),
            notices: Notices::default(),
        };
        let (mut names, mut left_out, mut subfolders) = (Vec::new(), Vec::new(), Vec::new());
        let read = std::fs::read_dir(path).and_then(|entries| {
            for entry in entries.take_while(|_| !self.cancelled.load(Relaxed)) {
                let entry = entry?;
                let (name, kind) = (entry.file_name(), entry.file_type()?);
                if kind.is_dir() || (kind.is_symlink() && is_folder(&entry.path())?) {
                    subfolders.push((entry.path(), kind.is_symlink()));
                } else if is_metadata(&name) || (self.rules.skip_hidden && is_hidden(&name)) {
                } else if self
                    .rules
                    .extensions
                    .as_ref()
                    .is_none_or(|endings| has_ending(&name, endings))
                {
                    names.push(name);
                } else if has_ending(&name, &self.rules.noteworthy) {
                    left_out.push(name);
                }
            }
            Ok(())
        });
        if unless_shortage(read, path)?.is_none() && path.is_dir() {
            folder.notices.unreadable.push(path.into());
        }
        if names.iter().all(|name| name.to_str().is_some()) {
            names.sort_unstable();
        } else {
            names.sort_unstable_by(|a, b| python_order(a, b));
        }
        folder
            .names
            .reserve(names.len(), names.iter().map(|name| name.len()).sum());
        for name in &names {
            folder.names.push(name);
        }
        folder.notices.left_out = left_out.len();
        folder.notices.first_left_out = left_out.into_iter().min().map(|name| path.join(name));
        Ok((folder, subfolders))
    }
}

impl Ancestry {
    /// Whether a link to `real` leads back to this folder.
    fn would_loop(&self, real: &Path) -> bool {
        std::iter::successors(Some(self), |ancestry| ancestry.parent.as_deref())
            .any(|ancestry| ancestry.real.starts_with(real))
    }
}

impl Notices {
    fn merge(&mut self, other: Self) {
        self.left_out += other.left_out;
        self.first_left_out = self.first_left_out.take().or(other.first_left_out);
        self.hidden.extend(other.hidden);
        self.unreadable.extend(other.unreadable);
    }
}

pub(super) fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") || name == "__MACOSX"
}

/// What macOS and Windows leave beside people's files.
pub(super) fn is_metadata(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b"._")
        || name == ".DS_Store"
        || name == "Thumbs.db"
        || name == "desktop.ini"
}

pub(super) fn has_ending(name: &OsStr, endings: &[String]) -> bool {
    let name = name.as_encoded_bytes();
    endings.iter().any(|ending| {
        (name.len().checked_sub(ending.len()))
            .is_some_and(|start| name[start..].eq_ignore_ascii_case(ending.as_bytes()))
    })
}

/// By code point, with each byte that is not UTF-8 as the surrogate that Python makes of it.
pub(super) fn python_order(a: &OsStr, b: &OsStr) -> Ordering {
    fn code_points(text: &OsStr) -> impl Iterator<Item = u32> {
        text.as_encoded_bytes().utf8_chunks().flat_map(|chunk| {
            let escaped = chunk.invalid().iter().map(|&byte| 0xdc00 + u32::from(byte));
            chunk.valid().chars().map(u32::from).chain(escaped)
        })
    }
    code_points(a).cmp(code_points(b))
}
