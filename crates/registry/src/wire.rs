//! The framed stream that client and server speak, version 1.
//!
//! - A stream is `skillpkg`, one byte for the version, frames, and an `End` frame. Without that it was cut short.
//! - A frame is a tag byte, a label's length in one byte, a body's length in four (big-endian), the label, the body.
//! - A label is a skill's name, the 32 bytes of a digest, or empty, which stands for `registry.log`.
//! - A head is a count of lines in eight bytes (big-endian), then the 32 bytes of a hash.
//! - Every length is checked against its limit before anything is read or allocated for it.
//! - An `Error` frame, holding the JSON of an [`Error`](skillpkg_format::Error), may replace any other and ends the
//!   stream.
//!
//! | stream | frames, in order |
//! |---|---|
//! | query | in any order: `Log` (body: a head or nothing), `Closure`, `Install` (body: a range), `Package` (no body) |
//! | reply | `Past` or `Whole` for `registry.log`, the same for skills, `LogsEnd`, each `Package` |
//! | submission | `Log` (body: lines to append), `LogsEnd`, each `Package` |
//!
//! Decoders fail with [`io::Error`]: `UnexpectedEof` for a cut stream, and a wrapped `Error` for a malformed one.

mod content;
mod frame;

use std::io::{self, Read};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use skillpkg_format::log::Head;
use skillpkg_format::{Digest, Name, Range, Result, bail, tarball};

pub use self::content::Content;
pub use self::frame::{Decoder, Encoder};
use self::frame::{Frame, Header, Tag, malformed};
use crate::remote::{LogQuery, LogTail, LogUpdate, Submission};

pub const MEDIA_TYPE: &str = "application/vnd.skillpkg.frames";
pub const FETCH_PATH: &str = "api/v1/fetch";
pub const SUBMIT_PATH: &str = "api/v1/submit";
pub const NAMES_PATH: &str = "api/v1/names";
pub const SEARCH_PATH: &str = "api/v1/search";
pub const SIMILAR_PATH: &str = "api/v1/similar";
pub const DEPENDENTS_PATH: &str = "api/v1/dependents";
/// With this query, [`DEPENDENTS_PATH`] answers `null` while a large registry is first indexed.
pub const NO_WAIT: &str = "wait=no";

/// For one answer at [`SEARCH_PATH`].
pub const MAX_RESULTS: usize = 1000;

/// A tiny frame costs its reader more memory than its length says.
pub const MAX_FRAMES: usize = 500_000;
pub const MAX_QUERY_BYTES: u64 = 32 << 20;
pub const MAX_LOG_BYTES: u64 = 64 << 20;
/// For all the logs of one reply.
pub const MAX_REPLY_LOG_BYTES: u64 = 1 << 30;
/// For all the lines of one submission, which a server holds in memory before it knows who sent them.
pub const MAX_SUBMITTED_LINE_BYTES: u64 = 64 << 20;
pub const MAX_SUBMISSION_BYTES: u64 = 4 << 30;
pub const MAX_PACKAGE_BYTES: u64 = tarball::MAX_PACKED_BYTES;
/// For all the tarballs that a server sends on a guess.
pub const MAX_FORESEEN_BYTES: u64 = 8 << 20;
pub const MAX_ERROR_BYTES: u64 = 16 << 20;

const HEAD_BYTES: u64 = 40;

/// The JSON at [`NAMES_PATH`].
#[derive(Serialize, Deserialize)]
pub struct Names {
    pub names: Vec<Name>,
}

