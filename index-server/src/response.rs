//! Errors and long bodies as HTTP responses, and the way off the async threads.

use std::io::{self, Read};
use std::iter;

use axum::Json;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream::{self, Stream, StreamExt};
use skillpkg_format::{Error, ErrorKind, Result, error};

/// How much of a body is read, and then written, at once.
const CHUNK_BYTES: usize = 256 << 10;
/// The same where a chunk costs no change of thread. The allocator reuses this size, and the processor's cache holds it.
const SMALL_CHUNK_BYTES: usize = 64 << 10;

/// Runs work that may touch the disk or wait for a lock.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|fault| error!(Io, "a request's work ended early: {fault}"))?
}

/// Runs `work` on threads that give way to those of requests.
pub fn giving_way<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let lower_priority = |_| {
        // Elsewhere this would slow the whole process, and for good.
        #[cfg(target_os = "linux")]
        let _ = rustix::process::nice(10);
    };
    let pool = rayon::ThreadPoolBuilder::new().start_handler(lower_priority).build();
    pool.map_err(|fault| error!(Io, "cannot start a thread: {fault}"))?.install(work)
}

/// An error on its way to a client.
pub struct Refusal(Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = match self.0.kind {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::Denied => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Raced => StatusCode::CONFLICT,
            ErrorKind::Untrusted => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::Io => StatusCode::INTERNAL_SERVER_ERROR,
            ErrorKind::Unreachable => StatusCode::BAD_GATEWAY,
        };
        (status, Json(for_client(self.0))).into_response()
    }
}

/// The server's own faults name its files, so they go to its log instead.
pub fn for_client(error: Error) -> Error {
    if matches!(error.kind, ErrorKind::Io | ErrorKind::Unreachable) {
        tracing::error!(error = ?error.to_string(), hint = error.hint, "cannot use the registry");
    }
    if error.kind != ErrorKind::Io {
        return error;
    }
    error!(Io, "the server cannot read or write its registry").hint("ask whoever runs it to look at its log")
}

/// A request that stops short is the client's fault, not the server's.
pub fn bad_request(fault: io::Error) -> Error {
    match fault.kind() {
        io::ErrorKind::UnexpectedEof => error!(Invalid, "the request was cut short"),
        _ => fault.into(),
    }
}

/// Call it inside [`blocking`]: it reads the first chunk at once, and most bodies have no second.
///
/// Later chunks are read only as the client takes them, so a slow client holds one chunk and no thread.
pub fn body_of(mut reader: impl Read + Send + 'static) -> Result<Body> {
    let first = chunk_of(&mut reader, CHUNK_BYTES)?;
    if first.len() < CHUNK_BYTES {
        return Ok(first.into());
    }
    let rest = chunks(reader, |reader| chunk_of(reader, CHUNK_BYTES));
    Ok(Body::from_stream(stream::iter([Ok(first)]).chain(rest)))
}

/// As [`body_of`], for a reader that may wait long: what each read brings is sent at once.
pub fn body_as_it_comes(reader: impl Read + Send + 'static) -> Body {
    Body::from_stream(chunks(reader, |reader| {
        let mut chunk = vec![0; SMALL_CHUNK_BYTES];
        let length = reader.read(&mut chunk)?;
        Ok(Bytes::from(chunk).slice(..length))
    }))
}

/// What `read` takes from `reader`, off the async threads, until that is nothing.
fn chunks<R: Send + 'static>(reader: R, read: fn(&mut R) -> io::Result<Bytes>) -> impl Stream<Item = Result<Bytes>> {
    stream::try_unfold(reader, move |mut reader| async move {
        let next = blocking(move || Ok((read(&mut reader)?, reader))).await.map_err(for_client)?;
        Ok((!next.0.is_empty()).then_some(next))
    })
}

/// As [`body_of`], for a reader that never waits, and so can be read on the connection's own thread.
pub fn body_in_memory(mut reader: impl Read + Send + 'static) -> Result<Body> {
    let first = chunk_of(&mut reader, SMALL_CHUNK_BYTES)?;
    if first.len() < SMALL_CHUNK_BYTES {
        return Ok(first.into());
    }
    let rest = iter::repeat_with(move || chunk_of(&mut reader, SMALL_CHUNK_BYTES));
    let rest = rest.take_while(|chunk| !chunk.as_ref().is_ok_and(Bytes::is_empty));
    Ok(Body::from_stream(stream::iter(iter::once(Ok(first)).chain(rest))))
}

fn chunk_of(reader: &mut impl Read, size: usize) -> io::Result<Bytes> {
    let mut chunk = Vec::with_capacity(size);
    reader.take(size as u64).read_to_end(&mut chunk)?;
    Ok(chunk.into())
}
