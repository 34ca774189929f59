//! MCP's two transports. Only this module knows `rmcp`, which changes fast.

mod handler;
mod skills;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use axum::http::{Method, StatusCode};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{MethodRouter, any_service};
use rmcp::model::{ClientJsonRpcMessage, GetExtensions, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService, Transport};
use rmcp::{RoleServer, ServiceExt};
use skillpkg_format::{Result, error};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio_util::sync::CancellationToken;

use self::handler::Handler;
pub use self::handler::ToolList;
use super::{LARGEST_MESSAGE, Server};

/// An agent may think, or wait for its user, for a long time between two calls.
const IDLE_SESSION: Duration = Duration::from_secs(3600);

/// Cancelling `end` ends every session and open stream.
pub fn route(server: Arc<Server>, end: CancellationToken) -> MethodRouter<Arc<Server>> {
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.keep_alive = Some(IDLE_SESSION);
    // `Guard` has checked `Host` and `Origin`, as for every other path.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_json_response(true)
        .with_max_request_body_bytes(LARGEST_MESSAGE)
        .with_cancellation_token(end);
    let service = StreamableHttpService::new(move || Ok(Handler::new(server.clone())), Arc::new(sessions), config);
    // rmcp answers the end of a session with 202, which the Python client reports as a failure.
    any_service(service).layer(map_response(async |method: Method, mut response: Response| {
        if method == Method::DELETE && response.status() == StatusCode::ACCEPTED {
            *response.status_mut() = StatusCode::NO_CONTENT;
        }
        response
    }))
}

pub async fn serve_stdio(server: Arc<Server>) -> Result<()> {
    let (input, output) = standard_streams();
    let lines = AsyncRwTransport::new(input, output).with_max_line_length(LARGEST_MESSAGE);
    match Handler::new(server.clone()).serve(Finishing { lines, server }).await {
        Ok(session) => Ok(session.waiting().await.map(drop).map_err(io::Error::from)?),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(fault) => Err(error!(Invalid, "the client did not open an MCP session: {fault}")
            .hint("`skillpkg serve --print-config` prints the entry for an MCP client")),
    }
}

type Input = Box<dyn AsyncRead + Send + Unpin>;
type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// Polled where they can be, since a blocking stream costs two thread switches a message. Most clients give pipes, and
/// those on Node give sockets.
fn standard_streams() -> (Input, Output) {
    let socket = |stream: BorrowedFd| {
        let socket = std::os::unix::net::UnixStream::from(stream.try_clone_to_owned()?);
        socket.local_addr()?;
        socket.set_nonblocking(true)?;
        UnixStream::from_std(socket)
    };
    let (input, output) = rmcp::transport::io::stdio_pipes();
    (
        socket(io::stdin().as_fd()).map_or(Box::new(input) as Input, |it| Box::new(it)),
        socket(io::stdout().as_fd()).map_or(Box::new(output) as Output, |it| Box::new(it)),
    )
}

/// Holds back the end of input until every request is answered, because rmcp waits only five seconds for them.
struct Finishing {
    lines: AsyncRwTransport<RoleServer, Input, Output>,
    server: Arc<Server>,
}

impl Transport<RoleServer> for Finishing {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.lines.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        let Some(mut message) = self.server.stopping.run_until_cancelled(self.lines.receive()).await.flatten() else {
            self.server.stop();
            self.server.in_flight.closed().await;
            return None;
        };
        if let JsonRpcMessage::Request(request) = &mut message {
            request.request.extensions_mut().insert(self.server.in_flight.subscribe());
        }
        Some(message)
    }

    async fn close(&mut self) -> io::Result<()> {
        self.lines.close().await
    }
}
