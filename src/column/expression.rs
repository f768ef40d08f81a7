//! A small expression over gathered columns, evaluated for many samples at once.
//!
//! It is what a traced `__getitem__` becomes. It fails wherever it may differ from the traced
//! code, which then makes that batch itself.

use std::cell::RefCell;
use std::sync::Arc;

use super::{Gather, Slots};
use crate::error::{Error, Result};
use crate::runtime::{Arithmetic, Cycle, Operand, Scalar, array_bytes, try_resize};
use crate::source::Span;

/// Larger working buffers are not kept.
const MAX_KEPT_BYTES: usize = 16 << 20;
/// For smaller samples, a pass over all of them for each operation costs less than the calls.
const MIN_FUSED_BYTES: usize = 1024;

pub enum Operation {
    /// `scale * index + offset`, as int64.
    Index {
        scale: i64,
        offset: i64,
    },
    /// The column's samples at `rows`, which are int64. With `wraps`, -1 is the last.
    Read {
        column: Arc<dyn Gather>,
        rows: Arc<Expression>,
        wraps: bool,
    },
    Constant(Cycle),
    Cast(Arc<Expression>),
    /// The input, whose items must lie strictly between the bounds.
    Within(Arc<Expression>, f64, f64),
    Binary(Arithmetic, Arc<Expression>, Arc<Expression>),
    /// The input's items at these positions.
    Take(Arc<Expression>, Vec<u32>),
    /// The inputs' items, one input after the other.
    Join(Vec<Arc<Expression>>),
    /// The second input. The first is evaluated only for its errors.
    After(Arc<Expression>, Arc<Expression>),
}

/// Gives the same number of items of one type for each sample.
pub struct Expression {
    operation: Operation,
    scalar: Scalar,
    items: usize,
}

impl Expression {
    /// Fails unless the operation's inputs fit its result.
    pub fn new(operation: Operation, scalar: Scalar, items: usize) -> Result<Self> {
        let is_alike = |input: &Self| (input.scalar, input.items) == (scalar, items);
        let bytes = array_bytes(&[items], scalar.size()).filter(|&bytes| bytes > 0);
        let fits = match &operation {
            Operation::Index { .. } => (scalar, items) == (Scalar::I64, 1),
            Operation::Read { column, rows, .. } => {
                let steps = column.fixed_steps().unwrap_or(0);
                rows.scalar == Scalar::I64
                    && array_bytes(&[rows.items, steps], column.step_bytes()) == bytes
            }
            Operation::Constant(_) => true,
            Operation::Cast(input) => input.items == items,
            Operation::Within(input, ..) | Operation::After(_, input) => is_alike(input),
            Operation::Binary(_, first, second) => is_alike(first) && is_alike(second),
            Operation::Take(input, positions) => {
                (input.scalar, positions.len()) == (scalar, items)
                    && positions.iter().all(|&at| (at as usize) < input.items)
            }
            Operation::Join(inputs) => {
                inputs.iter().all(|input| input.scalar == scalar)
                    && inputs.iter().map(|input| input.items).sum::<usize>() == items
            }
        };
        if !fits || bytes.is_none() {
            return Err(Error::Value("an expression's inputs do not fit".into()));
        }
        Ok(Self {
            operation,
            scalar,
            items,
        })
    }

    pub fn scalar(&self) -> Scalar {
        self.scalar
    }

    pub fn items(&self) -> usize {
        self.items
    }

    fn sample_bytes(&self) -> usize {
        self.items * self.scalar.size()
    }

