//! `/mcp`, `POST /call/<name>`, `GET /tools?format=` and `GET /healthz`.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, Path, Query, Request, State};
use axum::http::header::{CONTENT_LENGTH, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use skillpkg_format::call::{Envelope, code};
use skillpkg_format::{Error, Result, error, text};
use skillpkg_http::listen;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::{Guard, LARGEST_MESSAGE, Server, TOKEN_VARIABLE, mcp, own_envelope, trace};
use crate::Failure;

const HEALTH: &str = "/healthz";
/// For a request's head, and for an idle connection: longer than the minute for which proxies often keep one.
const PATIENCE: Duration = Duration::from_secs(75);
/// After the last call, how long answers have to reach their clients; then streams that are still open are ended.
const LAST_ANSWERS: Duration = Duration::from_millis(500);
/// After that, how long slow connections have to close.
const LAST_CONNECTIONS: Duration = Duration::from_secs(5);

pub async fn serve(server: Arc<Server>, listener: TcpListener, guard: Guard) -> Result<()> {
    let end_streams = CancellationToken::new();
    let router = Router::new()
        .route("/mcp", mcp::route(server.clone(), end_streams.clone()))
        .route("/call/{name}", post(call))
        .route("/tools", get(tools))
        .route(HEALTH, get(health))
        .fallback(async || {
            let error = error!(NotFound, "there is nothing at this path");
            refuse(StatusCode::NOT_FOUND, error.hint("use `/mcp`, `POST /call/<name>`, `/tools` or `/healthz`"))
        })
        .layer(DefaultBodyLimit::max(LARGEST_MESSAGE))
        .layer(middleware::from_fn_with_state(Arc::new(guard), admit))
        .with_state(server.clone());
    let overdue = async {
        server.stopping.cancelled().await;
        server.in_flight.closed().await;
        tokio::time::sleep(LAST_ANSWERS).await;
        end_streams.cancel();
        tokio::time::sleep(LAST_CONNECTIONS).await;
    };
    tokio::select! {
        () = listen::serve(listener, router, PATIENCE, server.stopping.cancelled()) => Ok(()),
        () = overdue => Ok(()),
    }
}

async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    if let Err(error) = guard.check_host_and_origin(headers) {
        return refuse(StatusCode::FORBIDDEN, error);
    }
    if !guard.admits(headers) {
        // A probe has no token, and learns only that the server is up.
        if request.uri().path() == HEALTH {
            return Json(json!({ "status": "ok" })).into_response();
        }
        let error = error!(Denied, "this server needs its token")
            .hint(format!("send `Authorization: Bearer` with the value of the server's `{TOKEN_VARIABLE}`"));
        return ([(WWW_AUTHENTICATE, "Bearer")], refuse(StatusCode::UNAUTHORIZED, error)).into_response();
    }
    let length = headers.get(CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse::<u64>().ok());
    if length.is_some_and(|length| length > LARGEST_MESSAGE as u64) {
        let error = error!(Invalid, "a request has at most {} MiB", LARGEST_MESSAGE >> 20);
        return refuse(
            StatusCode::PAYLOAD_TOO_LARGE,
            error.hint("pass a large input as a file that the skill may read"),
        );
    }
    next.run(request).await
}

async fn call(
    State(server): State<Arc<Server>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Response {
    let body = match body {
        Ok(body) => body,
        Err(fault) => return refuse(fault.status(), error!(Invalid, "{}", fault.body_text())),
    };
    let trace = trace::in_headers(&headers);
    let envelope = match arguments_in(&body) {
        Ok(arguments) => server.call_tool(&name, arguments, trace).await.unwrap_or_else(|unknown| *unknown),
        Err(fault) => own_envelope(&name, Err(Failure::from_error(code::INVALID_PARAMS, &fault)), trace),
    };
    let trace = HeaderValue::try_from(&envelope.meta.trace_id).ok().map(|id| [(trace::HEADER, id)]);
    (status_of(&envelope), trace, Json(envelope)).into_response()
}

fn arguments_in(body: &[u8]) -> Result<Value> {
    let text = text::decode(body, "the body".as_ref())?;
    if text.trim().is_empty() {
        return Ok(json!({}));
    }
    serde_json::from_str(&text)
        .map_err(|fault| error!(Invalid, "the body is not JSON: {fault}").hint("send the arguments as one JSON object"))
}

fn status_of(envelope: &Envelope) -> StatusCode {
    match envelope.error.as_ref().map(|error| error.code.as_str()) {
        None => StatusCode::OK,
        Some(code::PARTIAL_FAILURE) => StatusCode::MULTI_STATUS,
        Some(code::INVALID_PARAMS) => StatusCode::BAD_REQUEST,
        Some(code::PERMISSION_DENIED) => StatusCode::FORBIDDEN,
        Some(code::SKILL_NOT_FOUND) => StatusCode::NOT_FOUND,
        Some(code::PREREQUISITE_MISSING) => StatusCode::CONFLICT,
        Some(code::CALL_LIMIT | code::RATE_LIMITED) => StatusCode::TOO_MANY_REQUESTS,
        Some(code::INTERNAL | code::INVALID_RESULT) => StatusCode::INTERNAL_SERVER_ERROR,
        Some(code::DEPENDENCY_MISSING | code::OCR_UNAVAILABLE) => StatusCode::SERVICE_UNAVAILABLE,
        Some(code::TIMEOUT) => StatusCode::GATEWAY_TIMEOUT,
        Some(_) => StatusCode::UNPROCESSABLE_ENTITY,
    }
}

#[derive(Deserialize)]
struct ToolsQuery {
    format: Option<String>,
}

async fn tools(State(server): State<Arc<Server>>, Query(query): Query<ToolsQuery>) -> Response {
    match query.format.as_deref().unwrap_or("openai").parse() {
        Ok(format) => {
            let offer = server.offer().await;
            Json(crate::tools::render(server.listed(&offer), format, &*server.observer)).into_response()
        }
        Err(error) => refuse(StatusCode::BAD_REQUEST, error),
    }
}

async fn health(State(server): State<Arc<Server>>) -> Json<Value> {
    let offer = server.offer().await;
    Json(
        json!({ "status": "ok", "env": offer.catalog.env, "skills": offer.skills.len(), "routes": server.runtime.routes() }),
    )
}

/// For a request that never became a call.
fn refuse(status: StatusCode, error: Error) -> Response {
    (status, Json(json!({ "error": { "message": error.to_string(), "hint": error.hint } }))).into_response()
}
