//! Serving an environment's skills to agents: MCP on standard streams or HTTP, and plain HTTP.

mod discover;
mod documents;
mod guard;
mod http;
mod mcp;
mod offer;
mod trace;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use skillpkg_format::call::{Envelope, Meta, code};
use skillpkg_format::{Name, Observer, Result, error, text};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use self::guard::{Guard, TOKEN_VARIABLE};
use self::offer::Offer;
use crate::envelope::envelope;
use crate::failure::shortened;
use crate::worker::Success;
use crate::{Catalog, Failure, Request, Runtime, locked, tools, traces};

/// The most bytes in a request's body, or in a line of standard input.
const LARGEST_MESSAGE: usize = 16 << 20;
/// How often to look for a finished install or an edit, to tell clients. Calls and lists look for themselves.
const INSTALL_POLL: Duration = Duration::from_millis(250);

pub struct Settings {
    /// The skills to serve, as the user typed them. None means all.
    pub only: Vec<String>,
    /// List `find_skills` and `call_skill` in place of the skills.
    pub discover: bool,
    pub observer: Arc<dyn Observer + Send>,
}

pub struct Server {
    runtime: Runtime,
    only: Option<BTreeSet<Name>>,
    discover: bool,
    observer: Arc<dyn Observer + Send>,
    offer: Mutex<Arc<Offer>>,
    /// Fires when the served skills change.
    changes: watch::Sender<()>,
    /// Each request in flight holds a receiver.
    in_flight: watch::Sender<()>,
    stopping: CancellationToken,
}

impl Server {
    /// Fails if `only` names a skill that is not installed, or that no agent can use.
    pub fn new(runtime: Runtime, settings: Settings) -> Result<Arc<Self>> {
        let catalog = runtime.loaded();
        runtime.announce(&catalog);
        let servable = || {
            let named = catalog.skills().filter(|it| !it.name().is_canary());
            named.filter(|it| it.is_function() || it.deployed.installed.has_skill_md)
        };
        let find = |typed: &String| {
            let name = tools::skill_name(typed.trim()).parse::<Name>().ok();
            servable().map(|it| it.name()).find(|it| Some(*it) == name.as_ref()).cloned().ok_or_else(|| {
                error!(NotFound, "`{}` has no skill named `{typed}` to serve", catalog.env)
                    .hint("`skillpkg list` shows what is installed")
                    .suggest(typed, servable().map(|it| it.name()))
            })
        };
        let only = (!settings.only.is_empty()).then(|| settings.only.iter().map(find).collect()).transpose()?;
        Ok(Arc::new(Self {
            offer: Mutex::new(Arc::new(Offer::new(catalog.clone(), only.as_ref(), settings.observer.clone()))),
            runtime,
            only,
            discover: settings.discover,
            observer: settings.observer,
            changes: watch::Sender::new(()),
            in_flight: watch::Sender::new(()),
            stopping: CancellationToken::new(),
        }))
    }

    /// Speaks MCP on standard input and output, until the input ends or [`Self::stop`].
    pub async fn serve_stdio(self: &Arc<Self>) -> Result<()> {
        self.following_installs(mcp::serve_stdio(self.clone())).await
    }

    /// Answers on `listener` until [`Self::stop`].
    pub async fn serve_http(self: &Arc<Self>, listener: TcpListener, guard: Guard) -> Result<()> {
        self.following_installs(http::serve(self.clone(), listener, guard)).await
    }

    /// Takes no more requests. Serving ends once those in flight are answered.
    pub fn stop(&self) {
        self.stopping.cancel();
    }

    /// Ends every worker, and writes out the call log.
    pub async fn shutdown(&self) {
        self.runtime.shutdown().await;
    }

    async fn following_installs(&self, serving: impl Future<Output = Result<()>>) -> Result<()> {
        // Each warm worker takes seven, and a program starts with 256 on macOS.
        skillpkg_http::listen::allow_many_files();
        let follow = async {
            loop {
                tokio::time::sleep(INSTALL_POLL).await;
                self.offer().await;
            }
        };
        tokio::select! {
            outcome = serving => outcome,
            never = follow => never,
        }
    }

    /// What is served as of the last finished install, and the last edit to a live folder's description.
    async fn offer(&self) -> Arc<Offer> {
        self.offer_of(self.runtime.catalog_to_list().await)
    }

    fn offer_of(&self, catalog: Arc<Catalog>) -> Arc<Offer> {
        let mut offer = locked(&self.offer);
        if !Arc::ptr_eq(&offer.catalog, &catalog) {
            let new = Offer::new(catalog, self.only.as_ref(), self.observer.clone());
            let old = std::mem::replace(&mut *offer, Arc::new(new));
            if !offer.has_skills_of(&old) {
                self.changes.send_replace(());
            }
        }
        offer.clone()
    }

    /// The definitions that a model is shown.
    fn listed<'a>(&self, offer: &'a Offer) -> &'a [tools::Tool] {
        if self.discover { &*discover::TOOLS } else { offer.tools() }
    }

    /// Calls the tool that a client names. It is an `Err` if there is no such tool.
    async fn call_tool(&self, tool: &str, arguments: Value, trace: Option<String>) -> Result<Envelope, Box<Envelope>> {
        let _in_flight = self.in_flight.subscribe();
        match tool {
            discover::FIND if self.discover => Ok(discover::find(self, arguments, trace).await),
            discover::CALL if self.discover => Ok(discover::call(self, arguments, trace).await),
            _ => {
                let envelope = self.call_skill(tool, arguments, trace).await;
                // A skill that ran may raise this code too, but then it has a version.
                let is_unknown = envelope.error.as_ref().is_some_and(|it| it.code == code::SKILL_NOT_FOUND);
                if is_unknown && envelope.meta.version.is_none() { Err(Box::new(envelope)) } else { Ok(envelope) }
            }
        }
    }

    async fn call_skill(&self, tool: &str, arguments: Value, trace: Option<String>) -> Envelope {
        let skill = tools::skill_name(tool);
        if let Some(only) = self.only.as_ref().filter(|only| !skill.parse().is_ok_and(|it: Name| only.contains(&it))) {
            let hint = text::closest(skill, only)
                .map_or_else(|| "use a name from the list of tools".into(), |it| format!("did you mean `{it}`?"));
            let failure = Failure::new(code::SKILL_NOT_FOUND, format!("no skill named `{skill}` is served here"));
            return own_envelope(skill, Err(failure.hint(hint)), trace);
        }
        self.runtime.call(Request { skill: skill.into(), arguments, trace, readable: Vec::new() }).await
    }
}

/// The envelope of something that the server answers itself: data with its summary, or a failure.
fn own_envelope(tool: &str, outcome: Result<(Value, String), Failure>, trace: Option<String>) -> Envelope {
    let meta = Meta {
        skill: shortened(tool.into()),
        version: None,
        latency_ms: 0,
        trace_id: trace.map(shortened).unwrap_or_else(traces::random_id),
        warnings: Vec::new(),
    };
    envelope(outcome.map(|(data, summary)| Success { data, summary: Some(summary) }), None, meta)
}
