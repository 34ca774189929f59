//! The routes that read. Each looks at the branch anew, so it sees what any writer has finished.
//!
//! A log or tarball that is in memory is answered on the spot: handing over to another thread costs more than the rest.

use std::collections::HashSet;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::{Path, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderName, HeaderValue};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde_json::json;
use skillpkg_format::log::{REGISTRY_LOG, package_path, skill_log_path};
use skillpkg_format::{Digest, ErrorKind, Name, Result, error};
use skillpkg_registry::store::Snapshot;
use skillpkg_registry::wire::{self, MAX_QUERY_BYTES, MEDIA_TYPE, Names};

use crate::response::{Refusal, bad_request, blocking, body_as_it_comes, body_in_memory, body_of, for_client};
use crate::routes::Server;

const QUERY_TIMEOUT: Duration = Duration::from_secs(60);

pub type Answer = Result<Response, Refusal>;

async fn read<T: IntoResponse>(server: Server, work: impl FnOnce(Snapshot) -> Result<T> + Send + 'static) -> Answer {
    // A registry that has vanished is the server's fault, and must not read as a missing skill.
    let snapshot = move || server.store.snapshot().map_err(|error| error.with_kind(ErrorKind::Io));
    Ok(blocking(move || Ok(work(snapshot()?)?.into_response())).await?)
}

/// As [`read`], but a replica fetches before it says that something does not exist.
async fn look_up<T: IntoResponse>(server: Server, work: impl Fn(Snapshot) -> Result<T> + Send + 'static) -> Answer {
    let store = server.store.clone();
    read(server, move |snapshot| match work(snapshot) {
        Err(error) if error.kind == ErrorKind::NotFound => work(store.fresh_snapshot()?),
        outcome => outcome,
    })
    .await
}

pub async fn health(State(server): State<Server>) -> Answer {
    read(server, |_| Ok(Json(json!({ "status": "ok" })))).await
}

pub async fn names(State(server): State<Server>) -> Answer {
    read(server, |snapshot| Ok(([(CACHE_CONTROL, "no-cache")], Json(Names { names: snapshot.names()? })))).await
}

fn headers(media_type: &'static str, caching: &'static str) -> [(HeaderName, HeaderValue); 2] {
    [(CONTENT_TYPE, HeaderValue::from_static(media_type)), (CACHE_CONTROL, HeaderValue::from_static(caching))]
}

fn log(text: Bytes) -> impl IntoResponse {
    (headers("text/plain; charset=utf-8", "no-cache"), Body::from(text))
}

fn tarball(size: u64, body: Body) -> Response {
    (headers("application/gzip", "public, max-age=31536000, immutable"), [(CONTENT_LENGTH, size)], body).into_response()
}

pub async fn registry_log(State(server): State<Server>) -> Answer {
    if let Some(text) = server.store.warm().and_then(|warm| warm.log(REGISTRY_LOG)) {
        return Ok(log(text).into_response());
    }
    read(server, |snapshot| snapshot.registry_log().map(log)).await
}

pub async fn skill_log(State(server): State<Server>, Path((shard, file)): Path<(String, String)>) -> Answer {
    let name = file.strip_suffix(".log").and_then(|name| name.parse::<Name>().ok());
    let path = ["index", &shard, &file].join("/");
    let name = name.filter(|name| skill_log_path(name) == path);
    if let Some(text) = name.as_ref().and_then(|_| server.store.warm()?.log(&path)) {
        return Ok(log(text).into_response());
    }
    look_up(server, move |snapshot| {
        let text = name.as_ref().map(|name| snapshot.skill_log(name)).transpose()?.filter(|text| !text.is_empty());
        text.map(log).ok_or_else(|| error!(NotFound, "no skill has its log at this path"))
    })
    .await
}

pub async fn package(State(server): State<Server>, Path((shard, file)): Path<(String, String)>) -> Answer {
    let path = ["packages", &shard, &file].join("/");
    let digest = Digest::from_hex(&file).filter(|digest| package_path(digest) == path);
    if let Some(bytes) = digest.and_then(|_| server.store.warm()?.package(&path)) {
        return Ok(tarball(bytes.len() as u64, bytes.into()));
    }
    look_up(server, move |snapshot| {
        let content = digest.map(|digest| snapshot.package(&digest)).transpose()?.flatten();
        let content = content.ok_or_else(|| error!(NotFound, "no tarball is at this path"))?;
        Ok(tarball(content.size(), body_of(content)?))
    })
    .await
}

pub async fn whole_query(body: Body) -> Result<Bytes> {
    let request = tokio::time::timeout(QUERY_TIMEOUT, to_bytes(body, MAX_QUERY_BYTES as usize)).await;
    request.ok().and_then(Result::ok).ok_or_else(|| {
        let (seconds, mebibytes) = (QUERY_TIMEOUT.as_secs(), MAX_QUERY_BYTES >> 20);
        error!(Invalid, "a query must arrive whole within {seconds} s, and hold at most {mebibytes} MiB")
    })
}

/// Both batch calls: logs past the client's heads, then the tarballs that it names or will need, all from one commit.
pub async fn fetch(State(server): State<Server>, body: Body) -> Answer {
    let request = whole_query(body).await?;
    let store = server.store.clone();
    read(server, move |_| {
        let (query, mut digests) = wire::decode_query(&request[..]).map_err(bad_request)?;
        let snapshot = store.snapshot_for(&query, &digests)?;
        let update = snapshot.logs(&query)?;
        let is_guess = digests.is_empty();
        if is_guess {
            digests = snapshot.foresee(&query)?;
        }
        let mut seen = HashSet::new();
        digests.retain(|&digest| seen.insert(digest));
        let at_hand = digests.iter().filter_map(|digest| Some(Ok((*digest, snapshot.package_at_hand(digest)?.into()))));
        let at_hand: Vec<_> = at_hand.collect();
        let lacks_some = at_hand.len() < digests.len();
        let needs_object_store = lacks_some && snapshot.has_object_store();
        // A guess is not worth a request to an object store, which may be slow or down.
        let body = if !lacks_some || is_guess && needs_object_store {
            body_in_memory(wire::encode_reply(update, at_hand.into_iter()))
        } else {
            let reply = wire::encode_reply(update, snapshot.packages(digests).map(|it| it.map_err(for_client)));
            if needs_object_store { Ok(body_as_it_comes(reply.pausing())) } else { body_of(reply) }
        };
        Ok(([(CONTENT_TYPE, MEDIA_TYPE)], body?))
    })
    .await
}
