//! Shards that form one array, and the conversion of their items.

use std::path::PathBuf;

use super::{Conversion, Shard, Span};
use crate::error::{Error, Result};

pub struct Table {
    shards: Vec<Shard>,
    ends: Vec<usize>,
    row_shape: Vec<usize>,
    conversion: Conversion,
    in_files: bool,
}

impl Table {
    pub fn new(shards: Vec<Shard>, row_shape: Vec<usize>, conversion: Conversion) -> Result<Self> {
        let row_bytes = row_shape.iter().product::<usize>() * conversion.stored_size;
        if shards.is_empty() || shards.iter().any(|shard| shard.row_bytes() != row_bytes) {
            return Err(Error::Value(
                "an array needs shards whose rows have one size".into(),
            ));
        }
        let ends = shards.iter().scan(0, |end, shard| {
            *end += shard.rows;
            Some(*end)
        });
        let in_files = shards.iter().any(Shard::is_in_file);
        Ok(Self {
            ends: ends.collect(),
            shards,
            row_shape,
            conversion,
            in_files,
        })
    }

    pub fn rows(&self) -> usize {
        self.ends[self.ends.len() - 1]
    }

    pub fn row_shape(&self) -> &[usize] {
        &self.row_shape
    }

    pub fn item_size(&self) -> usize {
        self.conversion.item_size()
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
        self.shards[0]
            .mapping()
            .map(|mapping| mapping.path().to_owned())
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
        self.shards[shard].address(row)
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

    /// Fills `out` with the converted rows of a span that lies inside the table.
    #[inline]
    pub fn copy(&self, span: Span, out: &mut [u8]) {
        match &self.shards[..] {
            [only] if self.conversion.is_identity() => only.copy(span.start, span.len, out),
            _ => self.conversion.apply(out, |mut stored| {
                self.for_each_part(span, |shard, row, count| {
                    let (part, rest) =
                        std::mem::take(&mut stored).split_at_mut(count * shard.row_bytes());
                    shard.copy(row, count, part);
                    stored = rest;
                });
            }),
        }
    }

    /// Makes sure that the files behind the spans were not changed while they were read.
    pub fn verify(&self, spans: impl Iterator<Item = Span>) -> Result<()> {
        if let [only] = &self.shards[..] {
            return only.mapping().map_or(Ok(()), super::Mapping::verify);
        }
        let mut touched = Vec::new();
        for span in spans {
            self.for_each_part(span, |shard, _, _| touched.extend(shard.mapping()));
        }
        touched.sort_unstable_by_key(|mapping| mapping.extent().0);
        touched.dedup_by_key(|mapping| mapping.extent().0);
        touched.into_iter().try_for_each(super::Mapping::verify)
    }
}