pub fn encode_query(query: &LogQuery, packages: &[Digest]) -> Result<Vec<u8>> {
    let log = |label: &str, head: Option<Head>| {
        let head = head.map(|head| [&(head.lines as u64).to_be_bytes()[..], &head.hash.0].concat());
        Frame::new(Tag::Log, label, Bytes::from(head.unwrap_or_default()))
    };
    let mut frames = vec![log("", query.registry)];
    frames.extend(query.closure.then(|| Frame::mark(Tag::Closure)));
    frames.extend(query.skills.iter().map(|(name, &head)| log(name.as_str(), head)));
    let install =
        |(name, range): (&Name, &Range)| Frame::new(Tag::Install, name.as_str(), Bytes::from(range.to_string()));
    frames.extend(query.to_install.iter().map(install));
    frames.extend(packages.iter().map(|digest| Frame::new(Tag::Package, digest.0, Bytes::new())));
    let mut bytes = Vec::new();
    Encoder::new(frames.into_iter().map(Ok)).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn decode_query(stream: impl Read) -> io::Result<(LogQuery, Vec<Digest>)> {
    let mut decoder = Decoder::new(stream)?;
    let (mut query, mut skills, mut packages) = (LogQuery::default(), Vec::new(), Vec::new());
    loop {
        let header = decoder.header()?;
        decoder.within(MAX_QUERY_BYTES, "the query")?;
        match (header.tag, header.size) {
            (Tag::Log, 0 | HEAD_BYTES) => {
                let head = (header.size > 0).then(|| decode_head(&mut decoder)).transpose()?;
                match header.name()? {
                    Some(name) => skills.push((name, head)),
                    None => query.registry = head,
                }
            }
            (Tag::Closure, 0) => query.closure = true,
            (Tag::Install, _) => {
                let text = decoder.body(MAX_QUERY_BYTES, "a range")?;
                let range = str::from_utf8(&text).ok().and_then(|text| text.parse().ok());
                let (name, range) = header.name()?.zip(range).ok_or_else(|| header.out_of_place())?;
                query.to_install.insert(name, range);
            }
            (Tag::Package, 0) => packages.push(header.digest()?),
            (Tag::End, 0) => break,
            _ => return Err(header.out_of_place()),
        }
    }
    decoder.finish()?;
    query.skills = skills.into_iter().collect();
    Ok((query, packages))
}

fn decode_head(body: &mut impl Read) -> io::Result<Head> {
    let (mut lines, mut hash) = ([0; 8], [0; 32]);
    body.read_exact(&mut lines)?;
    body.read_exact(&mut hash)?;
    Ok(Head { lines: u64::from_be_bytes(lines).try_into().unwrap_or(usize::MAX), hash: Digest(hash) })
}

/// `packages` is drawn on only as the stream is read. Its first error ends the stream as an `Error` frame.
pub fn encode_reply(
    update: LogUpdate,
    packages: impl Iterator<Item = Result<(Digest, Content)>> + Send + 'static,
) -> Encoder {
    let log = |label: &str, tail| match tail {
        LogTail::Past(lines) => Frame::new(Tag::Past, label, lines),
        LogTail::Whole(lines) => Frame::new(Tag::Whole, label, lines),
    };
    let registry = log("", update.registry);
    let skills = update.skills.into_iter().map(move |(name, tail)| log(name.as_str(), tail));
    let logs = [registry].into_iter().chain(skills).chain([Frame::mark(Tag::LogsEnd)]);
    let packages = packages.map(|package| package.map(|(digest, body)| Frame::new(Tag::Package, digest.0, body)));
    Encoder::new(logs.map(Ok).chain(packages))
}

/// The length of the stream, and the stream. It opens one tarball at a time.
pub fn encode_submission(submission: &Submission) -> Result<(u64, Encoder)> {
    let skills = submission.skills.iter().map(|(name, lines)| (name.as_str(), lines));
    let logs = [("", &submission.registry)].into_iter().chain(skills);
    let mut frames: Vec<_> =
        logs.map(|(label, lines)| Frame::new(Tag::Log, label, Bytes::from(lines.clone()))).collect();
    frames.push(Frame::mark(Tag::LogsEnd));
    let line_bytes = frame::EMPTY_STREAM_BYTES + frames.iter().map(Frame::length).sum::<u64>();

    let package = |digest: &Digest, tarball: &_| Ok(Frame::new(Tag::Package, digest.0, Content::open(tarball)?));
    let lengths = submission.packages.iter().map(|(digest, tarball)| Ok(package(digest, tarball)?.length()));
    let length = line_bytes + lengths.sum::<Result<u64>>()?;
    if line_bytes > MAX_SUBMITTED_LINE_BYTES || length > MAX_SUBMISSION_BYTES {
        let (lines, all) = (MAX_SUBMITTED_LINE_BYTES >> 20, MAX_SUBMISSION_BYTES >> 30);
        bail!(Invalid, "a server takes {lines} MiB of entries and {all} GiB in all at once: publish fewer skills");
    }
    let packages = submission.packages.clone().into_iter().map(move |(digest, tarball)| package(&digest, &tarball));
    Ok((length, Encoder::new(frames.into_iter().map(Ok).chain(packages))))
}

impl<R: Read> Decoder<R> {
    /// The first part of a reply.
    pub fn logs(&mut self) -> io::Result<LogUpdate> {
        let (mut registry, mut skills) = (None, Vec::new());
        while let Some((header, text)) = self.log(MAX_REPLY_LOG_BYTES)? {
            let tail = match header.tag {
                Tag::Past => LogTail::Past(text.into()),
                Tag::Whole => LogTail::Whole(text.into()),
                _ => return Err(header.out_of_place()),
            };
            match header.name()? {
                Some(name) => skills.push((name, tail)),
                None if registry.is_none() => registry = Some(tail),
                None => return Err(header.out_of_place()),
            }
        }
        Ok(LogUpdate { registry: registry.ok_or_else(|| malformed("it lacks `registry.log`"))?, skills })
    }

    /// The first part of a submission: all but its tarballs.
    pub fn lines(&mut self) -> io::Result<Submission> {
        let mut submission = Submission::default();
        while let Some((header, text)) = self.log(MAX_SUBMITTED_LINE_BYTES)? {
            let lines = match header.name()? {
                Some(name) => submission.skills.entry(name).or_default(),
                None => &mut submission.registry,
            };
            if header.tag != Tag::Log || !lines.is_empty() {
                return Err(header.out_of_place());
            }
            *lines = String::from_utf8(text).map_err(|_| malformed("its lines are not UTF-8 text"))?;
        }
        Ok(submission)
    }

    fn log(&mut self, limit_of_all: u64) -> io::Result<Option<(Header, Vec<u8>)>> {
        let header = self.header()?;
        match (header.tag, header.size) {
            (Tag::LogsEnd, 0) => Ok(None),
            (Tag::Log | Tag::Past | Tag::Whole, _) => {
                self.within(limit_of_all, "the text of the logs")?;
                Ok(Some((header, self.body(MAX_LOG_BYTES, "a log")?)))
            }
            _ => Err(header.out_of_place()),
        }
    }

    /// The digest and size of the next tarball, whose bytes are then read from `self`; `None` at the stream's end.
    pub fn package(&mut self) -> io::Result<Option<(Digest, u64)>> {
        let header = self.header()?;
        match (header.tag, header.size) {
            (Tag::End, 0) => self.finish().map(|()| None),
            (Tag::Package, size) => {
                frame::check_limit(size, MAX_PACKAGE_BYTES, "a tarball")?;
                Ok(Some((header.digest()?, size)))
            }
            _ => Err(header.out_of_place()),
        }
    }
}