    /// Fills `out` with the samples whose indices are the spans' starts.
    fn evaluate(&self, samples: &[Span], out: &mut [u8], past_cache: bool) -> Result<()> {
        if self.sample_bytes() >= MIN_FUSED_BYTES
            && let Some(result) = self.evaluate_fused(samples, out)
        {
            return result;
        }
        match &self.operation {
            Operation::Index { scale, offset } => {
                for (sample, out) in samples.iter().zip(out.as_chunks_mut().0) {
                    *out = index(*sample, *scale, *offset).to_ne_bytes();
                }
                Ok(())
            }
            Operation::Read {
                column,
                rows,
                wraps,
            } => {
                let slots = Slots::Packed {
                    bytes: out,
                    past_cache,
                };
                column.read(&rows.spans(samples, &**column, *wraps)?, slots)
            }
            Operation::Constant(cycle) => {
                let (Operand { items, run }, size) = (cycle.operand(), self.scalar.size());
                let runs = out.chunks_mut(run.saturating_mul(size));
                for (run, item) in runs.zip(items.chunks_exact(size).cycle()) {
                    (run.chunks_exact_mut(size)).for_each(|out| out.copy_from_slice(item));
                }
                Ok(())
            }
            Operation::Cast(input) => input.with_items(samples, |items| {
                input.scalar.convert(self.scalar, items, out)
            }),
            Operation::Within(input, low, high) => {
                input.evaluate(samples, out, false)?;
                require_within(out, self.scalar, *low, *high)
            }
            Operation::Binary(arithmetic, first, second) => {
                first.evaluate(samples, out, false)?;
                if let Operation::Constant(cycle) = &second.operation {
                    return arithmetic.apply(out, cycle.operand());
                }
                second.with_items(samples, |items| {
                    arithmetic.apply(out, Operand { items, run: 1 })
                })
            }
            Operation::Take(input, positions) => input.with_items(samples, |items| {
                let take = match self.scalar.size() {
                    1 => take::<1>,
                    2 => take::<2>,
                    4 => take::<4>,
                    _ => take::<8>,
                };
                take(items, input.items, positions, out);
                Ok(())
            }),
            Operation::Join(inputs) => self.join(inputs, samples, out),
            Operation::After(check, input) => {
                check.with_items(samples, |_| Ok(()))?;
                input.evaluate(samples, out, past_cache)
            }
        }
    }

    /// Converts each sample as it is read, while the next one is on its way from memory.
    /// `None` unless this is one read, then at most one cast, then arithmetic with constants.
    fn evaluate_fused(&self, samples: &[Span], out: &mut [u8]) -> Option<Result<()>> {
        let mut read = self;
        while let Operation::Binary(_, first, second) = &read.operation
            && matches!(second.operation, Operation::Constant(_))
        {
            read = first;
        }
        if let Operation::Cast(input) = &read.operation {
            read = input;
        }
        let Operation::Read {
            column,
            rows,
            wraps,
        } = &read.operation
        else {
            return None;
        };
        let slices = column.as_slices()?;
        (rows.items == 1 && !std::ptr::eq(read, self)).then(|| {
            let spans = rows.spans(samples, slices, *wraps)?;
            with_buffer(read.sample_bytes(), |scratch| {
                slices.read_through(&spans, out, scratch, |row, slot| self.convert(row, slot))
            })
        })
    }

    /// One sample of an expression that `evaluate_fused` takes, from what was read for it.
    fn convert(&self, row: &[u8], out: &mut [u8]) -> Result<()> {
        match &self.operation {
            Operation::Cast(input) => input.scalar.convert(self.scalar, row, out),
            Operation::Binary(arithmetic, first, second) => {
                let Operation::Constant(cycle) = &second.operation else {
                    unreachable!("only arithmetic with constants is fused")
                };
                let is_from_bytes = matches!(
                    &first.operation,
                    Operation::Cast(input) if input.scalar == Scalar::U8
                );
                if is_from_bytes && arithmetic.apply_to_bytes(row, cycle.operand(), out) {
                    return Ok(());
                }
                first.convert(row, out)?;
                arithmetic.apply(out, cycle.operand())
            }
            _ => {
                out.copy_from_slice(row);
                Ok(())
            }
        }
    }

    fn join(&self, inputs: &[Arc<Self>], samples: &[Span], out: &mut [u8]) -> Result<()> {
        let mut start = 0;
        for input in inputs {
            let bytes = input.sample_bytes();
            input.with_items(samples, |items| {
                let slots = out.chunks_exact_mut(self.sample_bytes());
                for (part, slot) in items.chunks_exact(bytes).zip(slots) {
                    slot[start..][..bytes].copy_from_slice(part);
                }
                Ok(())
            })?;
            start += bytes;
        }
        Ok(())
    }

    /// Evaluates this expression into a working buffer, and passes that to `visit`.
    fn with_items<T>(&self, samples: &[Span], visit: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        with_buffer(self.sample_bytes().saturating_mul(samples.len()), |items| {
            self.evaluate(samples, items, false)?;
            visit(items)
        })
    }

