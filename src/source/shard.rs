//! One strided array, described as NumPy describes it.

// The memory belongs to NumPy or to a mapped file, so it is reached through raw pointers.
#![allow(unsafe_code)]

use std::any::Any;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::backing::Backing;
use super::foreign_end::ForeignEnd;
use super::remote::RemoteObject;
use super::strided::copy_strided;
use super::{Mapping, Object};
use crate::error::{Error, Result};
use crate::runtime::array_bytes;

pub enum Storage {
    /// Whatever keeps the memory alive, and whether reading ahead from a file may help.
    Borrowed(Box<dyn Any + Send + Sync>, bool),
    Mapped(Arc<Mapping>),
    /// Addresses are offsets into the object, and must not be followed.
    Remote(Arc<RemoteObject>),
}

pub struct Shard {
    storage: Storage,
    pub(super) origin: *const u8,
    pub(super) rows: usize,
    pub(super) row_stride: isize,
    /// The length and stride of each further axis that is not part of `run`.
    axes: Vec<(usize, isize)>,
    /// How many bytes lie together in the order of the output.
    run: usize,
    row_bytes: usize,
    /// Set if the items are booleans of one bit each, which start at this bit after `origin`.
    first_bit: Option<usize>,
    /// Set if the memory is, or may be, a file that somebody else mapped.
    pub(super) foreign_end: Option<Arc<ForeignEnd>>,
}

// SAFETY: the memory is only read, and `storage` keeps it alive.
unsafe impl Send for Shard {}
// SAFETY: as above.
unsafe impl Sync for Shard {}

impl Shard {
    /// # Safety
    /// Every item that `shape` and `strides` reach from `origin` is readable while `storage` lives.
    /// `shape` has at least one axis, and `array_bytes` accepts it.
    pub unsafe fn from_raw(
        storage: Storage,
        origin: *const u8,
        shape: &[usize],
        strides: &[isize],
        item_size: usize,
    ) -> Self {
        let mut axes: Vec<_> = shape
            .iter()
            .copied()
            .zip(strides.iter().copied())
            .skip(1)
            .filter(|axis| axis.0 != 1)
            .collect();
        let mut run = item_size;
        while let Some((length, _)) = axes.pop_if(|axis| axis.1 == run as isize) {
            run *= length;
        }
        // Neighbours that step evenly from one to the other are one axis.
        axes.dedup_by(|inner, outer| {
            let is_even = inner.1.checked_mul(inner.0 as isize) == Some(outer.1);
            if is_even {
                *outer = (outer.0 * inner.0, inner.1);
            }
            is_even
        });
        let row_bytes = shape[1..].iter().product::<usize>() * item_size;
        Self {
            storage,
            origin,
            rows: shape[0],
            row_stride: strides[0],
            axes,
            run,
            row_bytes,
            first_bit: None,
            foreign_end: None,
        }
    }

    /// The address of the last byte, unless the core itself has mapped it.
    pub(super) fn last_foreign_byte(&self) -> Option<usize> {
        let is_own = self.remote().is_some() || self.mapping().and_then(Mapping::stamp).is_some();
        (self.rows * self.row_bytes > 0 && !is_own).then(|| self.extent(0, self.rows).end - 1)
    }

    /// An array whose first item is `offset` bytes into a mapping.
    pub fn mapped(
        mapping: Arc<Mapping>,
        offset: usize,
        shape: &[usize],
        strides: &[isize],
        item_size: usize,
    ) -> Result<Self> {
        let (extent, path) = (mapping.extent(), mapping.path().to_owned());
        Self::within(
            Storage::Mapped(mapping),
            extent,
            offset,
            shape,
            strides,
            item_size,
        )
        .map_err(|error| error.in_file(path))
    }

    /// The same in a remote object.
    pub fn in_object(
        object: Arc<RemoteObject>,
        offset: usize,
        shape: &[usize],
        strides: &[isize],
        item_size: usize,
    ) -> Result<Self> {
        let (extent, name) = ((std::ptr::null(), object.size() as usize), object.name());
        Self::within(
            Storage::Remote(object),
            extent,
            offset,
            shape,
            strides,
            item_size,
        )
        .map_err(|error| error.in_file(name))
    }

