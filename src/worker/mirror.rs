//! A worker's own worker, which runs the reference. It has a sandbox of its own, so both builds have the same ports.

use super::crew::command;
use super::protocol::{Hello, Reply, Request, receive, send};
use crate::rig::{Halt, Result, Seen};
use crate::setup::Setup;
use midfuzz_core::case::Case;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

/// Its process ends when the socket closes.
pub(crate) struct Mirror {
    socket: UnixStream,
    /// How many replies it owes.
    owed: usize,
}

impl Mirror {
    /// The reference and its witness, or none. They must be started from outside the sandbox.
    pub(super) fn start(setup: &Setup, core: Option<usize>) -> Result<Vec<Mirror>> {
        let Some(campaign) = setup.campaign.of_reference() else { return Ok(Vec::new()) };
        let (count, setup) = (1 + usize::from(campaign.compare.ignore_varying), Setup { campaign, ..setup.clone() });
        let start = |_| {
            let (socket, theirs) = UnixStream::pair()?;
            command("worker")?.stdin(Stdio::null()).stdout(OwnedFd::from(theirs)).spawn().map(drop)?;
            send(&socket, &Hello { setup: setup.pack(), core, share: 1, debugger: None })?;
            Ok(Mirror { socket, owed: 1 })
        };
        (0..count).map(start).collect()
    }

    /// Gives it the conversations and their baselines.
    pub(crate) fn load(&mut self, setup: &Setup) -> Result<()> {
        let campaign = setup.campaign.of_reference().unwrap_or_default();
        self.tell(&Request::Use(Setup { campaign, ..setup.clone() }.pack()))
    }

    /// Has it run the cases, on a new reference if `fresh`, while the caller goes on.
    pub(crate) fn begin(&mut self, cases: &[Case], fresh: bool) -> Result<()> {
        self.tell(&Request::Show { cases: cases.to_vec(), fresh })
    }

    /// What came of the last of them.
    pub(crate) fn end(&mut self) -> Result<Seen> {
        match self.drain()? {
            Some(Reply::Shown(seen)) => Ok(*seen),
            _ => Err(Halt::Broken("the reference's worker answered out of turn".into())),
        }
    }

    pub(crate) fn ask(&mut self, cases: &[Case], fresh: bool) -> Result<Seen> {
        self.begin(cases, fresh).and_then(|()| self.end())
    }

    fn tell(&mut self, request: &Request) -> Result<()> {
        self.drain()?;
        self.owed += 1;
        Ok(send(&self.socket, request)?)
    }

    fn drain(&mut self) -> Result<Option<Reply>> {
        let mut last = None;
        while self.owed > 0 {
            match receive(&self.socket).unwrap_or_else(|_| Reply::Broken("its worker ended unexpectedly".into())) {
                Reply::Broken(why) | Reply::TargetLost(why) => {
                    return Err(Halt::Broken(format!("the reference cannot be run: {why}")));
                }
                Reply::Keys(_) => {}
                reply => (last, self.owed) = (Some(reply), self.owed - 1),
            }
        }
        Ok(last)
    }
}
