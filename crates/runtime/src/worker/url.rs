//! A URL entry: the arguments are posted as JSON, and the answer's body is the result.

use std::io::Read;
use std::sync::LazyLock;
use std::time::Duration;

use quick_cache::sync::Cache;
use serde_json::Value;
use skillpkg_format::Name;
use skillpkg_format::call::code;
use ureq::Agent;
use ureq::http::StatusCode;

use super::Success;
use super::reply::{self, LARGEST_RESULT, Stated};
use crate::Failure;

/// By URL, as that decides the proxy. Kept for their connections.
static AGENTS: LazyLock<Cache<String, Agent>> = LazyLock::new(|| Cache::new(256));

fn agent(url: &str) -> Agent {
    AGENTS.get(url).unwrap_or_else(|| {
        // A redirect would send the arguments to a host that the manifest does not name.
        let agent = skillpkg_http::config(url).http_status_as_error(false).max_redirects(0).build().new_agent();
        AGENTS.insert(url.to_owned(), agent.clone());
        agent
    })
}

pub(super) async fn post(name: &Name, url: String, arguments: &Value, timeout: Duration) -> Result<Success, Failure> {
    let request = arguments.to_string();
    let answer = tokio::task::spawn_blocking(move || exchange(&url, &request, timeout)).await;
    let (status, body) = answer.map_err(|fault| reply::cannot_start(name, fault))?.map_err(|fault| match fault {
        ureq::Error::Timeout(_) => reply::timed_out(name, timeout),
        // The URL is left out: it may hold a key.
        _ => Failure::new(code::INTERNAL, format!("the server of `{name}` did not answer: {fault}")),
    })?;
    let answered = format!("the server of `{name}` answered {status}");
    match status {
        StatusCode::TOO_MANY_REQUESTS => Err(Failure { raised: true, ..Failure::new(code::RATE_LIMITED, answered) }),
        StatusCode::NO_CONTENT => reply::success(Value::Null),
        _ if body.len() > LARGEST_RESULT => Err(reply::too_large()),
        _ if status.is_success() => reply::parse(&body),
        _ if status.is_redirection() => {
            Err(Failure::new(code::INTERNAL, answered + ", and redirects are not followed"))
        }
        _ => Err(Stated::within(&body).map_or(Failure::new(code::INTERNAL, answered), |it| it.into_failure(true))),
    }
}

fn exchange(url: &str, request: &str, timeout: Duration) -> Result<(StatusCode, Vec<u8>), ureq::Error> {
    let post = agent(url).post(url).content_type("application/json").header("accept", "application/json");
    let mut response = post.config().timeout_global(Some(timeout)).build().send(request)?;
    let mut body = Vec::new();
    response.body_mut().as_reader().take(LARGEST_RESULT as u64 + 1).read_to_end(&mut body)?;
    Ok((response.status(), body))
}
