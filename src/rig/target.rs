//! Starting, stopping and watching the target, whether midfuzz runs it or is attached to it.

use super::{Halt, Result, Rig};
use crate::baseline::Rest;
use crate::campaign::{Client, Command, Places, Style};
use crate::worker::Ran;
use midfuzz_core::Side;
use midfuzz_core::exchange::Command as Order;
use midfuzz_core::finding::Symptom;
use midfuzz_targets::{Activity, Exit, Launch, Tree, Usage, Watch, sandbox};
use std::time::{Duration, Instant};

#[derive(Default)]
pub(super) struct Target {
    /// The running process tree. An attached target has none.
    pub(super) tree: Option<Tree>,
    /// The real server, for a target that is a client, or the broker of a system.
    pub(super) server: Option<Tree>,
    /// An attached target has failed, or has been through cases that a restart should undo.
    stale: bool,
    /// Goes up each time that the target begins anew.
    life: u64,
    /// It has been sent something in this life.
    pub(super) used: bool,
    /// The daemon is held still, and a copy of it serves.
    is_fork: bool,
    /// The processes that it has when nobody talks to it.
    resting_processes: u64,
    /// And its threads and sockets.
    resting_threads: Option<(usize, usize)>,
    /// The file that a reader was given last. The next case writes over it, which is quicker than making it anew.
    pub(super) input: Option<std::path::PathBuf>,
    /// What the user's log command printed last time.
    pub(super) log: Vec<u8>,
}

impl Rig {
    pub(crate) fn life(&self) -> u64 {
        self.target.life
    }

    pub(crate) fn can_restart(&self) -> bool {
        self.campaign.target.is_some() || self.campaign.device.restart.is_some()
    }

    /// Before the first case: a fresh target, or an attached one that is well.
    pub(crate) fn begin(&mut self) -> Result<()> {
        if self.campaign.target.is_some() {
            self.fresh()?;
        } else if !self.await_health(Instant::now())? {
            self.revive()?;
        }
        self.find_rest();
        Ok(())
    }

    /// Makes sure that a target is up.
    pub(crate) fn ready(&mut self) -> Result<()> {
        let campaign = self.campaign.clone();
        match &campaign.target {
            Some(_) if self.style == Style::Client => Ok(()),
            Some(_) if self.style == Style::Hooked => self.start_hooked(),
            Some(_) if self.style.starts_for_each_case() => self.write_files(),
            Some(command) if self.target.tree.is_none() => {
                self.target.tree = Some(match &campaign.system.broker {
                    Some(broker) => self.start_behind(broker, command)?,
                    None => self.start_daemon(command, self.leak_check)?,
                });
                Ok(())
            }
            None if std::mem::take(&mut self.target.stale) => self.revive().inspect_err(|_| self.target.stale = true),
            _ => Ok(()),
        }
    }

    /// Ends this life of the target. The next case gets a fresh one, as far as the campaign has the means.
    pub(crate) fn retire(&mut self) {
        if let Some(tree) = self.target.tree.take() {
            self.supervisor.stop(tree);
        }
        (self.target.stale, self.target.is_fork) = (true, false);
        self.target.used = false;
        self.target.life += 1;
    }

    /// A target that has been sent nothing.
    pub(crate) fn fresh(&mut self) -> Result<()> {
        if self.target.used {
            self.retire();
        }
        self.ready()
    }

    /// As `fresh`, by a fork if the campaign asks for that. After a failure, and for each trial, it starts anew.
    pub(super) fn renew(&mut self) -> Result<()> {
        if self.campaign.fresh != crate::campaign::Fresh::Fork || self.leak_check {
            return self.fresh();
        }
        if self.target.used && !self.target.is_fork {
            self.retire();
        }
        self.ready()?;
        let Some(tree) = self.target.tree else { return Ok(()) };
        let unforked =
            |why| Halt::Broken(format!("the target cannot be forked for each case: {why}\ntry: --fresh restart"));
        self.supervisor.renew(tree, Instant::now() + self.campaign.timeouts.start).map_err(unforked)?;
        self.target.life += u64::from(std::mem::take(&mut self.target.used));
        self.target.is_fork = true;
        Ok(())
    }

    /// The target's command with its environment.
    pub(super) fn launch(&self, command: &Command, places: &Places, watch: Watch) -> Launch {
        let env = self.campaign.env.iter().map(|(name, value)| (name.clone(), places.expand(value)));
        let is_target = self.campaign.target.as_ref().is_some_and(|target| target.text == command.text);
        let env = env.chain(self.gauge.environment().chain(self.tap.variable()).filter(|_| is_target));
        let env = self.hook_variables().chain(env).collect();
        Launch {
            env,
            leaks: self.leak_check,
            ..Launch::new(command.expand(places), self.campaign.folder.clone(), watch)
        }
    }

