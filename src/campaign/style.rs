//! The kinds of target, which follow from a campaign's settings.

use super::places::Placeholder;
use super::{Campaign, Client, Command, Scheme};
use midfuzz_core::Side;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Style {
    /// midfuzz starts it, and it serves case after case.
    Daemon,
    /// It already runs.
    Attached,
    /// Started for each case, on a file or with one as its standard input.
    Reader,
    /// Started for each channel, which is its standard input and output.
    Stdio,
    /// Started for each case. It connects to midfuzz, and the server's messages are the ones to change.
    Client,
    /// Tested through its hooks alone, so it is its own client.
    Hooked,
}

impl Style {
    pub(crate) fn starts_for_each_case(self) -> bool {
        matches!(self, Style::Reader | Style::Stdio | Style::Client)
    }
}

impl Command {
    /// Whether it holds `{NAME}`.
    pub(crate) fn names_path(&self, name: &str) -> bool {
        self.placeholders().any(|placeholder| placeholder == Placeholder::Path(name))
    }

    /// Whether it is told where to connect, and does not just use its standard input and output.
    pub(crate) fn is_told_an_address(&self) -> bool {
        self.placeholders().any(Placeholder::is_address)
    }
}

impl Campaign {
    pub(crate) fn style(&self) -> Style {
        let Some(target) = &self.target else { return Style::Attached };
        let names_file = std::iter::once(target)
            .chain(self.clients.iter().flat_map(Client::commands))
            .any(|each| each.names_path("file"));
        let has_address = self.has_address() || !self.files.is_empty();
        match self.connect[0].scheme {
            _ if self.uses_hooks() && !self.has_other_input() => Style::Hooked,
            _ if self.side() == Side::Client => Style::Client,
            _ if names_file => Style::Reader,
            Scheme::Stdio => Style::Stdio,
            _ if !self.samples.is_empty() && !has_address => Style::Reader,
            _ => Style::Daemon,
        }
    }

    pub(super) fn has_address(&self) -> bool {
        self.target.as_ref().is_some_and(Command::is_told_an_address) || self.connect != Campaign::default().connect
    }

    /// The real programs that the target talks to, one for each conversation. A server is not started by its
    /// conversation, so it stands here with no command, as does a program that is its own client.
    pub(crate) fn peers(&self) -> &[Client] {
        static SERVER: LazyLock<[Client; 1]> =
            LazyLock::new(|| [Client { name: "server".into(), ..Client::default() }]);
        static ITSELF: LazyLock<[Client; 1]> =
            LazyLock::new(|| [Client { name: "program".into(), ..Client::default() }]);
        match self.server {
            Some(_) => &*SERVER,
            None if self.uses_hooks() && !self.has_other_input() => &*ITSELF,
            None => &self.clients,
        }
    }

    /// Whether it has conversations from files, whose replies must be learned from the target.
    pub(crate) fn adopts(&self) -> bool {
        self.style() != Style::Reader && !(self.samples.is_empty() && self.captures.is_empty())
    }

    /// The side under test.
    pub(crate) fn side(&self) -> Side {
        self.role.unwrap_or(if self.server.is_some() { Side::Client } else { Side::Server })
    }
}
