//! How `Subset`, `ConcatDataset` and `Mix` map a dataset's index to a row of a column.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use crate::error::{Error, Result};
use crate::sample::Mixture;

/// A graph of subsets, concatenations and mixtures with columns at its leaves.
///
/// `a + b + c + ...` makes it thousands deep, so nothing here recurses, not even `drop`.
pub struct IndexMap<T: ?Sized>(Arc<Node<T>>);

struct Node<T: ?Sized> {
    count: usize,
    /// A leaf's column, or that of the first leaf below.
    first: Arc<T>,
    kind: Kind<T>,
}

enum Kind<T: ?Sized> {
    Leaf {
        /// Whether a negative index counts from the end. If not, it is out of range.
        wraps: bool,
    },
    Subset {
        indices: Arc<Vec<i64>>,
        inner: IndexMap<T>,
    },
    Concat {
        parts: Vec<IndexMap<T>>,
        /// Made on first use, so that only the top of a long sum pays for one.
        flat: OnceLock<FlatConcat<T>>,
    },
    Mix {
        parts: Vec<IndexMap<T>>,
        mixture: Arc<Mixture>,
    },
}

/// The parts of a concatenation and of those nested in it, for one binary search.
struct FlatConcat<T: ?Sized> {
    ends: Vec<usize>,
    parts: Vec<IndexMap<T>>,
}

// Deriving would ask for `T: Clone`.
impl<T: ?Sized> Clone for IndexMap<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: ?Sized> IndexMap<T> {
    fn new(count: usize, first: Arc<T>, kind: Kind<T>) -> Self {
        Self(Arc::new(Node { count, first, kind }))
    }

    pub fn leaf(column: Arc<T>, count: usize) -> Self {
        Self::new(count, column, Kind::Leaf { wraps: true })
    }

    /// A leaf that takes no negative index.
    pub fn leaf_from_zero(column: Arc<T>, count: usize) -> Self {
        Self::new(count, column, Kind::Leaf { wraps: false })
    }

    /// What a negative index is added to.
    fn end(&self) -> usize {
        match self.0.kind {
            Kind::Leaf { wraps: false } => 0,
            _ => self.count(),
        }
    }

    #[must_use]
    pub fn subset(&self, indices: Arc<Vec<i64>>) -> Self {
        let (count, inner) = (indices.len(), self.clone());
        Self::new(count, self.0.first.clone(), Kind::Subset { indices, inner })
    }

    /// `parts` is not empty.
    pub fn concat(parts: Vec<Self>) -> Result<Self> {
        let count = (parts.iter()).fold(0, |sum: usize, part| sum.saturating_add(part.count()));
        if isize::try_from(count).is_err() {
            return Err(Error::Value(format!(
                "a concatenation cannot have more than {} samples",
                isize::MAX
            )));
        }
        let (first, flat) = (parts[0].0.first.clone(), OnceLock::new());
        Ok(Self::new(count, first, Kind::Concat { parts, flat }))
    }

    /// `parts` is not empty, and has the sources of `mixture`.
    pub fn mix(parts: Vec<Self>, mixture: Arc<Mixture>) -> Self {
        let first = parts[0].0.first.clone();
        Self::new(mixture.count(), first, Kind::Mix { parts, mixture })
    }

    pub fn count(&self) -> usize {
        self.0.count
    }

    pub fn first(&self) -> &T {
        &self.0.first
    }

    /// The column, if no subset or concatenation lies in front of it.
    pub fn as_leaf(&self) -> Option<&Arc<T>> {
        matches!(self.0.kind, Kind::Leaf { .. }).then_some(&self.0.first)
    }

