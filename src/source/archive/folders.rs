//! Lists an archive as the folders that unpacking it would give, in torchvision's order.

use std::collections::HashMap;
use std::ffi::OsString;

use super::index::{Index, Kind, normalized};
use super::members::member_id;
use super::{MemberId, os_text};
use crate::source::scan::{Rules, has_ending, is_hidden, is_metadata, python_order};

#[derive(Default)]
pub struct Folder {
    /// Empty for the top.
    pub path: OsString,
    /// The files that the rules take, sorted by name.
    pub files: Vec<MemberId>,
    /// The files that they do not take, but find noteworthy.
    pub left_out: Vec<OsString>,
    /// The links that lead to no file of the archive.
    pub links: Vec<OsString>,
}

/// Each folder that has a member or is one, for the first archive of a list.
pub fn list_folders(index: &Index, rules: &Rules) -> Vec<Folder> {
    let mut by_spelling: HashMap<u32, Vec<usize>> = HashMap::new();
    for entry in 0..index.count() {
        by_spelling
            .entry(index.parts(entry).folder)
            .or_default()
            .push(entry);
    }
    let mut by_path: HashMap<Vec<u8>, Vec<usize>> = HashMap::new();
    for (folder, entries) in by_spelling {
        by_path
            .entry(normalized(index.text(folder)))
            .or_default()
            .extend(entries);
    }
    let list =
        |(path, entries): (Vec<u8>, Vec<usize>)| list(index, os_text(&path), &entries, rules);
    let mut folders: Vec<_> = by_path.into_iter().map(list).collect();
    folders.sort_unstable_by(|a, b| python_order(&a.path, &b.path));
    folders
}

fn list(index: &Index, path: OsString, entries: &[usize], rules: &Rules) -> Folder {
    let mut named: Vec<_> = (entries.iter())
        .map(|&entry| (os_text(&index.file_name(entry)), entry))
        .filter(|(name, _)| {
            !(name.is_empty() || is_metadata(name) || (rules.skip_hidden && is_hidden(name)))
        })
        .collect();
    if named.iter().all(|(name, _)| name.to_str().is_some()) {
        named.sort_unstable();
    } else {
        named.sort_unstable_by(|a, b| python_order(&a.0, &b.0).then(a.1.cmp(&b.1)));
    }
    let mut folder = Folder {
        path,
        ..Folder::default()
    };
    for same_name in named.chunk_by(|a, b| a.0 == b.0) {
        // Unpacking writes a later member over an earlier one.
        let (name, entry) = &same_name[same_name.len() - 1];
        if index.place(*entry).kind == Kind::Link {
            folder.links.push(name.clone());
        } else if (rules.extensions.as_ref()).is_none_or(|endings| has_ending(name, endings)) {
            folder.files.push(member_id(0, *entry));
        } else if has_ending(name, &rules.noteworthy) {
            folder.left_out.push(name.clone());
        }
    }
    folder
}
