//! What Python cannot see: the portable code, the region that is read, and the split for a cache.

use std::sync::Arc;

use super::simd::{PORTABLE, WITHOUT_AVX512};
use super::value::ToValue;
use super::*;
use crate::error::Result;
use crate::image::scratch::Scratch;
use crate::image::{Mode, Orientation, Rect, Size, Source, View};
use crate::sample::Stream;

/// A value, in Python's notation. A negative number or an expression goes in parentheses.
macro_rules! value {
    ([$($item:tt),*]) => { Value::List(vec![$(value!($item)),*]) };
    ({$($name:ident: $item:tt),*}) => {
        Value::Record(vec![$((stringify!($name).into(), value!($item))),*])
    };
    ($item:expr) => { $item.to_value() };
}

impl ToValue for str {
    fn to_value(&self) -> Value {
        Value::Text(self.into())
    }
}

fn pipeline_of(mode: Mode, steps: &[Value]) -> Pipeline {
    let groups = (steps.iter()).map(|step| Ok(vec![step.parse::<Arc<dyn Step>>().unwrap()]));
    Pipeline::leading(mode, groups).0
}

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

fn any_step(random: &mut Stream) -> Value {
    let filter = ["nearest", "bilinear", "bicubic", "lanczos"][random.below(4)];
    let size = any_size(random);
    match random.below(20) {
        0 | 1 => value!(["Resize", {size: size, interpolation: filter, antialias: true}]),
        2 => value!(["CenterCrop", {size: size}]),
        3 => value!(["RandomResizedCrop", {
            size: size, scale: [0.1, 1.0], ratio: [0.7, 1.4], log_ratio: [(-0.3), 0.3],
            interpolation: filter, antialias: true
        }]),
        4 => value!(["RandomHorizontalFlip", {p: 0.5}]),
        5 => value!(["Grayscale", {num_output_channels: (1 + 2 * random.below(2))}]),
        6 => value!(["ColorJitter", {
            brightness: [0.0, 2.0], contrast: [0.0, 2.0], saturation: [0.0, 2.0], hue: [(-0.5), 0.5]
        }]),
        7 => value!(["RandomRotation", {
            degrees: [(-180.0), 180.0], expand: true, interpolation: filter, fill: [9.0]
        }]),
        8 => value!(["GaussianBlur", {kernel_size: [3, 1], sigma: [0.1, 2.0]}]),
        9 => value!(["transpose"]),
        10 => value!([
            "convert",
            ([Mode::L, Mode::Rgb, Mode::Rgba][random.below(3)])
        ]),
        11 => value!([
            "box_blur",
            [(6.0 * random.unit()), (6.0 * random.unit())],
            2
        ]),
        12 => value!([
            "filter_3x3",
            ([(); 9].map(|()| random.unit() - 0.3)),
            2.0,
            9.0
        ]),
        13 => value!([
            "transform_affine",
            size,
            ([(); 6].map(|()| random.unit())),
            filter,
            [9.0]
        ]),
        14 => value!(["resize_box", size, filter, [(random.unit()), 0.5, 2.5, 3.0]]),
        15 => value!(["RandomPerspective", {
            distortion_scale: 0.9, p: 1.0, interpolation: filter, fill: [9.0]
        }]),
        16 => value!(["RandomPhotometricDistort", {jitter: {hue: [(-0.5), 0.5]}, p: 0.8}]),
        17 | 18 => value!(["AugMix", {
            severity: 10, mixture_width: 2, chain_depth: 0, alpha: 1.0, all_ops: true,
            has_fill: true,
            fuses_grid: true,
            policy: {bins: 10, interpolation: filter, fill: [9.0], v2: (random.chance(0.5))}
        }]),
        _ => value!(["RandAugment", {
            num_ops: 2, magnitude: (random.below(31)),
            policy: {bins: 31, interpolation: filter, fill: [9.0]}
        }]),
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
            value!([(["to_tensor", "to_tensor_interleaved"][random.below(2)])]),
            value!(["cast", (["float32", "bfloat16"][random.below(2)]), "divide"]),
            value!(["normalize", [(random.unit())], [(0.1 + random.unit())]]),
            value!(["RandomErasing", {p: 0.5, scale: [0.1, 1.0], log_ratio: [(-0.3), 0.3]}]),
            value!(["cast", (["float16", "bfloat16"][random.below(2)]), "none"]),
        ];
        steps.extend_from_slice(&ending[..random.below(6)]);
        let pipeline = pipeline_of(mode, &steps);
        check(&pipeline, View::packed(&pixels, size, mode), seed);
    }
}

