//! A column of either kind, behind the index maps of subsets and concatenations.

use std::path::PathBuf;
use std::sync::Arc;

use super::Route;
use crate::array::{Gather, Slots, arm_guard};
use crate::error::{Error, Result};
use crate::image::{Apart, Bench, Decode};
use crate::runtime::{Block, StageTimes};
use crate::sample::Stream;

#[derive(Clone)]
pub enum Column {
    Gathered(Route<dyn Gather>),
    Decoded(Route<dyn Decode>),
}

impl Column {
    pub fn gathered(column: Arc<dyn Gather>) -> Self {
        Self::Gathered(Route::Leaf {
            count: column.count(),
            column,
        })
    }

    pub fn decoded(column: Arc<dyn Decode>) -> Self {
        Self::Decoded(Route::Leaf {
            count: column.count(),
            column,
        })
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Gathered(route) => route.count(),
            Self::Decoded(route) => route.count(),
        }
    }

    /// One sample by itself, on the heap.
    pub fn sample(&self, index: i64, random: &mut Stream) -> Result<Block> {
        arm_guard();
        match self {
            Self::Gathered(route) => {
                let (column, row) = route.resolve(index)?;
                let span = column.span_of(row)?;
                let mut block = column.room_for(span)?;
                column.read(&[span], Slots::Apart(&mut [&mut block.buffer]))?;
                Ok(block)
            }
            Self::Decoded(route) => {
                let (column, row) = route.resolve(index)?;
                let mut apart = Apart::new(column.item_size());
                (column.decode(
                    row,
                    random,
                    &mut apart,
                    Bench {
                        times: &mut StageTimes::default(),
                        cache: None,
                    },
                ))
                .map_err(|error| error.in_any_file(column.file(row)))?;
                apart
                    .block
                    .ok_or_else(|| Error::Runtime("the column made no sample".into()))
            }
        }
    }

    /// The file that a decoded sample comes from.
    pub fn file(&self, index: i64) -> Option<PathBuf> {
        let Self::Decoded(route) = self else {
            return None;
        };
        let (column, row) = route.resolve(index).ok()?;
        column.file(row)
    }

    /// The recipes of the parts that can use a cache.
    pub fn recipes(&self) -> Vec<u64> {
        match self {
            Self::Gathered(_) => Vec::new(),
            Self::Decoded(route) => route
                .leaves()
                .into_iter()
                .filter_map(Decode::recipe)
                .collect(),
        }
    }

    /// Whether all samples are sure to have one shape.
    pub fn is_uniform(&self) -> bool {
        fn agree<T: ?Sized>(route: &Route<T>, shape: impl Fn(&T) -> Option<Vec<usize>>) -> bool {
            let first = shape(route.first());
            first.is_some()
                && route
                    .leaves()
                    .into_iter()
                    .all(|column| shape(column) == first)
        }
        match self {
            Self::Gathered(route) => {
                agree(route, |column| Some(column.shape(column.fixed_steps()?)))
            }
            Self::Decoded(route) => agree(route, Decode::fixed_shape),
        }
    }

    #[must_use]
    pub fn subset(&self, indices: Arc<Vec<i64>>) -> Self {
        match self {
            Self::Gathered(route) => Self::Gathered(route.subset(indices)),
            Self::Decoded(route) => Self::Decoded(route.subset(indices)),
        }
    }

    /// The columns one after the other. Their dtypes must agree.
    pub fn concat(columns: Vec<Self>) -> Result<Self> {
        let (mut gathered, mut decoded) = (Vec::new(), Vec::new());
        for column in columns {
            match column {
                Self::Gathered(route) => gathered.push(route),
                Self::Decoded(route) => decoded.push(route),
            }
        }
        let alike = |a: &Route<dyn Gather>, b: &Route<dyn Gather>| {
            let (a, b) = (a.first(), b.first());
            (a.step_shape(), a.is_sequence()) == (b.step_shape(), b.is_sequence())
        };
        match (&gathered[..], &decoded[..]) {
            ([], [_, ..]) => Ok(Self::Decoded(Route::concat(decoded))),
            ([first, rest @ ..], []) if rest.iter().all(|other| alike(first, other)) => {
                Ok(Self::Gathered(Route::concat(gathered)))
            }
            _ => Err(Error::Value("the columns differ in kind or shape".into())),
        }
    }
}
