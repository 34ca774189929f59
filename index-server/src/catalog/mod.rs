//! The web catalog: pages for people, rendered here, with no script and nothing from another host.
//!
//! Links are relative, so that the pages work under any path of a proxy.

mod chart;
mod layout;
mod list;
mod markdown;
mod package;
mod parameters;
mod session;
mod skill;

use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Extension, Router, middleware};

use self::package::Packages;
use crate::routes::Server;

const POLICY: &str =
    "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn routes() -> Router<Server> {
    let asset =
        |media_type, text| get(async move || ([(CONTENT_TYPE, media_type), (CACHE_CONTROL, "max-age=600")], text));
    let headers =
        [(CONTENT_SECURITY_POLICY, POLICY), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (REFERRER_POLICY, "same-origin")];
    Router::new()
        .route("/", get(list::page).post(session::sign_in))
        .route("/skills/{name}", get(skill::page).post(session::sign_in))
        .route("/sign-out", post(session::sign_out))
        .route("/catalog.css", asset("text/css; charset=utf-8", include_str!("style.css")))
        .route("/catalog.svg", asset("image/svg+xml", include_str!("icon.svg")))
        .layer(Extension(Packages::new()))
        .layer(middleware::map_response(move |response: axum::response::Response| {
            std::future::ready((headers.clone(), response).into_response())
        }))
}
