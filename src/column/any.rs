//! A column of either kind, behind the index maps of subsets and concatenations.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Decode, Gather, HeapSink, IndexMap, Workspace};
use crate::error::{Error, Result, contain_panic};
use crate::runtime::{Block, Interrupt, StageTimes};
use crate::sample::{Mixture, Stream};
use crate::source::remote::{self, Prefetch};

#[derive(Clone)]
pub enum Column {
    Gathered(IndexMap<dyn Gather>),
    Decoded(IndexMap<dyn Decode>),
}

impl Column {
    pub fn gathered(column: Arc<dyn Gather>) -> Self {
        let count = column.count();
        Self::Gathered(IndexMap::leaf(column, count))
    }

    pub fn decoded(column: Arc<dyn Decode>) -> Self {
        let count = column.count();
        Self::Decoded(IndexMap::leaf(column, count))
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Gathered(map) => map.count(),
            Self::Decoded(map) => map.count(),
        }
    }

    /// How many fields of a batch it fills.
    pub fn field_count(&self) -> usize {
        match self {
            Self::Gathered(_) => 1,
            Self::Decoded(map) => map.first().field_count(),
        }
    }

    /// One sample by itself, as a block on the heap for each field.
    pub fn sample(
        &self,
        index: i64,
        random: &mut Stream,
        interrupt: Interrupt<'_>,
    ) -> Result<Vec<Block>> {
        if !remote::is_in_use() {
            return self.read_sample(index, random, interrupt);
        }
        let prefetch = Prefetch::default();
        prefetch.request(|| self.read_ahead(&[index]));
        prefetch.enter(interrupt, || self.read_sample(index, random, interrupt))
    }

    fn read_sample(
        &self,
        index: i64,
        random: &mut Stream,
        interrupt: Interrupt<'_>,
    ) -> Result<Vec<Block>> {
        match self {
            Self::Gathered(map) => {
                let (column, row) = map.resolve(index)?;
                Ok(vec![column.read_row(row)?])
            }
            Self::Decoded(map) => {
                let (column, row) = map.resolve(index)?;
                let mut sinks = HeapSink::for_fields(column);
                let workspace = Workspace {
                    times: &mut StageTimes::default(),
                    cache: None,
                    interrupt,
                };
                (column.decode(row, random, &mut sinks, workspace))
                    .map_err(|error| error.in_any_file(column.file(row)))?;
                sinks.into_iter().map(HeapSink::into_block).collect()
            }
        }
    }

    /// Tells each part which of its rows will be read soon.
    pub fn read_ahead(&self, indices: &[i64]) {
        fn by_part<T: ?Sized>(map: &IndexMap<T>, indices: &[i64], hint: impl Fn(&T, &[usize])) {
            let resolve = |&index: &i64| map.resolve(index).ok();
            let mut samples: Vec<_> = indices.iter().filter_map(resolve).collect();
            samples.sort_by_key(|&(column, _)| std::ptr::from_ref(column).addr());
            for group in samples.chunk_by(|a, b| std::ptr::addr_eq(a.0, b.0)) {
                let rows: Vec<_> = group.iter().map(|&(_, row)| row).collect();
                hint(group[0].0, &rows);
            }
        }
        // A panic here must not reach rayon. The reads themselves report any trouble.
        let _ = contain_panic(|| {
            match self {
                Self::Gathered(map) => by_part(map, indices, Gather::read_ahead),
                Self::Decoded(map) => by_part(map, indices, Decode::read_ahead),
            }
            Ok(())
        });
    }

    /// Whether any part is read over a network, which shows in where its hints lead.
    pub fn is_remote(&self) -> bool {
        let first_row = |count: usize| &[0][..count.min(1)];
        Prefetch::is_needed(|| match self {
            Self::Gathered(map) => {
                for part in map.leaves() {
                    part.read_ahead(first_row(part.count()));
                }
            }
            Self::Decoded(map) => {
                for part in map.leaves() {
                    part.read_ahead(first_row(part.count()));
                }
            }
        })
    }

    /// The file that a decoded sample comes from.
    pub fn file(&self, index: i64) -> Option<PathBuf> {
        let Self::Decoded(map) = self else {
            return None;
        };
        let (column, row) = map.resolve(index).ok()?;
        column.file(row)
    }

    /// The recipes of the parts that can use a cache.
    pub fn recipes(&self) -> Vec<u64> {
        match self {
            Self::Gathered(_) => Vec::new(),
            Self::Decoded(map) => map.leaves().into_iter().flat_map(Decode::recipes).collect(),
        }
    }

    /// Whether a field is sure to have one shape in all samples.
    pub fn is_uniform(&self, field: usize) -> bool {
        fn agree<T: ?Sized>(map: &IndexMap<T>, shape: impl Fn(&T) -> Option<Vec<usize>>) -> bool {
            let first = shape(map.first());
            first.is_some()
                && map
                    .leaves()
                    .into_iter()
                    .all(|column| shape(column) == first)
        }
        match self {
            Self::Gathered(map) => agree(map, |column| Some(column.shape(column.fixed_steps()?))),
            Self::Decoded(map) => agree(map, |column| column.fixed_shape(field)),
        }
    }

    #[must_use]
    pub fn subset(&self, indices: Arc<Vec<i64>>) -> Self {
        match self {
            Self::Gathered(map) => Self::Gathered(map.subset(indices)),
            Self::Decoded(map) => Self::Decoded(map.subset(indices)),
        }
    }

    /// The columns one after the other. Their dtypes must agree.
    pub fn concat(columns: Vec<Self>) -> Result<Self> {
        Self::join(columns, IndexMap::concat, IndexMap::concat)
    }

    /// The columns as the sources of a mixture. Their dtypes must agree.
    pub fn mix(columns: Vec<Self>, mixture: &Arc<Mixture>) -> Result<Self> {
        if !(columns.iter().map(Self::count)).eq(mixture.sizes().iter().copied()) {
            return Err(Error::Value("the columns do not fit the mixture".into()));
        }
        Self::join(
            columns,
            |parts| Ok(IndexMap::mix(parts, mixture.clone())),
            |parts| Ok(IndexMap::mix(parts, mixture.clone())),
        )
    }

    fn join(
        columns: Vec<Self>,
        join_gathered: impl FnOnce(Vec<IndexMap<dyn Gather>>) -> Result<IndexMap<dyn Gather>>,
        join_decoded: impl FnOnce(Vec<IndexMap<dyn Decode>>) -> Result<IndexMap<dyn Decode>>,
    ) -> Result<Self> {
        let fields_agree = columns
            .windows(2)
            .all(|pair| pair[0].field_count() == pair[1].field_count());
        let (mut gathered, mut decoded) = (Vec::new(), Vec::new());
        for column in columns {
            match column {
                Self::Gathered(map) => gathered.push(map),
                Self::Decoded(map) => decoded.push(map),
            }
        }
        let alike = |a: &IndexMap<dyn Gather>, b: &IndexMap<dyn Gather>| {
            let (a, b) = (a.first(), b.first());
            (a.step_shape(), a.is_sequence()) == (b.step_shape(), b.is_sequence())
        };
        match (&gathered[..], &decoded[..]) {
            ([], [_, ..]) if fields_agree => join_decoded(decoded).map(Self::Decoded),
            ([first, rest @ ..], []) if rest.iter().all(|other| alike(first, other)) => {
                join_gathered(gathered).map(Self::Gathered)
            }
            _ => Err(Error::Value("the columns differ in kind or shape".into())),
        }
    }
}
