//! The column of a whole record: pictures, masks, boxes and key points, moved by one set of draws.

use std::path::PathBuf;
use std::sync::Arc;

use super::{Decode, FieldSinks, Gather, Pictures, Workspace};
use crate::error::{Error, Result, printable};
use crate::image::Size;
use crate::image::scratch::Scratch;
use crate::image::transform::annotations::{Annotations, Coordinates, Mask, Meaning};
use crate::image::transform::{Pipeline, Sink, check_size};
use crate::runtime::{Block, CastBuffers, Conversion, Scalar, Stage, try_collect};
use crate::sample::Stream;

pub enum MaskSource {
    /// With no steps of their own.
    Files(Box<Pictures>),
    /// Each sample is H x W, or else flat, with its width as an `i64` in the second column.
    Arrays(Arc<dyn Gather>, Option<Arc<dyn Gather>>),
}

/// One field of the record. `types` has the stored type, and then each that it is converted to.
pub enum Member {
    Pictures(Box<Pictures>),
    Masks {
        source: MaskSource,
        types: Vec<Scalar>,
        fill: i64,
    },
    /// Boxes, points or labels. `empty` is the list of a sample that has none.
    Lists {
        source: Arc<dyn Gather>,
        types: Vec<Scalar>,
        empty: Coordinates,
    },
}

pub struct Annotated {
    pub members: Vec<Member>,
    /// The steps that all pictures' pipelines have. They are drawn from here if there is no picture.
    pub recipe: Pipeline,
}

/// The first picture or mask of a sample, whose size the others must have.
struct Reference {
    kind: &'static str,
    size: Size,
    file: Option<PathBuf>,
}

impl Reference {
    fn check(&self, other: &Self) -> Result<()> {
        if other.size == self.size {
            return Ok(());
        }
        let [own, others] = [self, other].map(|Self { kind, size, file }| {
            let name = file.as_ref().map(|file| format!(" {}", printable(file)));
            let Size { width, height } = size;
            format!(
                "the {kind}{} is {width} x {height}",
                name.unwrap_or_default()
            )
        });
        let hint = if (self.size.width, self.size.height) == (other.size.height, other.size.width) {
            ". If an EXIF tag turns the picture, change exif_orientation of its Images"
        } else {
            ""
        };
        Err(Error::Data(format!(
            "{others}, but {own}. They are transformed together, and so need one size{hint}"
        )))
    }
}

impl Member {
    fn files(&self) -> Option<&Pictures> {
        match self {
            Self::Pictures(files)
            | Self::Masks {
                source: MaskSource::Files(files),
                ..
            } => Some(files),
            _ => None,
        }
    }

    fn arrays(&self) -> Option<&dyn Gather> {
        match self {
            Self::Lists { source, .. }
            | Self::Masks {
                source: MaskSource::Arrays(source, _),
                ..
            } => Some(&**source),
            _ => None,
        }
    }
}

fn convert(from: &[u8], types: [Scalar; 2], out: &mut [u8]) -> Result<()> {
    let load = |stored: &mut [u8]| stored.copy_from_slice(from);
    Conversion::through(&types).apply(out, &[], &mut CastBuffers::default(), load)
}

/// A sample's list from its stored rows. Labels stay where they are, and are listed by row number.
fn list_of(stored: &Block, types: &[Scalar], empty: &Coordinates) -> Result<Coordinates> {
    let (rows, row_shape) = stored.shape.split_first().unwrap_or((&1, &[]));
    let (count, row_len) = match empty.meaning {
        Meaning::Labels => (*rows, 1),
        _ => (stored.shape.iter().product(), row_shape.iter().product()),
    };
    let mut values = try_collect((0..count).map(|row| row as f64))?;
    if empty.meaning != Meaning::Labels {
        let out = bytemuck::cast_slice_mut(&mut values);
        convert(&stored.buffer, [types[0], Scalar::F64], out)?;
    }
    Ok(Coordinates {
        row_len,
        values,
        ..*empty
    })
}

fn write_list(
    list: &Coordinates,
    stored: &Block,
    types: &[Scalar],
    sink: &mut dyn Sink,
) -> Result<()> {
    let mut shape = stored.shape.clone();
    if list.row_len > 0 {
        shape[0] = list.rows();
    }
    let out = sink.slot(&shape)?;
    if list.meaning != Meaning::Labels {
        let values = bytemuck::cast_slice(&list.values);
        return convert(values, [Scalar::F64, types[types.len() - 1]], out);
    }
    let row_bytes = stored.buffer.len() / stored.shape[0].max(1);
    for (out, &row) in out.chunks_mut(row_bytes.max(1)).zip(&list.values) {
        out.copy_from_slice(&stored.buffer[row as usize * row_bytes..][..row_bytes]);
    }
    Ok(())
}

impl Annotated {
    fn all_files(&self) -> impl Iterator<Item = &Pictures> {
        self.members.iter().filter_map(Member::files)
    }

    /// Those of the first picture or, without one, of the first mask.
    fn main_files(&self) -> Option<&Pictures> {
        let is_picture = |member: &&Member| matches!(member, Member::Pictures(_));
        let first = self.members.iter().find(is_picture);
        first.and_then(Member::files).or(self.all_files().next())
    }

