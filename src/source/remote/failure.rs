//! Why a request failed, in words that hold no secret.
//!
//! The crate's own messages repeat the URL and the server's answer, in which S3 echoes the key's id
//! and the session token. So only the status and the error code are taken from those.

use std::error::Error as _;
use std::io::{self, ErrorKind};

use super::Location;
use crate::error::Error;

const NO_RANGES: &str = "the server does not serve ranges of bytes, which this source needs";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    Missing,
    Changed,
    TooLarge {
        size: u64,
        limit: u64,
    },
    NoMemory(usize),
    /// The URL or the settings are wrong.
    Invalid(String),
    /// The store gives no answer that can be used.
    Store(ErrorKind, String),
}

impl Failure {
    pub fn of(error: &object_store::Error, location: &Location) -> Self {
        let text = error.to_string();
        let other = |cause: &str| Self::Store(ErrorKind::Other, cause.into());
        if let Some(status) = between(&text, "status code: ", ":") {
            // A service for credentials can answer 404 too. Only the object's is a `NotFound`.
            let is_of_object = matches!(error, object_store::Error::NotFound { .. });
            return match Self::of_status(status, between(&text, "<Code>", "<"), location) {
                Self::Missing if status.starts_with("404") && !is_of_object => {
                    other(&format!("the server answered {status}"))
                }
                failure => failure,
            };
        }
        match error {
            object_store::Error::NotSupported { .. } => return other(NO_RANGES),
            _ if text.contains("non-partial response") => return other(NO_RANGES),
            object_store::Error::InvalidPath { source } => {
                return Self::Invalid(source.to_string());
            }
            _ if text.contains("redirect without LOCATION") => {
                return other("the bucket is in another region: set AWS_REGION");
            }
            _ => {}
        }
        let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
        let cause = location.redact(&root.map_or(text, ToString::to_string));
        let kind = if cause.contains("timed out") {
            ErrorKind::TimedOut
        } else {
            ErrorKind::NotConnected
        };
        Self::Store(kind, format!("the request failed: {cause}"))
    }

    fn of_status(status: &str, code: Option<&str>, location: &Location) -> Self {
        let code = code.filter(|code| code.bytes().all(|byte| byte.is_ascii_alphabetic()));
        let detail = code.map(|code| format!(" ({code})")).unwrap_or_default();
        let (kind, advice) = match status.split(' ').next().unwrap_or_default() {
            "404" if code == Some("NoSuchBucket") => (ErrorKind::NotFound, ""),
            "404" | "410" => return Self::Missing,
            // Ranges lie inside the object as it was opened, so it has shrunk.
            "416" => return Self::Changed,
            "401" | "403" if location.parts().0 == "s3" => (
                ErrorKind::PermissionDenied,
                ". Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN",
            ),
            "401" | "403" => (ErrorKind::PermissionDenied, ""),
            number if number.starts_with('5') || number == "429" => (ErrorKind::NotConnected, ""),
            _ => (ErrorKind::Other, ""),
        };
        Self::Store(
            kind,
            format!("the server answered {status}{detail}{advice}"),
        )
    }

    /// For an object that is known to have existed.
    pub fn since_opened(self) -> Self {
        match self {
            Self::Missing => Self::Changed,
            other => other,
        }
    }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

/// Only what is wrong with one object for good counts as bad data.
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Missing => io::Error::new(ErrorKind::NotFound, "no such object").into(),
            Failure::TooLarge { size, limit } => Self::Data(format!(
                "it has {size} bytes, and the limit for a remote picture is {limit}"
            )),
            Failure::Changed => Self::Store(
                ErrorKind::Other,
                "the object was changed or deleted after it was opened; open it again".into(),
            ),
            Failure::NoMemory(bytes) => Self::Memory(bytes),
            Failure::Invalid(cause) => Self::Value(cause),
            Failure::Store(kind, cause) => Self::Store(kind, cause),
        }
    }
}

#[test]
fn only_a_404_for_the_object_is_a_bad_sample() {
    let settings = super::Settings::new([].into()).into();
    let location = Location::new("s3://bucket/a.jpg".into(), settings);
    let source = || "Server returned non-2xx status code: 404 Not Found: ".into();
    let is_bad = |error| Error::from(Failure::of(&error, &location)).is_bad_data();
    assert!(is_bad(object_store::Error::NotFound {
        path: "a.jpg".into(),
        source: source()
    }));
    assert!(!is_bad(object_store::Error::Generic {
        store: "S3",
        source: source()
    }));
}
