//! What an object store means by an answer that is not an object.
//!
//! Of an error, only the code and the region are shown: the rest can quote the signed request.

use std::time::Duration;

use jiff::SignedDuration;
use roxmltree::Document;
use skillpkg_format::error;
use skillpkg_http::{asked_pause, time_until};
use ureq::Body;
use ureq::http::{Response, StatusCode};

use crate::http::retry::Failure;

pub(super) const MAX_ANSWER_BYTES: u64 = 8 << 20;
/// Stores allow 15 minutes.
const SUSPECT_SKEW: SignedDuration = SignedDuration::from_mins(10);
/// These go away by themselves, whatever their status. 429 and 5xx always may.
const PASSING: [&str; 6] =
    ["BadDigest", "IncompleteBody", "InternalError", "OperationAborted", "RequestTimeout", "SlowDown"];

pub(super) struct Answer {
    status: StatusCode,
    is_empty: bool,
    code: Option<String>,
    /// Where the bucket is.
    region: Option<String>,
    pause: Option<Duration>,
    /// Between the store's clock and this machine's.
    skew: SignedDuration,
}

impl Answer {
    pub fn read(mut response: Response<Body>) -> Result<Self, Failure> {
        let (status, body) =
            (response.status(), response.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec());
        // An error's status holds though its body is cut. A success may have been about to turn into an error.
        let body = if status.is_success() { body? } else { body.unwrap_or_default() };
        let text = String::from_utf8_lossy(body.trim_ascii());
        let xml = Document::parse(&text).ok();
        let field = |tag| texts(xml.as_ref()?, tag).next();
        let header = |name| response.headers().get(name)?.to_str().ok();
        let is_word = |text: &&str| text.len() <= 64 && text.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
        let word = |text: Option<&str>| text.filter(is_word).map(str::to_owned);
        Ok(Self {
            status,
            is_empty: text.is_empty(),
            code: word(field("Code")),
            region: word(field("Region").or_else(|| header("x-amz-bucket-region"))),
            pause: asked_pause(response.headers()),
            skew: header("date").and_then(time_until).unwrap_or_default().abs(),
        })
    }

    pub fn is_absence(&self) -> bool {
        self.status == StatusCode::NOT_FOUND && self.code.as_deref() == Some("NoSuchKey")
    }

    /// A store confirms a change with no body. With one, 200 is an error, or a page that has stored nothing.
    pub fn is_bare_success(&self) -> bool {
        self.status.is_success() && self.is_empty
    }

    pub fn into_failure(self, url: &str) -> Failure {
        let Self { status, pause, .. } = self;
        let code = self.code.as_deref();
        let answered = format!("the object store `{url}` answered `{}`", code.unwrap_or(&status.to_string()));
        let busy = || error!(Unreachable, "{answered}").hint("try again later");
        let error = match (status.as_u16(), code, self.region) {
            (429 | 500.., ..) => busy(),
            (_, Some(code), _) if PASSING.contains(&code) => return Failure::Passing(busy()),
            (200..=299, None, _) => error!(Invalid, "{answered}, but not as an S3 store does")
                .hint("check `AWS_ENDPOINT_URL`, and any proxy on the way"),
            (_, Some("NoSuchBucket"), _) => error!(Invalid, "{answered}").hint("create the bucket, or check its name"),
            (_, Some("ExpiredToken" | "InvalidToken" | "TokenRefreshRequired"), _) => {
                error!(Denied, "{answered}").hint("get a new temporary key, and set `AWS_SESSION_TOKEN` with it")
            }
            (400 | 403, ..) if self.skew > SUSPECT_SKEW => {
                error!(Denied, "{answered}, and its clock is {} minutes from this machine's", self.skew.as_mins())
                    .hint("set this machine's clock")
            }
            (401 | 403, ..) => error!(Denied, "{answered}")
                .hint("check `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, and what that key may do in the bucket"),
            (_, Some("TemporaryRedirect"), None) => {
                error!(Unreachable, "{answered}").hint("check `AWS_REGION`; a new bucket may answer so for a day")
            }
            (301 | 307, _, Some(region))
            | (_, Some("AuthorizationQueryParametersError" | "IllegalLocationConstraintException"), Some(region)) => {
                error!(Invalid, "{answered}: the bucket is in `{region}`").hint(format!("set `AWS_REGION={region}`"))
            }
            _ => error!(Invalid, "{answered}").hint("check `AWS_REGION` and `AWS_ENDPOINT_URL`"),
        };
        Failure::Status { status, pause, error: Some(error) }
    }
}

pub(super) fn texts<'a>(xml: &'a Document<'_>, tag: &'a str) -> impl Iterator<Item = &'a str> {
    xml.descendants().filter(move |node| node.has_tag_name(tag)).filter_map(|node| node.text())
}
