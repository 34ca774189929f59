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
use ureq::http::response::Parts;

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
    let (request, target) = (arguments.to_string(), url.clone());
    let answer = tokio::task::spawn_blocking(move || exchange(&target, &request, timeout)).await;
    let answer = answer.map_err(|fault| Failure::new(code::INTERNAL, fault.to_string()))?;
    let (head, body) = answer.map_err(|fault| match fault {
        ureq::Error::Timeout(_) => reply::timed_out(name, timeout),
        // The URL is left out: it may hold a key.
        _ => Failure {
            hint: skillpkg_http::advice(&url, &fault.to_string()).map(|advice| format!("tell the user: {advice}")),
            ..Failure::new(code::INTERNAL, format!("the server of `{name}` did not answer: {fault}"))
        },
    })?;
    let answered = format!("the server of `{name}` answered {}", head.status);
    let stated_or = |otherwise| Stated::within(&body).map_or(otherwise, |it| it.into_failure(true));
    let failure = match head.status {
        _ if body.len() > LARGEST_RESULT => reply::too_large(),
        status if status.is_success() && body.trim_ascii().is_empty() => return reply::parse(b"null"),
        status if status.is_success() => return reply::parse(&body),
        status if status.is_redirection() => {
            Failure::new(code::INTERNAL, answered + ", and redirects are not followed")
        }
        StatusCode::TOO_MANY_REQUESTS => {
            let Failure { message, hint, .. } = stated_or(Failure::new(code::RATE_LIMITED, answered));
            Failure { hint, raised: true, ..Failure::new(code::RATE_LIMITED, message) }
        }
        _ => stated_or(Failure::new(code::INTERNAL, answered)),
    };
    Err(Failure { retry_after: skillpkg_http::asked_pause(&head.headers).unwrap_or_default(), ..failure })
}

fn exchange(url: &str, request: &str, timeout: Duration) -> Result<(Parts, Vec<u8>), ureq::Error> {
    let post = agent(url).post(url).content_type("application/json").header("accept", "application/json");
    let (head, body) = post.config().timeout_global(Some(timeout)).build().send(request)?.into_parts();
    let mut bytes = Vec::new();
    body.into_reader().take(LARGEST_RESULT as u64 + 1).read_to_end(&mut bytes)?;
    Ok((head, bytes))
}
