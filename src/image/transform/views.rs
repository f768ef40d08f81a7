//! Several pipelines on one picture, which is read once.

use super::pipeline::{Pipeline, Sink};
use super::probe::Probe;
use crate::error::Result;
use crate::image::{Mode, Orientation, Rect, Size, Source, View};
use crate::sample::Stream;

/// The pixels that some views need of a picture, and the stream of each view.
pub struct SharedPixels<'a> {
    /// The pixels of `region`, in a picture of `size`.
    pixels: View<'a>,
    region: Rect,
    size: Size,
    orientation: Orientation,
    reduction: usize,
    streams: Vec<Stream>,
}

impl<'a> SharedPixels<'a> {
    /// Reads the least rectangle around all that `views` will ask for, at a scale that suits all.
    pub fn read(
        source: &'a mut dyn Source,
        views: &[Pipeline],
        random: &mut Stream,
    ) -> Result<Self> {
        let streams: Vec<_> = (views.iter().map(|_| Stream::keyed(&[random.next_u64()]))).collect();
        let (size, orientation) = (source.size(), source.orientation());
        let probed = |mut probe: Probe| {
            for (view, stream) in views.iter().zip(&streams) {
                // The probe stops it with an error. A real fault recurs with the same draws.
                let _ = view.run(&mut probe, &mut stream.clone(), &mut Nowhere);
            }
            probe
        };
        let mut probe = probed(Probe::like(source, 1));
        let reduction = probe
            .region
            .map_or(1, |_| source.reduce(probe.max_reduction));
        if reduction > 1 {
            probe = probed(Probe::like(source, reduction));
        }
        let region =
            (probe.region).unwrap_or(orientation.turned_size(size).reduced(reduction).whole());
        let pixels = source.read(region)?;
        Ok(Self {
            pixels,
            region,
            size,
            orientation,
            reduction,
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

    fn orientation(&self) -> Orientation {
        self.orientation
    }

    fn reduce(&mut self, _: usize) -> usize {
        self.reduction
    }

    fn read(&mut self, part: Rect) -> Result<View<'_>> {
        let (x, y) = (part.x - self.region.x, part.y - self.region.y);
        Ok(self.pixels.crop(Rect { x, y, ..part }))
    }
}

struct Nowhere;

impl Sink for Nowhere {
    fn slot(&mut self, _: &[usize]) -> Result<&mut [u8]> {
        unreachable!("a pipeline reads before it writes")
    }
}
