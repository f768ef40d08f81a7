//! The column of pictures: read, decode and transform, straight into the batch.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::{Decode, FieldSinks, Workspace};
use crate::cache::{Cache, Cached, Key, Origin};
use crate::error::Result;
use crate::image::decode::{self, Encoded, Fallback, Format, Options, Picture};
use crate::image::scratch::Scratch;
use crate::image::transform::annotations::Annotations;
use crate::image::transform::{Pipeline, Sink};
use crate::image::{Mode, Orientation, Rect, Size, Source, View};
use crate::runtime::{Interrupt, Stage, StageTimes};
use crate::sample::Stream;
use crate::source::{ByteSource, Contents, ReadOptions};

/// A read buffer above this size is not kept for the next picture.
const MAX_KEPT_SCRATCH: usize = 8 << 20;

/// What the items of a byte source hold.
#[derive(Clone, Copy)]
pub enum PictureStorage {
    Encoded,
    Pixels(Size, Mode),
}

pub struct Pictures {
    source: Arc<dyn ByteSource>,
    storage: PictureStorage,
    options: Options,
    fallback: Arc<dyn Fallback>,
    pipeline: Pipeline,
    split: OnceLock<Split>,
}

/// The pipeline, cut after the steps whose result can be cached.
struct Split {
    head: Pipeline,
    rest: Pipeline,
    recipe: u64,
    /// What the head last made, as a guess of what it will make.
    last_bytes: AtomicUsize,
}

impl Pictures {
    pub fn new(
        source: Arc<dyn ByteSource>,
        storage: PictureStorage,
        options: Options,
        fallback: Arc<dyn Fallback>,
        pipeline: Pipeline,
    ) -> Self {
        Self {
            source,
            storage,
            options,
            fallback,
            pipeline,
            split: OnceLock::new(),
        }
    }

    pub(super) fn pipeline(&self) -> &Pipeline {
        &self.pipeline
    }

    fn split(&self) -> &Split {
        self.split.get_or_init(|| {
            let (head, rest) = self.pipeline.split_deterministic();
            let recipe = xxh3_64(format!("{:?} {head:?}", self.options).as_bytes());
            Split {
                head,
                rest,
                recipe,
                last_bytes: AtomicUsize::new(0),
            }
        })
    }

    fn read(&self, row: usize, bytes: &mut Vec<u8>, interrupt: Interrupt<'_>) -> Result<Contents> {
        let extra_limit = &|start: &[u8]| decode::max_pixel_data(start, self.options);
        self.source.read(
            row,
            bytes,
            ReadOptions {
                extra_limit,
                interrupt,
            },
        )
    }

    fn open<'a>(&'a self, bytes: &'a [u8], contents: &'a Contents) -> Result<Picture<'a>> {
        let whole_file = contents.whole_file.as_deref();
        decode::open(Encoded { bytes, whole_file }, self.options, &*self.fallback)
    }

    /// Makes one sample. Its annotations follow the steps, if it has any.
    pub(super) fn write(
        &self,
        row: usize,
        random: &mut Stream,
        annotations: Option<&mut Annotations>,
        sink: &mut dyn Sink,
        workspace: Workspace<'_>,
    ) -> Result<()> {
        thread_local!(static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        let mut bytes = SCRATCH.take();
        let sample = Sample {
            random,
            annotations,
            sink,
        };
        let result = match workspace.cache.filter(|_| self.recipe().is_some()) {
            Some(cache) => self.decode_cached(row, &mut bytes, cache, sample, workspace),
            None => self.decode_uncached(row, &mut bytes, sample, workspace),
        };
        if bytes.capacity() <= MAX_KEPT_SCRATCH {
            SCRATCH.set(bytes);
        }
        result
    }

    fn decode_uncached(
        &self,
        row: usize,
        bytes: &mut Vec<u8>,
        sample: Sample<'_>,
        Workspace {
            times, interrupt, ..
        }: Workspace<'_>,
    ) -> Result<()> {
        let contents = self.read(row, bytes, interrupt)?;
        if let PictureStorage::Pixels(size, mode) = self.storage {
            let mut pixels = View::packed(bytes, size, mode);
            if mode == self.options.mode {
                return sample.run(&self.pipeline, &mut pixels);
            }
            let converted = &mut decode::open_pixels(pixels, self.options, &*self.fallback)?;
            return sample.run(&self.pipeline, converted);
        }
        times.lap(Stage::Read);
        let source = &mut self.open(bytes, &contents)?;
        sample.run(&self.pipeline, &mut Timed { source, times })
    }

    fn decode_cached(
        &self,
        row: usize,
        bytes: &mut Vec<u8>,
        cache: &dyn Cache,
        sample: Sample<'_>,
        Workspace {
            times, interrupt, ..
        }: Workspace<'_>,
    ) -> Result<()> {
        let split = self.split();
        let (mut key, contents) = if let Some(identity) = self.source.identity(row)? {
            (split.key(&identity.name, identity.version), None)
        } else {
            let contents = self.read(row, bytes, interrupt)?;
            (split.key(bytes, contents.version), Some(contents))
        };
        let mut index = match cache.look_up(key) {
            Some(Cached::Pixels(pixels)) => {
                times.lap(Stage::Read);
                return sample.finish(split, pixels.view(), pixels.origin.size);
            }
            Some(Cached::Index(index)) => Some(index),
            None => None,
        };
        let contents = contents.map_or_else(|| self.read(row, bytes, interrupt), Ok)?;
        // The name may have come to stand for another file since the look-up.
        if contents.version != key.version {
            (key.version, index) = (contents.version, None);
        }
        times.lap(Stage::Read);

        let source = &mut self.open(bytes, &contents)?;
        let is_jpeg = Format::of(bytes) == Some(Format::Jpeg);
        // A draft's pixels would otherwise depend on the draws, and on whether they were cached.
        let is_fixed = !source.is_reducible() || split.head.settles_scale(source);
        if is_fixed
            && cache.wants_pixels(split.guess_bytes(source.size()), bytes.len(), is_jpeg)
            && (!is_jpeg || !split.head.is_empty() || cache.admits_whole_jpeg())
        {
            let origin = Origin {
                size: source.size(),
                indexed: false,
            };
            let mut made = HeadSink {
                bytes: Scratch::default(),
                size: origin.size,
                mode: split.head.output_mode(),
            };
            split
                .head
                .run(&mut Timed { source, times }, sample.random, &mut made)?;
            split.last_bytes.store(made.bytes.len(), Relaxed);
            let pixels = View::packed(&made.bytes, made.size, made.mode);
            if source.is_repeatable() {
                cache.put_pixels(key, pixels, origin);
            }
            return sample.finish(split, pixels, origin.size);
        }
        if index.is_some() || cache.wants_index(bytes.len()) {
            source.seek_with(index);
        }
        sample.run(&self.pipeline, &mut Timed { source, times })?;
        if let Some(index) = source.take_index() {
            cache.put_index(key, &index);
        }
        Ok(())
    }
}

