//! Shards that form one array, and the conversion of their items.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::chunks::{ChunkView, ChunkedTable};
use super::foreign_end::ForeignEnd;
use super::{Mapping, Object, Shard};
use crate::error::{Error, Result};
use crate::runtime::{CastBuffers, Conversion, array_bytes, catch_bus_error, installing_once};

/// A run of a table's rows: one row, a window, or a sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: usize,
    pub len: usize,
}

impl Span {
    /// Adds these rows and their file to the refusal of a value.
    #[cold]
    pub(super) fn locate_error(
        self,
        error: Error,
        file: impl FnOnce() -> Option<PathBuf>,
    ) -> Error {
        let (Self { start, len }, Error::Value(cause)) = (self, &error) else {
            return error;
        };
        let error = Error::Value(match len {
            1 => format!("row {start}: {cause}"),
            _ => format!("rows {start} to {}: {cause}", start + len - 1),
        });
        error.in_any_file(file())
    }
}

#[allow(clippy::struct_excessive_bools)]
pub struct Table {
    /// A table that has these has no shards.
    chunks: Option<ChunkedTable>,
    shards: Vec<Shard>,
    ends: Vec<usize>,
    row_shape: Vec<usize>,
    conversion: Conversion,
    in_files: bool,
    may_fault: bool,
    has_own_mappings: bool,
    foreign_ends: Vec<Arc<ForeignEnd>>,
    is_remote: bool,
}

impl Table {
    pub fn new(
        mut shards: Vec<Shard>,
        row_shape: Vec<usize>,
        conversion: Conversion,
    ) -> Result<Self> {
        // With the whole array's size in range, no offset or length of a part of it can overflow.
        let rows = (shards.iter()).fold(0, |rows: usize, shard| rows.saturating_add(shard.rows));
        let shape = [&[rows], &row_shape[..]].concat();
        if array_bytes(&shape, conversion.max_item_size()).is_none() {
            return Err(Error::Value(format!(
                "the shape {shape:?} is too large for an array of {}-byte items",
                conversion.max_item_size()
            )));
        }
        let row_bytes = row_shape.iter().product::<usize>() * conversion.stored_size;
        if shards.is_empty() || shards.iter().any(|shard| shard.row_bytes() != row_bytes) {
            return Err(Error::Value(
                "an array needs shards whose rows have one size".into(),
            ));
        }
        let is_remote = shards.iter().any(|shard| shard.remote().is_some());
        let ends = shards.iter().scan(0, |end, shard| {
            *end += shard.rows;
            Some(*end)
        });
        let ends: Vec<_> = ends.collect();
        let in_files = shards.iter().any(Shard::is_in_file);
        Ok(Self {
            chunks: None,
            foreign_ends: ForeignEnd::assign(&mut shards, &ends),
            ends,
            has_own_mappings: shards.iter().any(|shard| shard.mapping().is_some()),
            may_fault: shards.iter().any(Shard::may_fault),
            shards,
            row_shape,
            conversion,
            in_files,
            is_remote,
        })
    }

    /// A table whose rows have no addresses. Batches read it through `chunks`.
    pub fn of_chunks(
        views: Vec<ChunkView>,
        row_shape: Vec<usize>,
        conversion: Conversion,
    ) -> Result<Self> {
        let chunks = ChunkedTable::new(views, row_shape.clone(), conversion.clone())?;
        Ok(Self {
            ends: vec![chunks.rows()],
            chunks: Some(chunks),
            shards: Vec::new(),
            row_shape,
            conversion,
            in_files: false,
            may_fault: false,
            has_own_mappings: false,
            foreign_ends: Vec::new(),
            is_remote: false,
        })
    }

    pub fn chunks(&self) -> Option<&ChunkedTable> {
        self.chunks.as_ref()
    }

    pub fn rows(&self) -> usize {
        self.ends[self.ends.len() - 1]
    }

    pub fn shards(&self) -> &[Shard] {
        &self.shards
    }

    pub fn row_shape(&self) -> &[usize] {
        &self.row_shape
    }

    /// The size of a row before it is converted.
    pub fn stored_row_bytes(&self) -> usize {
        match &self.chunks {
            Some(chunks) => chunks.stored_bytes(&self.row_shape),
            None => self.shards[0].row_bytes(),
        }
    }

    pub fn item_size(&self) -> usize {
        self.conversion.item_size()
    }

    pub(super) fn conversion(&self) -> &Conversion {
        &self.conversion
    }

    /// The whole table as a batch would have it, if it is stored that way.
    pub fn plain(&self) -> Option<&[u8]> {
        match &self.shards[..] {
            [only] if self.conversion.is_identity() => only.contiguous(),
            _ => None,
        }
    }

    pub fn is_in_files(&self) -> bool {
        self.in_files
    }

    pub fn file(&self) -> Option<PathBuf> {
        match &self.chunks {
            Some(chunks) => chunks.file_of(0),
            None => path_of(&self.shards[0]),
        }
    }

    pub fn is_remote(&self) -> bool {
        self.is_remote
    }

    /// A hint that spans of a remote table will be copied soon.
    pub fn request(&self, spans: &[Span]) {
        // Spans that need no request, too, must show that the table is remote.
        (self.shards.iter().find_map(Shard::remote)).inspect(|object| object.read_ahead(&[]));
        for &span in spans {
            self.for_each_part(span, |shard, row, count| {
                shard
                    .remote()
                    .inspect(|object| shard.request(object, row, count));
            });
        }
    }

    /// The number of the shard that holds a row, and the row's number in it.
    #[inline]
    fn find(&self, row: usize) -> (usize, usize) {
        if self.ends.len() == 1 {
            return (0, row);
        }
        let shard = self
            .ends
            .partition_point(|&end| end <= row)
            .min(self.ends.len() - 1);
        (shard, row - (self.ends[shard] - self.shards[shard].rows))
    }

