//! Who is asking. The server keeps no token state: a token stands or falls by `registry.log`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, COOKIE, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use quick_cache::sync::Cache;
use skillpkg_format::log::{Member, RegistryLog};
use skillpkg_format::token::{Claims, Token};
use skillpkg_format::{Digest, ErrorKind, Result, error};

use crate::response::{Refusal, blocking};
use crate::routes::Server;

/// The cookie in which a browser keeps its token.
pub const COOKIE_NAME: &str = "skillpkg_token";
const REMEMBERED_TOKENS: usize = 10_000;

pub struct Door {
    pub is_public: bool,
    /// Those that a token may name.
    pub urls: Vec<String>,
    /// The claims of tokens whose signatures hold, by the token's hash.
    verified: Cache<Digest, Arc<Claims>>,
}

impl Door {
    pub fn new(is_public: bool, urls: Vec<String>) -> Self {
        Self { is_public, urls, verified: Cache::new(REMEMBERED_TOKENS) }
    }
}

/// The token of a request: a bearer's, else a browser's.
pub fn token_of(headers: &HeaderMap) -> Option<&str> {
    let text = |name| headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    let bearer = text(AUTHORIZATION)
        .filter_map(|it| it.split_once(' '))
        .find(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let cookie = || {
        text(COOKIE).flat_map(|it| it.split(';')).find_map(|it| it.trim().strip_prefix(COOKIE_NAME)?.strip_prefix('='))
    };
    bearer.map(|(_, token)| token).or_else(cookie)
}

/// The member whom `token` admits. A refusal is `ErrorKind::Denied`.
pub async fn member(server: &Server, token: Option<&str>) -> Result<Member> {
    let token = token.ok_or_else(|| error!(Denied, "this needs the token of a member"))?;
    let claims = server
        .door
        .verified
        .get_or_insert_with(&Digest::of(token), || token.parse().map(|it: Token| Arc::new(it.claims)))?;
    let admit = |registry: &RegistryLog, claims: &Claims, door: &Door| {
        claims.admit(registry, &door.urls, Timestamp::now()).cloned()
    };
    let warm = server.store.warm().and_then(|warm| warm.registry());
    if let Some(registry) = warm.filter(|registry| registry.member(&claims.key).is_some()) {
        return admit(&registry, &claims, &server.door);
    }
    let server = server.clone();
    blocking(move || {
        let mut registry = server.store.snapshot()?.registry()?;
        if registry.member(&claims.key).is_none() {
            registry = server.store.fresh_snapshot()?.registry()?;
        }
        admit(&registry, &claims, &server.door)
    })
    .await
}

/// The answer to a request that [`member`] has refused.
pub fn refusal(error: skillpkg_format::Error) -> Response {
    match error.kind {
        ErrorKind::Denied => (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], Json(error)).into_response(),
        _ => Refusal::from(error.with_kind(ErrorKind::Io)).into_response(),
    }
}

/// Guards a private server: lets only members through, and keeps their answers out of shared caches.
pub async fn admit(State(server): State<Server>, request: Request, next: Next) -> Response {
    match member(&server, token_of(request.headers())).await {
        Err(error) => refusal(error),
        Ok(_) => {
            let mut response = next.run(request).await;
            response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
            response
        }
    }
}
