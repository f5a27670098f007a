//! The live view's server. It listens on loopback, answers GET and HEAD, and opens the run for reading only.
//!
//! A run holds secrets, and two kinds of stranger can reach loopback: a web page whose name is made to resolve to it,
//! which the Host header shows up, and another user of this machine, whom the socket's owner does.

mod owner;
mod pages;

use crate::failure::Failure;
use pages::{Page, Site};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

const MOST_CONNECTIONS: usize = 32;
const LONGEST_HEAD: usize = 32 << 10;
const PATIENCE: Duration = Duration::from_secs(10);
const HEADERS: &str = "\
    Content-Security-Policy: default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; \
    base-uri 'none'; form-action 'self'; frame-ancestors 'none'\r\n\
    X-Content-Type-Options: nosniff\r\nCross-Origin-Resource-Policy: same-origin\r\nReferrer-Policy: no-referrer\r\n\
    Cache-Control: no-store\r\nAllow: GET, HEAD\r\nConnection: close\r\n";

pub(crate) struct View {
    listener: TcpListener,
    address: SocketAddr,
    site: Arc<Site>,
}

impl View {
    /// The folder need not hold a run yet.
    pub(crate) fn open(dir: PathBuf, port: u16) -> Result<View, Failure> {
        let refused = |error| Failure::Start(format!("the view cannot listen at 127.0.0.1:{port}: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(refused)?;
        Ok(View { address: listener.local_addr().map_err(refused)?, listener, site: Arc::new(Site::new(dir)) })
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}/", self.address)
    }

    /// Until the process ends. A browser opens connections that it may never use, so each gets a thread.
    pub(crate) fn serve(self) {
        for stream in self.listener.incoming() {
            let Ok(stream) = stream else {
                std::thread::sleep(Duration::from_millis(100));
                continue;
            };
            if Arc::strong_count(&self.site) <= MOST_CONNECTIONS {
                let site = self.site.clone();
                _ = std::thread::Builder::new().spawn(move || answer(stream, &site));
            }
        }
    }
}

fn answer(mut stream: TcpStream, site: &Site) -> io::Result<()> {
    let (start, mut head) = (Instant::now(), Vec::new());
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.set_write_timeout(Some(PATIENCE))?;
    let (page, has_body) = loop {
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&head) {
            Ok(httparse::Status::Complete(_)) => {
                break (admit(&request, &stream, site), request.method != Some("HEAD"));
            }
            Ok(httparse::Status::Partial) if head.len() < LONGEST_HEAD && start.elapsed() < PATIENCE => {}
            _ => break (Page::refusal("400 Bad Request", "This is no HTTP request, or too long a one."), true),
        }
        let mut more = [0; 4096];
        match stream.read(&mut more)? {
            0 => return Ok(()),
            size => head.extend_from_slice(&more[..size]),
        }
    };
    let Page { status, media, body } = page;
    let size = body.len();
    let head =
        format!("HTTP/1.1 {status}\r\nContent-Type: {media}; charset=utf-8\r\nContent-Length: {size}\r\n{HEADERS}\r\n");
    stream.write_all((head + if has_body { &body } else { "" }).as_bytes())?;
    // To close with a body unread would reset the connection, and lose the answer.
    stream.shutdown(Shutdown::Write)?;
    io::copy(&mut stream.take(LONGEST_HEAD as u64), &mut io::sink()).map(drop)
}

fn admit(request: &httparse::Request, stream: &TcpStream, site: &Site) -> Page {
    let mut hosts = request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case("host"));
    if !hosts.next().is_some_and(|host| names_loopback(host.value)) || hosts.next().is_some() {
        Page::refusal("403 Forbidden", "The view answers only to the names 127.0.0.1, localhost and [::1].")
    } else if !owner::is_ours(stream) {
        Page::refusal("403 Forbidden", "The view answers only to the user who started it.")
    } else if !matches!(request.method, Some("GET" | "HEAD")) {
        Page::refusal("405 Method Not Allowed", "The view is read-only.")
    } else {
        site.page(request.path.unwrap_or("/"))
    }
}

/// With any port, since a tunnel may have another.
fn names_loopback(host: &[u8]) -> bool {
    let host = String::from_utf8_lossy(host).to_ascii_lowercase();
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(&*host, |(name, _)| name);
    ["127.0.0.1", "localhost", "[::1]"].contains(&name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_of_loopback_pass_as_a_host() {
        for host in ["127.0.0.1:8000", "LocalHost:1", "localhost", "[::1]:80", "[::1]"] {
            assert!(names_loopback(host.as_bytes()), "{host}");
        }
        for host in ["", "a.test", "localhost.a.test:80", "127.0.0.1.a.test", "a.test:80@localhost", "localhost:80:80"]
        {
            assert!(!names_loopback(host.as_bytes()), "{host}");
        }
    }
}
