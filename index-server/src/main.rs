//! `skillpkg-server`: serves one registry over HTTP.

mod directory;
mod find;
mod read;
mod response;
mod routes;
mod submit;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use axum::serve::ListenerExt;
use clap::Parser;
use skillpkg_format::{Result, error};
use skillpkg_registry::Location;
use skillpkg_registry::store::Store;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

const TARBALL_CACHE_BYTES: u64 = 48 << 20;

/// How long requests may run on after a signal to stop.
const GRACE: Duration = Duration::from_secs(10);

/// Serves a skillpkg registry over HTTP
#[derive(Parser)]
#[command(
    version,
    after_help = "Example:\n  skillpkg-server --registry /srv/skills.git --listen 127.0.0.1:7878 --public"
)]
struct Args {
    /// The registry to serve, as made by `skillpkg registry init`
    #[arg(long, value_name = "PATH")]
    registry: String,

    /// The address to listen on; port 0 takes a free port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7878")]
    listen: String,

    /// Let anyone who can reach the server read every skill; writing still takes a member's signature
    #[arg(long)]
    public: bool,

    /// The URL at which clients reach the server, when that is a proxy's
    #[arg(long, value_name = "URL", value_parser = http_url)]
    url: Option<String>,
}

fn http_url(text: &str) -> Result<String> {
    match Location::parse(text, Path::new("."))? {
        location @ Location::Http(_) => Ok(location.to_string()),
        _ => Err(error!(Invalid, "expected an `http://` or `https://` URL")),
    }
}

fn main() -> ExitCode {
    let args = Args::parse();
    tracing_subscriber::fmt().with_writer(io::stderr).with_ansi(false).with_target(false).init();
    let Err(error) = run(args) else { return ExitCode::SUCCESS };
    let hint = error.hint.as_ref().map(|hint| format!("hint: {hint}\n")).unwrap_or_default();
    let _ = write!(io::stderr(), "error: {error}\n{hint}");
    ExitCode::FAILURE
}

fn run(args: Args) -> Result<()> {
    if !args.public {
        return Err(error!(Invalid, "a private server needs tokens, which this version does not have")
            .hint("pass `--public` to let anyone who can reach the server read every skill"));
    }
    let Location::Disk(path) = Location::parse(&args.registry, Path::new("."))? else {
        return Err(error!(Invalid, "the server can only serve a registry on its own disk")
            .hint("give `--registry` the path of one, or make one with `skillpkg registry init PATH`"));
    };
    let store = Store::open_caching(&path, TARBALL_CACHE_BYTES)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(serve(store, args));
    // A write that is dropped here was never acknowledged, and lands whole or not at all.
    runtime.shutdown_background();
    outcome
}

async fn serve(store: Store, args: Args) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener = TcpListener::bind(&args.listen).await.map_err(|fault| {
        error!(Io, "cannot listen on `{}`: {fault}", args.listen)
            .hint("give `--listen` a free address, such as `127.0.0.1:7878`")
    })?;
    let address = listener.local_addr()?;
    writeln!(io::stdout(), "listening on http://{address}")?;
    let url = args.url.unwrap_or_else(|| format!("http://{address}"));
    tracing::info!(registry = %store.path().display(), %url, "serving");

    // This fails only for a connection that is already gone.
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let stop = CancellationToken::new();
    let server =
        axum::serve(listener, routes::router(store, url)).with_graceful_shutdown(stop.clone().cancelled_owned());
    let server = tokio::spawn(server.into_future());
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    stop.cancel();
    if tokio::time::timeout(GRACE, server).await.is_err() {
        tracing::warn!("dropped the requests that were still running after {} s", GRACE.as_secs());
    }
    Ok(())
}
