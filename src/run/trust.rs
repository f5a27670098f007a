//! Telling a run folder that this user made on this machine from one made elsewhere, whose commands are a stranger's.

use crate::campaign::Campaign;
use crate::failure::Failure;
use sha2::{Digest, Sha256};

/// A mark of this machine and user on the campaign's commands and permissions. It shows nothing of the machine, and
/// does not fit another campaign.
pub(crate) fn origin(campaign: &Campaign) -> String {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let machine = (read("/etc/machine-id"), read("/proc/sys/kernel/hostname"), nix::unistd::getuid().as_raw());
    let marked = serde_json::json!([machine, powers(campaign), campaign.allow_remote]);
    format!("{:x}", Sha256::digest(marked.to_string()))
}

/// All that a campaign would run, write or reach.
fn powers(campaign: &Campaign) -> Vec<String> {
    let device = &campaign.device;
    let own = [&campaign.target, &campaign.server, &device.health, &device.restart, &device.reset, &device.log]
        .into_iter()
        .chain([&campaign.reference, &campaign.system.broker])
        .flatten();
    let commands = own.chain(campaign.clients.iter().flat_map(|client| client.commands()));
    let commands = commands.chain(campaign.plugins.iter().map(|plugin| &plugin.run));
    let mut all: Vec<String> = commands.map(|command| format!("runs {:?}", command.words())).collect();
    all.push(format!("works in {}", campaign.folder.display()));
    all.extend(campaign.env.iter().map(|(name, value)| format!("sets {name}={value:?}")));
    all.extend(campaign.files.iter().map(|(name, text)| format!("writes {{dir}}/{name}: {text:?}")));
    all.extend(campaign.writable.iter().map(|path| format!("may change {}", path.display())));
    all.extend(campaign.tls.files().map(|path| format!("reads {}", path.display())));
    all.extend(campaign.connect.iter().map(|address| format!("connects to {address}")));
    all.extend(campaign.listen.map(|address| format!("listens at {address}, if it is resumed")));
    all
}

/// Refuses a stored campaign from elsewhere unless the user trusts it. Its permission for a remote host never counts.
pub(crate) fn admit(
    campaign: &Campaign,
    stored_origin: &str,
    trust: bool,
    allow_remote: &[String],
) -> Result<(), Failure> {
    if origin(campaign) == stored_origin {
        return campaign.check_remote(&[&campaign.allow_remote, allow_remote].concat());
    }
    if !trust {
        let powers = powers(campaign).join("\n    ");
        return Err(Failure::Usage(format!(
            "this run was made elsewhere, or by another user. It\n    {powers}\nIf you trust that, add `--trust`."
        )));
    }
    campaign.check_remote(allow_remote)
}
