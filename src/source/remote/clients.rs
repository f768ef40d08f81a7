//! The threads and connections of this process. A forked child makes its own.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::client::{HttpClient, HttpConnector, ReqwestConnector};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::path::Path;
use object_store::{Certificate, ClientOptions, ObjectStore, RetryConfig};
use reqwest::Url;
use tokio::runtime::{Builder, Handle, Runtime};

use super::failure::Failure;
use super::{Location, Settings};
use crate::error::{Error, Result};
use crate::runtime::{Process, lock, usable_cores};

const ATTEMPTS: usize = 10;
/// How long a server may send nothing. A whole request has no limit, since objects differ in size.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// One thread moves about as many bytes as this many decode.
const CORES_PER_THREAD: usize = 8;
const MAX_THREADS: usize = 4;

pub(super) struct Clients {
    process: Process,
    runtime: Mutex<Option<Runtime>>,
    /// By the digest of their settings, and by scheme and name.
    buckets: Mutex<HashMap<(u128, String), Arc<dyn ObjectStore>>>,
    web: Mutex<HashMap<u128, SharedClient>>,
}

impl Clients {
    /// A parent's are never touched or dropped: their threads are gone, and may have held locks.
    pub fn of_this_process() -> &'static Self {
        static CURRENT: AtomicPtr<Clients> = AtomicPtr::new(std::ptr::null_mut());
        loop {
            let current = CURRENT.load(SeqCst);
            #[allow(unsafe_code)]
            // SAFETY: it is null, or comes from a box that is never freed.
            if let Some(clients) = unsafe { current.as_ref() }
                && !clients.process.was_forked()
            {
                return clients;
            }
            let fresh = Box::into_raw(Box::new(Self {
                process: Process::current(),
                runtime: Mutex::default(),
                buckets: Mutex::default(),
                web: Mutex::default(),
            }));
            let _ = CURRENT.compare_exchange(current, fresh, SeqCst, SeqCst);
        }
    }

    pub fn runtime(&self) -> Result<Handle> {
        let mut runtime = lock(&self.runtime);
        if let Some(runtime) = &*runtime {
            return Ok(runtime.handle().clone());
        }
        // It fails only if it is installed already. ring is deprecated for its lack of post-quantum
        // ciphers, but the alternative takes minutes to build.
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let built = Builder::new_multi_thread()
            .worker_threads(usable_cores().div_ceil(CORES_PER_THREAD).min(MAX_THREADS))
            .thread_name("stoker-network")
            .enable_all()
            .build()
            .map_err(|error| Error::Runtime(format!("cannot start network threads: {error}")))?;
        Ok(runtime.insert(built).handle().clone())
    }

    /// The store that holds an object, and the object's path in it.
    pub fn find(&self, location: &Location) -> Result<(Arc<dyn ObjectStore>, Path), Failure> {
        if location.has_user() {
            let cause = "a user name or a password in the URL is not supported";
            return Err(Failure::Invalid(cause.into()));
        }
        if location.is_web() {
            // With the whole URL as the store's root, its query and its escapes stay as they are.
            let store = HttpBuilder::new()
                .with_url(location.url())
                .with_http_connector(self.web_client(&location.settings)?)
                .with_retry(retries(ATTEMPTS))
                .build();
            let store = store.map_err(|_| Failure::Invalid("it is not a valid URL".into()))?;
            return Ok((Arc::new(store), Path::default()));
        }
        let (scheme, bucket, key) = location.parts();
        let path = Path::parse(key).map_err(|error| Failure::Invalid(error.to_string()))?;
        let name = (location.settings.digest, format!("{scheme}://{bucket}"));
        let mut buckets = lock(&self.buckets);
        if let Some(store) = buckets.get(&name) {
            return Ok((store.clone(), path));
        }
        let store = open_bucket(location)?;
        buckets.insert(name, store.clone());
        Ok((store, path))
    }

    fn web_client(&self, settings: &Settings) -> Result<SharedClient, Failure> {
        let mut clients = lock(&self.web);
        if let Some(client) = clients.get(&settings.digest) {
            return Ok(client.clone());
        }
        let client = Connector.connect(&options().with_allow_http(true));
        let client = SharedClient(client.map_err(|error| Failure::Invalid(error.to_string()))?);
        clients.insert(settings.digest, client.clone());
        Ok(client)
    }
}

fn options() -> ClientOptions {
    (ClientOptions::new().with_timeout_disabled()).with_read_timeout(READ_TIMEOUT)
}

fn retries(attempts: usize) -> RetryConfig {
    RetryConfig {
        max_retries: attempts - 1,
        ..RetryConfig::default()
    }
}

