//! Copies a whole `.npy` file of plain numbers into a sample.

use crate::error::{Error, Result, printable};
use crate::image::transform::Sink;
use crate::runtime::array_bytes;

/// What all arrays of a column have in common.
pub struct NpyType {
    /// NumPy's text for the dtype, such as `<f4`.
    pub descr: String,
    pub item_size: usize,
    pub ndim: usize,
}

struct Header<'a> {
    descr: &'a str,
    is_fortran: bool,
    shape: Vec<usize>,
}

impl NpyType {
    pub fn write(&self, file: &[u8], sink: &mut dyn Sink) -> Result<()> {
        let (header, data) =
            split(file).ok_or_else(|| Error::Data("it is no .npy file of plain numbers".into()))?;
        if (header.descr, header.shape.len()) != (&self.descr, self.ndim) {
            return Err(Error::Data(format!(
                "the array has the dtype {} and {} axes, but the column's first has {} and {}. \
                 Save all arrays of a field with one dtype and one number of axes",
                printable(header.descr),
                header.shape.len(),
                self.descr,
                self.ndim
            )));
        }
        let data = (array_bytes(&header.shape, self.item_size).and_then(|len| data.get(..len)))
            .ok_or_else(|| Error::Data("the array is shorter than its header says".into()))?;
        let out = sink.slot(&header.shape)?;
        if header.is_fortran {
            transpose(data, &header.shape, self.item_size, out);
        } else {
            out.copy_from_slice(data);
        }
        Ok(())
    }
}

/// The header is a Python dict, such as `{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }`.
fn split(file: &[u8]) -> Option<(Header<'_>, &[u8])> {
    let (len, rest) = match *file.strip_prefix(b"\x93NUMPY")? {
        [1, 0, low, high, ref rest @ ..] => (u32::from_le_bytes([low, high, 0, 0]), rest),
        [2 | 3, 0, ref rest @ ..] => {
            let (len, rest) = rest.split_first_chunk()?;
            (u32::from_le_bytes(*len), rest)
        }
        _ => return None,
    };
    let (text, data) = rest.split_at_checked(len as usize)?;
    let text = str::from_utf8(text).ok()?;
    let value = |key: &str| Some(text.split_once(key)?.1.split_once(':')?.1.trim_start());
    let quotes = ['\'', '"'];
    let lengths = value("shape")?
        .strip_prefix('(')?
        .split_once(')')?
        .0
        .split(',');
    // Python 2 wrote an `L` after long integers.
    let lengths = lengths.map(|length| length.trim().trim_end_matches('L'));
    let header = Header {
        descr: value("descr")?.strip_prefix(quotes)?.split_once(quotes)?.0,
        is_fortran: match value("fortran_order")?.get(..4)? {
            "True" => true,
            "Fals" => false,
            _ => return None,
        },
        shape: (lengths.filter(|length| !length.is_empty()))
            .map(|length| length.parse().ok())
            .collect::<Option<_>>()?,
    };
    Some((header, data))
}

/// From Fortran's order to C's.
fn transpose(data: &[u8], shape: &[usize], item_size: usize, out: &mut [u8]) {
    let stride = |axis: usize| shape[..axis].iter().product::<usize>() * item_size;
    let strides: Vec<_> = (0..shape.len()).map(stride).collect();
    let (mut position, mut offset) = (vec![0; shape.len()], 0);
    for item in out.chunks_exact_mut(item_size) {
        item.copy_from_slice(&data[offset..][..item_size]);
        for axis in (0..shape.len()).rev() {
            position[axis] += 1;
            offset += strides[axis];
            if position[axis] < shape[axis] {
                break;
            }
            position[axis] = 0;
            offset -= strides[axis] * shape[axis];
        }
    }
}
