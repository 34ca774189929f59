//! Real nginx, tinyproxy, OpenSSH and OpenSSL, set up in a scratch folder.

use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::{Outcome, Server, World, free_port, installed, read, repository, write};

/// A program that listens on a port of its settings, killed when dropped.
pub struct Daemon {
    pub port: u16,
    process: Child,
}

impl Daemon {
    fn start(command: &mut Command, port: u16, log: PathBuf) -> Self {
        let file = fs_err::OpenOptions::new().create(true).append(true).open(&log).unwrap().into_file();
        let process = command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        let (mut daemon, deadline) = (Self { port, process }, Instant::now() + Duration::from_secs(30));
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(daemon.process.try_wait().unwrap().is_none() && Instant::now() < deadline, "{}", read(&log));
            std::thread::sleep(Duration::from_millis(10));
        }
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn run(world: &World, command: &mut Command) {
    Outcome::new(command.current_dir(world.path("")).stdin(Stdio::null()).output().unwrap(), &world.path("")).ok();
}

/// A certificate authority, `authority.pem`, and the certificate that it has signed for this machine, `host.pem`.
pub struct Authority(World);

impl Authority {
    pub fn new(world: &World) -> Option<Self> {
        let openssl = installed("openssl")?;
        let make = |name: &str, more: &[&str]| {
            let request = "req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1";
            let files = format!("-subj /CN={name} -keyout {name}.key -out {name}.pem");
            run(world, world.command(&openssl).args(request.split(' ').chain(files.split(' '))).args(more));
        };
        make("authority", &[]);
        let (names, leaf) = ("subjectAltName=IP:127.0.0.1,IP:0.0.0.0", "basicConstraints=CA:FALSE");
        make("host", &["-CA", "authority.pem", "-CAkey", "authority.key", "-addext", names, "-addext", leaf]);
        Some(Self(world.clone()))
    }

    pub fn trusted_by(&self, user: &World) -> World {
        user.variable("SSL_CERT_FILE", self.0.path("authority.pem").to_str().unwrap())
    }

    /// TLS before whatever listens on `port`.
    pub fn wrap(&self, port: u16) -> Server {
        let mut python = self.0.command("python3");
        python.current_dir(self.0.path("")).arg(repository().join("tests/e2e/network/tls.py")).arg(port.to_string());
        Server::spawn(&mut python)
    }
}

/// nginx with TLS, and the settings that the manual gives.
pub struct TlsFront {
    pub url: String,
    port: u16,
    nginx: PathBuf,
    world: World,
}

impl TlsFront {
    pub fn new(authority: &Authority) -> Option<Self> {
        let (nginx, port) = (installed("nginx")?, free_port());
        Some(Self { url: format!("https://127.0.0.1:{port}"), port, nginx, world: authority.0.clone() })
    }

    /// Passes what is under `path` on to `backend`.
    pub fn start(&self, path: &str, backend: &str) -> Daemon {
        let (Self { port, world, .. }, manual) = (self, read(&repository().join("docs/team.md")));
        let location = manual.split("```nginx").nth(1).unwrap().split("```").next().unwrap();
        let location =
            location.replace("location /", &format!("location {path}")).replace("http://127.0.0.1:7878", backend);
        let folders =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path nginx-{it};"));
        let settings = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                access_log off; {}
                server {{
                    listen 127.0.0.1:{port} ssl; ssl_certificate host.pem; ssl_certificate_key host.key;
                    # An object store checks the signature against the host that was asked for.
                    proxy_set_header Host $http_host;
                    {location}
                }}
            }}",
            folders.join(" ")
        );
        write(&world.path("nginx.conf"), settings);
        let mut nginx = world.command(&self.nginx);
        nginx.args(["-e", "stderr", "-p"]).arg(world.path("")).arg("-c").arg(world.path("nginx.conf"));
        Daemon::start(&mut nginx, *port, world.path("nginx.log"))
    }
}

/// A forward proxy that wants a password, and logs each request in `proxy.log`.
pub fn tinyproxy(world: &World, user: &str, password: &str) -> Option<Daemon> {
    let (mut command, port) = (world.command(installed("tinyproxy")?), free_port());
    let settings =
        format!("Port {port}\nListen 127.0.0.1\nTimeout 60\nLogLevel Connect\nBasicAuth {user} {password}\n");
    write(&world.path("proxy.conf"), settings);
    Some(Daemon::start(command.args(["-d", "-c"]).arg(world.path("proxy.conf")), port, world.path("proxy.log")))
}

/// An SSH server that lets one new key run git, and nothing else.
pub struct Sshd {
    port: u16,
    sshd: PathBuf,
    world: World,
}

impl Sshd {
    pub fn new(world: &World) -> Option<Self> {
        let (sshd, ssh, git, port) = (installed("sshd")?, installed("ssh")?, installed("git")?, free_port());
        for key in ["host-key", "user-key"] {
            run(world, world.command("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", key]));
        }
        let (scratch, git) = (world.path(""), git.display());
        let scratch = scratch.display();
        let settings = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {scratch}/host-key\nAuthorizedKeysFile {scratch}/user-key.pub\n\
             AuthenticationMethods publickey\nStrictModes no\nPidFile none\nDisableForwarding yes\nPermitUserRC no\n\
             ForceCommand {git} shell -c \"$SSH_ORIGINAL_COMMAND\"\n"
        );
        write(&world.path("sshd.conf"), settings);
        // ssh takes its folder from the user's account, whatever `HOME` says.
        let options = format!("-F none -i {scratch}/user-key -o UserKnownHostsFile={scratch}/known-hosts");
        write(&world.path("bin/ssh"), format!("#!/bin/sh\nexec {} {options} \"$@\"\n", ssh.display()));
        fs_err::set_permissions(world.path("bin/ssh"), PermissionsExt::from_mode(0o755)).unwrap();
        Some(Self { port, sshd, world: world.clone() })
    }

    pub fn start(&self) -> Daemon {
        let mut sshd = self.world.command(&self.sshd);
        Daemon::start(
            sshd.args(["-D", "-e", "-f"]).arg(self.world.path("sshd.conf")),
            self.port,
            self.world.path("sshd.log"),
        )
    }

    /// `user`, with the key that is let in.
    pub fn client(&self, user: &World) -> World {
        user.variable("PATH", &format!("{}:{}", self.world.path("bin").display(), std::env::var("PATH").unwrap()))
    }

    pub fn make_known(&self) {
        let key = read(&self.world.path("host-key.pub"));
        write(&self.world.path("known-hosts"), format!("[127.0.0.1]:{} {key}", self.port));
    }
}