    /// Where the column's samples lie whose rows are this expression's values.
    fn spans(&self, samples: &[Span], column: &dyn Gather, wraps: bool) -> Result<Vec<Span>> {
        let count = column.count();
        let wrap = if wraps { count as i64 } else { 0 };
        let row = |index: i64| (if index < 0 { index + wrap } else { index }) as usize;
        let rows: Vec<_> = if let Operation::Index { scale, offset } = self.operation {
            let indices = samples.iter().map(|&sample| index(sample, scale, offset));
            indices.map(row).collect()
        } else {
            self.with_items(samples, |items| {
                let indices = items.as_chunks().0.iter().copied().map(i64::from_ne_bytes);
                Ok(indices.map(row).collect())
            })?
        };
        if rows.iter().max().is_some_and(|&row| row >= count) {
            return Err(Error::Index(format!(
                "an index is out of range for {count} rows"
            )));
        }
        let mut spans = Vec::with_capacity(rows.len());
        column.locate(&rows, &mut spans)?;
        Ok(spans)
    }
}

fn index(sample: Span, scale: i64, offset: i64) -> i64 {
    ((sample.start as i64).wrapping_mul(scale)).wrapping_add(offset)
}

fn take<const N: usize>(items: &[u8], per_sample: usize, positions: &[u32], out: &mut [u8]) {
    let slots = out.as_chunks_mut::<N>().0.chunks_exact_mut(positions.len());
    for (sample, slot) in items.as_chunks().0.chunks_exact(per_sample).zip(slots) {
        for (item, &position) in slot.iter_mut().zip(positions) {
            *item = sample[position as usize];
        }
    }
}

fn require_within(items: &[u8], scalar: Scalar, low: f64, high: f64) -> Result<()> {
    with_buffer(items.len() / scalar.size() * size_of::<f64>(), |floats| {
        scalar.convert(Scalar::F64, items, floats)?;
        let values = floats.as_chunks().0.iter().copied().map(f64::from_ne_bytes);
        // No early exit, so that the loop stays free of branches.
        let outside = values.filter(|&value| !(low < value && value < high));
        if outside.count() == 0 {
            return Ok(());
        }
        Err(Error::Value("a value is out of range".into()))
    })
}

/// Lends `bytes` of this thread's working memory, which holds whatever was left in it.
fn with_buffer<T>(bytes: usize, visit: impl FnOnce(&mut [u8]) -> Result<T>) -> Result<T> {
    thread_local!(static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) });
    let mut buffer = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
    if buffer.len() < bytes {
        try_resize(&mut buffer, bytes)?;
    }
    let result = visit(&mut buffer[..bytes]);
    if buffer.len() <= MAX_KEPT_BYTES {
        SPARE.with_borrow_mut(|spare| spare.push(buffer));
    }
    result
}

/// The column whose samples are an expression's values.
pub struct Computed {
    expression: Arc<Expression>,
    shape: Vec<usize>,
    count: usize,
}

impl Computed {
    pub fn new(expression: Arc<Expression>, shape: Vec<usize>, count: usize) -> Result<Self> {
        if array_bytes(&shape, 1) != Some(expression.items) {
            return Err(Error::Value("the shape does not fit the expression".into()));
        }
        Ok(Self {
            expression,
            shape,
            count,
        })
    }
}

impl Gather for Computed {
    fn count(&self) -> usize {
        self.count
    }

    fn item_size(&self) -> usize {
        self.expression.scalar.size()
    }

    fn step_shape(&self) -> &[usize] {
        &self.shape
    }

    fn read(&self, spans: &[Span], slots: Slots<'_, '_>) -> Result<()> {
        match slots {
            Slots::Packed { bytes, past_cache } => {
                self.expression.evaluate(spans, bytes, past_cache)
            }
            Slots::Separate(slots) => self.expression.with_items(spans, |items| {
                let samples = items.chunks_exact(self.expression.sample_bytes());
                (slots.iter_mut().zip(samples)).for_each(|(slot, from)| slot.copy_from_slice(from));
                Ok(())
            }),
        }
    }
}
