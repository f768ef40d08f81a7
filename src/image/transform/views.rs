//! Several pipelines on one picture, which is read once.

use super::pipeline::{Pipeline, Sink};
use crate::error::{Error, Result};
use crate::image::{Mode, Rect, Size, Source, View};
use crate::sample::Stream;

/// The pixels that some views need of a picture, and the stream of each view.
pub struct SharedPixels<'a> {
    /// The pixels of `region`, in a picture of `size`.
    pixels: View<'a>,
    region: Rect,
    size: Size,
    streams: Vec<Stream>,
}

impl<'a> SharedPixels<'a> {
    /// Reads the least rectangle around all that `views` will ask for.
    pub fn read(
        source: &'a mut dyn Source,
        views: &[Pipeline],
        random: &mut Stream,
    ) -> Result<Self> {
        let streams: Vec<_> = (views.iter().map(|_| Stream::keyed(&[random.next_u64()]))).collect();
        let (size, mode) = (source.size(), source.mode());
        let mut probe = Probe {
            size,
            mode,
            region: None,
        };
        for (view, stream) in views.iter().zip(&streams) {
            // The probe stops it with an error. A real fault recurs when it runs with the same draws.
            let _ = view.run(&mut probe, &mut stream.clone(), &mut Nowhere);
        }
        let region = probe.region.unwrap_or(size.whole());
        let pixels = source.read(region)?;
        Ok(Self {
            pixels,
            region,
            size,
            streams,
        })
    }

    /// Runs the view that had this place in the list.
    pub fn run(&mut self, number: usize, view: &Pipeline, sink: &mut dyn Sink) -> Result<()> {
        let mut random = self.streams[number].clone();
        view.run(self, &mut random, sink)
    }
}

impl Source for SharedPixels<'_> {
    fn size(&self) -> Size {
        self.size
    }

    fn mode(&self) -> Mode {
        self.pixels.mode
    }

    fn read(&mut self, part: Rect) -> Result<View<'_>> {
        let (x, y) = (part.x - self.region.x, part.y - self.region.y);
        Ok(self.pixels.crop(Rect { x, y, ..part }))
    }
}

/// Notes what pipelines ask for, and stops each before it has done any work on pixels.
struct Probe {
    size: Size,
    mode: Mode,
    region: Option<Rect>,
}

impl Source for Probe {
    fn size(&self) -> Size {
        self.size
    }

    fn mode(&self) -> Mode {
        self.mode
    }

    fn read(&mut self, part: Rect) -> Result<View<'_>> {
        let other = self.region.unwrap_or(part);
        let (x, y) = (part.x.min(other.x), part.y.min(other.y));
        self.region = Some(Rect {
            x,
            y,
            width: (part.x + part.width).max(other.x + other.width) - x,
            height: (part.y + part.height).max(other.y + other.height) - y,
        });
        Err(Error::Runtime(String::new()))
    }
}

struct Nowhere;

impl Sink for Nowhere {
    fn slot(&mut self, _: &[usize]) -> Result<&mut [u8]> {
        unreachable!("a pipeline reads before it writes")
    }
}
