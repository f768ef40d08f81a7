//! Which inputs make up each output along one axis, and with what weights.

#![allow(clippy::inline_always)]

use std::f64::consts::PI;

use super::super::parameters::Filter;
use crate::error::Result;
use crate::image::Mode;
use crate::image::scratch::Scratch;

/// Fractional bits of a weight for 8-bit pixels.
pub const PRECISION: u32 = 22;

/// Of `to` outputs, `count` are wanted, from `first` on.
#[derive(Clone, Copy)]
pub struct Axis {
    pub from: usize,
    /// Where the outputs start and end among the inputs.
    pub bounds: [f32; 2],
    pub to: usize,
    pub first: usize,
    pub count: usize,
    pub reversed: bool,
}

impl Axis {
    fn start(self) -> f64 {
        self.bounds[0].into()
    }

    /// Inputs for each output.
    fn scale(self) -> f64 {
        f64::from(self.bounds[1] - self.bounds[0]) / self.to as f64
    }
}

pub struct Taps {
    /// The inputs that are used at all.
    pub offset: usize,
    pub extent: usize,
    /// For each output its first input, counted from `offset`, and how many it has.
    pub spans: Scratch<[u32; 2]>,
    /// Weights for each output: an even number, filled up with zeros.
    pub stride: usize,
    pub real: Scratch<f64>,
    pub fixed: Scratch<i32>,
    /// See `Pillow`.
    pub wraps_low_byte: bool,
}

impl Taps {
    pub fn new(
        axis: Axis,
        filter: Filter,
        mode: Mode,
        tensor: bool,
        wraps_low_byte: bool,
    ) -> Result<Self> {
        let kernel = Kernel::new(axis, filter);
        let mut spans = Scratch::<[u32; 2]>::new(axis.count)?;
        if filter.is_nearest() {
            pick_nearest(axis, filter, mode, tensor, &mut spans);
        } else {
            (spans.iter_mut().zip(axis.first..)).for_each(|(span, at)| *span = kernel.span(at));
        }
        let offset = spans[0][0];
        let [last_start, last_len] = spans[axis.count - 1];
        if axis.reversed {
            spans.reverse();
        }
        let longest = spans.iter().map(|span| span[1] as usize).max().unwrap_or(0);
        let stride = if filter.is_nearest() {
            0
        } else {
            longest.next_multiple_of(2)
        };
        let mut real = Scratch::<f64>::new(axis.count * stride)?;
        let mut fixed = Scratch::<i32>::new(axis.count * stride)?;
        if stride > 0 {
            // The usual filters get loops of their own, with no choice inside.
            let with = |filter| Kernel { filter, ..kernel };
            match filter {
                Filter::Bilinear => with(Filter::Bilinear).weigh_all(axis, &spans, &mut real),
                Filter::Bicubic => with(Filter::Bicubic).weigh_all(axis, &spans, &mut real),
                _ => with(filter).weigh_all(axis, &spans, &mut real),
            }
            let bits = if tensor {
                kernel.torch_precision(axis.to)?
            } else {
                PRECISION
            };
            let unit = f64::from(1 << bits);
            for (fixed, &weight) in fixed.iter_mut().zip(&*real) {
                *fixed = ((weight * unit + 0.5f64.copysign(weight)) as i32) << (PRECISION - bits);
            }
        }
        spans.iter_mut().for_each(|span| span[0] -= offset);
        let extent = (last_start + last_len - offset) as usize;
        Ok(Self {
            offset: offset as usize,
            extent,
            spans,
            stride,
            real,
            fixed,
            wraps_low_byte,
        })
    }

    /// The same outputs, from `inputs` that lie in the opposite order. For 8-bit pixels only, since
    /// a sum of floats depends on its order.
    pub fn mirrored(mut self, inputs: usize) -> Self {
        self.offset = inputs - self.offset - self.extent;
        for (output, [start, len]) in self.spans.iter_mut().enumerate() {
            *start = self.extent as u32 - *start - *len;
            if self.stride > 0 {
                self.fixed[output * self.stride..][..*len as usize].reverse();
            }
        }
        self
    }
}

