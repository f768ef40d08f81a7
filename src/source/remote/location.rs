//! Where a remote object is, and the settings with which it is reached.
//!
//! These types hold secrets, so they have no `Debug`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use xxhash_rust::xxh3::{Xxh3, xxh3_128_with_seed};

/// The variables that decide which server a bucket's name stands for.
const SERVER_VARIABLES: [&str; 3] = ["ENDPOINT", "ACCOUNT_NAME", "BASE_URL"];
const SECRET_VARIABLES: [&str; 4] = ["KEY", "SECRET", "TOKEN", "PROXY"];
/// Shorter values are placeholders, and hiding them would garble a message.
const MIN_SECRET_LEN: usize = 6;

static IN_USE: AtomicBool = AtomicBool::new(false);

/// Whether this process has any remote source. If not, nothing needs to look for one.
pub fn is_in_use() -> bool {
    IN_USE.load(Relaxed)
}

/// The environment variables that concern stores, as they were when a source was opened.
pub struct Settings {
    variables: BTreeMap<String, String>,
    /// A hash of all of them. Equal settings share their connections.
    pub(super) digest: u128,
    server_digest: u64,
}

impl Settings {
    pub fn new(variables: BTreeMap<String, String>) -> Self {
        IN_USE.store(true, Relaxed);
        let (mut all, mut server) = (Xxh3::new(), Xxh3::new());
        for (name, value) in &variables {
            let entry = format!("{name}={value}\0");
            all.update(entry.as_bytes());
            if SERVER_VARIABLES.iter().any(|part| name.contains(part)) {
                server.update(entry.as_bytes());
            }
        }
        Self {
            variables,
            digest: all.digest128(),
            server_digest: server.digest(),
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// The names and values of the variables that start with `prefix`.
    pub(super) fn with_prefix(&self, prefix: &str) -> impl Iterator<Item = (&str, &str)> {
        (self.variables.iter())
            .filter(move |(name, _)| name.starts_with(prefix))
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    fn secrets(&self) -> impl Iterator<Item = &str> {
        (self.with_prefix(""))
            .filter(|(name, _)| SECRET_VARIABLES.iter().any(|part| name.contains(part)))
            .filter(|(name, _)| *name != "NO_PROXY")
            .map(|(_, value)| value)
    }
}

pub struct Location {
    url: String,
    pub(super) settings: Arc<Settings>,
    /// Tells the object from all others, on any run.
    pub(super) id: u128,
}

impl Location {
    pub fn new(url: String, settings: Arc<Settings>) -> Self {
        let server = if is_web(&url) {
            0
        } else {
            settings.server_digest
        };
        Self {
            id: xxh3_128_with_seed(url.as_bytes(), server),
            url,
            settings,
        }
    }

    /// The whole URL, which may hold a password or a signature.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The URL without its secrets.
    pub fn name(&self) -> String {
        public_name(&self.url)
    }

    pub(super) fn is_web(&self) -> bool {
        is_web(&self.url)
    }

    pub(super) fn has_user(&self) -> bool {
        after_user(&self.url).is_some()
    }

    /// The scheme, the bucket and the key.
    pub(super) fn parts(&self) -> (&str, &str, &str) {
        split(&self.url)
    }

    /// The query of a web address, which is where a signed one has its signature.
    pub(super) fn query(&self) -> Option<&str> {
        let (_, query) = self.url.split_once('?').filter(|_| self.is_web())?;
        Some(query)
    }

    /// `text`, from a library or a server, without any secret that they may have repeated.
    pub(super) fn redact(&self, text: &str) -> String {
        let text = text.replace(&self.url, &self.name());
        (self.settings.secrets().chain(self.query()))
            .filter(|secret| secret.len() >= MIN_SECRET_LEN)
            .fold(text, |text, secret| text.replace(secret, "..."))
    }
}

fn is_web(url: &str) -> bool {
    url.starts_with("http")
}

fn split(url: &str) -> (&str, &str, &str) {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    (scheme, authority, path)
}

/// The URL from its host on, if it has a user.
fn after_user(url: &str) -> Option<&str> {
    let (_, rest) = url.split_once("://")?;
    let ends: &[char] = if is_web(url) {
        &['/', '?', '#']
    } else {
        &['/']
    };
    let authority = rest.split(ends).next()?;
    let is_port = |text: &str| is_web(url) && text.bytes().all(|byte| byte.is_ascii_digit());
    // Secret keys often hold a slash, which then ends the authority in the middle of the password.
    let is_cut = !authority.contains(['@', '['])
        && (authority.split_once(':')).is_some_and(|(_, text)| text.is_empty() || !is_port(text));
    let at = if is_cut { rest } else { authority }.rfind('@')?;
    Some(&rest[at + 1..])
}

/// A URL without its user, password and query. In a bucket's key, `?` and `#` are plain text.
pub fn public_name(url: &str) -> String {
    let mut name = match after_user(url) {
        Some(rest) => format!("{}://{rest}", split(url).0),
        None => url.into(),
    };
    if let Some(end) = name.find(['?', '#']).filter(|_| is_web(url)) {
        name.truncate(end);
    }
    name
}

#[test]
fn a_name_has_no_secret() {
    for (url, name) in [
        ("https://me:p@ss@host/a@b?sig=1#c", "https://host/a@b"),
        ("http://host?to=a@b/c", "http://host"),
        ("s3://bucket/what?#.jpg", "s3://bucket/what?#.jpg"),
        ("s3://id:secret@bucket/key", "s3://bucket/key"),
        ("s3://id:sec/ret@bucket/key", "s3://bucket/key"),
        ("http://host:80/a@2x.png", "http://host:80/a@2x.png"),
        ("http://[::1]/a@2x.png", "http://[::1]/a@2x.png"),
    ] {
        assert_eq!(public_name(url), name);
    }
}
