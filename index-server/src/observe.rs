//! Metrics and log lines for each request. Neither holds a header or a query, so neither holds a token.

use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use prometheus::{HistogramOpts, HistogramVec, Registry, TEXT_FORMAT, TextEncoder};
use skillpkg_format::error;
use skillpkg_registry::wire::SUBMIT_PATH;

use crate::response::Refusal;
use crate::routes::Server;

const BUCKETS: [f64; 8] = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0];

pub struct Metrics {
    registry: Registry,
    requests: HistogramVec,
}

impl Metrics {
    pub fn new() -> Arc<Self> {
        let options = HistogramOpts::new("skillpkg_request_seconds", "Time until a request's answer starts")
            .buckets(BUCKETS.into());
        let requests = HistogramVec::new(options, &["route", "status"]).expect("the metric is well formed");
        let registry = Registry::new();
        registry.register(Box::new(requests.clone())).expect("the metric is new");
        Arc::new(Self { registry, requests })
    }
}

/// Counts by the route's pattern, never its path: a path names a skill, and anyone can make up new ones.
pub async fn record(State(metrics): State<Arc<Metrics>>, request: Request, next: Next) -> Response {
    let (began, route) = (Instant::now(), request.extensions().get::<MatchedPath>().cloned());
    let method = request.method().clone();
    let response = next.run(request).await;
    let (route, status) = (route.as_ref().map_or("other", MatchedPath::as_str), response.status());
    let seconds = began.elapsed().as_secs_f64();
    metrics.requests.with_label_values(&[route, status.as_str()]).observe(seconds);
    if status.is_client_error() || status.is_server_error() || route.ends_with(SUBMIT_PATH) {
        tracing::info!(%method, route, status = status.as_u16(), seconds, "request");
    } else {
        tracing::debug!(%method, route, status = status.as_u16(), seconds, "request");
    }
    response
}

pub async fn metrics(State(server): State<Server>) -> Result<Response, Refusal> {
    let text = TextEncoder::new().encode_to_string(&server.metrics.registry.gather());
    Ok(([(CONTENT_TYPE, TEXT_FORMAT)], text.map_err(|fault| error!(Io, "cannot write the metrics: {fault}"))?)
        .into_response())
}
