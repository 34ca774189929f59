//! Who may use the HTTP server.
//!
//! - `Host` is `localhost`, an IP address or an allowed name: a page cannot point any of these at this machine by DNS.
//! - `Origin`, which browsers add, is absent or the server itself.
//! - If there is a token, every request bears it. Off loopback there must be one.

use std::net::{IpAddr, SocketAddr};

use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri};
use skillpkg_format::{Digest, Result, bail, error};
use subtle::ConstantTimeEq;

pub const TOKEN_VARIABLE: &str = "SKILLPKG_SERVE_TOKEN";

pub struct Guard {
    /// Hashed, so that a comparison does not show the token's length either.
    token: Option<Digest>,
    hosts: Vec<Authority>,
}

impl Guard {
    /// For a server that will listen on `address`, and that clients may also know by the names `hosts`.
    pub fn new(address: SocketAddr, token: Option<&str>, hosts: &[String]) -> Result<Self> {
        if token.is_none() && !address.ip().to_canonical().is_loopback() {
            return Err(error!(Denied, "other machines can reach `{address}`, so serving there needs a token")
                .hint(format!("set `{TOKEN_VARIABLE}` to a long random text, or listen on `127.0.0.1`")));
        }
        let parse = |host: &String| {
            host.trim().parse().map_err(|_| {
                error!(Invalid, "`{host}` is not a host's name")
                    .hint("write it as in `--allow-host skills.example.com`")
            })
        };
        let hosts = hosts.iter().map(parse).collect::<Result<_>>()?;
        Ok(Self { token: token.map(|token| Digest::of(token.trim())), hosts })
    }

    pub(super) fn check_host_and_origin(&self, headers: &HeaderMap) -> Result<()> {
        let Some(host) = headers.get(HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok()) else {
            bail!(Denied, "the request has no valid `Host`");
        };
        let name = host.host();
        let is_known = name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || self.hosts.iter().any(|it| it.host().eq_ignore_ascii_case(name));
        if !is_known {
            return Err(error!(Denied, "this server does not go by the name `{name}`")
                .hint(format!("start it with `--allow-host {name}` if it should")));
        }
        let is_own = |origin: &[u8]| Uri::try_from(origin).is_ok_and(|it| it.authority() == Some(&host));
        if !headers.get_all(ORIGIN).iter().all(|origin| is_own(origin.as_bytes())) {
            bail!(Denied, "pages of other origins may not use this server");
        }
        Ok(())
    }

    pub(super) fn admits(&self, headers: &HeaderMap) -> bool {
        let Some(token) = &self.token else { return true };
        let given = headers.get(AUTHORIZATION).and_then(|it| str::from_utf8(it.as_bytes()).ok()?.split_once(' '));
        given.is_some_and(|(scheme, given)| {
            scheme.eq_ignore_ascii_case("bearer") && bool::from(Digest::of(given.trim()).0.ct_eq(&token.0))
        })
    }
}
