//! Single requests. The crate retries them, and resumes a body that breaks off.

use std::io::ErrorKind;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use futures_util::{TryFutureExt, TryStreamExt};
use object_store::{GetOptions, GetResult, ObjectMeta};

use super::clients::Clients;
use super::failure::Failure;
use super::{Location, Version};

/// The most bytes of an object that is read whole.
const MAX_WHOLE_BYTES: u64 = 256 << 20;
/// The crate cannot resume a body that has no entity tag, or whose tag has changed meanwhile.
const BODY_ATTEMPTS: usize = 3;
/// A time of modification is given in whole seconds. The rest allows for coarse clocks.
const TIME_RESOLUTION: Duration = Duration::from_millis(1100);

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
        let response = send_when_settled(location, part).await?;
        let meta = Meta {
            size: response.meta.size,
            version: Version::of(&response.meta),
        };
        match part {
            Part::Meta => return Ok((meta, Vec::new())),
            Part::Range(_, version) if !version.matches(meta.version) => {
                return Err(Failure::Changed);
            }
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

/// Without an entity tag, two writes within one second would give one version. So an object that
/// has just been written is asked for again once that second has passed.
async fn send_when_settled(location: &Location, part: &Part) -> Result<GetResult, Failure> {
    let response = send(location, part).await?;
    match (part, time_to_settle(&response.meta)) {
        (Part::Range(..), _) | (_, None) => Ok(response),
        (_, Some(pause)) => {
            drop(response);
            tokio::time::sleep(pause).await;
            send(location, part).await
        }
    }
}

fn time_to_settle(meta: &ObjectMeta) -> Option<Duration> {
    let settled = SystemTime::from(meta.last_modified) + TIME_RESOLUTION;
    let pause = settled.duration_since(SystemTime::now()).ok()?;
    // A time far in the future says nothing about when the object was written.
    (meta.e_tag.is_none() && pause <= 2 * TIME_RESOLUTION).then_some(pause)
}

async fn send(location: &Location, part: &Part) -> Result<GetResult, Failure> {
    let (store, path) = Clients::of_this_process().find(location)?;
    // The store would answer with a listing.
    if !location.is_web() && path.as_ref().is_empty() {
        return Err(Failure::Invalid("it names a bucket, not an object".into()));
    }
    let failed = |error| Failure::of(&error, location);
    let ask = |options: GetOptions| store.get_opts(&path, options).map_err(failed);
    let ranged = |range: Range<u64>| GetOptions::new().with_range(Some(range));
    match part {
        Part::Whole => ask(GetOptions::new()).await,
        Part::Range(range, _) => (ask(ranged(range.clone())).await).map_err(Failure::since_opened),
        Part::Meta => {
            // A signature is valid for one method only, and some web servers know only GET.
            if location.query().is_none() {
                match ask(GetOptions::new().with_head(true)).await {
                    Err(Failure::Store(ErrorKind::Other, _)) if location.is_web() => {}
                    response => return response,
                }
            }
            ask(ranged(0..1)).await.map_err(|failure| match failure {
                Failure::Changed => Failure::Invalid("the object is empty".into()),
                other => other,
            })
        }
    }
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
