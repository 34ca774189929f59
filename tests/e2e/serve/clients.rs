//! Plain clients of `skillpkg serve`, so that these tests need no MCP library.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Once;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{Server, World};

pub const OLD: &str = "2025-11-25";
pub const NEW: &str = "2026-07-28";

/// An MCP client on standard streams.
pub struct Mcp {
    pub process: Child,
    output: BufReader<ChildStdout>,
    revision: &'static str,
    last_id: u64,
}

impl Mcp {
    pub fn start(world: &World, revision: &'static str, options: &[&str]) -> Self {
        Self::spawn(world.skillpkg(["serve"]).args(options), revision)
    }

    pub fn spawn(command: &mut Command, revision: &'static str) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut client = Self { output: BufReader::new(process.stdout.take().unwrap()), process, revision, last_id: 0 };
        if revision == OLD {
            let info = json!({ "name": "test", "version": "1" });
            let hello = json!({ "protocolVersion": OLD, "capabilities": {}, "clientInfo": info });
            assert_eq!(client.ask("initialize", hello)["result"]["protocolVersion"], OLD);
            client.write(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        }
        client
    }

    pub fn write(&mut self, line: impl ToString) {
        self.process.stdin.as_mut().unwrap().write_all((line.to_string() + "\n").as_bytes()).unwrap();
    }

    /// Returns the request's id.
    pub fn send(&mut self, method: &str, mut params: Value) -> u64 {
        if self.revision == NEW {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = NEW.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({});
        }
        self.last_id += 1;
        self.write(json!({ "jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    /// `None` at the end of the output, all of which must be JSON.
    pub fn receive(&mut self) -> Option<Value> {
        let mut line = String::new();
        (self.output.read_line(&mut line).unwrap() > 0).then(|| serde_json::from_str(&line).unwrap())
    }

    pub fn wait_for(&mut self, key: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        std::iter::from_fn(|| self.receive()).find(|message| message[key] == value).expect("the server ended")
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.wait_for("id", id)
    }

    /// The envelope, which the result must hold twice and agree with.
    pub fn call(&mut self, name: &str, arguments: Value) -> Value {
        let answer = self.ask("tools/call", json!({ "name": name, "arguments": arguments }));
        let (result, envelope) = (&answer["result"], &answer["result"]["structuredContent"]);
        assert_eq!(result["isError"], envelope["status"] == "error", "{answer}");
        assert_eq!(result["content"][0]["text"], envelope.to_string());
        envelope.clone()
    }

    /// The names in `tools/list`, `prompts/list` or `resources/list`.
    pub fn names(&mut self, what: &str) -> Vec<Value> {
        let answer = self.ask(&format!("{what}/list"), json!({}));
        answer["result"][what].as_array().unwrap().iter().map(|it| it["name"].clone()).collect()
    }
}

impl Drop for Mcp {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.process.wait();
    }
}

/// A server that must end cleanly on a signal, which it is sent once.
pub struct Http(Server, Once);

pub struct Reply {
    pub status: u16,
    pub head: String,
    pub body: Value,
}

impl Http {
    pub fn start(world: &World, options: &[&str]) -> Self {
        Self(Server::spawn(world.skillpkg(["serve", "--http", "127.0.0.1:0"]).args(options)), Once::new())
    }

    pub fn address(&self) -> &str {
        self.0.url.trim_start_matches("http://")
    }

    /// `target` is a method and a path. `Host` and `Content-Length` are added unless `headers` has them.
    pub fn send(&self, target: &str, headers: &[&str], body: &str) -> Reply {
        let usual = [("Host", self.address().to_owned()), ("Content-Length", body.len().to_string())];
        let usual = usual.iter().filter(|(name, _)| !headers.iter().any(|it| it.starts_with(name)));
        let lines = usual.map(|(name, value)| format!("{name}: {value}\r\n"));
        let head: String = lines.chain(headers.iter().map(|it| format!("{it}\r\n"))).collect();
        let mut stream = TcpStream::connect(self.address()).unwrap();
        stream.write_all(format!("{target} HTTP/1.1\r\nConnection: close\r\n{head}\r\n{body}").as_bytes()).unwrap();
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        let body = serde_json::from_str(body).unwrap_or_else(|_| body.into());
        Reply { status: head[9..12].parse().unwrap(), head: head.into(), body }
    }

    pub fn call(&self, name: &str, arguments: Value) -> Reply {
        self.send(&format!("POST /call/{name}"), &[], &arguments.to_string())
    }

    pub fn terminate(&self) {
        self.1.call_once(|| terminate(&self.0.process));
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        self.terminate();
        let status = self.0.process.wait().unwrap();
        assert!(status.success() || std::thread::panicking(), "{status}");
    }
}

pub fn terminate(process: &Child) {
    assert!(Command::new("sh").args(["-c", &format!("kill {}", process.id())]).status().unwrap().success());
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    for _ in 0..12_000 {
        if holds() {
            return;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    panic!("it never came to hold");
}
