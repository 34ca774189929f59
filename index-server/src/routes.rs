//! Which path does what.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use skillpkg_format::error;
use skillpkg_format::log::REGISTRY_LOG;
use skillpkg_registry::store::Store;
use skillpkg_registry::wire::{DEPENDENTS_PATH, FETCH_PATH, NAMES_PATH, SEARCH_PATH, SIMILAR_PATH, SUBMIT_PATH};
use tokio::sync::Semaphore;

use crate::directory::LiveDirectory;
use crate::response::Refusal;
use crate::{find, read, submit};

/// Each holds a thread while its body arrives. The rest wait, so that readers always find one.
const SUBMISSIONS_AT_ONCE: usize = 16;

#[derive(Clone)]
pub struct Server {
    pub store: Store,
    pub directory: LiveDirectory,
    pub submissions: Arc<Semaphore>,
    /// As clients reach it.
    url: Arc<str>,
}

pub fn router(store: Store, url: String) -> Router {
    let directory = LiveDirectory::new(store.clone());
    directory.catch_up_soon();
    Router::new()
        .route("/", get(front_page))
        .route("/healthz", get(read::health))
        .route(&format!("/{REGISTRY_LOG}"), get(read::registry_log))
        .route("/index/{shard}/{file}", get(read::skill_log))
        .route("/packages/{shard}/{file}", get(read::package))
        .route(&format!("/{NAMES_PATH}"), get(read::names))
        .route(&format!("/{FETCH_PATH}"), post(read::fetch))
        .route(&format!("/{SUBMIT_PATH}"), post(submit::submit))
        .route(&format!("/{SEARCH_PATH}"), get(find::search))
        .route(&format!("/{SIMILAR_PATH}"), post(find::similar))
        .route(&format!("/{DEPENDENTS_PATH}/{{name}}"), get(find::dependents))
        .fallback(unknown_path)
        .with_state(Server {
            store,
            directory,
            submissions: Arc::new(Semaphore::new(SUBMISSIONS_AT_ONCE)),
            url: url.into(),
        })
}

async fn front_page(State(server): State<Server>) -> String {
    format!("This is a skillpkg registry. To use it:\n\n  skillpkg install NAME --registry {}\n", server.url)
}

async fn unknown_path(State(server): State<Server>) -> Refusal {
    error!(NotFound, "the server has nothing at this path")
        .hint(format!("the registry's URL is `{}`", server.url))
        .into()
}
