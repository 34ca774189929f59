//! Frames: the layer of the stream that knows lengths and not meanings.

use std::io::{self, Cursor, Read};

use bytes::Bytes;
use skillpkg_format::{Digest, Error, Name, Result, error};

use super::{Content, MAX_ERROR_BYTES, MAX_FRAMES};

const MAGIC: &[u8; 8] = b"skillpkg";
const VERSION: u8 = 1;
const HEADER_BYTES: usize = 6;
pub(super) const EMPTY_STREAM_BYTES: u64 = (MAGIC.len() + 1 + HEADER_BYTES) as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Tag {
    Log = b'L',
    Closure = b'C',
    Install = b'I',
    Past = b'P',
    Whole = b'W',
    LogsEnd = b'-',
    Package = b'T',
    Error = b'!',
    End = b'.',
}

impl Tag {
    const ALL: [Self; 9] = [
        Self::Log,
        Self::Closure,
        Self::Install,
        Self::Past,
        Self::Whole,
        Self::LogsEnd,
        Self::Package,
        Self::Error,
        Self::End,
    ];
}

pub(super) struct Frame {
    /// The header and the label.
    start: Cursor<Vec<u8>>,
    body: Content,
}

impl Frame {
    pub fn new(tag: Tag, label: impl AsRef<[u8]>, body: impl Into<Content>) -> Self {
        let (label, body) = (label.as_ref(), body.into());
        // A size that does not fit is past every limit, so the other end refuses it all the same.
        let size = u32::try_from(body.size()).unwrap_or(u32::MAX);
        Self { start: Cursor::new([&[tag as u8, label.len() as u8][..], &size.to_be_bytes(), label].concat()), body }
    }

    pub fn mark(tag: Tag) -> Self {
        Self::new(tag, [], Bytes::new())
    }

    fn is(&self, tag: Tag) -> bool {
        self.start.get_ref()[0] == tag as u8
    }

    pub fn length(&self) -> u64 {
        self.start.get_ref().len() as u64 + self.body.size()
    }
}

/// A stream that is made as it is read. Each read fills its buffer, so that the writes that follow are large.
pub struct Encoder {
    current: Frame,
    /// `None` once the last frame has begun.
    rest: Option<Box<dyn Iterator<Item = Result<Frame>> + Send>>,
    pauses: bool,
}

impl Encoder {
    pub(super) fn new(frames: impl Iterator<Item = Result<Frame>> + Send + 'static) -> Self {
        let opening = Frame { start: Cursor::new([&MAGIC[..], &[VERSION]].concat()), body: Bytes::new().into() };
        Self { current: opening, rest: Some(Box::new(frames)), pauses: false }
    }

    /// For tarballs that may be slow to come: a read hands over what it has before it draws on the next.
    #[must_use]
    pub fn pausing(self) -> Self {
        Self { pauses: true, ..self }
    }
}

impl Read for Encoder {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            let read = (&mut self.current.start).chain(&mut self.current.body).read(&mut buffer[filled..])?;
            filled += read;
            if read > 0 {
                continue;
            }
            if self.pauses && filled > 0 && (self.current.is(Tag::LogsEnd) || self.current.is(Tag::Package)) {
                break;
            }
            let Some(mut rest) = self.rest.take() else { break };
            self.current = match rest.next() {
                Some(Ok(frame)) => {
                    self.rest = Some(rest);
                    frame
                }
                Some(Err(error)) => Frame::new(Tag::Error, [], Bytes::from(serde_json::to_vec(&error)?)),
                None => Frame::mark(Tag::End),
            };
        }
        Ok(filled)
    }
}

pub(super) struct Header {
    pub tag: Tag,
    pub size: u64,
    label: Vec<u8>,
}

impl Header {
    /// `None` for `registry.log`.
    pub fn name(&self) -> io::Result<Option<Name>> {
        let parse = || str::from_utf8(&self.label).ok()?.parse().ok();
        (!self.label.is_empty()).then(|| parse().ok_or_else(|| malformed("a label is not a name"))).transpose()
    }

    pub fn digest(&self) -> io::Result<Digest> {
        self.label.as_slice().try_into().map(Digest).map_err(|_| malformed("a label is not a digest"))
    }

