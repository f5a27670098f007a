//! The campaign's `plugins`: programs that speak JSON lines.

use super::places::Placeholder;
use super::setting::{Result, Setting, Value};
use super::{Campaign, Command};
use crate::failure::Failure;
use serde::{Deserialize, Serialize};
use std::time::Duration;

const USUAL_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Plugin {
    pub(crate) run: Command,
    /// For each answer.
    pub(crate) timeout: Duration,
}

impl Plugin {
    pub(super) fn read(setting: &Setting) -> Result<Plugin> {
        let (run, timeout) = if matches!(setting.value, Value::Map(_)) {
            let keys = setting.keys(&["run", "timeout"])?;
            let missing = || setting.problem("this plugin has nothing to run", "add `run: CMD`");
            (keys.one("run", Command::read)?.ok_or_else(missing)?, keys.one("timeout", Setting::time)?)
        } else {
            (Command::read(setting)?, None)
        };
        if run.placeholders().any(|placeholder| placeholder != Placeholder::Dir) {
            let help = "a plugin is given the messages, and outlives each target and its addresses";
            return Err(setting.problem("of the placeholders, a plugin has only `{dir}`", help));
        }
        Ok(Plugin { run, timeout: timeout.unwrap_or(USUAL_TIMEOUT) })
    }
}

impl Campaign {
    pub(super) fn check_plugins(&self) -> std::result::Result<(), Failure> {
        if self.listen.is_none() || (!crate::plugin::are_used(self) && self.connect[0].capturer.is_none()) {
            return Ok(());
        }
        let help = "save conversations with a plain `midfuzz record --listen`, and test those with `--recording`";
        Err(self.fault("listen", 0, "a standing proxy cannot use plugins", help))
    }
}
