//! Locker's client: logs in, and makes one valid request of each kind.

use super::session::{PASSWORD, USER};
use super::wire::{ERROR, Frame, GROUP, LABEL, LIST, LOGIN, READ, RESERVE, SEARCH, SET, counted};
use crate::failure::Failure;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::process::ExitCode;
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn client(port: u16) -> Result<ExitCode, Failure> {
    converse(port).map_err(|error| Failure::Start(format!("the demo's client, on port {port}: {error}")))?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn log_in(user: &[u8]) -> Frame {
    Frame::new(LOGIN, &[&counted(user), &counted(PASSWORD)])
}

pub(super) fn requests(token: &[u8]) -> [Frame; 5] {
    [
        Frame::new(LIST, &[token, &20u16.to_be_bytes()]),
        Frame::new(READ, &[token, &counted(b"notes.txt")]),
        Frame::new(SEARCH, &[token, &counted(b"the")]),
        Frame::new(SET, &[token, &[GROUP, 2, LABEL], &counted(b"home"), &[GROUP, 1, LABEL], &counted(b"garden")]),
        Frame::new(RESERVE, &[token, &4096u32.to_be_bytes()]),
    ]
}

fn converse(port: u16) -> io::Result<()> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let token = ask(&mut stream, &log_in(USER))?.body;
    requests(&token).iter().try_for_each(|request| ask(&mut stream, request).map(drop))
}

fn ask(stream: &mut TcpStream, request: &Frame) -> io::Result<Frame> {
    stream.write_all(&request.encode())?;
    let (mut input, mut chunk) = (Vec::new(), [0; 1024]);
    loop {
        match Frame::take(&mut input).map_err(|_| io::Error::other("the reply is not a frame"))? {
            Some(Frame { kind: ERROR, body }) => return Err(io::Error::other(format!("refused with code {body:?}"))),
            Some(reply) => return Ok(reply),
            None => match stream.read(&mut chunk)? {
                0 => return Err(io::Error::other("the daemon closed the connection")),
                size => input.extend(&chunk[..size]),
            },
        }
    }
}