    pub fn out_of_place(&self) -> io::Error {
        malformed(&format!("a `{:?}` frame of {} bytes is out of place", self.tag, self.size))
    }
}

/// Takes a stream apart. As a reader, it yields the body of the current frame. Give it a buffered reader.
pub struct Decoder<R> {
    stream: R,
    /// Of the current frame's body.
    unread: u64,
    /// The stream's length up to the end of the current frame.
    length: u64,
    frames: usize,
}

impl<R: Read> Decoder<R> {
    pub fn new(mut stream: R) -> io::Result<Self> {
        let mut opening = [0; MAGIC.len() + 1];
        read_exact(&mut stream, &mut opening)?;
        match opening.strip_prefix(MAGIC) {
            Some([VERSION]) => Ok(Self { stream, unread: 0, length: opening.len() as u64, frames: 0 }),
            Some(_) => Err(error!(Invalid, "client and server speak different versions of the protocol")
                .hint("upgrade the older of `skillpkg` and `skillpkg-server`")
                .into()),
            None => Err(malformed("it does not start with `skillpkg`")),
        }
    }

    /// Skips what is left of the current frame, and starts the next.
    pub(super) fn header(&mut self) -> io::Result<Header> {
        if self.unread > 0 {
            io::copy(self, &mut io::sink())?;
        }
        self.frames += 1;
        if self.frames > MAX_FRAMES {
            return Err(error!(Invalid, "the stream has more than {MAX_FRAMES} frames").into());
        }
        let mut header = [0; HEADER_BYTES];
        read_exact(&mut self.stream, &mut header)?;
        let [tag, label_length, size @ ..] = header;
        let tag = Tag::ALL.into_iter().find(|&known| known as u8 == tag);
        let tag = tag.ok_or_else(|| malformed("a frame has an unknown tag"))?;
        let mut label = vec![0; label_length.into()];
        read_exact(&mut self.stream, &mut label)?;
        self.unread = u32::from_be_bytes(size).into();
        self.length += (HEADER_BYTES + label.len()) as u64 + self.unread;
        if tag == Tag::Error {
            let error = serde_json::from_slice::<Error>(&self.body(MAX_ERROR_BYTES, "an error")?);
            return Err(error.map_or_else(|_| malformed("its error cannot be read"), Into::into));
        }
        Ok(Header { tag, size: self.unread, label })
    }

    pub(super) fn body(&mut self, limit: u64, what: &str) -> io::Result<Vec<u8>> {
        check_limit(self.unread, limit, what)?;
        // Memory follows the bytes that arrive, not those that are promised.
        let mut body = Vec::with_capacity(self.unread.min(1 << 20) as usize);
        self.read_to_end(&mut body)?;
        Ok(body)
    }

    /// Refuses a stream that is longer than `limit` by the end of the current frame.
    pub fn within(&self, limit: u64, what: &str) -> io::Result<()> {
        check_limit(self.length, limit, what)
    }

    /// Reading to the very end also frees an HTTP connection for its next request.
    pub(super) fn finish(&mut self) -> io::Result<()> {
        match self.stream.read(&mut [0])? {
            0 => Ok(()),
            _ => Err(malformed("bytes follow its end")),
        }
    }
}

impl<R: Read> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.unread.min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let read = self.stream.read(&mut buffer[..wanted])?;
        self.unread -= read as u64;
        if read == 0 { Err(cut_short()) } else { Ok(read) }
    }
}

fn read_exact(stream: &mut impl Read, buffer: &mut [u8]) -> io::Result<()> {
    stream
        .read_exact(buffer)
        .map_err(|fault| if fault.kind() == io::ErrorKind::UnexpectedEof { cut_short() } else { fault })
}

fn cut_short() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the stream was cut short")
}

pub(super) fn malformed(why: &str) -> io::Error {
    error!(Invalid, "the stream is malformed: {why}").into()
}

pub(super) fn check_limit(size: u64, limit: u64, what: &str) -> io::Result<()> {
    if size > limit { Err(error!(Invalid, "{what} is larger than {} MiB", limit >> 20).into()) } else { Ok(()) }
}