fn pick_nearest(axis: Axis, filter: Filter, mode: Mode, tensor: bool, spans: &mut [[u32; 2]]) {
    let scale = axis.scale();
    let single = axis.from as f32 / axis.to as f32;
    // For 8-bit pictures Pillow adds the step up, rounding errors included.
    let mut running = (0..axis.first).fold(axis.start() + scale * 0.5, |sum, _| sum + scale);
    for (span, at) in spans.iter_mut().zip(axis.first..) {
        let input = match (tensor, filter) {
            (true, Filter::Nearest) => (at as f32 * single) as usize,
            (true, _) => ((at as f32 + 0.5) * single) as usize,
            (false, _) if mode == Mode::I16 => ((at as f64 + 0.5) * scale) as usize,
            (false, _) => running as usize,
        };
        *span = [input.min(axis.from - 1) as u32, 1];
        running += scale;
    }
}

/// A filter, widened when shrinking so that every input counts.
#[derive(Clone, Copy)]
struct Kernel {
    filter: Filter,
    len: i32,
    start: f64,
    scale: f64,
    support: f64,
    narrowing: f64,
}

impl Kernel {
    fn new(axis: Axis, filter: Filter) -> Self {
        let scale = axis.scale();
        let radius = match filter {
            Filter::Nearest | Filter::NearestExact | Filter::Box => 0.5,
            Filter::Bilinear | Filter::Hamming => 1.0,
            Filter::Bicubic => 2.0,
            Filter::Lanczos => 3.0,
        };
        let widening = scale.max(1.0);
        Self {
            filter,
            len: axis.from as i32,
            start: axis.start(),
            scale,
            support: radius * widening,
            narrowing: 1.0 / widening,
        }
    }

    fn center(&self, at: usize) -> f64 {
        self.start + (f64::from(at as u32) + 0.5) * self.scale
    }

    fn span(&self, at: usize) -> [u32; 2] {
        let center = self.center(at);
        let start = ((center - self.support + 0.5) as i32).clamp(0, self.len - 1);
        let end = ((center + self.support + 0.5) as i32).min(self.len);
        [start as u32, (end - start) as u32]
    }

    #[inline(always)]
    fn weigh_all(&self, axis: Axis, spans: &[[u32; 2]], weights: &mut [f64]) {
        let outputs = weights.chunks_exact_mut(weights.len() / spans.len());
        for (at, (weights, &span)) in outputs.zip(spans).enumerate() {
            let at = if axis.reversed {
                axis.count - 1 - at
            } else {
                at
            };
            self.weigh(axis.first + at, span, weights);
        }
    }

    #[inline(always)]
    fn weigh(&self, at: usize, [start, len]: [u32; 2], weights: &mut [f64]) {
        let center = self.center(at);
        let mut total = 0.0;
        for (weight, input) in weights.iter_mut().zip(start..) {
            let distance = (f64::from(input) - center + 0.5) * self.narrowing;
            *weight = if input < start + len {
                shape(self.filter, distance)
            } else {
                0.0
            };
            total += *weight;
        }
        if total != 0.0 {
            for weight in weights {
                *weight /= total;
            }
        }
    }

    /// torch takes as many fractional bits as let the axis's largest weight fit in an `i16`.
    fn torch_precision(&self, outputs: usize) -> Result<u32> {
        let mut weights = Scratch::<f64>::new(2 * self.support as usize + 3)?;
        let mut largest = 0.0;
        for at in 0..outputs {
            self.weigh(at, self.span(at), &mut weights);
            largest = weights.iter().copied().fold(largest, f64::max);
        }
        let overflows = |bits: &u32| 0.5 + largest * f64::from(2 << bits) >= 32_768.0;
        Ok((0..PRECISION).find(overflows).unwrap_or(PRECISION))
    }
}

#[inline(always)]
fn shape(filter: Filter, signed: f64) -> f64 {
    let sinc = |x: f64| {
        if x == 0.0 {
            1.0
        } else {
            (x * PI).sin() / (x * PI)
        }
    };
    let x = signed.abs();
    match filter {
        Filter::Bilinear => (1.0 - x).max(0.0),
        Filter::Bicubic if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        Filter::Bicubic if x < 2.0 => (((x - 5.0) * x + 8.0) * x - 4.0) * -0.5,
        Filter::Lanczos if (-3.0..3.0).contains(&signed) => sinc(x) * sinc(x / 3.0),
        Filter::Hamming if x == 0.0 => 1.0,
        // Pillow has these two constants in single precision.
        Filter::Hamming if x < 1.0 => {
            sinc(x) * (f64::from(0.54f32) + f64::from(0.46f32) * (x * PI).cos())
        }
        Filter::Box if signed > -0.5 && signed <= 0.5 => 1.0,
        _ => 0.0,
    }
}
