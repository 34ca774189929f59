//! Where a request carries its trace id. The first that is present counts: `skillpkg/trace`, `trace_id` and
//! `traceparent` in MCP's `_meta`, then the headers `Skillpkg-Trace` and `traceparent`.

use axum::http::HeaderMap;
use serde_json::{Map, Value};

pub const HEADER: &str = "skillpkg-trace";
const TRACEPARENT: &str = "traceparent";

pub fn in_meta(meta: &Map<String, Value>) -> Option<String> {
    let text = |key| meta.get(key)?.as_str().filter(|id| !id.is_empty());
    text("skillpkg/trace").or_else(|| text("trace_id")).or_else(|| of_traceparent(text(TRACEPARENT)?)).map(Into::into)
}

pub fn in_headers(headers: &HeaderMap) -> Option<String> {
    let text = |name| headers.get(name).filter(|id| !id.is_empty()).map(|id| String::from_utf8_lossy(id.as_bytes()));
    text(HEADER).map(Into::into).or_else(|| of_traceparent(&text(TRACEPARENT)?).map(Into::into))
}

/// W3C's `VERSION-TRACE-PARENT-FLAGS`, of which only the trace is the same in every call of a chain.
fn of_traceparent(value: &str) -> Option<&str> {
    let id = value.split('-').nth(1)?;
    (id.len() == 32 && id.bytes().all(|it| it.is_ascii_hexdigit()) && id.bytes().any(|it| it != b'0')).then_some(id)
}
