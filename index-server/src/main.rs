//! `skillpkg-server`: serves one registry over HTTP.

mod auth;
mod catalog;
mod directory;
mod discovery;
mod find;
mod observe;
mod read;
mod reports;
mod response;
mod routes;
mod submit;

use std::io::{self, IsTerminal, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, Parser};
use etcetera::BaseStrategy;
use skillpkg_format::{Digest, Result, error, period};
use skillpkg_http::listen;
use skillpkg_registry::Location;
use skillpkg_registry::http::is_in_the_clear;
use skillpkg_registry::store::Store;
use skillpkg_registry::store::outside::Credentials;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::Level;

use crate::auth::Door;

const TARBALL_CACHE_BYTES: u64 = 48 << 20;
/// How long requests may run on after a signal to stop.
const GRACE: Duration = Duration::from_secs(10);

/// Serves a skillpkg registry over HTTP
#[derive(Parser)]
#[command(
    name = "skillpkg-server",
    version,
    after_help = "Example:\n  skillpkg-server --registry /srv/skills.git --listen 127.0.0.1:7878"
)]
struct Args {
    /// The registry: a path, as made by `skillpkg registry init`, or the git URL of an upstream to be a replica of
    #[arg(long, value_name = "LOCATION", required_unless_present = "man")]
    registry: Option<String>,

    /// The address to listen on; port 0 takes a free port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7878")]
    listen: String,

    /// Let anyone who can reach the server read every skill; writing still takes a member's signature
    #[arg(long)]
    public: bool,

    /// A URL at which clients reach the server, and so one that tokens may name [default: its address]
    #[arg(long, value_name = "URL", value_parser = http_url)]
    url: Vec<String>,

    /// Where reports and a replica's mirror are kept [default: in a registry on disk; a replica mirrors to a temporary
    /// folder, and keeps reports in the user's data folder]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,

    /// How long a client may take to send a request's head, stay idle, or leave an answer unread
    #[arg(long, value_name = "PERIOD", default_value = "30s", value_parser = period::parse)]
    client_timeout: u64,

    /// `debug` adds a line for every read
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: Level,

    /// Write the man page into this folder, and exit
    #[arg(long, value_name = "DIR", exclusive = true)]
    man: Option<PathBuf>,
}

fn http_url(text: &str) -> Result<String> {
    match Location::parse(text, Path::new("."))? {
        location @ Location::Http(_) => Ok(location.to_string()),
        _ => Err(error!(Invalid, "expected an `http://` or `https://` URL")),
    }
}

fn main() -> ExitCode {
    let args = Args::parse();
    let log = tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).with_max_level(args.log_level);
    if io::stderr().is_terminal() {
        log.init()
    } else {
        log.json().flatten_event(true).init()
    }
    let Err(error) = run(args) else { return ExitCode::SUCCESS };
    let hint = error.hint.as_ref().map(|hint| format!("hint: {hint}\n")).unwrap_or_default();
    let _ = write!(io::stderr(), "error: {error}\n{hint}");
    ExitCode::FAILURE
}

fn run(args: Args) -> Result<()> {
    if let Some(folder) = &args.man {
        fs_err::create_dir_all(folder)?;
        return Ok(clap_mangen::generate_to(Args::command(), folder)?);
    }
    let location = Location::parse(args.registry.as_deref().unwrap_or_default(), Path::new("."))?;
    let data = match &location {
        Location::Disk(path) => args.data.clone().or_else(|| Some(path.join("skillpkg-data"))),
        _ => args.data.clone(),
    };
    let scratch;
    let mirrors = match &data {
        Some(data) => data,
        None => {
            scratch = tempfile::Builder::new().prefix("skillpkg-server-").tempdir()?;
            scratch.path()
        }
    };
    listen::allow_many_files();
    let credentials = Credentials::from_variables(|name| std::env::var(name).ok());
    let store = Store::open_for_server(&location, mirrors, TARBALL_CACHE_BYTES)?.with_credentials(credentials);
    // Without a key to its object store, it would look healthy and serve no tarball.
    store.snapshot()?.bucket()?;
    let id = store.snapshot()?.registry()?.id();
    let data = data.or_else(|| users_folder_for(id));
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(serve(store, &location, data, args));
    // A write that is dropped here was never acknowledged, and lands whole or not at all.
    runtime.shutdown_background();
    outcome
}

/// A folder that outlives a replica of the registry `id`, and that the user's other replicas of it share.
fn users_folder_for(id: Digest) -> Option<PathBuf> {
    let home = std::env::var_os("SKILLPKG_HOME").filter(|it| !it.is_empty()).map(PathBuf::from);
    let data = home.or_else(|| Some(etcetera::choose_base_strategy().ok()?.data_dir().join("skillpkg")))?;
    Some(data.join("server").join(id.hex()))
}

async fn serve(store: Store, location: &Location, data: Option<PathBuf>, args: Args) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener = TcpListener::bind(&args.listen).await.map_err(|fault| {
        error!(Io, "cannot listen on `{}`: {fault}", args.listen)
            .hint("give `--listen` a free address, such as `127.0.0.1:7878`")
    })?;
    let address = listener.local_addr()?;
    writeln!(io::stdout(), "listening on http://{address}")?;
    let urls = if args.url.is_empty() { own_urls(address)? } else { args.url };
    tracing::info!(registry = %location, url = urls[0], public = args.public, "serving");
    for url in urls.iter().filter(|url| !args.public && url.parse().is_ok_and(|url| is_in_the_clear(&url))) {
        tracing::warn!(url, "tokens for this URL cross the network unencrypted: put a TLS proxy before the server");
    }

    let stopping = CancellationToken::new();
    let overdue = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        stopping.cancel();
        tokio::time::sleep(GRACE).await;
    };
    tokio::spawn(log_upstream_faults(store.clone()));
    let router = routes::router(store, Door::new(args.public, urls), data);
    let patience = Duration::from_secs(args.client_timeout.max(1));
    tokio::select! {
        () = listen::serve(listener, router, patience, stopping.cancelled()) => {}
        () = overdue => tracing::warn!("dropped the requests that were still running after {} s", GRACE.as_secs()),
    }
    Ok(())
}

/// A replica that cannot fetch goes on serving what it has, so only this tells that it is falling behind.
async fn log_upstream_faults(store: Store) {
    let mut was_failing = false;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let fault = store.upstream_fault();
        match (&fault, was_failing) {
            (Some(fault), false) => tracing::error!(error = ?fault.to_string(), "cannot follow the upstream"),
            (None, true) => tracing::info!("following the upstream again"),
            _ => {}
        }
        was_failing = fault.is_some();
    }
}

/// The URLs that surely mean this server. A request's `Host` cannot say: another server could replay a token with it.
fn own_urls(address: SocketAddr) -> Result<Vec<String>> {
    let (ip, port) = (address.ip(), address.port());
    let own = if ip.is_unspecified() { SocketAddr::from(([127, 0, 0, 1], port)) } else { address };
    let by_name = own.ip().is_loopback().then(|| format!("localhost:{port}"));
    [own.to_string()].into_iter().chain(by_name).map(|host| http_url(&format!("http://{host}"))).collect()
}
