//! `midfuzz simulate`: runs a campaign's devices, or a dataset, against a broker that already runs.

use crate::campaign::{Campaign, Flags};
use crate::failure::Failure;
use crate::system;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The campaign that describes the devices
    #[arg(value_name = "CAMPAIGN.yaml", required_unless_present = "dataset")]
    campaign: Option<PathBuf>,
    /// The broker: tcp://HOST:PORT or tls://HOST:PORT
    #[arg(long, value_name = "URL")]
    connect: Option<String>,
    /// A host beyond loopback that you own or may test
    #[arg(long, value_name = "HOST")]
    allow_remote: Vec<String>,
    /// Play this dataset's reports
    #[arg(long, value_name = "FILE")]
    dataset: Option<String>,
    /// How many times faster than their clock the devices run [default: 1]
    #[arg(long, value_name = "N|max")]
    speed: Option<String>,
    /// End after this long by the devices' clock [default: with their data, or at Ctrl-C]
    #[arg(long, value_name = "TIME")]
    duration: Option<String>,
    /// The seed of the generators
    #[arg(long, value_name = "N")]
    seed: Option<String>,
    /// Save what was sent, and what the actuators were told, as a dataset
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print one JSON document and nothing else
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Result<ExitCode, Failure> {
    let Args { campaign, connect, allow_remote, dataset, speed, duration, seed, output, json } = args;
    let dataset = dataset.into_iter().collect();
    let flags = Flags { campaign, connect, allow_remote, dataset, speed, duration, seed, ..Flags::default() };
    let campaign = Campaign::of_devices(&flags)?;
    if !campaign.is_system() {
        let help = "describe `sensors` in `system`, or give `--dataset`";
        return Err(campaign.fault("system", 0, "there is no device to simulate", help));
    }
    crate::worker::catch_interrupts()?;
    let counts = system::simulate(&campaign, output.as_deref())?;
    if json {
        super::print_json(&serde_json::json!(counts))?;
    } else {
        let late = counts.late_ms.as_ref().map(|late| {
            format!("Reports were late by {} ms at the median, and by {} ms at most.\n", late.median, late.max)
        });
        let (devices, sent, seconds, collected) = (counts.devices, counts.sent, counts.seconds, counts.collected);
        let line = format!("{devices} devices sent {sent} reports in {seconds:.1} s; actuators got {collected}.");
        super::print(&format!("{line}\n{}", late.unwrap_or_default()))?;
    }
    match (counts.lost_connections, counts.unsent) {
        (0, 0) => Ok(ExitCode::SUCCESS),
        (lost, unsent) => Err(Failure::Start(format!("{lost} connections were lost, and {unsent} reports not sent"))),
    }
}
