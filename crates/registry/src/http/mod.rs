//! A registry behind a URL: `skillpkg-server`, or any static web server over a checkout.
//!
//! The first request is the batch call itself. Only a server that turns it down is read file by file.

pub(crate) mod files;
mod find;
mod foreseen;
pub mod reports;
pub(crate) mod retry;

use std::collections::BTreeSet;
use std::io::{self, BufReader, Read, Seek};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use skillpkg_format::token::Token;
use skillpkg_format::{Digest, Error, Name, Result, error};
use tempfile::SpooledTempFile;
use ureq::config::ConfigBuilder;
use ureq::http::{HeaderValue, Request, Response, StatusCode, header};
use ureq::middleware::MiddlewareNext;
use ureq::typestate::{AgentScope, WithBody};
use ureq::{Agent, Body, RequestBuilder, SendBody};
use url::Url;

pub use self::foreseen::Foreseen;
use self::retry::Failure;
use crate::directory::Finder;
use crate::remote::{LogQuery, Receiver, Remote, Submission};
use crate::wire::{self, Decoder};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// A server is silent while it checks and stores a submission.
const VERDICT_TIMEOUT: Duration = Duration::from_secs(600);

const READ_BUFFER_BYTES: usize = 64 << 10;
const WRITE_BUFFER_BYTES: usize = 32 << 10;
/// A tarball is taken in whole before the receiver sees it, so that a retry is invisible; past this size, on disk.
const SPOOL_BYTES: usize = 2 << 20;
const MAX_JSON_BYTES: u64 = 128 << 20;

/// Clones share their connections.
#[derive(Clone)]
pub struct HttpRemote {
    /// Ends in `/`.
    url: Url,
    agent: Agent,
    is_static: Arc<AtomicBool>,
    authorization: Arc<OnceLock<HeaderValue>>,
    /// Whether it sends no token because others could read it.
    withholds_token: bool,
}

/// How a server took a call of the API.
enum Answer {
    Served(Body),
    /// It has no such call.
    Unknown,
    /// It points to this other URL.
    Moved(String),
}

impl HttpRemote {
    /// Connects on first use.
    pub fn new(url: Url) -> Self {
        Self::with_stall_timeout(url, STALL_TIMEOUT)
    }

    /// As [`Self::new`], giving up when no byte has moved for `stall`.
    pub fn with_stall_timeout(mut url: Url, stall: Duration) -> Self {
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        let authorization = Arc::<OnceLock<HeaderValue>>::default();
        let (shown, api) = (authorization.clone(), format!("{}api/", url.path()));
        // Only the API gets it: a static host may refuse a token that is not its own. ureq drops it on a redirect.
        let authorize = move |mut request: Request<SendBody>, next: MiddlewareNext| {
            if let Some(value) = shown.get().filter(|_| request.uri().path().starts_with(&api)) {
                request.headers_mut().insert(header::AUTHORIZATION, value.clone());
            }
            next.handle(request)
        };
        let config = agent_config(&url, stall)
            .middleware(authorize)
            .redirect_auth_headers(ureq::config::RedirectAuthHeaders::Never);
        Self {
            url,
            agent: config.build().new_agent(),
            is_static: Arc::default(),
            authorization,
            withholds_token: false,
        }
    }

    #[must_use]
    pub fn with_token(self, token: Option<Token>) -> Self {
        if let Some(mut value) =
            token.and_then(|token| HeaderValue::try_from(format!("Bearer {}", token.expose())).ok())
        {
            value.set_sensitive(true);
            self.authorization.get_or_init(|| value);
        }
        self
    }

    /// For a server to which a token would travel [in the clear](is_in_the_clear). A refusal then says so.
    #[must_use]
    pub fn withholding_token(self) -> Self {
        Self { withholds_token: true, ..self }
    }

