use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Passes connections on to a server, and counts the HTTP requests in them.
pub struct CountingProxy {
    pub url: String,
    requests: Arc<AtomicUsize>,
}

impl CountingProxy {
    pub fn start(server_url: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (address, requests) = (server_url.trim_start_matches("http://").to_owned(), proxy.requests.clone());
        std::thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let mut server = TcpStream::connect(&address).unwrap();
                let (mut replies, mut back) = (server.try_clone().unwrap(), client.try_clone().unwrap());
                std::thread::spawn(move || std::io::copy(&mut replies, &mut back));
                let requests = requests.clone();
                std::thread::spawn(move || {
                    let mut buffer = vec![0; 1 << 16];
                    while let Ok(size @ 1..) = client.read(&mut buffer) {
                        let count = String::from_utf8_lossy(&buffer[..size]).matches(" HTTP/1.1\r\n").count();
                        requests.fetch_add(count, Ordering::SeqCst);
                        server.write_all(&buffer[..size]).unwrap();
                    }
                    let _ = server.shutdown(Shutdown::Both);
                });
            }
        });
        proxy
    }

    /// The requests since the last call.
    pub fn take_count(&self) -> usize {
        self.requests.swap(0, Ordering::SeqCst)
    }
}
