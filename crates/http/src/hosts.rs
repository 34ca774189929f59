//! Lists of hosts, as `NO_PROXY` spells them.
//!
//! - Commas or spaces part the entries. Letter case and a port are ignored.
//! - A name stands for itself and every name under it, with or without `.` or `*.` before it. `*` is every host.
//! - An address or a range, such as `10.0.0.0/8`, matches a host that is written as an address. No name is resolved.

use std::net::IpAddr;

use ipnet::IpNet;

#[derive(Clone, Debug, Default)]
pub struct Hosts(String);

impl Hosts {
    pub fn new(list: &str) -> Self {
        Self(list.to_ascii_lowercase())
    }

    /// `host` is as in a URL.
    pub fn contains(&self, host: &str) -> bool {
        let name = host.trim_end_matches('.').to_ascii_lowercase();
        let matches = |entry: &str| match address(host) {
            Some(host) => {
                entry.parse::<IpNet>().is_ok_and(|range| range.contains(&host))
                    || address(entry).or_else(|| address(without_port(entry))) == Some(host)
            }
            None => {
                let domain = without_port(entry).trim_start_matches('*').trim_matches('.');
                name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            }
        };
        self.0.split([',', ' ']).any(|entry| entry == "*" || matches(entry))
    }
}

/// Whether `host`, as in a URL, is this machine, so that nothing sent to it crosses a network.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || address(host).is_some_and(|it| it.to_canonical().is_loopback())
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

fn without_port(entry: &str) -> &str {
    entry.rsplit_once(':').map_or(entry, |(host, _)| host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_covers_what_is_under_it_and_a_range_its_addresses() {
        let hosts = Hosts::new("Example.com, .corp.test *.lab.test:8443,,10.0.0.0/8,192.0.2.7:80,fd00::1");
        for host in ["example.com", "a.EXAMPLE.com.", "corp.test", "a.b.lab.test", "10.1.2.3", "192.0.2.7", "[fd00::1]"]
        {
            assert!(hosts.contains(host), "{host}");
        }
        for host in ["badexample.com", "example.com.other.test", "test", "11.0.0.1", "192.0.2.70", "[fd00::2]"] {
            assert!(
                !hosts.contains(host) && Hosts::new("*").contains(host) && !Hosts::default().contains(host),
                "{host}"
            );
        }
    }
}
