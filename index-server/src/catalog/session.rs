//! Signing a browser in and out. The session is the token itself, in a cookie that scripts cannot read.

use axum::Form;
use axum::extract::{FromRequestParts, State};
use axum::http::header::{ORIGIN, SET_COOKIE, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use serde::Deserialize;
use skillpkg_format::{Error, ErrorKind, error};
use skillpkg_registry::http::is_in_the_clear;

use super::layout::{Frame, Page};
use crate::auth::{self, COOKIE_NAME};
use crate::routes::Server;

/// With this query, a page of a public server asks for a token as a private one does.
pub const SIGN_IN: &str = "sign-in";

/// The guard of every page: on a private server, a handler that takes a `Frame` runs only for a member.
impl FromRequestParts<Server> for Frame {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, server: &Server) -> Result<Self, Response> {
        let frame = Self::at(&request.uri);
        let admits_strangers = server.door.is_public && request.uri.query() != Some(SIGN_IN);
        let token = auth::token_of(&request.headers);
        match auth::member(server, token).await {
            Ok(member) => Ok(Self { member: Some(member.name), ..frame }),
            Err(_) if admits_strangers => Ok(frame),
            Err(error) => Err(form(server, &frame, token.and(Some(error)))),
        }
    }
}

/// It has no `action`, so it posts to the page that was asked for without naming it.
fn form(server: &Server, frame: &Frame, refusal: Option<Error>) -> Response {
    let refusal = match refusal {
        Some(error) if error.kind != ErrorKind::Denied => return frame.failure(error.with_kind(ErrorKind::Io)),
        refusal => refusal,
    };
    let content = html! {
        form.card.narrow method="post" {
            h1 { "Sign in" }
            p.quiet { @if !server.door.is_public { "This registry is private. " } "A member gets a token with:" }
            pre.command { "skillpkg token --registry " (server.url) }
            @if let Some(error) = refusal { p.banner.danger.sentence role="alert" { (error) } }
            @if server.url.parse().is_ok_and(|url| is_in_the_clear(&url)) {
                p.banner.danger { "This server has no TLS: anyone on the network can read a token that you enter." }
            }
            label for="token" { "Token" }
            input #token name="token" type="password" autocomplete="off" required autofocus;
            button { "Sign in" }
        }
    };
    let page = frame.show(StatusCode::UNAUTHORIZED, Page { title: "Sign in".into(), content });
    ([(WWW_AUTHENTICATE, "Bearer")], page).into_response()
}

#[derive(Deserialize)]
pub struct SignIn {
    token: String,
}

pub async fn sign_in(State(server): State<Server>, uri: Uri, headers: HeaderMap, Form(sent): Form<SignIn>) -> Response {
    let token = sent.token.trim();
    if let Err(error) = auth::member(&server, Some(token)).await {
        return form(&server, &Frame::at(&uri), Some(error));
    }
    let page = uri.path().rsplit('/').next().unwrap_or_default();
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    set_cookie(&server, &uri, &headers, token, &format!("./{page}{query}"))
}

pub async fn sign_out(State(server): State<Server>, uri: Uri, headers: HeaderMap) -> Response {
    set_cookie(&server, &uri, &headers, "; Max-Age=0", "./")
}

fn set_cookie(server: &Server, uri: &Uri, headers: &HeaderMap, value: &str, next: &str) -> Response {
    if headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin") {
        return Frame::at(uri).failure(error!(Denied, "another site sent this form"));
    }
    // A server may have several URLs, and only the browser knows at which of them it is.
    let origin = headers.get(ORIGIN).and_then(|origin| origin.to_str().ok()).unwrap_or_default();
    let is_there =
        |url: &&String| url.strip_prefix(origin).is_some_and(|path| path.is_empty() || path.starts_with('/'));
    let url: Uri =
        server.door.urls.iter().find(is_there).map_or(&*server.url, String::as_str).parse().unwrap_or_default();
    let secure = if url.scheme_str() == Some("https") || origin.starts_with("https:") { "; Secure" } else { "" };
    let cookie = format!("{COOKIE_NAME}={value}; Path={}; HttpOnly; SameSite=Strict{secure}", url.path());
    ([(SET_COOKIE, cookie)], Redirect::to(next)).into_response()
}
