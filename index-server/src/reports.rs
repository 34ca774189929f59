use axum::Router;

use crate::routes::Server;

pub fn routes() -> Router<Server> {
    Router::new()
}

#[derive(Clone)]
pub struct Reports {}

impl Reports {
    /// Kept in the registry's object store if it has one, else under `data`. Does no I/O.
    pub fn new(_store: skillpkg_registry::store::Store, _data: std::path::PathBuf) -> Self {
        Self {}
    }
}
