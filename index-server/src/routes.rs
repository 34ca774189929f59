//! Which path does what.

use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::State;
use axum::routing::{get, post};
use axum::{Router, middleware};
use skillpkg_format::error;
use skillpkg_format::log::REGISTRY_LOG;
use skillpkg_registry::store::Store;
use skillpkg_registry::wire::{DEPENDENTS_PATH, FETCH_PATH, NAMES_PATH, SEARCH_PATH, SIMILAR_PATH, SUBMIT_PATH};
use tokio::sync::Semaphore;

use crate::auth::{self, Door};
use crate::directory::LiveDirectory;
use crate::observe::{self, Metrics};
use crate::reports::Reports;
use crate::response::Refusal;
use crate::{catalog, discovery, find, read, reports, submit};

/// Each holds a thread while its body arrives. The rest wait, so that readers always find one.
const SUBMISSIONS_AT_ONCE: usize = 16;

/// Every layer of every request clones it.
pub type Server = Arc<Parts>;

pub struct Parts {
    pub store: Store,
    pub directory: LiveDirectory,
    pub submissions: Arc<Semaphore>,
    /// As clients reach it.
    pub url: Arc<str>,
    pub door: Door,
    pub reports: Reports,
    pub metrics: Arc<Metrics>,
}

pub fn router(store: Store, door: Door, data: Option<PathBuf>) -> Router {
    let directory = LiveDirectory::new(store.clone());
    directory.catch_up_soon();
    let server = Arc::new(Parts {
        reports: Reports::new(store.clone(), data),
        store,
        directory,
        submissions: Arc::new(Semaphore::new(SUBMISSIONS_AT_ONCE)),
        url: door.urls[0].as_str().into(),
        door,
        metrics: Metrics::new(),
    });
    let mut guarded = Router::new()
        .route(&format!("/{REGISTRY_LOG}"), get(read::registry_log))
        .route("/index/{shard}/{file}", get(read::skill_log))
        .route("/packages/{shard}/{file}", get(read::package))
        .route(&format!("/{NAMES_PATH}"), get(read::names))
        .route(&format!("/{FETCH_PATH}"), post(read::fetch))
        .route(&format!("/{SUBMIT_PATH}"), post(submit::submit))
        .route(&format!("/{SEARCH_PATH}"), get(find::search))
        .route(&format!("/{SIMILAR_PATH}"), post(find::similar))
        .route(&format!("/{DEPENDENTS_PATH}/{{name}}"), get(find::dependents))
        .route("/metrics", get(observe::metrics))
        .merge(discovery::routes())
        .merge(reports::routes())
        .fallback(unknown_path);
    if !server.door.is_public {
        guarded = guarded.layer(middleware::from_fn_with_state(server.clone(), auth::admit));
    }
    // The catalog guards its own pages, since it answers a stranger with one.
    let all = guarded.merge(catalog::routes()).route("/healthz", get(read::health));
    all.layer(middleware::from_fn_with_state(server.metrics.clone(), observe::record)).with_state(server)
}

async fn unknown_path(State(server): State<Server>) -> Refusal {
    error!(NotFound, "the server has nothing at this path")
        .hint(format!("the registry's URL is `{}`", server.url))
        .into()
}
