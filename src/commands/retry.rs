//! `midfuzz retry`: runs inconclusive cases again, and stores what comes of them.

use super::cases::Choice;
use super::stored::{self, Again};
use crate::failure::Failure;
use midfuzz_core::outcome::Verdict;
use midfuzz_reports::Store;
use std::process::ExitCode;
use std::time::Duration;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    again: Again,
    #[command(flatten)]
    choice: Choice,
    /// Wait this long for a reply: 500ms, 10s
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    timeout: Option<Duration>,
}

fn timeout(text: &str) -> Result<Duration, String> {
    let time = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let is_usable = !time.is_zero() && time <= Duration::from_secs(24 * 3600);
    is_usable.then_some(time).ok_or_else(|| "give a time above zero, and up to a day".into())
}

pub(crate) fn run(Args { again, choice, timeout }: Args) -> Result<ExitCode, Failure> {
    let mut setup = again.open()?.1;
    let store = Store::resume(&again.run)?;
    for baseline in &mut setup.baselines {
        baseline.pace.reply = timeout.unwrap_or(baseline.pace.reply);
    }
    let cases = choice.inconclusive(&store, &setup.scripts())?;
    let store =
        if cases.is_empty() { store } else { crate::run::retry(store, &setup, stored::crew(&setup, None)?, &cases)? };
    let [mut pass, mut fail, mut inconclusive] = [0; 3];
    for id in &cases {
        *match store.outcome(*id)?.map(|(outcome, _)| outcome.verdict) {
            Some(Verdict::Pass) => &mut pass,
            Some(Verdict::Fail(_)) => &mut fail,
            _ => &mut inconclusive,
        } += 1;
    }
    if again.json {
        let cases = cases.len();
        super::print_json(
            &serde_json::json!({"cases": cases, "pass": pass, "fail": fail, "inconclusive": inconclusive}),
        )?;
    } else {
        let cases = crate::run::count(cases.len() as u64, "inconclusive case");
        super::print(&format!("{cases} run again: {pass} pass, {fail} fail, {inconclusive} still inconclusive\n"))?;
    }
    let undecided = if inconclusive > 0 { 3 } else { 0 };
    Ok(ExitCode::from(if fail > 0 { 1 } else { undecided }))
}
