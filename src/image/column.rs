//! The column of pictures: read, decode and transform, straight into the batch.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::cache::{Cache, Held, Key};
use super::decode::{self, Fallback, Options};
use super::origin::{Origin, file_version};
use super::transform::{Pipeline, Sink};
use super::{Bench, Decode, Mode, Raster, Rect, Size, Source, View};
use crate::error::{Error, Result};
use crate::runtime::{Stage, StageTimes, populate};
use crate::sample::Stream;

/// A read buffer above this size is not kept for the next picture.
const MAX_KEPT_SCRATCH: usize = 8 << 20;

pub struct Images {
    origin: Origin,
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

impl Images {
    pub fn new(
        origin: Origin,
        options: Options,
        fallback: Arc<dyn Fallback>,
        pipeline: Pipeline,
    ) -> Self {
        Self {
            origin,
            options,
            fallback,
            pipeline,
            split: OnceLock::new(),
        }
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

    fn decode_plainly(
        &self,
        row: usize,
        bytes: &mut Vec<u8>,
        random: &mut Stream,
        sink: &mut dyn Sink,
        times: &mut StageTimes,
    ) -> Result<()> {
        self.origin.read(row, bytes)?;
        if let Origin::Pixels(_, size, mode) = self.origin {
            let mut pixels = View::packed(bytes, size, mode);
            if mode == self.options.mode {
                return self.pipeline.run(&mut pixels, random, sink);
            }
            let converted = &mut decode::open_pixels(pixels, self.options, &*self.fallback)?;
            return self.pipeline.run(converted, random, sink);
        }
        times.lap(Stage::Read);
        let source = &mut decode::open(bytes, self.options, &*self.fallback)?;
        self.pipeline
            .run(&mut Timed { source, times }, random, sink)
    }

    fn decode_cached(
        &self,
        row: usize,
        bytes: &mut Vec<u8>,
        cache: &Cache,
        random: &mut Stream,
        sink: &mut dyn Sink,
        times: &mut StageTimes,
    ) -> Result<()> {
        let split = self.split();
        let key_of = |name: &[u8], version| Key {
            picture: xxh3_128_with_seed(name, split.recipe),
            recipe: split.recipe,
            version,
        };
        let file = self.origin.resolved(row);
        let key = if let Some(path) = &file {
            key_of(path.as_os_str().as_encoded_bytes(), file_version(path)?)
        } else {
            // An array can be edited without a trace, so its contents are the name.
            self.origin.read(row, bytes)?;
            key_of(bytes, 0)
        };
        let index = match cache.get(key) {
            Some(Held::Pixels(raster)) => {
                times.lap(Stage::Read);
                return split.rest.run(&mut raster.view(), random, sink);
            }
            Some(Held::Index(index)) => Some(index),
            None => None,
        };
        if file.is_some() {
            self.origin.read(row, bytes)?;
        }
        times.lap(Stage::Read);

        let mut picture = decode::open(bytes, self.options, &*self.fallback)?;
        if cache.wants_pixels(
            split.guess_bytes(picture.size()),
            bytes.len(),
            bytes.starts_with(b"\xff\xd8"),
        ) {
            let mut kept = Kept(Raster {
                data: Vec::new(),
                size: picture.size(),
                mode: split.head.output_mode(),
            });
            split.head.run(
                &mut Timed {
                    source: &mut picture,
                    times,
                },
                random,
                &mut kept,
            )?;
            split.last_bytes.store(kept.0.data.len(), Relaxed);
            let raster = Arc::new(kept.0);
            cache.put(key, Held::Pixels(raster.clone()));
            return split.rest.run(&mut raster.view(), random, sink);
        }
        if index.is_some() || cache.wants_index(bytes.len()) {
            picture.seek_with(index);
        }
        self.pipeline.run(
            &mut Timed {
                source: &mut picture,
                times,
            },
            random,
            sink,
        )?;
        if let Some(index) = picture.take_index() {
            cache.put(key, Held::Index(index));
        }
        Ok(())
    }
}

impl Split {
    fn guess_bytes(&self, size: Size) -> usize {
        match self.head.fixed_shape() {
            Some(shape) => shape.iter().product::<usize>() * self.head.item_size(),
            None if self.head.is_empty() => size.area() * self.head.output_mode().pixel_bytes(),
            None => self.last_bytes.load(Relaxed),
        }
    }
}

impl Decode for Images {
    fn count(&self) -> usize {
        self.origin.count()
    }

    fn item_size(&self) -> usize {
        self.pipeline.item_size()
    }

    fn fixed_shape(&self) -> Option<Vec<usize>> {
        self.pipeline.fixed_shape()
    }

    fn recipe(&self) -> Option<u64> {
        (!matches!(self.origin, Origin::Pixels(..))).then(|| self.split().recipe)
    }

    fn decode(
        &self,
        row: usize,
        random: &mut Stream,
        sink: &mut dyn Sink,
        bench: Bench<'_>,
    ) -> Result<()> {
        thread_local!(static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        let mut bytes = SCRATCH.take();
        let result = match bench.cache.filter(|_| self.recipe().is_some()) {
            Some(cache) => self.decode_cached(row, &mut bytes, cache, random, sink, bench.times),
            None => self.decode_plainly(row, &mut bytes, random, sink, bench.times),
        };
        if bytes.capacity() <= MAX_KEPT_SCRATCH {
            SCRATCH.set(bytes);
        }
        result
    }

    fn file(&self, row: usize) -> Option<PathBuf> {
        self.origin.file(row)
    }

    fn resolved(&self, row: usize) -> Option<PathBuf> {
        self.origin.resolved(row)
    }
}

/// Receives the picture that is to be cached.
struct Kept(Raster);

impl Sink for Kept {
    fn slot(&mut self, shape: &[usize]) -> Result<&mut [u8]> {
        self.0.size = Size {
            width: shape[1],
            height: shape[0],
        };
        let len = self.0.size.area() * self.0.mode.pixel_bytes();
        self.0.data = bytemuck::allocation::try_zeroed_vec(len).map_err(|()| Error::Memory(len))?;
        populate(&mut self.0.data);
        Ok(&mut self.0.data)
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

    fn read(&mut self, region: Rect) -> Result<View<'_>> {
        let pixels = self.source.read(region);
        self.times.lap(Stage::Decode);
        pixels
    }
}
