//! The settings for hooks, and whether a campaign that has none uses hooks all the same.

use super::setting::{Keys, Result, Setting};
use super::{Campaign, Places, Style};
use crate::failure::Failure;
use midfuzz_core::script::Drive;
use midfuzz_targets::{Launch, Watch};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Hooks {
    /// `None` leaves it to the target: they are used if it has the shim.
    pub(crate) used: Option<bool>,
    /// A format, and programs or libraries that have hooks.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) mode: HookMode,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum HookMode {
    #[default]
    Auto,
    Restart,
    Fork,
    Persistent,
}

impl Hooks {
    pub(super) fn read(keys: &Keys, path: &dyn Fn(&Setting) -> Result<PathBuf>) -> Result<Hooks> {
        let modes = [HookMode::Auto, HookMode::Restart, HookMode::Fork, HookMode::Persistent];
        let mode = keys.one("hook_mode", |mode| mode.choice(&["auto", "restart", "fork", "persistent"]))?;
        let mode = modes[mode.unwrap_or(0)];
        if let Some([only]) = keys.get("hooks").map(Setting::items)
            && let Ok(used) = only.switch()
        {
            return Ok(Hooks { used: Some(used), files: Vec::new(), mode });
        }
        let files = keys.each("hooks", path)?;
        Ok(Hooks { used: (!files.is_empty() || mode != HookMode::Auto).then_some(true), files, mode })
    }
}

impl Campaign {
    pub(crate) fn uses_hooks(&self) -> bool {
        self.hooks.used == Some(true)
    }

    /// The file that the target's command starts, if it can be found.
    pub(crate) fn program(&self) -> Option<PathBuf> {
        let env = self.env.clone().into_iter().collect();
        Launch { env, ..Launch::new(self.target.as_ref()?.expand(&Places::default()), &self.folder, Watch::Once) }
            .program()
    }

    /// Whether anything but the program's hooks makes a conversation.
    pub(super) fn has_other_input(&self) -> bool {
        let is_replayed = self.recording.is_some() && self.has_address();
        let has_files = !self.samples.is_empty() || !self.captures.is_empty();
        !self.clients.is_empty()
            || self.server.is_some()
            || self.listen.is_some()
            || has_files
            || is_replayed
            || self.is_system()
    }

    pub(super) fn settle_hooks(&mut self) -> std::result::Result<(), Failure> {
        let asked = self.hooks.used;
        self.hooks.used = Some(asked.unwrap_or(true));
        match (asked, self.obstacle_to_hooks()) {
            (Some(true), Some((key, message, help))) => return Err(self.fault(key, 0, message, help)),
            (None, obstacle) => {
                let has_shim = || self.program().is_some_and(|program| midfuzz_formats::hooks::has_shim(&program));
                self.hooks.used = Some(obstacle.is_none() && has_shim());
            }
            _ => {}
        }
        let (key, message, help) = match self.style() {
            Style::Hooked if self.format.is_some() => (
                "format",
                "`format` is for a client's messages, and there is no client",
                "name a format for hooks with `--hooks FILE`",
            ),
            Style::Hooked if self.drive == Some(Drive::Replay) => {
                ("drive", "hooks cannot be replayed: the program offers their values", "leave out `drive`")
            }
            Style::Hooked => return Ok(()),
            _ if self.hooks.mode == HookMode::Auto => return Ok(()),
            _ => ("hook_mode", "`hook_mode` is for a program that is tested through its hooks alone", "leave it out"),
        };
        Err(self.fault(key, 0, message, help))
    }

    fn obstacle_to_hooks(&self) -> Option<(&'static str, &'static str, &'static str)> {
        let is_live = !self.clients.is_empty() || self.server.is_some();
        Some(match self.style() {
            Style::Hooked => return None,
            Style::Attached => ("hooks", "hooks need a target that midfuzz starts", "give `--target`"),
            style if style == Style::Reader || !is_live || self.listen.is_some() => (
                "hooks",
                "hooks work alone or with a live client, and not with files, recordings or a standing proxy",
                "give `--client`, or leave those out and name the program's input in its command",
            ),
            _ if self.drive == Some(Drive::Replay) => ("drive", "hooks need the live drive", "leave out `drive`"),
            _ => return None,
        })
    }
}