    /// Writes the pictures. Each draws from a copy of the stream, and so draws the same.
    fn write_pictures(
        &self,
        row: usize,
        annotations: &mut Annotations,
        random: &Stream,
        sinks: &mut dyn FieldSinks,
        workspace: &mut Workspace<'_>,
    ) -> Result<Option<Reference>> {
        let (unmoved, mut first) = (annotations.clone(), None::<(Reference, u64)>);
        for (field, member) in self.members.iter().enumerate() {
            let Member::Pictures(pictures) = member else {
                continue;
            };
            let (mut moved, mut random) = (unmoved.clone(), random.clone());
            let (sink, workspace) = (sinks.field(field), workspace.reborrow());
            (pictures.write(row, &mut random, Some(&mut moved), sink, workspace))
                .map_err(|error| error.in_any_file(pictures.file(row)))?;
            let own = Reference {
                kind: "picture",
                size: moved.original_size().expect("the steps have been drawn"),
                file: pictures.file(row),
            };
            match &first {
                None => (*annotations, first) = (moved, Some((own, random.next_u64()))),
                Some(_) if self.recipe.is_empty() => {}
                Some((reference, next_draw)) => {
                    reference.check(&own)?;
                    if *next_draw != random.next_u64() {
                        return Err(Error::Value(
                            "a step draws differently for pictures of different modes: give all \
                             pictures of the record one mode"
                                .into(),
                        ));
                    }
                }
            }
        }
        Ok(first.map(|(reference, _)| reference))
    }
}

/// Receives a mask's class numbers as its file has them.
struct ScratchSink {
    item_size: usize,
    plane: Option<(Scratch, Size)>,
}

impl Sink for ScratchSink {
    fn slot(&mut self, shape: &[usize]) -> Result<&mut [u8]> {
        let (height, width) = (shape[0], shape[1]);
        let data = Scratch::new(height * width * self.item_size)?;
        Ok(&mut self.plane.insert((data, Size { width, height })).0)
    }
}

impl MaskSource {
    /// Calls `then` with a sample's class numbers and their size.
    fn read(
        &self,
        row: usize,
        stored: Scalar,
        workspace: Workspace<'_>,
        then: impl FnOnce(&[u8], Size) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Files(files) => {
                let mut sink = ScratchSink {
                    item_size: stored.size(),
                    plane: None,
                };
                (files.write(row, &mut Stream::keyed(&[]), None, &mut sink, workspace))
                    .map_err(|error| error.in_any_file(files.file(row)))?;
                let (data, size) = sink.plane.expect("a pipeline fills its sink");
                then(&data, size)
            }
            Self::Arrays(arrays, widths) => {
                let block = arrays.read_row(row)?;
                let width = match widths {
                    Some(widths) => {
                        bytemuck::pod_read_unaligned::<i64>(&widths.read_row(row)?.buffer) as usize
                    }
                    None => block.shape[1],
                };
                let height = block.shape.iter().product::<usize>() / width.max(1);
                then(&block.buffer, check_size(Size { width, height })?)
            }
        }
    }
}

impl Decode for Annotated {
    fn count(&self) -> usize {
        let count = |member: &Member| {
            (member.files().map(Decode::count)).or(member.arrays().map(Gather::count))
        };
        self.members.iter().filter_map(count).min().unwrap_or(0)
    }

    fn field_count(&self) -> usize {
        self.members.len()
    }

    fn item_size(&self, field: usize) -> usize {
        match &self.members[field] {
            Member::Pictures(pictures) => pictures.item_size(0),
            Member::Lists { source, empty, .. } if empty.meaning == Meaning::Labels => {
                source.item_size()
            }
            Member::Masks { types, .. } | Member::Lists { types, .. } => {
                types[types.len() - 1].size()
            }
        }
    }

    fn fixed_shape(&self, field: usize) -> Option<Vec<usize>> {
        match &self.members[field] {
            Member::Pictures(pictures) => pictures.fixed_shape(0),
            Member::Masks { .. } => (self.recipe.fixed_size()).map(|to| vec![to.height, to.width]),
            Member::Lists { .. } => None,
        }
    }

    fn decode(
        &self,
        row: usize,
        random: &mut Stream,
        sinks: &mut dyn FieldSinks,
        mut workspace: Workspace<'_>,
    ) -> Result<()> {
        let (mut stored, mut lists) = (Vec::new(), Vec::new());
        for (field, member) in self.members.iter().enumerate() {
            if let Member::Lists {
                source,
                types,
                empty,
            } = member
            {
                let block = source.read_row(row)?;
                lists.push(list_of(&block, types, empty)?);
                stored.push((field, block, types));
            }
        }
        let annotations = &mut Annotations::new(lists);
        let mut first = self.write_pictures(row, annotations, random, sinks, &mut workspace)?;
        for (field, member) in self.members.iter().enumerate() {
            let Member::Masks {
                source,
                types,
                fill,
            } = member
            else {
                continue;
            };
            workspace.times.lap(Stage::Transform);
            source.read(row, types[0], workspace.reborrow(), |data, size| {
                let (kind, file) = ("mask", member.files().and_then(|files| files.file(row)));
                let own = Reference { kind, size, file };
                if let Some(first) = &first {
                    first.check(&own)?;
                } else {
                    self.recipe.draw_alone(size, annotations, random)?;
                    first = Some(own);
                }
                let mask = Mask {
                    data,
                    size,
                    types,
                    fill: *fill,
                };
                mask.write(annotations, sinks.field(field))
            })?;
        }
        for ((field, block, types), list) in stored.iter().zip(&annotations.lists) {
            write_list(list, block, types, sinks.field(*field))?;
        }
        Ok(())
    }

    fn read_ahead(&self, rows: &[usize]) {
        self.all_files().for_each(|files| files.read_ahead(rows));
        (self.members.iter().filter_map(Member::arrays)).for_each(|each| each.read_ahead(rows));
    }

    fn recipes(&self) -> Vec<u64> {
        self.all_files().flat_map(Decode::recipes).collect()
    }

    fn file(&self, row: usize) -> Option<PathBuf> {
        self.main_files()?.file(row)
    }
}
