//! Single requests. The crate retries them, and resumes a body that breaks off.

use std::io::ErrorKind;
use std::ops::Range;

use futures_util::TryStreamExt;
use object_store::{GetOptions, GetResult};

use super::clients::Clients;
use super::failure::Failure;
use super::{Location, Version};

/// The most bytes of an object that is read whole.
const MAX_WHOLE_BYTES: u64 = 256 << 20;
/// The crate cannot resume a body that has no entity tag, or whose tag has changed meanwhile.
const BODY_ATTEMPTS: usize = 3;

#[derive(Clone, Copy)]
pub struct Meta {
    pub size: u64,
    pub version: Version,
}

/// What to ask for.
#[derive(Clone)]
pub(super) enum Part {
    Meta,
    Whole,
    /// Bytes of this version of the object.
    Range(Range<u64>, Version),
}

/// `reserve` is awaited with the size of each body, before that is read.
pub(super) async fn get<F: Future<Output = ()>>(
    location: &Location,
    part: &Part,
    reserve: impl Fn(usize) -> F,
) -> Result<(Meta, Vec<u8>), Failure> {
    let mut attempts = 0;
    loop {
        let response = send(location, part).await?;
        let meta = Meta {
            size: response.meta.size,
            version: Version::of(&response.meta),
        };
        match part {
            Part::Meta => return Ok((meta, Vec::new())),
            Part::Range(_, version) if *version != meta.version => return Err(Failure::Changed),
            Part::Whole if meta.size > MAX_WHOLE_BYTES => {
                let (size, limit) = (meta.size, MAX_WHOLE_BYTES);
                return Err(Failure::TooLarge { size, limit });
            }
            _ => {}
        }
        let len = (response.range.end - response.range.start) as usize;
        reserve(len).await;
        attempts += 1;
        match read_body(response, len, location).await {
            Err(Failure::Store(..)) if attempts < BODY_ATTEMPTS => {}
            body => return Ok((meta, body?)),
        }
    }
}

async fn send(location: &Location, part: &Part) -> Result<GetResult, Failure> {
    let (store, path) = Clients::of_this_process().find(location)?;
    let options = match part {
        // A signature is valid for one method only.
        Part::Meta if location.query().is_some() => GetOptions::new().with_range(Some(0..1)),
        Part::Meta => GetOptions::new().with_head(true),
        Part::Whole => GetOptions::new(),
        Part::Range(range, _) => GetOptions::new().with_range(Some(range.clone())),
    };
    store.get_opts(&path, options).await.map_err(|error| {
        match (Failure::of(&error, location), part) {
            (failure, Part::Range(..)) => failure.since_opened(),
            (Failure::Changed, _) => Failure::Invalid("the object is empty".into()),
            (failure, _) => failure,
        }
    })
}

async fn read_body(
    response: GetResult,
    len: usize,
    location: &Location,
) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    (bytes.try_reserve_exact(len)).map_err(|_| Failure::NoMemory(len))?;
    let mut chunks = response.into_stream();
    let broken = |error| Failure::of(&error, location).since_opened();
    while bytes.len() <= len
        && let Some(chunk) = chunks.try_next().await.map_err(broken)?
    {
        bytes.extend_from_slice(&chunk);
    }
    if bytes.len() != len {
        let cause = format!("the server sent {} bytes in place of {len}", bytes.len());
        return Err(Failure::Store(ErrorKind::NotConnected, cause));
    }
    Ok(bytes)
}
