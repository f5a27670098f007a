//! A suite file: campaigns and datasets to run in order.

use super::setting::{Origin, Result, Setting, Source, Value};
use super::{Campaign, Flags, folder_of, yaml};
use crate::failure::Failure;
use clap::Parser;
use std::path::Path;

const MOST_STEPS: usize = 999;

pub(crate) struct Suite {
    pub(crate) name: String,
    pub(crate) stop_on_failure: bool,
    pub(crate) steps: Vec<Step>,
}

pub(crate) struct Step {
    pub(crate) name: String,
    /// For `midfuzz run`.
    pub(crate) arguments: Vec<String>,
    origin: Origin,
}

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Line {
    #[command(flatten)]
    flags: Flags,
}

impl Suite {
    /// Enters the file's folder, from which its paths start. Each step's campaign is read, so that none fails late.
    pub(crate) fn enter(file: &Path) -> std::result::Result<Suite, Failure> {
        let source = Source::read(file)?;
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        let suite = yaml::parse(&source.text).and_then(|root| read(&root, &name));
        let suite = suite.map_err(|problem| problem.into_failure(Some(&source)))?;
        std::env::set_current_dir(folder_of(file)?).map_err(|error| Failure::Usage(error.to_string()))?;
        for Step { arguments, origin, .. } in &suite.steps {
            let fault = |message: &str, help: &str| origin.problem(message, help).into_failure(Some(&source));
            let Line { flags } = Line::try_parse_from(arguments).map_err(|error| {
                let said = error.to_string();
                let message = said.lines().next().unwrap_or_default().trim_start_matches("error: ");
                fault(message, "`flags` are those of `midfuzz run`")
            })?;
            if flags.out.is_some() || flags.resume || flags.json {
                return Err(fault(
                    "the suite makes each step's run folder",
                    "leave out `--out`, `--resume` and `--json`",
                ));
            }
            let campaign = Campaign::resolve(&flags).map_err(|failure| match failure {
                Failure::Usage(message) => fault(&message, "paths start from the suite's folder"),
                other => other,
            })?;
            campaign.system.datasets.iter().try_for_each(|file| crate::system::Dataset::read(file).map(drop))?;
        }
        Ok(suite)
    }
}

fn read(root: &Setting, name: &str) -> Result<Suite> {
    let keys = root.keys(&["name", "campaign", "flags", "stop_on_failure", "steps"])?;
    let (usual, shared) = (keys.one("campaign", Setting::name)?, keys.one("flags", words)?.unwrap_or_default());
    let step = |setting: &Setting| {
        let (mut name, mut campaign, mut datasets, mut flags) = (None, None, Vec::new(), Vec::new());
        if let Value::Map(_) = setting.value {
            let keys = setting.keys(&["name", "campaign", "datasets", "flags"])?;
            (name, campaign) = (keys.one("name", Setting::name)?, keys.one("campaign", Setting::name)?);
            (datasets, flags) = (keys.each("datasets", Setting::name)?, keys.one("flags", words)?.unwrap_or_default());
        } else {
            campaign.replace(setting.name()?);
        }
        let campaign = campaign.or(usual.clone());
        let stem = |file: &String| Path::new(file).file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let name = name.or(datasets.first().or(campaign.as_ref()).map(stem)).unwrap_or("run".into());
        let datasets = datasets.iter().map(|file| format!("--dataset={file}"));
        let arguments = campaign.into_iter().chain(datasets).chain(shared.clone()).chain(flags).collect();
        Ok(Step { name, arguments, origin: setting.origin.clone() })
    };
    let steps = keys.each("steps", step)?;
    if !(1..=MOST_STEPS).contains(&steps.len()) {
        return Err(root.problem(format!("a suite has 1 to {MOST_STEPS} steps"), "list campaigns under `steps`"));
    }
    Ok(Suite {
        name: keys.one("name", Setting::name)?.unwrap_or(name.into()),
        stop_on_failure: keys.one("stop_on_failure", Setting::switch)?.unwrap_or(false),
        steps,
    })
}

fn words(setting: &Setting) -> Result<Vec<String>> {
    match &setting.value {
        Value::List(words) => words.iter().map(|word| word.text().map(str::to_owned)).collect(),
        _ => shlex::split(setting.text()?).ok_or_else(|| setting.problem("a quote is never closed", "close it")),
    }
}
