//! The objects under one prefix of an S3-compatible bucket.

use std::io::{self, Read};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use md5::{Digest, Md5};
use roxmltree::Document;
use rusty_s3::S3Action;
use skillpkg_format::{Error, ErrorKind, Result, bail, error};
use ureq::http::{Response, header};
use ureq::{Agent, Body, BodyReader, SendBody};

use super::Credentials;
use super::answer::{Answer, MAX_ANSWER_BYTES, texts};
use crate::http::retry::{Failure, retry};
use crate::http::{STALL_TIMEOUT, agent_config};
use crate::remote::Tarball;
use crate::store::LARGE_BYTES;
use crate::wire::{Content, MAX_PACKAGE_BYTES};

/// Covers the skew between two clocks: a store checks it when a request starts.
const SIGNATURE_LIFE: Duration = Duration::from_secs(900);

/// Keys are relative to the registry's prefix.
pub struct Bucket {
    /// `s3://BUCKET/PREFIX`, with no `/` at the end.
    url: String,
    /// Empty, or ends in `/`.
    prefix: String,
    bucket: rusty_s3::Bucket,
    key: rusty_s3::Credentials,
    agent: Agent,
    is_of_server: bool,
}

impl Bucket {
    /// Contacts nothing.
    pub(super) fn new(url: &str, credentials: &Credentials) -> Result<Self> {
        let (name, prefix) = parse(url).ok_or_else(|| {
            error!(Invalid, "the object store must be named as `s3://BUCKET` or `s3://BUCKET/PREFIX`").hint(
                "use lower-case letters, digits, `.` and `-` for the bucket; its server goes in `AWS_ENDPOINT_URL`",
            )
        })?;
        let url = format!("s3://{name}/{prefix}").trim_end_matches('/').to_owned();
        let (key, bucket) = (credentials.key(&url)?, credentials.locate(name)?);
        let agent = agent_config(bucket.base_url(), STALL_TIMEOUT).max_redirects(0).build().new_agent();
        Ok(Self { url, prefix, bucket, key, agent, is_of_server: false })
    }

