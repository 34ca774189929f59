//! The routes of reports. They name projects, so they are for members even on a public server.

mod kept;
mod shelf;

use axum::body::Body;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::Uri;
use axum::http::header::CACHE_CONTROL;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Serialize;
use serde_json::json;
use skillpkg_format::{Name, error, log};
use skillpkg_quality::health::report::{REPORT_FORMAT, Report};
use skillpkg_registry::http::reports::{REPORTS_PATH, USAGE_PATH};

pub use self::kept::Reports;
use crate::auth;
use crate::read::{Answer, whole_query};
use crate::response::blocking;
use crate::routes::Server;

pub fn routes() -> Router<Server> {
    Router::new()
        .route(&format!("/{REPORTS_PATH}"), get(of_environment).post(take))
        .route(&format!("/{USAGE_PATH}/{{name}}"), get(usage))
}

struct Member(log::Member);

impl FromRequestParts<Server> for Member {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, server: &Server) -> Result<Self, Response> {
        auth::member(server, auth::token_of(&parts.headers)).await.map(Self).map_err(auth::refusal)
    }
}

fn private(answer: impl Serialize) -> Response {
    ([(CACHE_CONTROL, "private, no-cache")], Json(answer)).into_response()
}

async fn take(State(server): State<Server>, Member(member): Member, body: Body) -> Answer {
    let request = whole_query(body).await?;
    let answer = blocking(move || {
        let report: Report = serde_json::from_slice(&request)
            .map_err(|fault| error!(Invalid, "the request is not a report of format {REPORT_FORMAT}: {fault}"))?;
        let rows = report.rows.len();
        server.reports.take(&member, report).map(|()| private(json!({ "rows": rows })))
    });
    Ok(answer.await?)
}

async fn of_environment(State(server): State<Server>, _: Member, uri: Uri) -> Answer {
    let parameter = |wanted: &str| {
        let found = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).find(|it| it.0 == wanted);
        found.map(|(_, value)| value.into_owned()).ok_or_else(|| error!(Invalid, "the query lacks `{wanted}`"))
    };
    let (project, env) = (parameter("project")?, parameter("env")?.parse::<Name>()?);
    Ok(blocking(move || server.reports.select(|name, row| name == project && row.env == env).map(private)).await?)
}

async fn usage(State(server): State<Server>, _: Member, Path(name): Path<String>) -> Answer {
    let name: Name = name.parse()?;
    Ok(blocking(move || server.reports.usage(&name).map(private)).await?)
}
