//! Groups the members of archives into samples, by WebDataset's rules.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::index::{Index, Kind};
use super::members::member_id;
use super::{Archive, MemberId, os_text, quoted};
use crate::error::{Error, Result};
use crate::runtime::{Interrupt, try_with_capacity};
use crate::source::scan::is_metadata;

pub struct Samples {
    archives: Arc<[Archive]>,
    /// For each archive, its samples.
    groups: Vec<Groups>,
    /// The name of each field, in the order in which they first occur.
    fields: Vec<String>,
}

#[derive(Default)]
struct Groups {
    /// The members of all samples, each with the number of its field.
    members: Vec<(u32, u32)>,
    ends: Vec<u32>,
}

impl Samples {
    pub fn group(archives: Arc<[Archive]>, interrupt: Interrupt<'_>) -> Result<Self> {
        let (mut numbers, mut groups) = (HashMap::new(), Vec::new());
        for Archive { object, index } in archives.iter() {
            interrupt()?;
            let runs = Groups::of_runs(index, &mut numbers);
            groups.push(
                runs.map_err(|error| error.in_file(object.name()))?
                    .joined(index),
            );
        }
        let mut fields: Vec<_> = numbers.into_iter().collect();
        fields.sort_unstable_by_key(|&(_, number)| number);
        Ok(Self {
            archives,
            groups,
            fields: fields.into_iter().map(|(name, _)| name).collect(),
        })
    }

    pub fn count(&self) -> usize {
        self.groups.iter().map(|groups| groups.ends.len()).sum()
    }

    pub fn fields(&self) -> &[String] {
        &self.fields
    }

    /// Keeps the samples that have one field of each list.
    pub fn retain(&mut self, required: &[Vec<u32>]) {
        for groups in &mut self.groups {
            let has_all =
                |sample: &&[(u32, u32)]| (required.iter()).all(|any| find(sample, any).is_some());
            *groups = groups.iter().filter(has_all).collect();
        }
    }

    /// The fields that any sample has, by number.
    pub fn used_fields(&self) -> Vec<u32> {
        let mut is_used = vec![false; self.fields.len()];
        for &(_, field) in self.groups.iter().flat_map(|groups| &groups.members) {
            is_used[field as usize] = true;
        }
        (0..)
            .zip(is_used)
            .filter_map(|(field, is_used)| is_used.then_some(field))
            .collect()
    }

    /// Each sample's member for the first of `fields` that it has, or for any if there are none.
    /// `missing` makes the error from the key of a sample that has none, and their number.
    pub fn column(
        &self,
        fields: &[u32],
        missing: impl FnOnce(&str, usize) -> Error,
    ) -> Result<Vec<MemberId>> {
        let (mut ids, mut first_missing) = (try_with_capacity(self.count())?, None);
        for (archive, groups) in self.groups.iter().enumerate() {
            for sample in groups.iter() {
                match find(sample, fields).or(fields.is_empty().then_some(sample[0].0)) {
                    Some(entry) => ids.push(member_id(archive, entry as usize)),
                    None => first_missing = first_missing.or(Some((archive, sample[0].0))),
                }
            }
        }
        let Some((archive, entry)) = first_missing else {
            return Ok(ids);
        };
        let Archive { object, index } = &self.archives[archive];
        let key = quoted(&index.key(entry as usize));
        Err(missing(&key, self.count() - ids.len()).in_file(object.name()))
    }
}

fn find(sample: &[(u32, u32)], fields: &[u32]) -> Option<u32> {
    let member = |wanted: &u32| sample.iter().find(|(_, field)| field == wanted);
    fields.iter().find_map(member).map(|&(entry, _)| entry)
}

