//! Skills and their packages behind a proxy, with a certificate authority that the system does not know.

use serde_json::json;

use crate::support::{Server, Skill, World, repository, write};
use crate::workers::{expect, gist, node_probe, python_probe};

/// Only the proxy knows this name.
pub const INSIDE: &str = "https://inside.test";

/// A proxy that serves the world's folder `index` at [`INSIDE`].
pub struct Company(Server);

impl Company {
    pub fn start(world: &World) -> Self {
        write(&world.path("index/hello"), "hello");
        fs_err::create_dir(world.path("keys")).unwrap();
        let mut python = world.command("python3");
        python.arg(repository().join("tests/e2e/support/company.py")).arg(world.path("index")).arg(world.path("keys"));
        Self(Server::spawn(&mut python))
    }

    pub fn proxied(&self, world: &World) -> World {
        world.variable("HTTPS_PROXY", &self.0.url)
    }

    /// The path is relative to the project, and the programs that need it run elsewhere.
    pub fn trusted(&self, world: &World) -> World {
        self.proxied(world).variable("SSL_CERT_FILE", "../keys/authority.pem")
    }
}

#[test]
fn a_skill_with_the_network_gets_the_proxy_and_the_authority_and_no_key() {
    let world = World::new();
    let company = Company::start(&world);
    let trusted = company.trusted(&world);
    world.install([python_probe()]);
    expect(&trusted, "result = [os.environ.get(it) for it in ('HTTPS_PROXY', 'SSL_CERT_FILE')]", json!([null, null]));

    world.run(["grant", "probe", "--network"]).ok();
    let both_cases = trusted.variable("https_proxy", &company.0.url).variable("ALL_PROXY", "me:p@ss@proxy.test:1");
    let proxies = "result = [os.environ[it] for it in ('HTTPS_PROXY', 'https_proxy', 'ALL_PROXY')]";
    let nameless = company.0.url.replace("staff:proxy-password@", "");
    expect(&both_cases, proxies, json!([nameless, nameless, "proxy.test:1"]));

    world.run(["grant", "probe", "--secret", "HTTPS_PROXY"]).ok();
    expect(&both_cases, proxies, json!([company.0.url, company.0.url, "proxy.test:1"]));
    let fetch = format!("import urllib.request\nresult = urllib.request.urlopen('{INSIDE}/hello').read().decode()");
    expect(&trusted, &fetch, "hello");
    let untrusted = company.proxied(&world).call("probe", json!({ "code": fetch }), &[]);
    assert!(untrusted["error"]["message"].as_str().unwrap().contains("CERTIFICATE_VERIFY_FAILED"), "{untrusted}");

    let raised = trusted.call("probe", json!({ "code": "raise ValueError(os.environ['HTTPS_PROXY'][7:])" }), &[]);
    assert!(raised["error"]["message"].as_str().unwrap().contains("staff:***@"), "{raised}");

    let hash = world.command("openssl").args(["x509", "-noout", "-hash", "-in", "../keys/authority.pem"]).output();
    let link = format!("keys/{}.0", String::from_utf8(hash.unwrap().stdout).unwrap().trim());
    fs_err::os::unix::fs::symlink("authority.pem", world.path(&link)).unwrap();
    let by_folder = company.proxied(&world).variable("SSL_CERT_DIR", "../keys");
    expect(&by_folder, &fetch, "hello");
    if cfg!(target_os = "linux") {
        expect(&by_folder, "open('../keys/authority.key')", "PERMISSION_DENIED");
    }
}

#[test]
fn node_trusts_the_authority_too() {
    let world = World::new();
    let Some(probe) = node_probe() else { return };
    let company = Company::start(&world);
    world.install([probe]);
    world.run(["grant", "probe", "--network", "--secret", "HTTPS_PROXY"]).ok();
    // `fetch` takes a proxy only in newer versions of Node, so this digs its own tunnel.
    let code = "const [http, tls, { once }] = await Promise.all(['http', 'tls', 'events'].map((it) => import(it)));
        const { port, username, password } = new URL(process.env.HTTPS_PROXY);
        const headers = { 'proxy-authorization': 'Basic ' + btoa(`${username}:${password}`) };
        const request = http.request({ host: '127.0.0.1', port, method: 'CONNECT', path: 'inside.test:443', headers, agent: new http.Agent() });
        const [, socket] = await once(request.end(), 'connect');
        await once(tls.connect({ socket, servername: 'inside.test' }), 'secureConnect');
        return process.env.NODE_USE_ENV_PROXY";
    expect(&company.trusted(&world), code, "1");
    expect(&company.proxied(&world), code, "UNABLE_TO_VERIFY_LEAF_SIGNATURE");
}

#[test]
fn a_url_entry_goes_through_the_proxy_and_says_what_it_lacks() {
    let world = World::new();
    let company = Company::start(&world);
    world.install([Skill::function("remote@1.0.0", "").key("entry", json!({ "url": INSIDE }))]);
    world.run(["grant", "remote"]).ok();
    assert_eq!(gist(&company.trusted(&world).call("remote", json!({ "a": 1 }), &[])), json!({ "a": 1 }));
    company.proxied(&world).run(["call", "remote"]).failed().says("SSL_CERT_FILE");
    let nameless = world.variable("HTTPS_PROXY", &company.0.url.replace("staff:proxy-password@", ""));
    nameless.run(["call", "remote"]).failed().says("the proxy wants a password");
}
