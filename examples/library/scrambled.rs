//! A capturer over another transport, `scrambled+tcp://`, which XORs each byte with a constant.

use midfuzz::{Endpoint, Framing, Link, Listener, Transport};
use std::io;
use std::os::fd::BorrowedFd;

const MASK: u8 = 0x5a;

struct Scrambled<T>(T);

pub(crate) fn open(endpoint: Endpoint) -> io::Result<Box<dyn Transport>> {
    match endpoint {
        Endpoint::Over(carrier) => Ok(Box::new(Scrambled(carrier))),
        _ => Err(io::Error::other("it needs a carrier, as in scrambled+tcp://")),
    }
}

impl Transport for Scrambled<Box<dyn Transport>> {
    fn framing(&self) -> Framing {
        self.0.framing()
    }

    fn connect(&self) -> io::Result<Box<dyn Link>> {
        Ok(Box::new(Scrambled(self.0.connect()?)))
    }

    fn listen(&self) -> io::Result<Box<dyn Listener>> {
        Ok(Box::new(Scrambled(self.0.listen()?)))
    }
}

impl Listener for Scrambled<Box<dyn Listener>> {
    fn fd(&self) -> BorrowedFd<'_> {
        self.0.fd()
    }

    fn accept(&mut self) -> io::Result<Box<dyn Link>> {
        Ok(Box::new(Scrambled(self.0.accept()?)))
    }

    fn forget(&mut self) {
        self.0.forget();
    }
}

impl Link for Scrambled<Box<dyn Link>> {
    fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.0.fd()
    }

    fn has_buffered(&self) -> bool {
        self.0.has_buffered()
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        let size = self.0.read(buffer)?;
        buffer[..size.unwrap_or(0)].iter_mut().for_each(|byte| *byte ^= MASK);
        Ok(size)
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(&bytes.iter().map(|byte| byte ^ MASK).collect::<Vec<_>>())
    }

    fn limit(&self) -> Option<usize> {
        self.0.limit()
    }

    fn shutdown(&mut self) -> io::Result<()> {
        self.0.shutdown()
    }

    fn before_waiting(&mut self) {
        self.0.before_waiting();
    }
}
