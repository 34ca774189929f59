//! What every page has around it.

use axum::http::header::CACHE_CONTROL;
use axum::http::{StatusCode, Uri};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use skillpkg_format::{Error, ErrorKind, Name, Result};

use crate::response::for_client;

pub struct Page {
    pub title: String,
    pub content: Markup,
}

pub struct Frame {
    /// The way from this page to the front page.
    pub root: &'static str,
    /// Who is signed in.
    pub member: Option<Name>,
}

impl Frame {
    pub fn at(uri: &Uri) -> Self {
        Self { root: if uri.path().starts_with("/skills/") { "../" } else { "./" }, member: None }
    }

    pub fn answer(&self, page: Result<Page>) -> Response {
        page.map_or_else(|error| self.failure(error), |page| self.show(StatusCode::OK, page))
    }

    pub fn failure(&self, error: Error) -> Response {
        let (status, title) = match error.kind {
            ErrorKind::NotFound => (StatusCode::NOT_FOUND, "Not found"),
            ErrorKind::Invalid => (StatusCode::BAD_REQUEST, "This address is not valid"),
            ErrorKind::Denied => (StatusCode::FORBIDDEN, "Refused"),
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "This page cannot be shown"),
        };
        let content = html! {
            section.card.narrow {
                h1 { (title) }
                p.sentence { (for_client(error)) }
                a href=(self.root) { "All skills" }
            }
        };
        self.show(status, Page { title: title.into(), content })
    }

    pub fn show(&self, status: StatusCode, page: Page) -> Response {
        let root = self.root;
        let document = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (page.title) " · skillpkg" }
                    link rel="stylesheet" href={ (root) "catalog.css" };
                    link rel="icon" href={ (root) "catalog.svg" };
                }
                body {
                    header.bar {
                        a.brand href=(root) { img src={ (root) "catalog.svg" } alt=""; "skillpkg" }
                        @if let Some(member) = &self.member {
                            form method="post" action={ (root) "sign-out" } {
                                span.quiet { (member) }
                                button.plain { "Sign out" }
                            }
                        }
                    }
                    main { (page.content) }
                }
            }
        };
        (status, [(CACHE_CONTROL, "no-store")], Html(document.into_string())).into_response()
    }
}