    /// Words its errors for a server's clients.
    pub(super) fn of_server(self) -> Self {
        Self { is_of_server: true, ..self }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn put(&self, key: &str, bytes: &[u8]) -> Result<()> {
        self.upload(key, &Tarball::Memory(Bytes::copy_from_slice(bytes)))
    }

    pub(super) fn upload(&self, key: &str, source: &Tarball) -> Result<()> {
        let (object, checksum) = (self.object(key)?, checksum(source)?);
        let mut action = self.bucket.put_object(Some(&self.key), &object);
        action.headers_mut().insert("content-md5", &checksum);
        self.retrying(|| {
            let (mut content, url) = (Content::open(source)?, action.sign(SIGNATURE_LIFE));
            let request = self.agent.put(url.as_str()).header("content-md5", &checksum);
            let mut request = request.header(header::CONTENT_LENGTH, content.size());
            if content.size() > LARGE_BYTES {
                // Or a refusal would look like a broken connection.
                request = request.header(header::EXPECT, "100-continue");
            }
            let response = request.send(SendBody::from_reader(&mut content))?;
            let is_tagged = response.headers().contains_key(header::ETAG);
            let answer = Answer::read(response)?;
            if is_tagged && answer.is_bare_success() { Ok(()) } else { Err(answer.into_failure(&self.url)) }
        })
    }

    pub fn get(&self, key: &str) -> Result<Option<Bytes>> {
        Ok(self.open(key)?.map(Content::into_bytes).transpose()?)
    }

    /// A large object is streamed. A small one has arrived whole, so that a retry is invisible.
    pub(super) fn open(&self, key: &str) -> Result<Option<Content>> {
        let object = self.object(key)?;
        self.retrying(|| {
            let url = self.bucket.get_object(Some(&self.key), &object).sign(SIGNATURE_LIFE);
            let Some(body) = self.answer(self.agent.get(url.as_str()).call()?)? else { return Ok(None) };
            let Some(size) = body.content_length().filter(|&size| size <= MAX_PACKAGE_BYTES) else {
                return Err(error!(Untrusted, "`{}/{key}` is too large, or has no stated size", self.url).into());
            };
            Ok(Some(match size > LARGE_BYTES {
                true => Content::stream(size, Download { body: body.into_reader(), url: self.url.clone() }),
                false => Bytes::from(body.into_with_config().read_to_vec()?).into(),
            }))
        })
    }

    /// Every key that starts with `prefix`.
    pub fn list(&self, prefix: &str) -> Result<Vec<String>> {
        let mut action = self.bucket.get_object(Some(&self.key), "");
        action.query_mut().insert("list-type", "2");
        action.query_mut().insert("prefix", format!("{}{prefix}", self.prefix));
        let (mut keys, mut last_token) = (Vec::new(), None);
        loop {
            let text = self.retrying(|| {
                let body = self.answer(self.agent.get(action.sign(SIGNATURE_LIFE).as_str()).call()?)?;
                Ok(body.map(|body| body.into_with_config().limit(MAX_ANSWER_BYTES).read_to_string()).transpose()?)
            })?;
            let unreadable = || error!(Io, "the object store `{}` sent a listing that cannot be read", self.url);
            let page = text.as_deref().and_then(|text| Document::parse(text).ok());
            let page =
                page.filter(|page| page.root_element().has_tag_name("ListBucketResult")).ok_or_else(unreadable)?;
            keys.extend(texts(&page, "Key").filter_map(|key| key.strip_prefix(&self.prefix)).map(str::to_owned));
            if texts(&page, "IsTruncated").next() != Some("true") {
                return Ok(keys);
            }
            let token = texts(&page, "NextContinuationToken").next().map(str::to_owned);
            last_token = token.filter(|token| last_token.as_ref() != Some(token));
            action.query_mut().insert("continuation-token", last_token.clone().ok_or_else(unreadable)?);
        }
    }

    /// Succeeds if there is no such object.
    pub fn delete(&self, key: &str) -> Result<()> {
        let object = self.object(key)?;
        self.retrying(|| {
            let url = self.bucket.delete_object(Some(&self.key), &object).sign(SIGNATURE_LIFE);
            let answer = Answer::read(self.agent.delete(url.as_str()).call()?)?;
            if answer.is_absence() || answer.is_bare_success() { Ok(()) } else { Err(answer.into_failure(&self.url)) }
        })
    }

    fn object(&self, key: &str) -> Result<String> {
        if !key.split('/').all(is_segment) {
            bail!(Invalid, "`{key}` cannot name an object");
        }
        Ok(format!("{}{key}", self.prefix))
    }

    /// `None` if there is no such object.
    fn answer(&self, response: Response<Body>) -> Result<Option<Body>, Failure> {
        if response.status().is_success() {
            return Ok(Some(response.into_body()));
        }
        let answer = Answer::read(response)?;
        if answer.is_absence() { Ok(None) } else { Err(answer.into_failure(&self.url)) }
    }

    fn retrying<T>(&self, attempt: impl FnMut() -> Result<T, Failure>) -> Result<T> {
        retry(attempt).map_err(|failure| match (self.explain(failure), self.is_of_server) {
            (error, false) => error,
            // The key and the variables are not the client's, and neither is the fault.
            (error, true) => {
                let hint = format!("tell whoever runs the server: {}", error.hint.as_deref().unwrap_or("see its log"));
                error.with_kind(ErrorKind::Unreachable).hint(hint)
            }
        })
    }

    fn explain(&self, failure: Failure) -> Error {
        let cause = match failure {
            Failure::Final(error) | Failure::Passing(error) | Failure::Status { error: Some(error), .. } => {
                return error;
            }
            Failure::Status { status, .. } => status.to_string(),
            Failure::Cut(cause) | Failure::Down(cause) => cause,
        };
        // A cause may quote the URL, whose query is the signature.
        let cause = cause.split('?').next().unwrap_or_default();
        let advice = skillpkg_http::advice(self.bucket.base_url().as_str(), cause);
        error!(Unreachable, "cannot reach the object store `{}`: {cause}", self.url).hint(
            advice.as_deref().unwrap_or("check `AWS_ENDPOINT_URL` and the network, and that the store is running"),
        )
    }
}

/// A large object on its way, whose faults name the store.
struct Download {
    body: BodyReader<'static>,
    url: String,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.body.read(buffer).map_err(|fault| {
            error!(Unreachable, "the object store `{}` broke off a download: {fault}", self.url)
                .hint("try again")
                .into()
        })
    }
}

/// The bucket, and the prefix with a `/` after each part.
fn parse(url: &str) -> Option<(&str, String)> {
    let (_, rest) = url.trim().split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("s3"))?;
    let mut parts = rest.trim_end_matches('/').split('/');
    let name = parts.next()?;
    let is_label =
        |label: &str| !label.is_empty() && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    let prefix = parts.map(|part| is_segment(part).then(|| format!("{part}/"))).collect::<Option<_>>()?;
    ((3..=63).contains(&name.len()) && name.split('.').all(is_label)).then_some((name, prefix))
}

fn is_segment(part: &str) -> bool {
    !matches!(part, "" | "." | "..") && !part.contains(|it: char| it.is_control() || "\\?#".contains(it))
}

/// The value of `Content-MD5`, by which a store checks what it got. A bucket with Object Lock takes nothing without it.
fn checksum(source: &Tarball) -> Result<String> {
    let (mut content, mut hash, mut buffer) = (Content::open(source)?, Md5::new(), vec![0; 64 << 10]);
    while let read @ 1.. = content.read(&mut buffer)? {
        hash.update(&buffer[..read]);
    }
    Ok(BASE64_STANDARD.encode(hash.finalize()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_a_bucket_and_never_a_host() {
        assert_eq!(parse(" S3://skills/a/b/ "), Some(("skills", "a/b/".to_owned())));
        assert_eq!(parse("s3://skills"), Some(("skills", String::new())));
        for bad in
            ["skills", "https://skills", "s3://", "s3://host:9000/a", "s3://a@host", "s3://abc#", "s3://abc/../d"]
        {
            assert_eq!(parse(bad), None, "{bad}");
        }
    }
}
