mod background;

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use skillpkg_format::{Error, Name, Observer, Result, error, period};
use skillpkg_ops::InstalledEnvironment;
use skillpkg_runtime::serve::{Guard, Server, Settings, TOKEN_VARIABLE};
use skillpkg_runtime::{Options, Runtime};
use tokio::net::TcpListener;

use self::background::Background;
use crate::context::{Context, variable};
use crate::shared::options::RegistryOption;
use crate::shared::running::{Interrupts, LogPlace, RunOptions, block_on};

/// Serve the installed skills to agents, over MCP or plain HTTP
///
/// Without `--http` it is an MCP server on standard input and output. It follows installs as they finish.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  skillpkg serve --http 127.0.0.1:8700")]
pub struct Args {
    /// Listen on this address, or on this port of 127.0.0.1. Off loopback, SKILLPKG_SERVE_TOKEN must be set
    #[arg(long, value_name = "ADDR", value_parser = address)]
    http: Option<SocketAddr>,

    /// A name by which clients reach the server, besides `localhost` and IP addresses
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "http")]
    allow_host: Vec<String>,

    /// Serve just these skills
    #[arg(long, value_name = "NAME", value_delimiter = ',', num_args = 1..)]
    only: Vec<String>,

    /// List two tools, `find_skills` and `call_skill`, in place of one for each skill
    #[arg(long)]
    discover: bool,

    /// How many calls run at once; the others wait
    #[arg(long, value_name = "N", default_value_t = MAX_PARALLEL)]
    max_parallel: NonZeroUsize,

    /// Send counts of calls to the registry's server, as `skillpkg report` does: now and then, and when stopping
    #[arg(long)]
    report: bool,

    /// The time between reports [default: 5m]
    #[arg(long, value_name = "PERIOD", value_parser = period::parse, requires = "report")]
    report_every: Option<u64>,

    /// Print the entry for an MCP client's settings, and exit
    #[arg(long)]
    print_config: bool,

    #[command(flatten)]
    run: RunOptions,
}

const REPORT_SECONDS: u64 = 300;
const MAX_PARALLEL: NonZeroUsize = NonZeroUsize::new(Options::MAX_PARALLEL).unwrap();

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (project, env) = args.run.env.read(context)?;
    let source = InstalledEnvironment::new(&project, &env, project.root().to_owned())?;
    let token = variable(TOKEN_VARIABLE);
    let mut options = match args.print_config {
        true => Options::new(context.host(&project)),
        false => args.run.options(&project, &env, context)?,
    };
    let reporting = (args.report && !args.print_config).then(|| {
        let every = Duration::from_secs(args.report_every.unwrap_or(REPORT_SECONDS).max(1));
        let choice = context.registry_choice(&RegistryOption::default(), false)?;
        Background::start((&project, &env), choice, every, &args.run, &mut options)
    });
    let reporting = reporting.transpose()?;
    let settings = Settings { only: args.only.clone(), discover: args.discover, observer: options.observer.clone() };
    let options = Options { long_running: true, max_parallel: args.max_parallel.get(), ..options };
    let server = Server::new(Runtime::new(source, options)?, settings)?;
    if args.print_config {
        let entry = match args.http {
            Some(address) => http_entry(address, token.is_some()),
            None => stdio_entry(&args, project.root(), &env.name)?,
        };
        context.ui.json(&json!({ "mcpServers": { "skillpkg": entry } }));
        return Ok(());
    }

    let serve = async {
        let Some(address) = args.http else {
            if std::io::IsTerminal::is_terminal(&std::io::stdin()) {
                context.ui.note("waiting for an MCP client on standard input; `--print-config` shows how to add one");
            }
            return server.serve_stdio().await;
        };
        let guard = Guard::new(address, token.as_deref(), &args.allow_host)?;
        let listener = TcpListener::bind(address).await.map_err(|fault| {
            error!(Io, "cannot listen on `{address}`: {fault}").hint("give `--http` a free address; port 0 picks one")
        })?;
        context.ui.listening(&format!("http://{}", listener.local_addr()?));
        server.serve_http(listener, guard).await
    };
    let outcome = block_on(async {
        let mut interrupts = Interrupts::catch()?;
        let two_signals = async {
            for _ in 0..2 {
                interrupts.next().await;
                server.stop();
            }
        };
        let outcome = tokio::select! {
            outcome = serve => outcome,
            () = two_signals => Err(error!(Io, "calls were interrupted, and may have taken effect")),
        };
        server.shutdown().await;
        outcome
    });
    if let Some(reporting) = reporting {
        reporting.finish();
    }
    outcome?
}

fn address(text: &str) -> Result<SocketAddr, Error> {
    let resolved = match text.parse::<u16>() {
        Ok(port) => Some(([127, 0, 0, 1], port).into()),
        Err(_) => text.to_socket_addrs().ok().and_then(|it| it.min_by_key(SocketAddr::is_ipv6)),
    };
    resolved.ok_or_else(|| error!(Invalid, "expected a port, or an address such as `127.0.0.1:8700`"))
}

/// With absolute paths, as a client starts it in any folder and with a `PATH` of its own.
fn stdio_entry(args: &Args, project: &Path, env: &Name) -> Result<Value> {
    let call_log = args.run.call_log.as_ref().map(|place| match place {
        LogPlace::File(path) => std::path::absolute(path),
        LogPlace::Stderr => Ok("-".into()),
        LogPlace::Off => Ok("off".into()),
    });
    let options = [
        ("--project", Some(project.display().to_string())),
        ("--env", Some(env.to_string())),
        ("--only", (!args.only.is_empty()).then(|| args.only.join(","))),
        ("--max-parallel", (args.max_parallel != MAX_PARALLEL).then(|| args.max_parallel.to_string())),
        ("--call-log", call_log.transpose()?.map(|it| it.display().to_string())),
        ("--report-every", args.report_every.map(|seconds| format!("{seconds}s"))),
        ("--max-calls", args.run.max_calls.map(|it| it.to_string())),
        ("--timeout-ms", args.run.timeout_ms.map(|it| it.to_string())),
    ];
    let mut words = vec!["serve".to_owned()];
    words.extend(options.into_iter().filter_map(|(option, value)| Some([option.into(), value?])).flatten());
    words.extend(args.report.then(|| "--report".into()));
    words.extend(args.discover.then(|| "--discover".into()));
    Ok(json!({ "command": std::env::current_exe()?.display().to_string(), "args": words }))
}

/// Names the token's variable, so that the entry can be committed.
fn http_entry(address: SocketAddr, has_token: bool) -> Value {
    let mut entry = json!({ "type": "http", "url": format!("http://{address}/mcp") });
    if has_token || !address.ip().is_loopback() {
        entry["headers"] = json!({ "Authorization": format!("Bearer ${{{TOKEN_VARIABLE}}}") });
    }
    entry
}