    /// Each leaf once, however many subsets and concatenations share it.
    pub fn leaves(&self) -> Vec<&T> {
        let (mut leaves, mut seen, mut pending) = (Vec::new(), HashSet::new(), vec![self]);
        while let Some(map) = pending.pop() {
            match &map.0.kind {
                _ if !seen.insert(Arc::as_ptr(&map.0)) => {}
                Kind::Leaf { .. } => leaves.push(map.first()),
                Kind::Subset { inner, .. } => pending.push(inner),
                Kind::Concat { parts, .. } | Kind::Mix { parts, .. } => {
                    pending.extend(parts.iter().rev());
                }
            }
        }
        leaves
    }

    /// As `resolve`, for a whole batch. None if the rows may lie in several columns.
    pub fn rows_of_only_column(&self, indices: &[i64]) -> Option<Result<Vec<usize>>> {
        let (mut map, mut indices) = (self, std::borrow::Cow::Borrowed(indices));
        while !matches!(map.0.kind, Kind::Concat { .. } | Kind::Mix { .. }) {
            let (count, end) = (map.count(), map.end());
            let rows: Vec<usize> = indices
                .iter()
                .map(|&index| from_start(index, end))
                .collect();
            if let Some(slot) = rows.iter().position(|&row| row >= count) {
                return Some(Err(out_of_range(indices[slot], count)));
            }
            let Kind::Subset {
                indices: chosen,
                inner,
            } = &map.0.kind
            else {
                return Some(Ok(rows));
            };
            (map, indices) = (inner, rows.into_iter().map(|row| chosen[row]).collect());
        }
        None
    }

    /// As `resolve` for each index. A mixture finds many rows at once several times as fast.
    pub fn resolve_each(&self, indices: &[i64]) -> impl Iterator<Item = Result<(&T, usize)>> {
        let mut in_parts = None;
        if let Kind::Mix { parts, mixture } = &self.0.kind
            && (indices.iter()).all(|&index| (index as usize) < self.count())
        {
            let positions = indices.iter().map(|&index| index as usize);
            in_parts = Some((parts, mixture.locate_all(positions)));
        }
        (indices.iter().enumerate()).map(move |(slot, &index)| match &in_parts {
            Some((parts, rows)) => parts[rows[slot].0].resolve(rows[slot].1 as i64),
            None => self.resolve(index),
        })
    }

    /// The column and the row of a sample. Negative indices count from the end, at every level.
    #[inline]
    pub fn resolve(&self, mut index: i64) -> Result<(&T, usize)> {
        let mut map = self;
        loop {
            let count = map.count();
            let row = from_start(index, map.end());
            if row >= count {
                return Err(out_of_range(index, count));
            }
            (map, index) = match &map.0.kind {
                Kind::Leaf { .. } => return Ok((map.first(), row)),
                Kind::Subset { indices, inner } => (inner, indices[row]),
                Kind::Mix { parts, mixture } => {
                    let (part, row) = mixture.locate(row);
                    (&parts[part], row as i64)
                }
                Kind::Concat { parts, flat } => {
                    let FlatConcat { ends, parts } = flat.get().unwrap_or_else(|| {
                        // Made outside the cell's lock, which a fork would leave held in the child.
                        let made = FlatConcat::new(parts);
                        flat.get_or_init(|| made)
                    });
                    let part = ends.partition_point(|&end| end <= row);
                    let start = part.checked_sub(1).map_or(0, |before| ends[before]);
                    (&parts[part], (row - start) as i64)
                }
            };
        }
    }
}

impl<T: ?Sized> FlatConcat<T> {
    #[cold]
    fn new(parts: &[IndexMap<T>]) -> Self {
        let mut flat = Self {
            ends: Vec::new(),
            parts: Vec::new(),
        };
        let (mut opened, mut end) = (HashSet::new(), 0);
        let mut pending: Vec<_> = parts.iter().rev().collect();
        while let Some(part) = pending.pop() {
            match &part.0.kind {
                // Each is opened only once, or repeated doubling would make 2^n parts.
                Kind::Concat { parts, .. } if opened.insert(Arc::as_ptr(&part.0)) => {
                    pending.extend(parts.iter().rev());
                }
                _ => {
                    end += part.count();
                    flat.ends.push(end);
                    flat.parts.push(part.clone());
                }
            }
        }
        flat
    }
}

