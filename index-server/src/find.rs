//! The routes that the directory answers.

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::Uri;
use axum::http::header::CACHE_CONTROL;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use skillpkg_format::{Name, error};
use skillpkg_registry::directory::{Dependents, Finder, Query, SimilarAnswer, SimilarQuery};
use skillpkg_registry::wire::{MAX_RESULTS, NO_WAIT};

use crate::read::{Answer, whole_query};
use crate::routes::Server;

fn fresh(answer: impl Serialize) -> Response {
    ([(CACHE_CONTROL, "no-cache")], Json(answer)).into_response()
}

pub async fn search(State(server): State<Server>, uri: Uri) -> Answer {
    let mut query = Query::from_url_query(uri.query().unwrap_or_default())?;
    query.limit = query.limit.min(MAX_RESULTS);
    Ok(server.directory.read(move |directory| directory.search(&query).map(fresh)).await?)
}

pub async fn similar(State(server): State<Server>, body: Body) -> Answer {
    let request = whole_query(body).await?;
    if server.directory.is_far_behind().await? {
        return Ok(fresh(SimilarAnswer { similar: None }));
    }
    let answer = server.directory.read(move |directory| {
        let query: SimilarQuery = serde_json::from_slice(&request)
            .map_err(|fault| error!(Invalid, "the request is not a list of `skills`: {fault}"))?;
        Ok(fresh(SimilarAnswer { similar: directory.similar(&query.skills)? }))
    });
    Ok(answer.await?)
}

pub async fn dependents(State(server): State<Server>, Path(name): Path<String>, uri: Uri) -> Answer {
    let name: Name = name.parse()?;
    if uri.query() == Some(NO_WAIT) && server.directory.is_far_behind().await? {
        return Ok(fresh(None::<Dependents>));
    }
    let dependents = server.directory.read(move |directory| directory.dependents(&name)).await?;
    Ok(fresh(Dependents { dependents }))
}
