//! How `Subset` and `ConcatDataset` map a dataset's index to a row of a column.

use std::sync::Arc;

use crate::error::{Error, Result};

pub enum Route<T: ?Sized> {
    Leaf {
        count: usize,
        column: Arc<T>,
    },
    Subset {
        indices: Arc<Vec<i64>>,
        inner: Arc<Self>,
    },
    Concat {
        ends: Arc<[usize]>,
        parts: Arc<[Self]>,
    },
}

// Deriving would ask for `T: Clone`.
impl<T: ?Sized> Clone for Route<T> {
    fn clone(&self) -> Self {
        match self {
            Self::Leaf { count, column } => Self::Leaf {
                count: *count,
                column: column.clone(),
            },
            Self::Subset { indices, inner } => Self::Subset {
                indices: indices.clone(),
                inner: inner.clone(),
            },
            Self::Concat { ends, parts } => Self::Concat {
                ends: ends.clone(),
                parts: parts.clone(),
            },
        }
    }
}

impl<T: ?Sized> Route<T> {
    #[must_use]
    pub fn subset(&self, indices: Arc<Vec<i64>>) -> Self {
        Self::Subset {
            indices,
            inner: Arc::new(self.clone()),
        }
    }

    /// `parts` is not empty.
    pub fn concat(parts: Vec<Self>) -> Self {
        let ends = parts.iter().scan(0, |end, part| {
            *end += part.count();
            Some(*end)
        });
        Self::Concat {
            ends: ends.collect(),
            parts: parts.into(),
        }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Leaf { count, .. } => *count,
            Self::Subset { indices, .. } => indices.len(),
            Self::Concat { ends, .. } => ends[ends.len() - 1],
        }
    }

    pub fn first(&self) -> &T {
        match self {
            Self::Leaf { column, .. } => column,
            Self::Subset { inner, .. } => inner.first(),
            Self::Concat { parts, .. } => parts[0].first(),
        }
    }

    pub fn leaves(&self) -> Vec<&T> {
        match self {
            Self::Leaf { column, .. } => vec![column],
            Self::Subset { inner, .. } => inner.leaves(),
            Self::Concat { parts, .. } => parts.iter().flat_map(Self::leaves).collect(),
        }
    }

    /// As `resolve`, for a whole batch. None if the rows may lie in several columns.
    pub fn rows_of_only_column(&self, indices: &[i64]) -> Option<Result<Vec<usize>>> {
        let count = self.count();
        let rows: Vec<usize> = match self {
            Self::Concat { .. } => return None,
            _ => indices
                .iter()
                .map(|&index| from_start(index, count))
                .collect(),
        };
        if let Some(slot) = rows.iter().position(|&row| row >= count) {
            return Some(Err(out_of_range(indices[slot], count)));
        }
        match self {
            Self::Subset { indices, inner } => inner
                .rows_of_only_column(&rows.into_iter().map(|row| indices[row]).collect::<Vec<_>>()),
            _ => Some(Ok(rows)),
        }
    }

    /// Negative indices count from the end, at every level.
    #[inline]
    pub fn resolve(&self, mut index: i64) -> Result<(&T, usize)> {
        let mut route = self;
        loop {
            let count = route.count();
            let row = from_start(index, count);
            if row >= count {
                return Err(out_of_range(index, count));
            }
            (route, index) = match route {
                Self::Leaf { column, .. } => return Ok((column, row)),
                Self::Subset { indices, inner } => (&**inner, indices[row]),
                Self::Concat { ends, parts } => {
                    let part = ends.partition_point(|&end| end <= row);
                    let start = part.checked_sub(1).map_or(0, |before| ends[before]);
                    (&parts[part], (row - start) as i64)
                }
            };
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

    #[test]
    fn nested_routes_reach_the_right_row() {
        let leaf = |name, count| Route::Leaf {
            count,
            column: Arc::new(name),
        };
        let parts = vec![
            leaf('a', 2),
            leaf('b', 0),
            leaf('c', 5).subset(Arc::new(vec![4, -2, 5])),
        ];
        let route = Route::concat(parts);
        assert_eq!(route.resolve(1).unwrap(), (&'a', 1));
        assert_eq!(route.resolve(2).unwrap(), (&'c', 4));
        assert_eq!(route.resolve(-2).unwrap(), (&'c', 3));
        for index in [4, 5, -6, i64::MIN] {
            assert!(matches!(route.resolve(index), Err(Error::Index(_))));
        }
    }
}
