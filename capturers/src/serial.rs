//! A serial line: a device, or a pseudo-terminal that midfuzz makes. It is raw, has no open or close of its own, and
//! outlives the channels that use it one after another.

use crate::{Link, Listener, Location, Transport};
use midfuzz_core::codec::Framing;
use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};
use nix::sys::stat::{fstat, major};
use nix::sys::termios::{self, BaudRate, ControlFlags, FlushArg, InputFlags, SetArg};
use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::rc::Rc;

const OPEN: OFlag = OFlag::O_RDWR.union(OFlag::O_NOCTTY).union(OFlag::O_NONBLOCK).union(OFlag::O_CLOEXEC);
/// The device numbers of pseudo-terminals.
const PTY_MAJORS: std::ops::RangeInclusive<u64> = 136..=143;
/// The most reads that one drain makes, so that a target which never stops cannot hold it.
const DRAIN_READS: usize = 64;

#[rustfmt::skip]
const RATES: [(u32, BaudRate); 24] = {
    use BaudRate::*;
    [
        (110, B110), (300, B300), (600, B600), (1200, B1200), (1800, B1800), (2400, B2400), (4800, B4800),
        (9600, B9600), (19200, B19200), (38400, B38400), (57600, B57600), (115200, B115200), (230400, B230400),
        (460800, B460800), (500000, B500000), (576000, B576000), (921600, B921600), (1000000, B1000000),
        (1152000, B1152000), (1500000, B1500000), (2000000, B2000000), (2500000, B2500000), (3000000, B3000000),
        (4000000, B4000000),
    ]
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LineSettings {
    /// One of [`LineSettings::rates`].
    pub baud: u32,
    /// From 5 to 8.
    pub bits: u8,
    /// `Some(true)` is odd, and `Some(false)` even.
    pub odd_parity: Option<bool>,
    pub two_stop_bits: bool,
}

/// Its clones are the same line.
#[derive(Clone)]
pub struct Line(Rc<Shared>);

struct Shared {
    /// `None` for a pseudo-terminal of midfuzz's own.
    device: Option<(Location, LineSettings)>,
    /// A device is opened when it is first used, and again after it has gone away.
    file: RefCell<Option<Rc<File>>>,
    far_path: PathBuf,
    /// A hold on the program's end of a pseudo-terminal, so that its own close does not hang the line up.
    far: RefCell<Option<OwnedFd>>,
    /// Counts the channels. Only the latest has the line.
    turn: Cell<u64>,
}

impl LineSettings {
    pub fn rates() -> impl Iterator<Item = u32> {
        RATES.iter().map(|(baud, _)| *baud)
    }

    fn apply(&self, line: &OwnedFd) -> nix::Result<()> {
        let mut modes = raw_modes(line)?;
        termios::cfsetspeed(&mut modes, RATES.iter().find(|(baud, _)| *baud == self.baud).ok_or(Errno::EINVAL)?.1)?;
        let sizes = [ControlFlags::CS5, ControlFlags::CS6, ControlFlags::CS7, ControlFlags::CS8];
        let control = &mut modes.control_flags;
        control.remove(ControlFlags::CSIZE);
        control.insert(*sizes.get(usize::from(self.bits).wrapping_sub(5)).ok_or(Errno::EINVAL)?);
        control.set(ControlFlags::PARENB, self.odd_parity.is_some());
        control.set(ControlFlags::PARODD, self.odd_parity == Some(true));
        control.set(ControlFlags::CSTOPB, self.two_stop_bits);
        match termios::tcsetattr(line, SetArg::TCSANOW, &modes) {
            // A pseudo-terminal takes all but the parity and the size, and some C libraries report that.
            Err(Errno::EINVAL) if PTY_MAJORS.contains(&major(fstat(line)?.st_rdev)) => Ok(()),
            set => set,
        }
    }
}

/// No echo, no translation and no flow control, so that every byte passes as it is.
fn raw_modes(line: impl AsFd) -> nix::Result<termios::Termios> {
    let mut modes = termios::tcgetattr(line)?;
    termios::cfmakeraw(&mut modes);
    modes.input_flags.remove(InputFlags::IXOFF | InputFlags::IXANY | InputFlags::INPCK);
    modes.control_flags.remove(ControlFlags::CRTSCTS);
    modes.control_flags.insert(ControlFlags::CLOCAL | ControlFlags::CREAD);
    Ok(modes)
}

fn flags_of(fd: BorrowedFd) -> PollFlags {
    let mut fds = [PollFd::new(fd, PollFlags::POLLIN)];
    _ = poll(&mut fds, PollTimeout::ZERO);
    fds[0].revents().unwrap_or(PollFlags::empty())
}

impl Line {
    pub fn device(at: Location, settings: LineSettings) -> Line {
        Line::of(Some((at, settings)), None, PathBuf::new())
    }

    /// A new pseudo-terminal. A program opens its other end at [`Line::far_end`].
    pub fn pty() -> io::Result<Line> {
        let near = posix_openpt(OPEN)?;
        grantpt(&near)?;
        unlockpt(&near)?;
        let far_path = PathBuf::from(ptsname_r(&near)?);
        // Once this is closed the line shows as hung up, until a program opens it.
        let far = Location::here(&far_path).open(OPEN)?;
        termios::tcsetattr(&far, SetArg::TCSANOW, &raw_modes(&far)?)?;
        Ok(Line::of(None, Some(Rc::new(OwnedFd::from(near).into())), far_path))
    }

    fn of(device: Option<(Location, LineSettings)>, file: Option<Rc<File>>, far_path: PathBuf) -> Line {
        Line(Rc::new(Shared { device, file: file.into(), far_path, far: None.into(), turn: 0.into() }))
    }

    pub fn far_end(&self) -> &Path {
        &self.0.far_path
    }

    /// Whether the device is there, or a program has opened the pseudo-terminal.
    pub fn is_up(&self) -> bool {
        self.file().is_ok_and(|file| !flags_of(file.as_fd()).contains(PollFlags::POLLHUP))
    }

    /// Drops what has come and what has yet to go out. True if anything had come.
    pub fn drain(&self) -> bool {
        let (Ok(file), mut buffer) = (self.file(), [0; 4096]) else { return false };
        if self.0.device.is_some() {
            _ = termios::tcflush(&*file, FlushArg::TCOFLUSH);
        }
        (0..DRAIN_READS).take_while(|_| (&*file).read(&mut buffer).is_ok_and(|size| size > 0)).count() > 0
    }

    fn file(&self) -> io::Result<Rc<File>> {
        let mut file = self.0.file.borrow_mut();
        if let Some((at, settings)) = &self.0.device
            && file.as_ref().is_none_or(|file| flags_of(file.as_fd()).contains(PollFlags::POLLHUP))
        {
            *file = None;
            *file = Some(Rc::new(open_device(at, settings)?.into()));
        }
        file.clone().ok_or_else(|| ErrorKind::NotFound.into())
    }
}

fn open_device(at: &Location, settings: &LineSettings) -> io::Result<OwnedFd> {
    let device = at.open(OPEN).map_err(|error| match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::EACCES) => at.explain(error, "join the group that owns the device, often `dialout`"),
        Some(Errno::EBUSY) => at.explain(error, "close the program that has the device open"),
        // It is on its way out, or not yet ready.
        Some(Errno::ENOENT | Errno::EIO | Errno::ENODEV | Errno::ENXIO) => ErrorKind::NotFound.into(),
        _ => at.explain(error, "name a serial device, such as /dev/ttyUSB0"),
    })?;
    settings.apply(&device).map_err(|error| match error {
        Errno::ENOTTY => at.explain(io::Error::other("it is not a serial device"), "name one such as /dev/ttyUSB0"),
        _ => at.explain(error.into(), "another speed, parity or number of bits"),
    })?;
    Ok(device)
}

