//! Lists what lies below a prefix. The crate follows the pages.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;
use object_store::path::Path;

use super::clients::Clients;
use super::failure::Failure;
use super::task::Task;
use super::{Location, Version};
use crate::error::{Error, Result};
use crate::runtime::{Interrupt, lock};

/// Each listing is a chain of pages, so only different prefixes can overlap.
const LISTINGS_AT_ONCE: usize = 32;

pub struct Listed {
    /// The key, from the prefix on.
    pub name: String,
    pub size: u64,
    pub version: Version,
}

/// In no particular order.
pub struct Listing {
    pub objects: Vec<Listed>,
    /// The names of the prefix's subfolders, unless the listing went into them.
    pub folders: Vec<String>,
}

/// One listing for each prefix.
pub fn list(
    prefixes: Vec<Arc<Location>>,
    is_recursive: bool,
    interrupt: Interrupt<'_>,
) -> Result<Vec<Listing>> {
    let named = move |prefix: Arc<Location>| async move {
        let listing = list_one(&prefix, is_recursive).await;
        listing.map_err(|failure| Error::from(failure).in_file(prefix.name()))
    };
    let listings: Vec<_> = prefixes.into_iter().map(named).collect();
    let task = Task::spawn(async move {
        let all = stream::iter(listings)
            .buffered(LISTINGS_AT_ONCE)
            .try_collect();
        std::sync::Mutex::new(all.await)
    })?;
    std::mem::replace(&mut *lock(task.wait(interrupt)?), Ok(Vec::new()))
}

async fn list_one(prefix: &Location, is_recursive: bool) -> Result<Listing, Failure> {
    if prefix.is_web() {
        return Err(Failure::Invalid("a web server cannot be listed".into()));
    }
    let (store, root) = Clients::of_this_process().find(prefix)?;
    let relative = |path: &Path| {
        let rest = path
            .as_ref()
            .strip_prefix(root.as_ref())
            .unwrap_or_default();
        rest.trim_start_matches('/').to_owned()
    };
    let listed = |meta: ObjectMeta| Listed {
        name: relative(&meta.location),
        size: meta.size,
        version: Version::of(&meta),
    };
    let failed = |error| Failure::of(&error, prefix);
    let (mut objects, folders): (Vec<_>, _) = if is_recursive {
        let objects = store.list(Some(&root)).map_ok(listed).try_collect().await;
        (objects.map_err(failed)?, Vec::new())
    } else {
        let found = (store.list_with_delimiter(Some(&root)).await).map_err(failed)?;
        let folders = found.common_prefixes.iter().map(relative).collect();
        (found.objects.into_iter().map(listed).collect(), folders)
    };
    // Some tools mark a folder by an empty object of its name.
    objects.retain(|object| !object.name.is_empty());
    Ok(Listing { objects, folders })
}
