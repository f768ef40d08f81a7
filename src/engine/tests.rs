//! The engine with a column that fills two fields.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use super::*;
use crate::collate::Output;
use crate::column::{Column, Decode, FieldSinks, Workspace};
use crate::error::{Error, Result};
use crate::runtime::{Block, Threads, lock};
use crate::sample::Stream;

const BAD_ROW: usize = 7;
const HALF_FILLED_ROW: usize = 8;
const BLOCKED_ROW: usize = 9;

/// Field 0 is one random word. Field 1 is the bytes of that word, once for each unit of the row.
#[derive(Default)]
struct Pair {
    reads: AtomicUsize,
    hinted: Mutex<Vec<usize>>,
    release: Mutex<Option<mpsc::Receiver<()>>>,
}

impl Decode for Pair {
    fn count(&self) -> usize {
        10
    }

    fn field_count(&self) -> usize {
        2
    }

    fn item_size(&self, field: usize) -> usize {
        [8, 1][field]
    }

    fn fixed_shape(&self, field: usize) -> Option<Vec<usize>> {
        (field == 0).then(Vec::new)
    }

    fn decode(
        &self,
        row: usize,
        random: &mut Stream,
        sinks: &mut dyn FieldSinks,
        _: Workspace<'_>,
    ) -> Result<()> {
        self.reads.fetch_add(1, Relaxed);
        let word = random.next_u64().to_ne_bytes();
        sinks.field(0).slot(&[])?.copy_from_slice(&word);
        match row {
            BAD_ROW => return Err(Error::Data("damaged".into())),
            HALF_FILLED_ROW => return Ok(()),
            BLOCKED_ROW => drop(lock(&self.release).take().unwrap().recv()),
            _ => {}
        }
        sinks
            .field(1)
            .slot(&[row, 8])?
            .copy_from_slice(&word.repeat(row));
        Ok(())
    }

    fn read_ahead(&self, rows: &[usize]) {
        lock(&self.hinted).extend(rows);
    }
}

fn engine(threads: usize) -> Arc<Engine> {
    let resources = Resources {
        threads: Threads::new(threads),
        allocator: Box::new(BufferPool::default()),
    };
    Arc::new(Engine {
        resources,
        cache: None,
    })
}

fn runner(columns: &[Column], on_error: OnError, engine: Arc<Engine>) -> Runner {
    let field = |layout| Field {
        layout,
        name: "a field".into(),
    };
    let planned = |column: &Column| PlannedColumn {
        column: column.clone(),
        fields: vec![field(Layout::Stack), field(Layout::Each)],
    };
    let columns = columns.iter().map(planned).collect();
    Runner::new(
        Plan {
            columns,
            steps: super::BatchSteps::default(),
            on_error,
            seed: 1,
            epoch: 0,
        },
        engine,
    )
}

fn request(indices: &[i64]) -> Request {
    Request {
        indices: indices.to_vec(),
        position: 0,
    }
}

fn on_threads(runner: Runner, indices: &[i64]) -> Result<Batch> {
    let mut queue = Queue::new(runner, 1);
    queue.submit(request(indices));
    Ok(queue
        .wait(Duration::from_secs(60))?
        .expect("the threads are stuck"))
}

/// Checks that each sample's two fields come from one draw, and returns the draws.
fn draws<'a>(outputs: &'a [Output], rows: &[usize]) -> &'a [u8] {
    let [Output::Stacked(words), Output::Each(repeated)] = outputs else {
        panic!("the fields do not have their layouts");
    };
    assert_eq!(
        (&words.shape[..], repeated.len()),
        (&[rows.len()][..], rows.len())
    );
    for ((word, Block { buffer, shape }), &row) in words.buffer.chunks(8).zip(repeated).zip(rows) {
        assert_eq!(
            (&shape[..], &buffer[..]),
            (&[row, 8][..], &word.repeat(row)[..])
        );
    }
    &words.buffer
}

#[test]
fn one_read_and_one_draw_fill_both_fields() {
    let pair = Arc::new(Pair::default());
    let column = Column::decoded(pair.clone()).subset(Arc::new(vec![3, 1, 2]));
    let runner = runner(&[column], OnError::Raise, engine(3));
    let inline = runner.run(request(&[2, 0, 1]), &|| Ok(())).unwrap();
    assert_eq!(pair.reads.load(Relaxed), 3);
    assert_eq!(*lock(&pair.hinted), [2, 3, 1]);
    let threaded = on_threads(runner, &[2, 0, 1]).unwrap();
    assert_eq!(
        draws(&inline.outputs, &[2, 3, 1]),
        draws(&threaded.outputs, &[2, 3, 1])
    );
}

#[test]
fn two_columns_draw_apart() {
    let column = Column::decoded(Arc::new(Pair::default()));
    let batch = on_threads(
        runner(&[column.clone(), column], OnError::Raise, engine(2)),
        &[1, 2],
    )
    .unwrap();
    let (first, second) = batch.outputs.split_at(2);
    assert_ne!(draws(first, &[1, 2]), draws(second, &[1, 2]));
}

#[test]
fn a_bad_sample_leaves_both_fields() {
    let columns = [Column::decoded(Arc::new(Pair::default()))];
    for (on_error, rows) in [(OnError::Skip, &[1, 2][..]), (OnError::Replace, &[1, 2, 2])] {
        let batch = on_threads(
            runner(&columns, on_error, engine(2)),
            &[1, BAD_ROW as i64, 2],
        )
        .unwrap();
        assert_eq!(batch.failures.len(), 1);
        draws(&batch.outputs, rows);
    }
}

#[test]
fn an_unfilled_field_is_an_error() {
    let columns = [Column::decoded(Arc::new(Pair::default()))];
    let runner = runner(&columns, OnError::Skip, engine(1));
    let error = on_threads(runner, &[1, HALF_FILLED_ROW as i64])
        .err()
        .unwrap();
    assert!(error.to_string().contains("unfilled"), "{error}");
}

#[test]
fn new_threads_take_over_from_one_that_cannot_be_interrupted() {
    let (pair, engine) = (Arc::new(Pair::default()), engine(1));
    let (_hold, release) = mpsc::channel();
    *lock(&pair.release) = Some(release);
    let columns = [Column::decoded(pair)];
    let stuck = runner(&columns, OnError::Raise, engine.clone());
    let mut queue = Queue::new(stuck.clone(), 1);
    queue.submit(request(&[BLOCKED_ROW as i64]));
    assert!(queue.wait(Duration::from_millis(1)).unwrap().is_none());
    stuck.replace_threads();
    let batch = on_threads(runner(&columns, OnError::Raise, engine), &[1]).unwrap();
    draws(&batch.outputs, &[1]);
}
