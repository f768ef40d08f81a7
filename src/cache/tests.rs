//! What Python cannot time or reach: races of writers, the table's growth, and remote bytes.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use xxhash_rust::xxh3::xxh3_128;

use super::table::{Claim, Table};
use super::{Cache, Medium, SharedCache, Store};
use crate::sample::Stream;
use crate::source::ByteCache;

struct Files([File; 2]);

impl Files {
    fn new() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        Self([true, false].map(|appends| {
            let name = format!(
                "stoker-{}-{}",
                std::process::id(),
                COUNT.fetch_add(1, Relaxed)
            );
            let (path, mut options) = (std::env::temp_dir().join(name), OpenOptions::new());
            options
                .read(true)
                .write(true)
                .append(appends)
                .create_new(true);
            let file = options.open(&path).unwrap();
            std::fs::remove_file(path).unwrap();
            file
        }))
    }

    fn open(&self, medium: Medium, budget: u64, is_alone: bool) -> SharedCache {
        // Uses are told apart by their millisecond.
        std::thread::sleep(std::time::Duration::from_millis(2));
        let [table, arena] = self.0.each_ref().map(|file| file.try_clone().unwrap());
        SharedCache::new(
            Store::open(table, arena, medium, budget, is_alone).unwrap(),
            0,
        )
    }

    fn bytes(&self) -> u64 {
        self.0
            .iter()
            .map(|file| file.metadata().unwrap().len())
            .sum()
    }
}

fn name(number: usize) -> u128 {
    xxh3_128(&number.to_le_bytes())
}

fn contents(number: usize, scale: usize) -> Vec<u8> {
    name(number).to_le_bytes().repeat(number % 7 * scale)
}

fn fill(cache: &SharedCache, numbers: std::ops::Range<usize>, scale: usize) {
    numbers.for_each(|number| cache.put(name(number), &contents(number, scale)));
}

/// How many are found, each with its own bytes.
fn hits(cache: &SharedCache, numbers: std::ops::Range<usize>, scale: usize) -> usize {
    let mut bytes = Vec::new();
    let is_found = |&number: &usize| {
        let is_found = cache.get(name(number), &mut bytes);
        assert!(!is_found || bytes == contents(number, scale));
        is_found
    };
    numbers.filter(is_found).count()
}

#[test]
fn racing_writers_store_each_entry_once_while_the_table_grows() {
    for medium in [Medium::Memory, Medium::Disk] {
        let files = Files::new();
        let caches = [true, false, false].map(|is_first| files.open(medium, 50 << 20, is_first));
        std::thread::scope(|scope| {
            for cache in &caches {
                scope.spawn(|| fill(cache, 0..20_000, 2));
            }
        });
        assert_eq!(hits(&caches[1], 0..20_000, 2), 20_000);
        assert_eq!(caches[2].usage().held[2].1, 20_000);
    }
}

#[test]
fn only_what_no_running_loader_has_used_is_evicted() {
    let (files, budget) = (Files::new(), 4 << 20);
    let first = files.open(Medium::Disk, budget, true);
    fill(&first, 0..1000, 200);
    let held = hits(&first, 0..1000, 200);
    assert!(held < 1000 && first.usage().held[2].0 > budget * 98 / 100);
    fill(&files.open(Medium::Disk, budget, false), 1000..2000, 200);
    assert_eq!(hits(&first, 0..1000, 200), held);

    let later = files.open(Medium::Disk, budget, true);
    assert_eq!(hits(&later, 0..100, 200), 100);
    fill(&later, 2000..3000, 200);
    assert_eq!(hits(&later, 0..100, 200), 100);
    assert!(hits(&later, 2000..3000, 200) > 280);
    assert!(files.bytes() <= budget + (32 << 10));

    let smaller = files.open(Medium::Disk, budget / 4, true);
    assert!(hits(&smaller, 0..100, 200) > 90);
    assert!(files.bytes() <= budget / 4 + (32 << 10));
}

#[test]
fn any_damage_is_a_miss_and_the_next_run_recovers() {
    let mut random = Stream::keyed(&[1]);
    for round in 0..60 {
        let files = Files::new();
        let cache = files.open(Medium::Disk, 1 << 20, true);
        fill(&cache, 0..200, 10);
        let file = &files.0[round % 2];
        let len = file.metadata().unwrap().len();
        if round % 6 < 2 {
            file.set_len(random.next_u64() % len).unwrap();
        } else {
            let mut bytes = vec![0; len as usize];
            file.read_exact_at(&mut bytes, 0).unwrap();
            for _ in 0..1 << (round % 15) {
                bytes[(random.next_u64() % len) as usize] = random.next_u64() as u8;
            }
            file.set_len(0).unwrap();
            file.write_all_at(&bytes, 0).unwrap();
        }
        fill(&cache, 100..300, 10);
        hits(&cache, 0..300, 10);
        cache.wants_pixels(1000, 1000, true);
        let later = files.open(Medium::Disk, 1 << 20, true);
        fill(&later, 300..500, 10);
        assert_eq!(hits(&later, 300..500, 10), 200, "round {round}");
    }
}

#[test]
fn the_claim_of_a_killed_writer_runs_out() {
    let Files([file, _]) = Files::new();
    let table = Table::map(file, 0).unwrap();
    table.restart(1000, 0).unwrap();
    let claim = |now| table.with(|table| table.claim(name(1), [None; 3], None, now));
    assert!(matches!(claim(1000), Some(Claim::Won(_))));
    assert!(matches!(claim(2000), Some(Claim::Lost)));
    assert!(matches!(claim(12_000), Some(Claim::Won(_))));
}

#[test]
fn pixels_leave_room_for_remote_files() {
    let cache = Files::new().open(Medium::Memory, 1 << 20, true);
    cache.expect(100);
    assert!(cache.wants_pixels(100_000, 10_000, true));
    cache.put(name(0), &vec![0; 10_000]);
    assert!(cache.contains(name(0)) && !cache.wants_pixels(100_000, 10_000, true));
}
