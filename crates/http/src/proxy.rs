//! Which proxy a URL takes. ureq's own choice ignores the URL's scheme, and most of what `NO_PROXY` can say.
//!
//! - `https_proxy` is for `https` URLs, `http_proxy` for `http` ones, and `all_proxy` for those that have none.
//! - Each name may be in upper case. Lower case wins, as it does for curl and so for git.
//! - Loopback, and the hosts in `no_proxy`, are reached directly.

use ureq::http::Uri;
use ureq::{Proxy, ProxyProtocol};

use crate::{Hosts, is_loopback};

pub(crate) struct Choice {
    pub variable: String,
    value: String,
}

pub(crate) fn choose(url: &str, variable: impl Fn(&str) -> Option<String>) -> Option<Choice> {
    let find = |kind: &str| {
        let name = format!("{kind}_proxy");
        [name.to_ascii_lowercase(), name.to_ascii_uppercase()]
            .into_iter()
            .find_map(|name| Some(Choice { value: variable(&name)?, variable: name }))
    };
    let url: Uri = url.parse().ok()?;
    let host = url.host().filter(|host| !is_loopback(host))?;
    if find("no").is_some_and(|list| Hosts::new(&list.value).contains(host)) {
        return None;
    }
    find(url.scheme_str()?).or_else(|| find("all"))
}

impl Choice {
    /// The error leaves out the value, which may hold a password.
    pub fn proxy(&self) -> Result<Proxy, String> {
        let is_http = |proxy: &Proxy| matches!(proxy.protocol(), ProxyProtocol::Http | ProxyProtocol::Https);
        let proxy = Proxy::new(self.value.trim()).ok().filter(is_http);
        proxy.ok_or_else(|| format!("`{}` is not the `http://` or `https://` URL of a proxy", self.variable))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_scheme_picks_the_variable() {
        let chosen = |url, set: &[&str]| {
            choose(url, |name| set.contains(&name).then(|| "direct.test".into())).map(|choice| choice.variable)
        };
        let all = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "https_proxy", "NO_PROXY"];
        assert_eq!(chosen("https://a.test", &all).unwrap(), "https_proxy");
        assert_eq!(chosen("http://a.test", &all).unwrap(), "HTTP_PROXY");
        assert_eq!(chosen("http://a.test", &["HTTPS_PROXY", "ALL_PROXY"]).unwrap(), "ALL_PROXY");
        assert_eq!(chosen("http://a.test", &["HTTPS_PROXY"]), None);
        for url in ["https://a.direct.test", "http://localhost:7878", "http://127.0.0.1", "http://[::1]:80"] {
            assert_eq!(chosen(url, &all), None, "{url}");
        }
    }
}