impl<T: ?Sized> Node<T> {
    fn move_children(&mut self, into: &mut Vec<IndexMap<T>>) {
        match std::mem::replace(&mut self.kind, Kind::Leaf { wraps: true }) {
            Kind::Leaf { .. } => {}
            Kind::Subset { inner, .. } => into.push(inner),
            Kind::Mix { parts, .. } => into.extend(parts),
            Kind::Concat { parts, flat } => {
                into.extend(parts);
                into.extend(flat.into_inner().into_iter().flat_map(|flat| flat.parts));
            }
        }
    }
}

impl<T: ?Sized> Drop for Node<T> {
    fn drop(&mut self) {
        let mut pending = Vec::new();
        self.move_children(&mut pending);
        while let Some(child) = pending.pop() {
            if let Some(mut node) = Arc::into_inner(child.0) {
                node.move_children(&mut pending);
            }
        }
    }
}

/// An index that is out of range stays so.
#[inline]
fn from_start(index: i64, count: usize) -> usize {
    (if index < 0 {
        index + count as i64
    } else {
        index
    }) as usize
}

#[cold]
fn out_of_range(index: i64, count: usize) -> Error {
    Error::Index(format!("index {index} is out of range for {count} samples"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn leaf<T>(name: T, count: usize) -> IndexMap<T> {
        IndexMap::leaf(Arc::new(name), count)
    }

    #[test]
    fn nested_maps_reach_the_right_row() {
        let parts = vec![
            leaf('a', 2),
            leaf('b', 0),
            leaf('c', 5).subset(Arc::new(vec![4, -2, 5])),
        ];
        let map = IndexMap::concat(parts).unwrap();
        assert_eq!(map.resolve(1).unwrap(), (&'a', 1));
        assert_eq!(map.resolve(2).unwrap(), (&'c', 4));
        assert_eq!(map.resolve(-2).unwrap(), (&'c', 3));
        for index in [4, 5, -6, i64::MIN] {
            assert!(matches!(map.resolve(index), Err(Error::Index(_))));
        }
    }

    #[test]
    fn a_long_sum_is_searched_in_one_step() {
        const PARTS: usize = 200_000;
        let add = |sum, name| IndexMap::concat(vec![sum, leaf(name, 2)]).unwrap();
        let sum = (1..PARTS).fold(leaf(0, 2), add);
        for index in 0..2 * PARTS {
            assert_eq!(
                sum.resolve(index as i64).unwrap(),
                (&(index / 2), index % 2)
            );
        }
        assert!(sum.leaves().into_iter().copied().eq(0..PARTS));
        let Kind::Concat { flat, .. } = &sum.0.kind else {
            panic!("a sum is a concatenation");
        };
        assert_eq!(flat.get().unwrap().parts.len(), PARTS);
    }

    #[test]
    fn a_long_chain_of_subsets_needs_no_stack() {
        let rotate = |map: IndexMap<char>, _| map.subset(Arc::new(vec![1, 2, 0]));
        let chain = (0..300_001).fold(leaf('a', 3), rotate);
        assert_eq!(chain.resolve(0).unwrap(), (&'a', 1));
        assert_eq!(chain.rows_of_only_column(&[1, 2]).unwrap().unwrap(), [2, 0]);
    }

    #[test]
    fn doubling_stays_cheap_until_the_count_overflows() {
        let double = |map: &IndexMap<char>| IndexMap::concat(vec![map.clone(), map.clone()]);
        let huge = (0..61).fold(leaf('a', 3), |map, _| double(&map).unwrap());
        assert_eq!(huge.leaves(), [&'a']);
        assert_eq!(huge.resolve(-2).unwrap(), (&'a', 1));
        assert!(matches!(double(&huge), Err(Error::Value(_))));
    }
}