/// Gives a builder each variable with the prefix that it knows, as its `from_env` would.
fn configure<B, K: FromStr>(
    builder: B,
    settings: &Settings,
    prefix: &str,
    set: impl Fn(B, K, String) -> B,
) -> B {
    let known = |(name, value): (&str, &str)| {
        Some((name.to_ascii_lowercase().parse().ok()?, value.to_owned()))
    };
    (settings.with_prefix(prefix).filter_map(known))
        .fold(builder, |builder, (key, value)| set(builder, key, value))
}

fn open_bucket(location: &Location) -> Result<Arc<dyn ObjectStore>, Failure> {
    fn shared(store: impl ObjectStore) -> Arc<dyn ObjectStore> {
        Arc::new(store)
    }
    let ((scheme, bucket, _), settings) = (location.parts(), &*location.settings);
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-._".contains(letter);
    if bucket.is_empty() || !bucket.chars().all(is_plain) {
        return Err(Failure::Invalid("it has no valid bucket name".into()));
    }
    let store = match scheme {
        "s3" => s3_builder(settings)?
            .with_bucket_name(bucket)
            .build()
            .map(shared),
        "gs" => {
            let builder = GoogleCloudStorageBuilder::new().with_client_options(options());
            configure(
                builder,
                settings,
                "GOOGLE_",
                GoogleCloudStorageBuilder::with_config,
            )
            .with_retry(retries(ATTEMPTS))
            .with_bucket_name(bucket)
            .build()
            .map(shared)
        }
        "az" => {
            let builder = MicrosoftAzureBuilder::new().with_client_options(options());
            configure(
                builder,
                settings,
                "AZURE_",
                MicrosoftAzureBuilder::with_config,
            )
            .with_retry(retries(ATTEMPTS))
            .with_container_name(bucket)
            .build()
            .map(shared)
        }
        _ => return Err(Failure::Invalid(format!("{scheme}:// is not supported"))),
    };
    store.map_err(|error| Failure::Invalid(location.redact(&error.to_string())))
}

fn s3_builder(settings: &Settings) -> Result<AmazonS3Builder, Failure> {
    let invalid = |name: &str, wanted: &str| Failure::Invalid(format!("{name} should be {wanted}"));
    // The signer panics on what cannot go into a header or a URL.
    for name in [
        "AWS_ACCESS_KEY_ID",
        "AWS_SESSION_TOKEN",
        "AWS_REGION",
        "AWS_DEFAULT_REGION",
    ] {
        let value = settings.get(name).unwrap_or_default();
        if !value.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(invalid(name, "ASCII, without spaces or line breaks"));
        }
    }
    let mut options = options();
    for name in ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"] {
        let Some(endpoint) = settings.get(name) else {
            continue;
        };
        match Url::parse(endpoint).as_ref().map(Url::scheme) {
            Ok("http") if !endpoint.contains(' ') => options = options.with_allow_http(true),
            Ok("https") if !endpoint.contains(' ') => {}
            _ => return Err(invalid(name, "a URL that starts with https:// or http://")),
        }
    }
    if let Some(path) = settings.get("AWS_CA_BUNDLE") {
        let bundle = std::fs::read(path).ok();
        let certificates = (bundle.and_then(|pem| Certificate::from_pem_bundle(&pem).ok()))
            .ok_or_else(|| invalid("AWS_CA_BUNDLE", "the path of a PEM file"))?;
        options = (certificates.into_iter()).fold(options, ClientOptions::with_root_certificate);
    }
    let attempts = match settings.get("AWS_MAX_ATTEMPTS").map(str::parse) {
        None => ATTEMPTS,
        Some(Ok(attempts @ 1..)) => attempts,
        _ => return Err(invalid("AWS_MAX_ATTEMPTS", "a positive integer")),
    };
    let builder = AmazonS3Builder::new()
        .with_client_options(options)
        .with_http_connector(Connector)
        .with_retry(retries(attempts));
    Ok(configure(
        builder,
        settings,
        "AWS_",
        AmazonS3Builder::with_config,
    ))
}

/// Lets plain HTTP work on a machine that has no certificates, where the default refuses to start.
#[derive(Debug)]
struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let connect = |options: &ClientOptions| ReqwestConnector::default().connect(options);
        connect(options).or_else(|_| connect(&options.clone().with_no_system_certificates(true)))
    }
}

/// Gives the stores of all web addresses one pool of connections.
#[derive(Clone, Debug)]
struct SharedClient(HttpClient);

impl HttpConnector for SharedClient {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.0.clone())
    }
}
