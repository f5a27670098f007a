//! What makes a campaign unsafe or self-contradictory, though each of its settings is well formed.

use super::places::Placeholder;
use super::{Campaign, Client, Command, Port, Style};
use crate::failure::Failure;
use midfuzz_core::Side;
use midfuzz_core::script::Drive;

impl Campaign {
    /// Refuses an address beyond loopback unless `allowed` names its host. Looks up no name and opens no socket.
    pub(crate) fn check_remote(&self, allowed: &[String]) -> Result<(), Failure> {
        let Some(at) = self.connect.iter().position(|address| !address.is_permitted(allowed)) else { return Ok(()) };
        let host = &self.connect[at].host;
        let help = format!("if you own it or may test it, say so with `--allow-remote {host}` or `allow_remote`");
        Err(self.fault("connect", at, format!("{host} is a remote host: it is not a loopback address"), help))
    }

    pub(super) fn check(&self) -> Result<(), Failure> {
        self.check_remote(&self.allow_remote)?;
        self.check_plugins()?;
        self.check_fresh()?;
        self.check_system()?;
        self.check_comparison()?;
        if self.listen.is_some() {
            return self.check_proxy();
        }
        if self.share.is_some() {
            return Err(self.fault(
                "share",
                0,
                "`share` is for a standing proxy",
                "give `--listen PORT`, or leave it out",
            ));
        }
        self.check_target()?;
        if self.is_system() { Ok(()) } else { self.check_conversations() }
    }

    pub(crate) fn check_target(&self) -> Result<(), Failure> {
        for (at, address) in self.connect.iter().enumerate() {
            let (message, help) = match (&self.target, &address.port) {
                (Some(_), _) if !address.is_loopback() => (
                    format!("a target that midfuzz starts has loopback alone, so it cannot be at {}", address.host),
                    "connect to 127.0.0.1, or leave out the target to attach to that host",
                ),
                (None, Port::Template(_)) if !self.written.origins.contains_key("connect") => (
                    self.lacks("target"),
                    "give `--target 'daemon -p {port}'`, or attach to one that runs with `--connect tcp://127.0.0.1:1883`",
                ),
                (None, Port::Template(port)) => (
                    format!("`{port}` is picked for a target that midfuzz starts, and there is none"),
                    "to attach, write the address at which the target listens; else give the target's command",
                ),
                _ => continue,
            };
            return Err(self.fault("connect", at, message, help));
        }
        if self.target.is_some() && self.device.restart.is_some() {
            let help = "leave out `restart`, or leave out the target to attach";
            return Err(self.fault("device.restart", 0, "midfuzz itself restarts a target that it starts", help));
        }
        Ok(())
    }

    fn check_conversations(&self) -> Result<(), Failure> {
        let (style, is_live) = (self.style(), !self.peers().is_empty());
        if !is_live && self.recording.is_none() && self.samples.is_empty() && self.captures.is_empty() {
            let help = "give `--client 'CMD {port}'`, a program that talks to the target, or `--sample`, `--capture` or `--recording`; \
                        for hooks behind a script, `--hooks`";
            return Err(self.fault("clients", 0, self.lacks("client or recording"), help));
        }
        if self.feedback == crate::feedback::Feedback::Edges && self.target.is_none() {
            let help = "give `--target`, or use `--feedback replies`";
            return Err(self.fault("feedback", 0, "edges can be read only from a target that midfuzz starts", help));
        }
        if !is_live && self.drive == Some(Drive::Live) {
            return Err(self.fault("drive", 0, "the live drive needs a client", "give one, or use the replay drive"));
        }
        if self.side() == Side::Client {
            return self.check_client_target();
        }
        if self.server.is_some() {
            return Err(self.fault(
                "server",
                0,
                "`server` is for a target that is a client",
                "leave out `role`, or `server`",
            ));
        }
        let bypasses = |client: &Client| !matches!(style, Style::Reader | Style::Stdio) && !self.tells_the_port(client);
        let Some(at) = self.clients.iter().position(bypasses) else { return Ok(()) };
        let message = format!("the client `{}` has no `{{port}}`, so it would bypass midfuzz", self.clients[at].name);
        let help = "write `{port}`, `{socket}` or `{tty}` where it takes the address to connect to: midfuzz listens there, and passes messages on";
        Err(self.fault("clients", at, message, help))
    }

    fn check_client_target(&self) -> Result<(), Failure> {
        let (key, message, help) = match &self.target {
            None => ("role", self.lacks("target"), "a client under test is started for each case: give its command"),
            Some(_) if !self.clients.is_empty() => {
                ("clients", "the target is the client here".into(), "leave out the clients, or `server` and `role`")
            }
            Some(target) if !self.tells_the_port(&Client { run: vec![target.clone()], ..Client::default() }) => (
                "target",
                "the target has no `{port}`, so it would bypass midfuzz".into(),
                "write `{port}` where it takes the port to connect to",
            ),
            Some(_) => return Ok(()),
        };
        Err(self.fault(key, 0, message, help))
    }

    /// In its words, or in one of `files`, which it can find only through `{dir}`.
    fn tells_the_port(&self, client: &Client) -> bool {
        let in_files = || self.files.values().flat_map(|text| Placeholder::all(text)).any(Placeholder::is_address);
        client.commands().flat_map(Command::placeholders).any(|placeholder| placeholder.is_address() || in_files())
    }

    fn lacks(&self, what: &str) -> String {
        match &self.written.source {
            Some(source) => format!("{} names no {what}", source.file),
            None => format!("there is no {what}"),
        }
    }
}
