//! Any bytes are indexed, listed, grouped and read as an archive, or refused. No read leaves them.

#![no_main]

use std::path::PathBuf;
use std::sync::Arc;

use stoker::column::{MemberFormat, NpyType};
use stoker::error::{Error, Result};
use stoker::image::transform::Sink;
use stoker::runtime::Interrupt;
use stoker::source::archive::{Archive, Index, Members, Samples, list_folders};
use stoker::source::scan::Rules;
use stoker::source::{ByteSource, Object};

struct InMemory(Vec<u8>);

impl Object for InMemory {
    fn name(&self) -> PathBuf {
        PathBuf::new()
    }

    fn location(&self) -> Vec<u8> {
        Vec::new()
    }

    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn version(&self) -> u64 {
        0
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8], _: Interrupt<'_>) -> Result<()> {
        bytes.copy_from_slice(&self.0[offset as usize..][..bytes.len()]);
        Ok(())
    }
}

struct Sample(Vec<u8>, usize);

impl Sink for Sample {
    fn slot(&mut self, shape: &[usize]) -> Result<&mut [u8]> {
        self.0 = vec![0; shape.iter().product::<usize>() * self.1];
        Ok(&mut self.0)
    }
}

fn parse(bytes: &[u8]) {
    let floats = MemberFormat::Npy(NpyType {
        descr: "<f4".into(),
        item_size: 4,
        ndim: 2,
    });
    for (format, item_size) in [
        (floats, 4),
        (MemberFormat::Integer, 8),
        (MemberFormat::Json, 1),
    ] {
        let _ = format.write(bytes, &mut Sample(Vec::new(), item_size));
    }
}

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    parse(file);
    let Ok(archive) = Archive::open(Arc::new(InMemory(file.to_vec())), &|| Ok(())) else {
        return;
    };
    let Archive { object, index } = &archive;
    assert!(Index::restore(&index.save(&**object), &**object).is_some());
    let rules = Rules {
        extensions: None,
        noteworthy: Vec::new(),
        skip_hidden: false,
    };
    list_folders(index, &rules);
    let ids = (0..index.count() as i64).collect();
    let archives: Arc<[Archive]> = Arc::new([archive]);
    if let Ok(samples) = Samples::group(archives.clone(), &|| Ok(())) {
        let _ = samples.column(&[0], |key, _| Error::Value(key.into()));
    }
    let (members, mut bytes) = (Members::new(archives, ids).unwrap(), Vec::new());
    for row in 0..members.count() {
        members.read_ahead(&[row]);
        if members.read_whole(row, &mut bytes, &|| Ok(())).is_ok() {
            parse(&bytes);
        }
    }
});