    /// `start` and `len` are the storage's extent.
    fn within(
        storage: Storage,
        (start, len): (*const u8, usize),
        offset: usize,
        shape: &[usize],
        strides: &[isize],
        item_size: usize,
    ) -> Result<Self> {
        if array_bytes(shape, item_size).is_none() {
            let cause = format!("the shape {shape:?} is too large for an array");
            return Err(Error::Value(cause));
        }
        let (mut lowest, mut end) = (offset as i128, offset as i128 + item_size as i128);
        for (&length, &stride) in shape.iter().zip(strides) {
            let reach = (length as i128 - 1) * stride as i128;
            if reach < 0 {
                lowest += reach;
            } else {
                end += reach;
            }
        }
        let described = !shape.is_empty() && shape.len() == strides.len();
        if !described || (!shape.contains(&0) && (lowest < 0 || end > len as i128)) {
            let cause = format!("the array needs {end} bytes, but the file has {len}");
            return Err(Error::Data(cause));
        }
        // SAFETY: the array's extent was just checked against the storage's.
        Ok(unsafe {
            Self::from_raw(
                storage,
                start.wrapping_add(offset),
                shape,
                strides,
                item_size,
            )
        })
    }

    /// The C-ordered booleans that are packed into this vector of bytes, lowest bit first.
    pub fn into_bits(self, first_bit: usize, shape: &[usize]) -> Result<Self> {
        let room = self.contiguous().map_or(0, <[u8]>::len).saturating_mul(8);
        let end = array_bytes(shape, 1).and_then(|bits| bits.checked_add(first_bit));
        match shape {
            [rows, row_shape @ ..] if end.is_some_and(|end| end <= room) => Ok(Self {
                rows: *rows,
                row_bytes: row_shape.iter().product(),
                first_bit: Some(first_bit),
                ..self
            }),
            _ => Err(Error::Value("the booleans do not fit their buffer".into())),
        }
    }

    pub(super) fn mapping(&self) -> Option<&Mapping> {
        match &self.storage {
            Storage::Mapped(mapping) => Some(mapping),
            _ => None,
        }
    }

    pub(super) fn remote(&self) -> Option<&RemoteObject> {
        match &self.storage {
            Storage::Remote(object) => Some(object),
            _ => None,
        }
    }

    pub(super) fn is_in_file(&self) -> bool {
        !matches!(
            self.storage,
            Storage::Borrowed(_, false) | Storage::Remote(_)
        )
    }

    /// Whether a read may raise SIGBUS.
    pub(super) fn may_fault(&self) -> bool {
        self.mapping().is_some() || self.foreign_end.is_some()
    }

