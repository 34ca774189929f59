//! What every HTTP request of skillpkg has in common: whom it trusts, which proxy it takes and how it names itself.
//! With the feature `listen`, also how its servers take connections.
//!
//! This is the one library that reads variables: those of proxies and certificates, which belong to the network.

mod dates;
mod hosts;
#[cfg(feature = "listen")]
pub mod listen;
mod proxy;

use std::io;
use std::sync::Arc;

use ureq::config::ConfigBuilder;
use ureq::http::Request;
use ureq::middleware::MiddlewareNext;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, SendBody};

pub use self::dates::{asked_pause, time_until};
pub use self::hosts::{Hosts, is_loopback};

pub const AUTHORITY_HINT: &str = match cfg!(target_os = "macos") {
    true => "if your company has its own certificate authority, add it to the keychain",
    false => "if your company has its own certificate authority, name its PEM file in `SSL_CERT_FILE`",
};

/// The settings of an agent for `url`. Timeouts and redirects are the caller's to choose.
pub fn config(url: &str) -> ConfigBuilder<AgentScope> {
    // This only names the provider and the roots. ureq loads them for the first `https` connection, if any.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is small and quick to build")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config =
        Agent::config_builder().tls_config(tls.build()).user_agent(concat!("skillpkg/", env!("CARGO_PKG_VERSION")));
    match proxy::choose(url, variable).map(|choice| choice.proxy()).transpose() {
        Ok(proxy) => config.proxy(proxy),
        // Going round a proxy that the user asked for would be worse than failing.
        Err(fault) => config
            .middleware(move |_: Request<SendBody>, _: MiddlewareNext| Err(io::Error::other(fault.clone()).into())),
    }
}

/// What to do about `cause`, the reason why `url` was not reached, if a certificate or a proxy is behind it.
pub fn advice(url: &str, cause: &str) -> Option<String> {
    if cause.contains("UnknownIssuer") || cause.contains("No CA certificates") {
        return Some(AUTHORITY_HINT.into());
    }
    let variable = proxy::choose(url, variable)?.variable;
    Some(match cause.contains("407") {
        true => format!("the proxy wants a password: set `{variable}` to `http://USER:PASSWORD@HOST:PORT`"),
        false => format!("this goes through the proxy in `{variable}`: check that, or add the host to `NO_PROXY`"),
    })
}

/// The file of certificate authorities that the user trusts in place of the system's.
pub fn authorities() -> Option<String> {
    variable("SSL_CERT_FILE")
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
