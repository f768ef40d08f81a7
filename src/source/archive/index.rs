//! The members of one archive in three flat buffers, and the form in which those are saved.

use std::collections::HashMap;

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::error::{Error, Result};
use crate::source::Object;

/// Changes whenever saved bytes come to mean something else. It also tells their byte order.
const FORMAT: u64 = 0x7374_6f6b_6572_0001;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The bytes lie at `offset`.
    Plain,
    /// `offset` holds the bytes themselves, so that a label costs no read.
    Inline,
    /// A zip's local header lies at `offset`, and the bytes follow it.
    ZipStored,
    ZipDeflated,
    Encrypted,
    OtherCompression,
    Sparse,
    Folder,
    /// A link that leads to no file of the archive.
    Link,
}

/// Where a member's bytes are.
#[derive(Clone, Copy)]
pub struct Place {
    pub kind: Kind,
    pub offset: u64,
    /// How many bytes to read. All sizes stop at `u32::MAX`, which is above the limit for members.
    pub extent: u32,
    pub size: u32,
    pub crc: u32,
    pub is_symlink: bool,
}

impl Place {
    pub fn new(kind: Kind, offset: u64, size: u64) -> Self {
        let size = u32::try_from(size).unwrap_or(u32::MAX);
        Self {
            kind,
            offset,
            extent: size,
            size,
            crc: 0,
            is_symlink: false,
        }
    }

    fn to_words(self) -> [u32; 6] {
        let (low, high) = (self.offset as u32, (self.offset >> 32) as u32);
        let flags = self.kind as u32 | u32::from(self.is_symlink) << 8;
        [low, high, self.extent, self.size, self.crc, flags]
    }

    fn from_words([low, high, extent, size, crc, flags]: [u32; 6]) -> Self {
        const KINDS: [Kind; 9] = [
            Kind::Plain,
            Kind::Inline,
            Kind::ZipStored,
            Kind::ZipDeflated,
            Kind::Encrypted,
            Kind::OtherCompression,
            Kind::Sparse,
            Kind::Folder,
            Kind::Link,
        ];
        Self {
            kind: KINDS[flags as usize & 0xff],
            offset: u64::from(low) | u64::from(high) << 32,
            extent,
            size,
            crc,
            is_symlink: flags >> 8 != 0,
        }
    }
}

/// A member's name is three texts, since most members share two of them or all with others:
/// `cats/`, `0001` and `.seg.png`. Equal folders, and equal suffixes, have equal numbers.
#[derive(Clone, Copy)]
pub struct Name {
    pub folder: u32,
    pub stem: u32,
    pub suffix: u32,
}

#[derive(Default)]
pub struct Index {
    /// For each member a `Name`, and then a `Place`.
    entries: Vec<[u32; 9]>,
    text_ends: Vec<u32>,
    texts: Vec<u8>,
}

impl Index {
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    pub fn place(&self, entry: usize) -> Place {
        let [_, _, _, words @ ..] = self.entries[entry];
        Place::from_words(words)
    }

    pub(super) fn set_place(&mut self, entry: usize, place: Place) {
        self.entries[entry][3..].copy_from_slice(&place.to_words());
    }

    pub fn parts(&self, entry: usize) -> Name {
        let [folder, stem, suffix, ..] = self.entries[entry];
        Name {
            folder,
            stem,
            suffix,
        }
    }

    pub fn text(&self, number: u32) -> &[u8] {
        let number = number as usize;
        let start = number.checked_sub(1).map_or(0, |at| self.text_ends[at]);
        &self.texts[start as usize..self.text_ends[number] as usize]
    }

    pub fn name(&self, entry: usize) -> Vec<u8> {
        let name = self.parts(entry);
        [name.folder, name.stem, name.suffix]
            .map(|text| self.text(text))
            .concat()
    }

    /// The name without its folder.
    pub fn file_name(&self, entry: usize) -> Vec<u8> {
        let name = self.parts(entry);
        [self.text(name.stem), self.text(name.suffix)].concat()
    }

    /// WebDataset's key: the name up to the first dot after its last slash.
    pub fn key(&self, entry: usize) -> Vec<u8> {
        let name = self.parts(entry);
        [self.text(name.folder), self.text(name.stem)].concat()
    }

    fn buffers(&self) -> [&[u8]; 3] {
        let entries = bytemuck::cast_slice(&self.entries);
        [entries, bytemuck::cast_slice(&self.text_ends), &self.texts]
    }