    /// Gives its tree once it listens.
    pub(super) fn start_daemon(&mut self, command: &Command, leaks: bool) -> Result<Tree> {
        self.prepare_address()?;
        self.write_files()?;
        let launch = Launch { leaks, ..self.launch(command, &self.target_places, Watch::Daemon) };
        let (listeners, deadline) = (self.listeners()?, Instant::now() + self.campaign.timeouts.start);
        let tree = self.supervisor.spawn(&launch).map_err(|error| Halt::Broken(error.to_string()))?;
        self.await_line(tree, deadline)?;
        self.await_capturer(tree, deadline)?;
        if let Err(error) = self.supervisor.await_listener(tree, &listeners, deadline) {
            self.supervisor.stop(tree);
            return Err(Halt::Broken(error.to_string()));
        }
        Ok(tree)
    }

    /// Fills `{dir}` anew. A file that a client names and the target does not gets the client's ports.
    pub(super) fn write_files(&self) -> Result<()> {
        let campaign = &self.campaign;
        sandbox::empty_dir_but(&self.target_places.dir, self.target.input.as_deref())?;
        for (name, text) in &campaign.files {
            let names_it =
                |command: &Command| command.words().iter().any(|word| word.contains(&format!("{{dir}}/{name}")));
            let for_client = campaign.clients.iter().flat_map(Client::commands).any(names_it);
            let for_client = for_client && !campaign.target.as_ref().is_some_and(names_it);
            let for_client =
                for_client || (self.style == Style::Client && campaign.target.as_ref().is_some_and(names_it));
            let places = if for_client { &self.client_places } else { &self.target_places };
            let path = places.dir.join(name);
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            std::fs::write(path, places.expand(text))?;
        }
        Ok(())
    }

    /// Runs the user's restart command, if there is one, and waits for the attached target to be well.
    fn revive(&mut self) -> Result<()> {
        let campaign = self.campaign.clone();
        // With no command, a service manager or a watchdog may still bring it back.
        let mut time = campaign.timeouts.hang.min(campaign.timeouts.start);
        if let Some(restart) = &campaign.device.restart {
            time = campaign.timeouts.start;
            self.run_command(restart, time)?.check("restart", restart).map_err(Halt::TargetLost)?;
        }
        if self.await_health(Instant::now() + time)? {
            return Ok(());
        }
        Err(Halt::TargetLost(match campaign.device.restart {
            Some(_) => format!("the target did not answer within {time:?} of its restart command"),
            None => "the target is down, and there is no restart command (`--restart CMD`)".into(),
        }))
    }

    /// A command for an attached target runs on the host, and one for a started target beside it in the sandbox.
    pub(super) fn run_command(&mut self, command: &Command, limit: Duration) -> Result<Ran> {
        let (argv, folder) = (command.expand(&self.target_places), self.campaign.folder.clone());
        if let Some(host) = &mut self.host {
            return host.run(argv, folder, limit)?.map_err(Halt::Broken);
        }
        let tree = self.supervisor.spawn(&Launch::new(argv, folder, Watch::Helper));
        let (tree, deadline) = (tree.map_err(|error| Halt::Broken(error.to_string()))?, Instant::now() + limit);
        while self.supervisor.exit(tree).is_none() && Instant::now() < deadline {
            self.supervisor.wait(deadline);
        }
        let status = self.supervisor.exit(tree).map(|exit| match exit {
            Exit::Code(code) => code,
            Exit::Signal(signal) => 128 + signal,
        });
        let ran = Ran { status, output: self.supervisor.take_output(tree) };
        self.supervisor.stop(tree);
        Ok(ran)
    }

    /// What the target has printed or logged since the last call.
    pub(super) fn take_log(&mut self) -> Result<Vec<u8>> {
        let mut log = std::mem::take(&mut self.tap.unread);
        log.extend(self.target.tree.map(|tree| self.supervisor.take_output(tree)).unwrap_or_default());
        log.append(&mut self.sprints.output);
        let campaign = self.campaign.clone();
        if let Some(command) = &campaign.device.log {
            let now = self.run_command(command, campaign.timeouts.start)?.output;
            log.extend_from_slice(&now[overlap(&self.target.log, &now)..]);
            self.target.log = now;
        }
        Ok(log)
    }

    pub(crate) fn output(&mut self) -> String {
        self.target.tree.map(|tree| self.supervisor.output(tree)).unwrap_or_default()
    }

