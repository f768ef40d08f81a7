//! The column whose samples are the blocks of a grid over a table's leading axes.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Gather, Slots};
use crate::error::{Error, Result};
use crate::source::{ReadAhead, Region, Span, Table};

pub struct Patches {
    table: Arc<Table>,
    /// A patch's shape, with the axes that are not cut.
    shape: Vec<usize>,
    /// For each axis that is cut, how many patches lie along it, and how far apart.
    grid: Vec<(usize, usize)>,
    read_ahead: ReadAhead,
}

impl Patches {
    pub fn new(table: Arc<Table>, size: &[usize], stride: &[usize]) -> Result<Self> {
        // A region follows addresses, and those of a remote table lead nowhere.
        if table.is_remote() {
            return Err(Error::Value("a remote array has no patches".into()));
        }
        let mut shape = [&[table.rows()], table.row_shape()].concat();
        let along = |((whole, &size), &stride): ((&mut usize, &usize), &usize)| {
            let spare = std::mem::replace(whole, size).checked_sub(size)?;
            (size > 0).then_some((spare.checked_div(stride)? + 1, stride))
        };
        let grid: Option<Vec<_>> = shape.iter_mut().zip(size).zip(stride).map(along).collect();
        let grid = grid.filter(|grid| !grid.is_empty() && grid.len() == size.len());
        Ok(Self {
            grid: grid.ok_or_else(|| Error::Value("the patches do not fit the array".into()))?,
            table,
            shape,
            read_ahead: ReadAhead::default(),
        })
    }

    fn corner(&self, mut patch: usize) -> Vec<usize> {
        let mut corner = vec![0; self.shape.len()];
        for (axis, &(count, stride)) in self.grid.iter().enumerate().rev() {
            corner[axis] = patch % count * stride;
            patch /= count;
        }
        corner
    }
}

impl Gather for Patches {
    fn count(&self) -> usize {
        self.grid.iter().map(|(count, _)| count).product()
    }

    fn item_size(&self) -> usize {
        self.table.item_size()
    }

    fn step_shape(&self) -> &[usize] {
        &self.shape
    }

    fn read(&self, spans: &[Span], slots: Slots<'_, '_>) -> Result<()> {
        if self.step_bytes() == 0 {
            return Ok(());
        }
        let corners = spans.iter().map(|span| self.corner(span.start));
        if let Some(chunks) = self.table.chunks() {
            let (corners, slots) = (
                corners.collect::<Vec<_>>(),
                &mut slots.into_each(spans.len()),
            );
            return chunks.read_boxes(&corners, &self.shape, slots);
        }
        let regions = corners.map(|corner| Region::new(&self.table, &corner, &self.shape));
        let regions = regions.collect::<Result<Vec<_>>>()?;
        let past_cache = matches!(slots, Slots::Packed { past_cache, .. } if past_cache);
        let copy = || {
            (regions.iter().zip(slots.into_each(spans.len())))
                .try_for_each(|(region, out)| region.read(out, past_cache))
        };
        if !self.table.is_in_files() {
            return copy();
        }
        self.read_ahead.around_regions(&regions, copy)?;
        self.table.check_unchanged(regions.iter().map(Region::rows))
    }

    fn is_plain_copy(&self) -> bool {
        self.table.chunks().is_none()
    }

    fn file(&self) -> Option<PathBuf> {
        self.table.file()
    }
}
