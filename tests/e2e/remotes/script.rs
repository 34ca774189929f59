//! An HTTP server that answers by script.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::thread;

pub struct Request {
    /// Both are counted from 0.
    pub number: usize,
    pub connection: usize,
    pub body: Vec<u8>,
}

/// Serves one connection at a time. `answer` returns whether to keep the connection.
pub fn scripted(answer: impl Fn(&Request, &mut TcpStream) -> bool + Send + 'static) -> (String, Receiver<Request>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (record, requests) = mpsc::channel();
    thread::spawn(move || {
        let mut number = 0;
        for (connection, stream) in listener.incoming().enumerate() {
            let mut stream = BufReader::new(stream.unwrap());
            while let Some(body) = read_request(&mut stream) {
                let _ = record.send(Request { number, connection, body: body.clone() });
                let keep = answer(&Request { number, connection, body }, stream.get_mut());
                number += 1;
                if !keep {
                    break;
                }
            }
        }
    });
    (url, requests)
}

fn read_request(stream: &mut BufReader<TcpStream>) -> Option<Vec<u8>> {
    let head: Vec<_> = stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    head.first()?;
    let length = head.iter().find_map(|line| line.to_ascii_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body).ok().map(|()| body)
}

pub fn response(status_and_headers: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status_and_headers}\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

pub fn always(response: Vec<u8>) -> (String, Receiver<Request>) {
    scripted(move |_, stream| stream.write_all(&response).is_ok())
}