    pub(crate) fn symptom(&mut self) -> Option<Symptom> {
        self.supervisor.symptom(self.target.tree?)
    }

    pub(crate) fn usage(&mut self) -> Option<Usage> {
        Some(self.supervisor.usage(self.target.tree?))
    }

    fn threads_and_sockets(&mut self) -> Option<(usize, usize)> {
        self.supervisor.threads_and_sockets(self.target.tree?)
    }

    /// Whether a child, or a thread with a socket, is there that was not when nobody talked to the target.
    pub(super) fn has_straggler(&mut self) -> bool {
        let Target { resting_processes, resting_threads, .. } = self.target;
        let grown = |(now, resting): ((usize, usize), (usize, usize))| now.0 > resting.0 && now.1 > resting.1;
        self.usage().is_some_and(|usage| usage.processes > resting_processes && resting_processes > 0)
            || self.threads_and_sockets().zip(resting_threads).is_some_and(grown)
    }

    pub(super) fn activity(&mut self) -> Option<Activity> {
        let tree = self.target.tree?;
        Some(if self.is_called() { Activity::Busy } else { self.supervisor.activity(tree) })
    }

    /// Whether the target is doing no more than it does between conversations.
    pub(super) fn is_resting(&mut self, rest: Rest) -> bool {
        rest == Rest::Unknown
            || match self.activity() {
                Some(Activity::Busy) => false,
                Some(Activity::Sleeping) => rest != Rest::Idle,
                _ => true,
            }
    }

    pub(super) fn await_rest(&mut self, rest: Rest, most: Duration) {
        let (deadline, mut nap) = (Instant::now() + most, Duration::from_micros(25));
        while !self.is_resting(rest) && Instant::now() < deadline {
            self.supervisor.wait(Instant::now() + nap);
            nap = (nap * 2).min(Duration::from_millis(10));
        }
    }

    /// The calmest that the target gets when it is left alone.
    pub(crate) fn find_rest(&mut self) -> Rest {
        const LOOKS: u32 = 40;
        if self.style.starts_for_each_case() || self.style == Style::Hooked {
            return Rest::Brief;
        }
        let (mut rest, mut nap) = (Rest::Unknown, Duration::from_micros(100));
        for _ in 0..LOOKS {
            match self.activity() {
                None => break,
                Some(Activity::Idle) => rest = Rest::Idle,
                Some(Activity::Sleeping) => rest = Rest::Sleeping,
                Some(_) => {}
            }
            if rest == Rest::Idle {
                break;
            }
            self.supervisor.wait(Instant::now() + nap);
            nap = (nap * 2).min(Duration::from_millis(10));
        }
        self.target.resting_processes = self.usage().map_or(0, |usage| usage.processes);
        self.target.resting_threads = self.threads_and_sockets();
        rest
    }

    /// The same while a silent client is connected, since a target may poll its connections and sleep in between.
    pub(crate) fn find_rest_when_called(&mut self, endpoint: usize) -> Result<Rest> {
        self.ready()?;
        let alone = self.find_rest();
        let resting = (self.target.resting_processes, self.target.resting_threads);
        if alone != Rest::Idle || self.style != Style::Daemon {
            return Ok(alone);
        }
        self.switchboard.run(Order::Connect { channel: 0, to: Side::Server, endpoint })?;
        let called = self.find_rest();
        self.switchboard.hang_up();
        (self.target.resting_processes, self.target.resting_threads) = resting;
        // That was no valid conversation, so nothing that comes of it may count.
        self.retire();
        self.ready()?;
        Ok(called)
    }

    /// Hands a target that is held at its fault to a debugger.
    pub(crate) fn debug(&mut self, debugger: &[String]) -> Result<()> {
        self.target.tree.map_or(Ok(()), |tree| Ok(self.supervisor.debug(tree, debugger).map(drop)?))
    }
}

/// How much of `now` was already in `before`. A log command may print all of a log, its last lines, or only new ones.
fn overlap(before: &[u8], now: &[u8]) -> usize {
    let starts = std::iter::once(0).chain((1..before.len()).filter(|&at| before[at - 1] == b'\n'));
    starts.map(|start| &before[start..]).find(|tail| now.starts_with(tail)).map_or(0, <[u8]>::len)
}

#[cfg(test)]
mod tests {
    use super::overlap;

    #[test]
    fn only_the_new_lines_of_a_log_count() {
        assert_eq!(overlap(b"a\nb\n", b"a\nb\nc\n"), 4);
        assert_eq!(overlap(b"a\nb\n", b"b\nc\n"), 2);
        assert_eq!(overlap(b"a\nb\n", b"c\n"), 0);
    }
}
