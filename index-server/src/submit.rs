//! The route that writes. The store decides; this only takes the body in, keeping no tarball before it has.

use std::io::{self, Read};
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use skillpkg_format::{Result, bail, error};
use skillpkg_registry::remote::Tarball;
use skillpkg_registry::store::Store;
use skillpkg_registry::wire::{Decoder, MAX_SUBMISSION_BYTES};
use tokio_stream::StreamExt;
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::response::{Refusal, bad_request, blocking};
use crate::routes::Server;

const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// How much of one submission's tarballs stays in memory. The rest goes to temporary files.
const MEMORY_BYTES: u64 = 4 << 20;

pub async fn submit(State(server): State<Server>, body: Body) -> Result<StatusCode, Refusal> {
    let permit = server.submissions.clone().acquire_owned().await;
    let chunks = body.into_data_stream().timeout(STALL_TIMEOUT).map(|chunk| match chunk {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(_)) | Err(_) => Err(io::Error::from(io::ErrorKind::UnexpectedEof)),
    });
    let store = server.store.clone();
    let mut body = SyncIoBridge::new(StreamReader::new(Box::pin(chunks)));
    blocking(move || {
        let _permit = permit;
        receive(&store, &mut body).inspect_err(|error| {
            tracing::warn!(error = ?error.to_string(), "refused a submission");
            // A client reads the verdict only once it has sent everything.
            let _ = io::copy(&mut body.take(MAX_SUBMISSION_BYTES), &mut io::sink());
        })
    })
    .await?;
    server.directory.catch_up_soon();
    Ok(StatusCode::NO_CONTENT)
}

fn receive(store: &Store, body: impl Read) -> Result<()> {
    let mut stream = Decoder::new(body).map_err(bad_request)?;
    let mut submission = stream.lines().map_err(bad_request)?;
    store.refresh().map_err(|fault| {
        // The remote's URL and git's words are for whoever runs the server.
        tracing::error!(error = ?fault.to_string(), "cannot fetch from the upstream");
        error!(Unreachable, "the server cannot reach its upstream git remote, so it takes no writes")
            .hint("nothing was written; try again later")
    })?;
    let review = store.review(&submission)?;

    let (mut spooled, mut memory) = (Vec::new(), MEMORY_BYTES);
    while let Some((digest, size)) = stream.package().map_err(bad_request)? {
        stream.within(MAX_SUBMISSION_BYTES, "the submission")?;
        if review.has_landed() {
            continue;
        }
        review.expect_tarball(&digest, size)?;
        let tarball = if let Some(left) = memory.checked_sub(size) {
            memory = left;
            let mut bytes = vec![0; size as usize];
            stream.read_exact(&mut bytes).map_err(bad_request)?;
            Tarball::Memory(bytes.into())
        } else {
            let mut file = tempfile::NamedTempFile::with_prefix("skillpkg-upload-")
                .map_err(|fault| error!(Io, "cannot make a temporary file: {fault}"))?;
            io::copy(&mut stream, &mut file).map_err(bad_request)?;
            let tarball = Tarball::File(file.path().to_owned());
            spooled.push(file.into_temp_path());
            tarball
        };
        if submission.packages.insert(digest, tarball).is_some() {
            bail!(Invalid, "the submission holds the tarball `{digest}` twice");
        }
    }
    store.accept(review, &submission)?;
    tracing::info!(skills = submission.skills.len(), tarballs = submission.packages.len(), "accepted a submission");
    Ok(())
}