fn assert_portable_agrees(pipeline: &Pipeline, mut view: View, seed: u64) {
    let vector = run(pipeline, &mut view, seed, 0);
    for narrower in [&PORTABLE, &WITHOUT_AVX512] {
        narrower.set(true);
        let other = run(pipeline, &mut view, seed, 0xff);
        narrower.set(false);
        assert!(vector == other, "{pipeline:?} on {:?}", view.size);
    }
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
    let pipeline = pipeline_of(Mode::Rgb, &[value!(["ColorJitter", {hue: [(-0.5), 0.5]}])]);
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
fn a_picture_gives_the_same_in_any_stored_orientation() {
    struct Turned<'a>(View<'a>, Orientation);
    impl Source for Turned<'_> {
        fn size(&self) -> Size {
            self.1.turned_size(self.0.size)
        }

        fn mode(&self) -> Mode {
            self.0.mode
        }

        fn orientation(&self) -> Orientation {
            self.1
        }

        fn read(&mut self, region: Rect) -> Result<View<'_>> {
            Ok(self.0.crop(region))
        }
    }

    for_cases(|pipeline, stored, seed| {
        let orientation = Orientation {
            mirror_x: seed & 1 != 0,
            mirror_y: seed & 2 != 0,
            transpose: seed & 4 != 0,
        };
        let spare = &mut Scratch::default();
        let upright = &mut orientation.apply(stored, spare).unwrap();
        let turned = &mut Turned(stored, orientation);
        assert!(
            run(pipeline, turned, seed, 0) == run(pipeline, upright, seed, 0),
            "{pipeline:?} in {orientation:?}"
        );
    });
}

/// The left, top, width and height of what `pipeline` reads of a gray picture of 200×100.
fn region_read(pipeline: &Pipeline) -> [usize; 4] {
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

    let (width, height) = (200, 100);
    let pixels = vec![0; width * height];
    let mut source = Watched(
        View::packed(&pixels, Size { width, height }, Mode::L),
        Vec::new(),
    );
    run(pipeline, &mut source, 0, 0);
    let [region] = source.1[..] else {
        panic!("read {:?}", source.1)
    };
    [region.x, region.y, region.width, region.height]
}

#[test]
fn a_crop_after_a_resize_narrows_what_is_read() {
    let steps = [
        value!(["Resize", {size: [50], interpolation: "bilinear"}]),
        value!(["CenterCrop", {size: [10, 10]}]),
        value!(["to_tensor"]),
    ];
    let pipeline = pipeline_of(Mode::L, &steps);
    assert_eq!(region_read(&pipeline), [89, 39, 22, 22]);
    assert_eq!(
        pipeline.split_deterministic().0.fixed_shape(),
        Some(vec![10, 10])
    );
}

#[test]
fn a_crop_narrows_what_is_read_through_the_work_before_it() {
    let table: Arc<[u8]> = Arc::new([7; 256]);
    let cases = [
        (value!(["convert", "RGB"]), [20, 10, 40, 30]),
        (value!(["point", table]), [20, 10, 40, 30]),
        (value!(["adjust_brightness", 0.5]), [20, 10, 40, 30]),
        (value!(["transpose"]), [10, 20, 30, 40]),
        (
            value!(["pad", [25, 5, 0, 0], [0], "constant"]),
            [0, 5, 35, 30],
        ),
        (
            value!(["resize_box", [50, 100], "nearest", [50.5, 0, 100.5, 25]]),
            [60, 5, 21, 15],
        ),
    ];
    for (first, expected) in cases {
        let steps = [
            first,
            value!(["crop", 10, 20, 30, 40]),
            value!(["resize", [8, 8], "bilinear"]),
        ];
        assert_eq!(
            region_read(&pipeline_of(Mode::L, &steps)),
            expected,
            "{steps:?}"
        );
    }
}

#[test]
fn the_key_of_a_cached_resize_names_the_version_of_pillow() {
    let pipeline = pipeline_of(Mode::L, &[value!(["resize", [5, 5], "bilinear"])]);
    let older = pipeline
        .clone()
        .following(value!({vertical_first: "never"}).parse().unwrap());
    let key = |pipeline: &Pipeline| format!("{:?}", pipeline.split_deterministic().0);
    assert_ne!(key(&pipeline), key(&older));
}