    /// Equal for archives whose members have the same names and places.
    pub fn checksum(&self) -> u64 {
        let mut hash = Xxh3::new();
        for buffer in self.buffers() {
            hash.update(buffer);
        }
        hash.digest()
    }

    pub fn save(&self, object: &dyn Object) -> Vec<u8> {
        let counts = [self.entries.len() as u64, self.text_ends.len() as u64];
        let header = [origin(object), self.checksum(), counts[0], counts[1]];
        let [entries, text_ends, texts] = self.buffers();
        [bytemuck::bytes_of(&header), entries, text_ends, texts].concat()
    }

    /// `None` if the bytes are damaged, or were saved for another object or another version of it.
    pub fn restore(saved: &[u8], object: &dyn Object) -> Option<Self> {
        let (header, rest) = saved.split_at_checked(size_of::<[u64; 4]>())?;
        let [saved_for, checksum, entries, texts]: [u64; 4] = bytemuck::pod_read_unaligned(header);
        (saved_for == origin(object)).then_some(())?;
        let length = |count: u64, each: usize| usize::try_from(count).ok()?.checked_mul(each);
        let (entries, rest) = rest.split_at_checked(length(entries, size_of::<[u32; 9]>())?)?;
        let (text_ends, texts) = rest.split_at_checked(length(texts, size_of::<u32>())?)?;
        let index = Self {
            entries: bytemuck::pod_collect_to_vec(entries),
            text_ends: bytemuck::pod_collect_to_vec(text_ends),
            texts: texts.to_vec(),
        };
        let lengths_fit = index.text_ends.last().map_or(0, |&end| end as usize) == texts.len();
        (lengths_fit && index.checksum() == checksum).then_some(index)
    }
}

fn origin(object: &dyn Object) -> u64 {
    let location = xxh3_64(&object.location());
    xxh3_64(bytemuck::bytes_of(&[
        FORMAT,
        location,
        object.size(),
        object.version(),
    ]))
}

#[derive(Default)]
pub struct IndexBuilder {
    pub index: Index,
    shared: HashMap<Vec<u8>, u32>,
}

impl IndexBuilder {
    /// A folder's name ends with a slash.
    pub fn push(&mut self, name: &[u8], place: Place) -> Result<()> {
        let (folder, file) = name.split_at(memchr::memrchr(b'/', name).map_or(0, |at| at + 1));
        let (stem, suffix) = file.split_at(memchr::memchr(b'.', file).unwrap_or(file.len()));
        let last = (self.index.count().checked_sub(1)).map(|entry| self.index.parts(entry));
        let folder = self.number_of(folder, last.map(|name| name.folder), true)?;
        let stem = self.number_of(stem, last.map(|name| name.stem), false)?;
        let suffix = self.number_of(suffix, last.map(|name| name.suffix), true)?;
        let entry = self.index.count();
        if entry == i32::MAX as usize {
            return Err(too_large());
        }
        self.index
            .entries
            .push([folder, stem, suffix, 0, 0, 0, 0, 0, 0]);
        self.index.set_place(entry, place);
        Ok(())
    }

    fn number_of(&mut self, text: &[u8], likely: Option<u32>, is_shared: bool) -> Result<u32> {
        let known = (likely.filter(|&number| self.index.text(number) == text))
            .or_else(|| is_shared.then(|| self.shared.get(text).copied())?);
        if let Some(number) = known {
            return Ok(number);
        }
        let Index {
            text_ends, texts, ..
        } = &mut self.index;
        let number = u32::try_from(text_ends.len()).map_err(|_| too_large())?;
        text_ends.push(u32::try_from(texts.len() + text.len()).map_err(|_| too_large())?);
        texts.extend_from_slice(text);
        if is_shared {
            self.shared.insert(text.to_vec(), number);
        }
        Ok(number)
    }

    pub fn finish(mut self) -> Index {
        self.index.entries.shrink_to_fit();
        self.index.text_ends.shrink_to_fit();
        self.index.texts.shrink_to_fit();
        self.index
    }
}

fn too_large() -> Error {
    Error::Value("it has over 2 billion members or 4 GiB of names. Split it into shards".into())
}

/// The name that unpacking would give: no `.`, no `..`, and no slash at either end or twice.
pub fn normalized(name: &[u8]) -> Vec<u8> {
    let mut components = Vec::new();
    for component in name.split(|&byte| byte == b'/') {
        match component {
            b"" | b"." => {}
            b".." => drop(components.pop()),
            _ => components.push(component),
        }
    }
    components.join(&b'/')
}
