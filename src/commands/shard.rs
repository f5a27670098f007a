//! `midfuzz run --shard`: the same command starts a shard, and goes on with it.

use crate::campaign::{Campaign, Flags, Shard, Style};
use crate::failure::Failure;
use std::path::PathBuf;

/// The campaign of one shard, with a folder of its own.
pub(super) fn campaign(flags: &Flags, shard: Shard) -> Result<Campaign, Failure> {
    let is_whole = flags.name_conversations() || !flags.resume;
    let mut campaign = if is_whole { Campaign::resolve(flags) } else { Campaign::partial(flags) }?;
    let reads_samples = campaign.style() == Style::Reader && campaign.clients.is_empty();
    if is_whole && (campaign.listen.is_some() || (campaign.recording.is_none() && !reads_samples)) {
        let help = "save them once with `midfuzz record --out DIR`, and give each shard `--recording DIR`";
        return Err(Failure::Usage(format!(
            "--shard: all shards must start from the same conversations\nhelp: {help}"
        )));
    }
    if is_whole && crate::drafting::is_wanted(&campaign) {
        crate::run::say("warning: shards that infer different formats cannot be merged; give them all one `--format`");
    }
    let named = |out: &PathBuf| out.to_string_lossy().replace("{shard}", &shard.index.to_string());
    let out = campaign.out.as_ref().map_or(format!("midfuzz-shard-{}-of-{}", shard.index, shard.count), named);
    (campaign.shard, campaign.out) = (Some(shard), Some(out.into()));
    Ok(campaign)
}
