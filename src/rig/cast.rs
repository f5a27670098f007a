//! The live client's programs for one case: those in the background, then the others one after another.

use super::{Halt, Result};
use crate::campaign::{Client, Command, Places};
use midfuzz_targets::{Activity, Exit, Launch, Supervisor, Tree, Watch};
use std::os::fd::OwnedFd;
use std::path::Path;

pub(super) struct Cast<'a> {
    client: &'a Client,
    /// Those started so far, in order.
    trees: Vec<Tree>,
    /// The last one started has opened a channel.
    pub(super) connected: bool,
}

/// How one program of the client fared.
pub(crate) struct Performance {
    pub(crate) command: String,
    /// `None` if it was still running.
    pub(crate) exit: Option<Exit>,
    pub(crate) output: String,
    pub(crate) background: bool,
}

#[derive(PartialEq)]
pub(super) enum Stage {
    Running,
    /// The next program starts, or the cast ends, once all is quiet.
    Between,
    Ended,
}

impl<'a> Cast<'a> {
    pub(super) fn new(client: &'a Client) -> Cast<'a> {
        Cast { client, trees: Vec::new(), connected: false }
    }

    pub(super) fn has_more(&self) -> bool {
        self.next().is_some()
    }

    pub(super) fn next(&self) -> Option<&'a Command> {
        self.client.commands().nth(self.trees.len())
    }

    /// Whether the last one started is a foreground program that still runs.
    pub(super) fn is_in_foreground(&self, supervisor: &mut Supervisor) -> bool {
        self.trees.len() > self.client.background.len() && self.stage(supervisor) == Stage::Running
    }

    pub(super) fn start_next(
        &mut self,
        supervisor: &mut Supervisor,
        places: &Places,
        folder: &Path,
        [stdin, stdout]: [Option<OwnedFd>; 2],
    ) -> Result<()> {
        if let Some(command) = self.next() {
            let launch =
                Launch { stdin, stdout, ..Launch::new(command.expand(places), folder.to_owned(), Watch::Helper) };
            let tree =
                supervisor.spawn(&launch).map_err(|error| Halt::Broken(format!("the client cannot start: {error}")))?;
            self.trees.push(tree);
            self.connected = false;
        }
        Ok(())
    }

    pub(super) fn stage(&self, supervisor: &mut Supervisor) -> Stage {
        let ended = self.trees.last().is_some_and(|&tree| supervisor.exit(tree).is_some());
        let in_background = self.trees.len() <= self.client.background.len();
        match ended {
            true if !self.has_more() && self.client.background.is_empty() => Stage::Ended,
            true => Stage::Between,
            false if in_background && self.connected => Stage::Between,
            false => Stage::Running,
        }
    }

    /// The most that any of its programs is doing.
    pub(super) fn activity(&self, supervisor: &mut Supervisor) -> Activity {
        let mut most = Activity::Idle;
        for &tree in &self.trees {
            match supervisor.activity(tree) {
                Activity::Busy => return Activity::Busy,
                Activity::Sleeping => most = Activity::Sleeping,
                _ => {}
            }
        }
        most
    }

    pub(super) fn review(&self, supervisor: &mut Supervisor) -> Vec<Performance> {
        let review = |(at, (command, &tree)): (usize, (&Command, &Tree))| Performance {
            command: command.text.clone(),
            exit: supervisor.exit(tree),
            output: supervisor.output(tree),
            background: at < self.client.background.len(),
        };
        self.client.commands().zip(&self.trees).enumerate().map(review).collect()
    }

    pub(super) fn dismiss(self, supervisor: &mut Supervisor) {
        self.trees.into_iter().for_each(|tree| supervisor.stop(tree));
    }
}