    fn shown(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    fn url_of(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    /// A redirect would turn the call into a `GET` and lose its body, so none is followed.
    fn post(&self, path: &str) -> RequestBuilder<WithBody> {
        self.agent.post(self.url_of(path)).config().max_redirects(0).build()
    }

    fn post_frames(&self, path: &str) -> RequestBuilder<WithBody> {
        self.post(path).content_type(wire::MEDIA_TYPE)
    }

    /// Reads the outcome of a `POST` to `path`.
    fn answer(&self, path: &str, outcome: Result<Response<Body>, ureq::Error>) -> Result<Answer, Failure> {
        let failure = match outcome {
            Ok(response) => return self.classify(response),
            Err(fault) => Failure::from(fault),
        };
        // A static server may hang up on a long body before its refusal can be read. It does answer an empty one.
        if matches!(failure, Failure::Cut(_))
            && let Ok(response) = self.post_frames(path).send(&[][..])
            && let Ok(answer @ (Answer::Unknown | Answer::Moved(_))) = self.classify(response)
        {
            return Ok(answer);
        }
        Err(failure)
    }

    fn classify(&self, response: Response<Body>) -> Result<Answer, Failure> {
        let status = response.status();
        if status.is_success() {
            return Ok(Answer::Served(response.into_body()));
        }
        if status.is_redirection() {
            let target = response.headers().get(header::LOCATION).and_then(|value| value.to_str().ok());
            return Ok(Answer::Moved(target.unwrap_or_default().to_owned()));
        }
        match Failure::from_response(response) {
            Failure::Status { error: None, .. } if matches!(status.as_u16(), 403 | 404 | 405 | 501) => {
                Ok(Answer::Unknown)
            }
            failure => Err(failure),
        }
    }

    /// False if the server has no batch call. What `progress` counts as delivered is not asked for again.
    fn fetch_batch(&self, progress: &mut Progress<'_>, receiver: &mut dyn Receiver) -> Result<bool, Failure> {
        let packages: Vec<_> = progress.order.iter().filter(|&it| progress.missing.contains(it)).copied().collect();
        let request = wire::encode_query(progress.query.unwrap_or(&LogQuery::default()), &packages)?;
        let Answer::Served(body) =
            self.answer(wire::FETCH_PATH, self.post_frames(wire::FETCH_PATH).send(&request[..]))?
        else {
            return Ok(false);
        };
        if body.mime_type() != Some(wire::MEDIA_TYPE) {
            return Ok(false);
        }
        let mut reply = Decoder::new(BufReader::with_capacity(READ_BUFFER_BYTES, body.into_reader()))?;
        let update = reply.logs()?;
        if let Some(query) = progress.query.take() {
            receiver.logs(update)?;
            if !query.to_install.is_empty() && packages.is_empty() {
                receiver.foreseen(Foreseen(reply));
                return Ok(true);
            }
        }
        while let Some((digest, size)) = reply.package()? {
            if !progress.missing.contains(&digest) {
                return Err(error!(Untrusted, "the registry sent the tarball `{digest}`, unasked or twice").into());
            }
            let (_, mut body) = spool(&mut reply)?;
            progress.missing.remove(&digest);
            receiver.package(digest, size, &mut body)?;
        }
        Ok(true)
    }

    fn no_registry(&self) -> Error {
        error!(NotFound, "there is no registry at `{}`: it serves no `registry.log`", self.shown())
            .hint("check the URL: it must be that of a `skillpkg-server`, or of a checkout of a registry")
    }
}

/// Whether others on a network can read what is sent to `url`.
pub fn is_in_the_clear(url: &Url) -> bool {
    url.scheme() == "http" && !url.host_str().is_some_and(skillpkg_http::is_loopback)
}

/// How every connection is made, here to `url`.
pub(crate) fn agent_config(url: &Url, stall: Duration) -> ConfigBuilder<AgentScope> {
    skillpkg_http::config(url.as_str())
        .https_only(url.scheme() == "https")
        .http_status_as_error(false)
        .max_idle_connections_per_host(files::CONNECTIONS)
        .input_buffer_size(READ_BUFFER_BYTES)
        .output_buffer_size(WRITE_BUFFER_BYTES)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_per_read(Some(stall))
        .timeout_per_write(Some(stall))
}

/// What a fetch still owes its receiver.
struct Progress<'a> {
    query: Option<&'a LogQuery>,
    order: &'a [Digest],
    missing: BTreeSet<Digest>,
}

fn spool(mut body: impl Read) -> io::Result<(u64, SpooledTempFile)> {
    let mut file = SpooledTempFile::new(SPOOL_BYTES);
    let size = io::copy(&mut body, &mut file)?;
    file.rewind()?;
    Ok((size, file))
}

impl Remote for HttpRemote {
    fn fetch(&self, query: &LogQuery, packages: &[Digest], receiver: &mut dyn Receiver) -> Result<()> {
        let mut progress =
            Progress { query: Some(query), order: packages, missing: packages.iter().copied().collect() };
        if !self.is_static.load(Ordering::Relaxed) && self.retrying(|| self.fetch_batch(&mut progress, receiver))? {
            return Ok(());
        }
        if let Some(query) = progress.query {
            let update = self.get_logs(query)?;
            self.is_static.store(true, Ordering::Relaxed);
            receiver.logs(update)?;
        }
        self.get_packages(&progress.missing.into_iter().collect::<Vec<_>>(), receiver)
    }

    fn names(&self) -> Result<Option<Vec<Name>>> {
        if self.is_static.load(Ordering::Relaxed) {
            return Ok(None);
        }
        match self.get_json::<wire::Names>(wire::NAMES_PATH)? {
            Some(listed) => Ok(Some(listed.names)),
            None => self.get_logs(&LogQuery::default()).map(|_| None),
        }
    }

    fn as_server(&self) -> Option<&HttpRemote> {
        Some(self)
    }

    fn finder(&self, _: &Path) -> Box<dyn Finder> {
        Box::new(self.clone())
    }

    fn submit(&self, submission: &Submission) -> Result<()> {
        // Sending it again is safe: a submission that has landed is a success.
        let answer = self.retrying(|| {
            let (length, mut stream) = wire::encode_submission(submission)?;
            let request = self.post_frames(wire::SUBMIT_PATH).header(header::CONTENT_LENGTH, length);
            let request = request.config().timeout_per_read(Some(VERDICT_TIMEOUT)).build();
            match request.send(SendBody::from_reader(&mut stream)) {
                Ok(response) if response.status() == StatusCode::NO_CONTENT => Ok(None),
                outcome => self.answer(wire::SUBMIT_PATH, outcome).map(Some),
            }
        })?;
        match answer {
            None => Ok(()),
            Some(Answer::Moved(target)) => {
                let target = target.trim_end_matches(wire::SUBMIT_PATH);
                Err(error!(Invalid, "`{}` redirects to `{target}`, and a write follows no redirect", self.shown())
                    .hint("if you trust that URL, give it as the registry"))
            }
            // A site that answers 200 to everything has stored nothing.
            Some(answer @ (Answer::Unknown | Answer::Served(_))) => {
                // This frees its connection, and a small server may take only one.
                drop(answer);
                self.get_logs(&LogQuery::default())?;
                Err(error!(Denied, "the registry at `{}` is read-only: it is served as plain files", self.shown())
                    .hint("publish to the git repository that it is a checkout of, or to a `skillpkg-server`"))
            }
        }
    }
}
