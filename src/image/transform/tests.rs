//! What Python cannot see: the portable code, the region that is read, and the split for a cache.

use super::simd::PORTABLE;
use super::*;
use crate::error::Result;
use crate::image::{Mode, Rect, Size, Source, View};
use crate::sample::Stream;

const AREA: Area = Area {
    scale: [0.1, 1.0],
    log_ratio: [-0.3, 0.3],
};

struct Output {
    bytes: Vec<u8>,
    shape: Vec<usize>,
    item_size: usize,
    stale: u8,
}

impl Sink for Output {
    fn slot(&mut self, shape: &[usize]) -> Result<&mut [u8]> {
        self.shape = shape.to_vec();
        self.bytes = vec![self.stale; shape.iter().product::<usize>() * self.item_size];
        Ok(&mut self.bytes)
    }
}

fn run(
    pipeline: &Pipeline,
    source: &mut dyn Source,
    seed: u64,
    stale: u8,
) -> (Vec<usize>, Vec<u8>) {
    let mut output = Output {
        bytes: Vec::new(),
        shape: Vec::new(),
        item_size: pipeline.item_size(),
        stale,
    };
    pipeline
        .run(source, &mut Stream::keyed(&[seed]), &mut output)
        .unwrap();
    (output.shape, output.bytes)
}

fn any_size(random: &mut Stream) -> Size {
    Size {
        width: 3 + random.below(90),
        height: 3 + random.below(40),
    }
}

fn any_step(random: &mut Stream) -> Step {
    let filter = [
        Filter::Nearest,
        Filter::Bilinear,
        Filter::Bicubic,
        Filter::Lanczos,
    ][random.below(4)];
    let (size, sampling, fill) = (
        any_size(random),
        Sampling {
            filter,
            antialias: true,
        },
        vec![9.0],
    );
    match random.below(10) {
        0 | 1 => Step::Resize(Target::Exact(size), sampling),
        2 => Step::CenterCrop(size),
        3 => Step::RandomResizedCrop {
            size,
            area: AREA,
            ratio: [0.7, 1.4],
            sampling,
        },
        4 => Step::RandomHorizontalFlip(0.5),
        5 => Step::Grayscale(1 + 2 * random.below(2)),
        6 => Step::ColorJitter([
            Some([0.0, 2.0]),
            Some([0.0, 2.0]),
            Some([0.0, 2.0]),
            Some([-0.5, 0.5]),
        ]),
        7 => Step::RandomRotation {
            degrees: [-180.0, 180.0],
            expand: true,
            center: None,
            filter,
            fill,
        },
        8 => Step::GaussianBlur(
            Size {
                width: 3,
                height: 1,
            },
            [0.1, 2.0],
        ),
        _ => Step::Augment(Policy {
            operations: 2,
            magnitude: None,
            bins: 31,
            filter,
            fill,
            v2: false,
        }),
    }
}

/// Calls `check` with random pipelines and pictures.
fn for_cases(check: impl Fn(&Pipeline, View, u64)) {
    for seed in 0..1500 {
        let random = &mut Stream::keyed(&[seed]);
        let (size, mode) = (
            any_size(random),
            [Mode::L, Mode::Rgb, Mode::Rgb, Mode::Rgba, Mode::I16][random.below(5)],
        );
        let pixels: Vec<u8> = (0..size.area() * mode.pixel_bytes())
            .map(|_| random.next_u64() as u8)
            .collect();
        let mut steps: Vec<_> = (0..3).map(|_| any_step(random)).collect();
        let ending = [
            Step::ToTensor,
            Step::Tone(Tone::Cast(Dtype::F32, Scaling::Divide)),
            Step::Tone(Tone::Normalize {
                mean: vec![random.unit()],
                std: vec![0.1 + random.unit()],
            }),
            Step::RandomErasing {
                chance: 0.5,
                area: AREA,
                value: None,
            },
            Step::Tone(Tone::Cast(Dtype::F16, Scaling::None)),
        ];
        steps.extend_from_slice(&ending[..random.below(6)]);
        let (pipeline, _) = Pipeline::leading(mode, steps.into_iter().map(|step| Ok(vec![step])));
        check(&pipeline, View::packed(&pixels, size, mode), seed);
    }
}

fn assert_portable_agrees(pipeline: &Pipeline, mut view: View, seed: u64) {
    let vector = run(pipeline, &mut view, seed, 0);
    PORTABLE.set(true);
    let portable = run(pipeline, &mut view, seed, 0xff);
    PORTABLE.set(false);
    assert!(vector == portable, "{pipeline:?} on {:?}", view.size);
}

#[test]
fn portable_and_vector_code_agree_and_fill_the_slot() {
    for_cases(assert_portable_agrees);
}

#[test]
fn portable_and_vector_hue_agree_on_a_lattice_of_colours() {
    let colours = (0..1u32 << 24).step_by(13).take(1000 * 1290);
    let pixels: Vec<u8> = colours
        .flat_map(|colour| [0, 8, 16].map(|shift| (colour >> shift) as u8))
        .collect();
    let step = Step::ColorJitter([None, None, None, Some([-0.5, 0.5])]);
    let (pipeline, _) = Pipeline::leading(Mode::Rgb, [Ok(vec![step])]);
    assert_portable_agrees(
        &pipeline,
        View::packed(
            &pixels,
            Size {
                width: 1000,
                height: 1290,
            },
            Mode::Rgb,
        ),
        0,
    );
}

#[test]
fn the_two_halves_of_a_split_equal_the_whole() {
    for_cases(|pipeline, mut view, seed| {
        let (first, second) = pipeline.split_deterministic();
        let (shape, pixels) = run(&first, &mut view, !seed, 0);
        let mut cached = View::packed(
            &pixels,
            Size {
                width: shape[1],
                height: shape[0],
            },
            first.output_mode(),
        );
        assert!(
            run(&second, &mut cached, seed, 0) == run(pipeline, &mut view, seed, 0),
            "{pipeline:?}"
        );
    });
}

#[test]
fn a_crop_after_a_resize_narrows_what_is_read() {
    struct Watched<'a>(View<'a>, Vec<Rect>);
    impl Source for Watched<'_> {
        fn size(&self) -> Size {
            self.0.size
        }

        fn mode(&self) -> Mode {
            self.0.mode
        }

        fn read(&mut self, region: Rect) -> Result<View<'_>> {
            self.1.push(region);
            Ok(self.0.crop(region))
        }
    }

    let sampling = Sampling {
        filter: Filter::Bilinear,
        antialias: true,
    };
    let steps = vec![
        Step::Resize(
            Target::Shorter {
                side: 50,
                max_longer: None,
            },
            sampling,
        ),
        Step::CenterCrop(Size {
            width: 10,
            height: 10,
        }),
        Step::ToTensor,
    ];
    let (pipeline, _) = Pipeline::leading(Mode::L, [Ok(steps)]);
    let pixels = vec![0; 200 * 100];
    let mut source = Watched(
        View::packed(
            &pixels,
            Size {
                width: 200,
                height: 100,
            },
            Mode::L,
        ),
        Vec::new(),
    );
    run(&pipeline, &mut source, 0, 0);
    assert_eq!(
        source.1,
        [Rect {
            x: 89,
            y: 39,
            width: 22,
            height: 22
        }]
    );
    assert_eq!(
        pipeline.split_deterministic().0.fixed_shape(),
        Some(vec![10, 10])
    );
}
