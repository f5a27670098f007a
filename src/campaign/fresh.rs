//! Whether each case gets a target that has been sent nothing, and by what means.

use super::setting::{Result, Setting};
use super::{Campaign, Style};
use crate::failure::Failure;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fresh {
    /// Only for a conversation that works on no other.
    #[default]
    Auto,
    Restart,
    Fork,
}

impl Fresh {
    pub(super) fn read(setting: &Setting) -> Result<Fresh> {
        Ok([Fresh::Auto, Fresh::Restart, Fresh::Fork][setting.choice(&["auto", "restart", "fork"])?])
    }
}

impl Campaign {
    pub(crate) fn check_fresh(&self) -> std::result::Result<(), Failure> {
        let (message, help) = match (self.fresh, self.style()) {
            (Fresh::Auto, _) => return Ok(()),
            _ if self.listen.is_some() => ("a standing proxy keeps its target for its clients", "leave out `fresh`"),
            (_, Style::Hooked) => ("a program with hooks has its own ways from case to case", "use `hook_mode`"),
            (Fresh::Restart, Style::Attached) if self.device.restart.is_none() => {
                ("midfuzz cannot restart a target that it attaches to", "give `--restart CMD`, or `--target`")
            }
            (Fresh::Fork, style) if style != Style::Daemon || self.uses_hooks() => {
                ("only a daemon that midfuzz starts, and that has no hooks, can be forked", "use `restart`")
            }
            _ => return Ok(()),
        };
        Err(self.fault("fresh", 0, message, help))
    }
}