    #[inline]
    pub fn address(&self, row: usize) -> *const u8 {
        let (shard, row) = self.find(row);
        (self.shards.get(shard)).map_or(std::ptr::null(), |shard| shard.address(row))
    }

    /// Visits the part of a span that each shard holds: the shard, the first row there, the count.
    #[inline]
    pub fn for_each_part<'a>(&'a self, span: Span, mut visit: impl FnMut(&'a Shard, usize, usize)) {
        let (mut number, mut row) = self.find(span.start);
        let mut left = span.len;
        while left > 0 {
            let shard = &self.shards[number];
            let count = left.min(shard.rows - row);
            visit(shard, row, count);
            (number, row, left) = (number + 1, 0, left - count);
        }
    }

    /// A span's rows where they lie, if they need no conversion and are one run of bytes.
    /// Read them inside `guard`.
    #[inline]
    pub fn in_place(&self, span: Span) -> Option<&[u8]> {
        let (number, row) = self.find(span.start);
        (self.shards.get(number)?.run_of(row, span.len)).filter(|_| self.conversion.is_identity())
    }

    /// Fills `out` with the converted rows of a span that lies inside the table.
    /// Call it inside `guard`.
    #[inline]
    pub fn copy(&self, span: Span, out: &mut [u8], buffers: &mut CastBuffers) -> Result<()> {
        if let Some(chunks) = &self.chunks {
            return chunks.read_rows(&[span], &mut [out]);
        }
        let (number, row) = self.find(span.start);
        let shard = &self.shards[number];
        if row + span.len <= shard.rows && !self.is_remote {
            if self.conversion.is_identity() {
                shard.copy(row, span.len, out);
                return Ok(());
            }
            if let Some((from, to)) = self.conversion.only_cast()
                && let Some(stored) = shard.run_of(row, span.len)
            {
                return (from.convert(to, stored, out))
                    .map_err(|error| self.locate_error(error, span));
            }
        }
        let mut loaded = Ok(());
        let converted = self
            .conversion
            .apply(out, &self.row_shape, buffers, |mut stored| {
                self.for_each_part(span, |shard, row, count| {
                    let (part, rest) =
                        std::mem::take(&mut stored).split_at_mut(count * shard.row_bytes());
                    match shard.remote() {
                        None => shard.copy(row, count, part),
                        Some(object) if loaded.is_ok() => {
                            loaded = shard.download(object, row, count, part);
                        }
                        Some(_) => {}
                    }
                    stored = rest;
                });
            });
        loaded?;
        converted.map_err(|error| self.locate_error(error, span))
    }

    #[cold]
    pub(super) fn locate_error(&self, error: Error, span: Span) -> Error {
        span.locate_error(error, || path_of(&self.shards[self.find(span.start).0]))
    }

    /// Runs `read`, which reads the spans, and fails if a file behind them was cut short.
    ///
    /// # Safety
    /// As for `catch_bus_error`.
    #[allow(unsafe_code)]
    pub unsafe fn guard(
        &self,
        spans: impl Iterator<Item = Span> + Clone,
        read: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if !self.may_fault {
            return read();
        }
        installing_once(|| {
            // SAFETY: the caller's promise.
            let result = unsafe { catch_bus_error(read) };
            self.check_not_cut(spans.clone())?;
            if !matches!(result, Some(Ok(()))) {
                self.check_unchanged(spans)?;
            }
            result.unwrap_or_else(|| Err(Error::Rewritten.in_any_file(self.file())))
        })
    }

    fn check_not_cut(&self, spans: impl Iterator<Item = Span>) -> Result<()> {
        let mut result = Ok(());
        match &self.foreign_ends[..] {
            [] => {}
            [end] => {
                let reads_last_page = |span| {
                    let mut is_near = false;
                    self.for_each_part(span, |shard, row, count| {
                        is_near |= end.is_near(shard, row, count);
                    });
                    is_near
                };
                let mut late = spans.filter(|span| span.start + span.len > end.first_row);
                let first = (self.shards.iter()).find(|shard| shard.foreign_end.is_some());
                result = (end.check_not_cut(|| late.any(reads_last_page)))
                    .map_err(|error| error.in_any_file(first.and_then(path_of)));
            }
            _ => spans.for_each(|span| {
                self.for_each_part(span, |shard, row, count| {
                    if let (Ok(()), Some(end)) = (&result, &shard.foreign_end) {
                        result = (end.check_not_cut(|| end.is_near(shard, row, count)))
                            .map_err(|error| error.in_any_file(path_of(shard)));
                    }
                });
            }),
        }
        result
    }

    /// Fails if a file behind the spans, which the core itself mapped, was changed since then.
    pub fn check_unchanged(&self, spans: impl Iterator<Item = Span>) -> Result<()> {
        if let [only] = &self.shards[..] {
            return only.mapping().map_or(Ok(()), Mapping::check_unchanged);
        }
        if !self.has_own_mappings {
            return Ok(());
        }
        let mut touched = Vec::new();
        for span in spans {
            self.for_each_part(span, |shard, _, _| touched.extend(shard.mapping()));
        }
        touched.sort_unstable_by_key(|mapping| mapping.extent().0);
        touched.dedup_by_key(|mapping| mapping.extent().0);
        touched.into_iter().try_for_each(Mapping::check_unchanged)
    }
}

fn path_of(shard: &Shard) -> Option<PathBuf> {
    (shard.remote().map(Object::name)).or_else(|| shard.path().map(Path::to_owned))
}