impl Transport for Line {
    fn framing(&self) -> Framing {
        Framing::Stream
    }

    fn connect(&self) -> io::Result<Box<dyn Link>> {
        let (file, shared) = (self.file()?, self.0.clone());
        if shared.device.is_none() && shared.far.borrow().is_none() {
            // A program that has made the line exclusive holds it itself.
            shared.far.replace(Location::here(&shared.far_path).open(OPEN).ok());
        }
        shared.turn.update(|turn| turn + 1);
        Ok(Box::new(LineLink { turn: shared.turn.get(), file, shared, sending: false, sent: false }))
    }

    fn listen(&self) -> io::Result<Box<dyn Listener>> {
        Err(io::Error::new(ErrorKind::Unsupported, "nobody connects to a serial line"))
    }
}

struct LineLink {
    shared: Rc<Shared>,
    file: Rc<File>,
    turn: u64,
    /// Bytes have been written that may not have left yet.
    sending: bool,
    sent: bool,
}

impl LineLink {
    fn is_superseded(&self) -> bool {
        self.turn != self.shared.turn.get()
    }
}

impl Link for LineLink {
    fn fd(&self) -> Option<BorrowedFd<'_>> {
        Some(self.file.as_fd())
    }

    fn has_buffered(&self) -> bool {
        self.is_superseded()
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        if self.is_superseded() {
            return Ok(None);
        }
        (&*self.file).read(buffer).map(|size| (size > 0).then_some(size))
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_superseded() {
            return Err(ErrorKind::BrokenPipe.into());
        }
        let size = (&*self.file).write(bytes)?;
        self.sending = true;
        // The kernel passes the bytes on later, and until then the program seems idle. A poll of its end waits for that.
        self.shared.far.borrow().iter().for_each(|far| _ = flags_of(far.as_fd()));
        Ok(size)
    }

    /// Silence counts only from when the last byte has left, which on a slow line is long after the write. With no
    /// flow control, the wait is at most what the driver's buffer takes at the line's speed.
    fn before_waiting(&mut self) {
        if std::mem::take(&mut self.sending) {
            _ = termios::tcdrain(&*self.file);
            self.sent = true;
        }
    }

    fn take_progress(&mut self) -> bool {
        std::mem::take(&mut self.sent)
    }
}
