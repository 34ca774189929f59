use axum::Router;

use crate::routes::Server;

pub fn routes() -> Router<Server> {
    Router::new()
}