/// One sample's draws, what follows them, and where its pixels go.
struct Sample<'a> {
    random: &'a mut Stream,
    annotations: Option<&'a mut Annotations>,
    sink: &'a mut dyn Sink,
}

impl Sample<'_> {
    fn run(self, pipeline: &Pipeline, source: &mut dyn Source) -> Result<()> {
        pipeline.run_annotated(source, self.random, self.annotations, self.sink)
    }

    /// Goes on from what the head has made of a picture of this size.
    fn finish(mut self, split: &Split, mut pixels: View<'_>, size: Size) -> Result<()> {
        if let Some(annotations) = &mut self.annotations {
            split.head.draw_alone(size, annotations, self.random)?;
        }
        self.run(&split.rest, &mut pixels)
    }
}

impl Split {
    fn key(&self, name: &[u8], version: u64) -> Key {
        Key {
            name: xxh3_128_with_seed(name, self.recipe),
            version,
        }
    }

    fn guess_bytes(&self, size: Size) -> usize {
        match self.head.fixed_shape() {
            Some(shape) => shape.iter().product::<usize>() * self.head.item_size(),
            None if self.head.is_empty() => size.area() * self.head.output_mode().pixel_bytes(),
            None => self.last_bytes.load(Relaxed),
        }
    }
}

impl Decode for Pictures {
    fn count(&self) -> usize {
        self.source.count()
    }

    fn item_size(&self, _field: usize) -> usize {
        self.pipeline.item_size()
    }

    fn fixed_shape(&self, _field: usize) -> Option<Vec<usize>> {
        self.pipeline.fixed_shape()
    }

    fn decode(
        &self,
        row: usize,
        random: &mut Stream,
        sinks: &mut dyn FieldSinks,
        workspace: Workspace<'_>,
    ) -> Result<()> {
        self.write(row, random, None, sinks.field(0), workspace)
    }

    fn read_ahead(&self, rows: &[usize]) {
        self.source.read_ahead(rows);
    }

    fn recipe(&self) -> Option<u64> {
        matches!(self.storage, PictureStorage::Encoded).then(|| self.split().recipe)
    }

    fn file(&self, row: usize) -> Option<PathBuf> {
        self.source.path(row)
    }

    fn resolved_file(&self, row: usize) -> Option<PathBuf> {
        self.source.resolved_path(row)
    }
}

/// Receives the picture that is to be cached.
struct HeadSink {
    bytes: Scratch,
    size: Size,
    mode: Mode,
}

impl Sink for HeadSink {
    fn slot(&mut self, shape: &[usize]) -> Result<&mut [u8]> {
        self.size = Size {
            width: shape[1],
            height: shape[0],
        };
        self.bytes = Scratch::new(self.size.area() * self.mode.pixel_bytes())?;
        Ok(&mut self.bytes)
    }
}

/// Charges the time spent inside a source to decoding.
struct Timed<'a> {
    source: &'a mut dyn Source,
    times: &'a mut StageTimes,
}

impl Source for Timed<'_> {
    fn size(&self) -> Size {
        self.source.size()
    }

    fn mode(&self) -> Mode {
        self.source.mode()
    }

    fn orientation(&self) -> Orientation {
        self.source.orientation()
    }

    fn reduce(&mut self, most: usize) -> usize {
        self.source.reduce(most)
    }

    fn read(&mut self, region: Rect) -> Result<View<'_>> {
        let pixels = self.source.read(region);
        self.times.lap(Stage::Decode);
        pixels
    }
}