    pub(super) fn path(&self) -> Option<&Path> {
        match (
            self.mapping(),
            self.foreign_end.as_ref().map(|end| &end.backing),
        ) {
            (Some(mapping), _) => Some(mapping.path()),
            (None, Some(Backing::File(position))) => Some(&position.path),
            _ => None,
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn row_bytes(&self) -> usize {
        self.row_bytes
    }

    #[inline]
    pub fn address(&self, row: usize) -> *const u8 {
        if let Some(first_bit) = self.first_bit {
            return (self.origin).wrapping_add((first_bit + row * self.row_bytes) / 8);
        }
        self.origin
            .wrapping_offset((row as isize).wrapping_mul(self.row_stride))
    }

    /// How far from its row's address a byte lies, given its place in the output. None for bits.
    pub(super) fn offset_in_row(&self, byte: usize) -> Option<isize> {
        let (mut offset, mut runs) = ((byte % self.run) as isize, byte / self.run);
        for &(length, stride) in self.axes.iter().rev() {
            offset += (runs % length) as isize * stride;
            runs /= length;
        }
        self.first_bit.is_none().then_some(offset)
    }

    /// As `extent`, unless most of what lies between belongs to other rows.
    pub(super) fn dense_extent(&self, row: usize, count: usize) -> Option<Range<usize>> {
        let bytes = count * self.row_bytes;
        let is_dense = |extent: &Range<usize>| extent.len().saturating_sub(4096) / 8 <= bytes;
        (bytes > 0)
            .then(|| self.extent(row, count))
            .filter(is_dense)
    }

    /// The addresses that `count` rows span. They hold at least one byte.
    #[inline]
    pub(super) fn extent(&self, row: usize, count: usize) -> Range<usize> {
        let first = self.address(row).addr();
        if let Some(first_bit) = self.first_bit {
            let end_bit = first_bit + (row + count) * self.row_bytes;
            return first..self.origin.addr() + end_bit.div_ceil(8);
        }
        let mut extent = first..first + self.run;
        for &(length, stride) in self.axes.iter().chain(&[(count, self.row_stride)]) {
            let reach = length.saturating_sub(1) * stride.unsigned_abs();
            if stride < 0 {
                extent.start -= reach;
            } else {
                extent.end += reach;
            }
        }
        extent
    }

    /// All rows, if they lie one after the other.
    pub fn contiguous(&self) -> Option<&[u8]> {
        let is_packed = self.axes.is_empty()
            && self.first_bit.is_none()
            && self.row_stride == self.run as isize
            && self.rows * self.row_bytes > 0
            && self.remote().is_none();
        // SAFETY: that is how the array lies. If the user writes to it meanwhile, a batch gets some
        // old and some new bytes, as from NumPy; nothing depends on their values.
        is_packed
            .then(|| unsafe { std::slice::from_raw_parts(self.origin, self.rows * self.row_bytes) })
    }

    /// Some rows where they lie, if they are one run of bytes.
    #[inline]
    pub(super) fn run_of(&self, row: usize, count: usize) -> Option<&[u8]> {
        let is_run = self.is_packed(count)
            && self.first_bit.is_none()
            && self.remote().is_none()
            && row + count <= self.rows
            && count * self.row_bytes > 0;
        // SAFETY: the rows exist, and lie one after the other. For edits, see `contiguous`.
        is_run.then(|| unsafe {
            std::slice::from_raw_parts(self.address(row), count * self.row_bytes)
        })
    }

    /// Fills `out` with `count` rows.
    #[inline]
    pub(super) fn copy(&self, row: usize, count: usize, out: &mut [u8]) {
        assert!(row + count <= self.rows && self.remote().is_none());
        assert!(out.len() == count * self.row_bytes);
        if let Some(first_bit) = self.first_bit {
            for (bit, out) in (first_bit + row * self.row_bytes..).zip(out) {
                // SAFETY: `into_bits` has checked that the rows' bits exist.
                *out = (unsafe { self.origin.add(bit / 8).read() } >> (bit % 8)) & 1;
            }
            return;
        }
        // SAFETY: the rows exist.
        unsafe { self.copy_from(self.address(row), count, out) };
    }

    /// Whether that many rows lie one after the other, as a batch has them.
    #[inline]
    pub(super) fn is_packed(&self, count: usize) -> bool {
        self.axes.is_empty() && (count == 1 || self.row_stride == self.run as isize)
    }

    /// # Safety
    /// `count` rows in this shard's layout are readable from `first` on, and `out` has their size.
    #[inline]
    pub(super) unsafe fn copy_from(&self, first: *const u8, count: usize, out: &mut [u8]) {
        if out.is_empty() {
            return;
        }
        if self.is_packed(count) {
            // SAFETY: the rows lie one after the other.
            return out.copy_from_slice(unsafe { std::slice::from_raw_parts(first, out.len()) });
        }
        for (row, out) in (0..).zip(out.chunks_exact_mut(self.row_bytes)) {
            let from = first.wrapping_offset(self.row_stride.wrapping_mul(row));
            // SAFETY: `axes` describes the row.
            unsafe { copy_strided(from, &self.axes, out) };
        }
    }
}