impl Groups {
    /// Each run of neighbours with one key. `numbers` gives each field's name a number.
    fn of_runs(index: &Index, numbers: &mut HashMap<String, u32>) -> Result<Self> {
        let (mut groups, mut by_suffix) = (Self::default(), HashMap::new());
        // For each field, the last run that had it.
        let mut last_runs: HashMap<u32, usize> = HashMap::new();
        let mut last_key = None;
        for entry in (0..index.count()).filter(|&entry| is_part_of_sample(index, entry)) {
            let (suffix, key) = (index.parts(entry).suffix, Some(key_of(index, entry as u32)));
            let field = *by_suffix.entry(suffix).or_insert_with(|| {
                let name = String::from_utf8_lossy(&index.text(suffix)[1..]).to_lowercase();
                let next = numbers.len() as u32;
                *numbers.entry(name).or_insert(next)
            });
            if std::mem::replace(&mut last_key, key) != key {
                groups.ends.push(0);
            }
            let run = groups.ends.len() - 1;
            if last_runs.insert(field, run) == Some(run) {
                return Err(Error::Value(format!(
                    "the sample {} has a field twice, the second time as {}. Remove or rename one",
                    quoted(&index.key(entry)),
                    quoted(&index.name(entry))
                )));
            }
            groups.members.push((entry as u32, field));
            groups.ends[run] = groups.members.len() as u32;
        }
        groups.members.shrink_to_fit();
        groups.ends.shrink_to_fit();
        Ok(groups)
    }

    /// Adds each run to the last sample with its key, unless that has one of its fields already.
    /// `tar` and `zip` take files in the order of the disk, which scatters a sample's members.
    fn joined(self, index: &Index) -> Self {
        let has_common_field = self.iter().next().is_none_or(|first| {
            let field = [first[0].1];
            self.iter().all(|run| find(run, &field).is_some())
        });
        if has_common_field {
            return self;
        }
        let (mut by_key, mut taken) = (HashMap::new(), HashSet::new());
        let mut placed = Vec::with_capacity(self.members.len());
        for (number, run) in (0u32..).zip(self.iter()) {
            let sample = by_key.entry(key_of(index, run[0].0)).or_insert(number);
            if run
                .iter()
                .any(|&(_, field)| taken.contains(&(*sample, field)))
            {
                *sample = number;
            }
            taken.extend(run.iter().map(|&(_, field)| (*sample, field)));
            placed.extend(run.iter().map(|&member| (*sample, member)));
        }
        placed.sort_unstable();
        let samples = placed.chunk_by(|a, b| a.0 == b.0);
        let mut end = 0;
        let ends = samples.map(|sample| {
            end += sample.len() as u32;
            end
        });
        Self {
            ends: ends.collect(),
            members: placed.iter().map(|&(_, member)| member).collect(),
        }
    }

    fn iter(&self) -> impl Iterator<Item = &[(u32, u32)]> {
        let starts = std::iter::once(&0).chain(&self.ends);
        (starts.zip(&self.ends)).map(|(&start, &end)| &self.members[start as usize..end as usize])
    }
}

impl<'a> FromIterator<&'a [(u32, u32)]> for Groups {
    fn from_iter<T: IntoIterator<Item = &'a [(u32, u32)]>>(samples: T) -> Self {
        let mut groups = Self::default();
        for sample in samples {
            groups.members.extend(sample);
            groups.ends.push(groups.members.len() as u32);
        }
        groups
    }
}

fn key_of(index: &Index, entry: u32) -> (u32, &[u8]) {
    let name = index.parts(entry as usize);
    (name.folder, index.text(name.stem))
}

fn is_part_of_sample(index: &Index, entry: usize) -> bool {
    let (name, place) = (index.parts(entry), index.place(entry));
    let [folder, stem, suffix] = [name.folder, name.stem, name.suffix].map(|text| index.text(text));
    let top = folder
        .split(|&byte| byte == b'/')
        .next()
        .unwrap_or_default();
    let is_reserved = if folder.is_empty() {
        stem.starts_with(b"__") && suffix.ends_with(b"__")
    } else {
        top.starts_with(b"__") && (top.ends_with(b"__") || top == b"__MACOSX")
    };
    let is_litter =
        matches!(suffix, b".db" | b".ini") && is_metadata(&os_text(&index.file_name(entry)));
    let is_file = !(place.is_symlink || matches!(place.kind, Kind::Folder | Kind::Link));
    is_file && !(stem.is_empty() || suffix.is_empty() || is_reserved || is_litter)
}
