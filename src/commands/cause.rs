//! `midfuzz cause`: keeps a knowledge base of incidents, and says which of them a new one is most like.

mod show;
mod watch;

use super::{json_line, print, print_json};
use crate::failure::Failure;
use crate::precursors::incidents::{Described, Dialect, Reader};
use crate::precursors::sampler::Sampling;
use crate::precursors::{Attributes, Library, incident};
use crate::table::label;
use midfuzz_core::text::{inert, suggest};
use midfuzz_reports::{Incident, Knowledge};
use midfuzz_testlogic::cause::{Measure, Method, NORMAL, Training};
use serde_json::json;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Args)]
struct Base {
    /// The knowledge base: one file
    #[arg(value_name = "KNOWLEDGE")]
    knowledge: PathBuf,
}

#[derive(Debug, clap::Args)]
struct Source {
    /// CSV or JSON with a column for each attribute; - is standard input
    #[arg(value_name = "FILE", required_unless_present = "pid", conflicts_with = "pid")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    dialect: Dialect,
    #[command(flatten)]
    sampling: Sampling,
}

#[derive(Debug, clap::Args)]
struct Naming {
    /// What caused it; `normal` for a normal state
    #[arg(long, value_name = "TEXT", value_parser = filled)]
    cause: Option<String>,
    /// What to do about that cause
    #[arg(long, value_name = "TEXT", value_parser = filled)]
    remedy: Option<String>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Add incidents or normal states, from files or from a process that runs
    Add {
        #[command(flatten)]
        base: Base,
        #[command(flatten)]
        naming: Naming,
        #[command(flatten)]
        source: Source,
    },
    /// List the causes, and their incidents
    List {
        #[command(flatten)]
        base: Base,
        /// Print one JSON document, with every attribute
        #[arg(long)]
        json: bool,
    },
    /// Give an incident, or all those of a cause, another cause or a remedy
    #[command(group = clap::ArgGroup::new("change").args(["cause", "remedy"]).required(true).multiple(true))]
    Label {
        #[command(flatten)]
        base: Base,
        #[arg(value_name = "ID|CAUSE")]
        which: String,
        #[command(flatten)]
        naming: Naming,
    },
    /// Take out an incident, or all those of a cause
    Remove {
        #[command(flatten)]
        base: Base,
        #[arg(value_name = "ID|CAUSE")]
        which: String,
    },
    /// Select attributes, pick the measure and the threshold, and show how each did
    Train(Train),
    /// Rank the known incidents for each new one
    Rank {
        #[command(flatten)]
        base: Base,
        /// How many causes to show
        #[arg(long, value_name = "N", default_value = "3", value_parser = clap::value_parser!(u32).range(1..))]
        top: u32,
        /// Print one JSON document and nothing else
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        source: Source,
    },
    /// Score a live stream or a process, and alert when a known incident comes again; exit 1 if one did
    Watch(watch::Args),
    /// Print the attributes of a process that runs, one JSON object for each sample
    #[command(mut_arg("pid", |pid| pid.required(true)))]
    Sample(Sampling),
}

#[derive(Debug, clap::Args)]
struct Train {
    #[command(flatten)]
    base: Base,
    /// chi-square, f-test, mutual-information, logistic or forest [default: all]
    #[arg(long, value_name = "METHODS", value_delimiter = ',', value_parser = |text: &str| named(text, &Method::ALL, Method::name))]
    select: Vec<Method>,
    /// How many attributes to keep [default: up to 32, of those that differ between causes]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    keep: Option<u32>,
    /// cosine, adjusted-cosine, jaccard, euclidean, manhattan, minkowski or mean [default: the best]
    #[arg(long, value_name = "NAME", value_parser = |text: &str| named(text, &Measure::ALL, Measure::name))]
    measure: Option<Measure>,
    /// Of the Minkowski distance
    #[arg(long, value_name = "P", default_value = "3", value_parser = |text: &str| between(text, 1.0, 32.0))]
    power: f64,
    /// Below this similarity an incident is unknown [default: between repeats and normal states]
    #[arg(long, value_name = "0..1", value_parser = |text: &str| between(text, 0.0, 1.0))]
    threshold: Option<f64>,
    /// Put no attribute on a logarithmic scale
    #[arg(long)]
    linear: bool,
    /// Print one JSON document and nothing else
    #[arg(long)]
    json: bool,
}

fn filled(text: &str) -> Result<String, &'static str> {
    Some(label(text)).filter(|text| !text.is_empty()).ok_or("it is empty")
}

fn named<T: Copy>(text: &str, all: &[T], name: fn(T) -> &'static str) -> Result<T, String> {
    let text = text.trim().to_lowercase().replace('-', "_");
    all.iter().copied().find(|it| name(*it) == text).ok_or_else(|| suggest(&text, all.iter().map(|it| name(*it))))
}

fn between(text: &str, least: f64, most: f64) -> Result<f64, String> {
    text.parse().ok().filter(|it| (least..=most).contains(it)).ok_or(format!("write a number from {least} to {most}"))
}

fn now() -> String {
    humantime::format_rfc3339_millis(std::time::SystemTime::now()).to_string()
}

fn sampled(attributes: Attributes, process: Option<i32>) -> Described {
    Described {
        place: format!("process {}", process.unwrap_or(0)),
        time: Some(now()),
        attributes,
        ..Described::default()
    }
}

impl Base {
    fn open(&self) -> Result<Knowledge, Failure> {
        Ok(Knowledge::open(&self.knowledge, false)?)
    }

    fn library(&self, training: Option<Training>) -> Result<Library, Failure> {
        Library::open(self.open()?, training)?
            .map_err(|why| Failure::Usage(format!("{}: {why}", self.knowledge.display())))
    }
}

impl Source {
    fn read(&self, numeric: &[&str]) -> Result<Vec<Described>, Failure> {
        if let Some(samples) = self.sampling.samples(1)? {
            let all =
                samples.map(|sample| Ok(sampled(sample?, self.sampling.pid))).collect::<Result<Vec<_>, Failure>>()?;
            return if all.is_empty() { Err(Failure::Start("interrupted".into())) } else { Ok(all) };
        }
        let files = self.files.iter().map(|file| Reader::new(&self.dialect, numeric).file(file));
        Ok(files.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }
}

fn attribute_names(library: &Library) -> Vec<&str> {
    library.model().attributes.iter().map(|attribute| &*attribute.name).collect()
}

/// An incident that has none of the attributes can only be a mistake.
fn check_fits(library: &Library, described: &Described) -> Result<(), Failure> {
    let names = attribute_names(library);
    match described.attributes.keys().next() {
        Some(first) if !names.iter().any(|name| described.attributes.contains_key(*name)) => {
            Err(Failure::Usage(format!(
                "{}: the knowledge base has none of these attributes; for `{first}`, {}",
                described.place,
                suggest(first, names)
            )))
        }
        _ => Ok(()),
    }
}

pub(crate) fn run(args: Args) -> Result<ExitCode, Failure> {
    match args.action {
        Action::Add { base, naming, source } => add(&base.knowledge, &naming, &source)?,
        Action::List { base, json } => show::list(&base.open()?.recall()?, json)?,
        Action::Label { base, which, naming } => {
            let mut knowledge = base.open()?;
            let (ids, old) = find(&knowledge, &which)?;
            let cause = incident(naming.cause.as_ref().unwrap_or(&old.cause), "", "").cause;
            knowledge.label(&ids, &cause, naming.remedy.as_deref())?;
            print(&inert(&format!("Labelled {} as {cause}.\n", show::incidents(ids.len()))))?;
        }
        Action::Remove { base, which } => {
            let mut knowledge = base.open()?;
            let (ids, _) = find(&knowledge, &which)?;
            knowledge.remove(&ids)?;
            print(&format!("Removed {}.\n", show::incidents(ids.len())))?;
        }
        Action::Train(Train { base, select, keep, measure, power, threshold, linear, json }) => {
            let select =
                Method::ALL.into_iter().filter(|method| select.is_empty() || select.contains(method)).collect();
            let keep = keep.map(|keep| keep as usize);
            show::model(
                base.library(Some(Training { select, keep, measure, power, threshold, linear }))?.model(),
                json,
            )?;
        }
        Action::Rank { base, top, json, source } => {
            let (library, mut documents) = (base.library(None)?, Vec::new());
            let all = source.read(&attribute_names(&library))?;
            all.iter().try_for_each(|described| check_fits(&library, described))?;
            for described in &all {
                let nearest = library.nearest(&described.attributes, top as usize)?;
                if json {
                    documents.push(show::document(described, &nearest))
                } else {
                    print(&show::ranking(described, &nearest))?
                }
            }
            if json {
                print_json(&json!({"incidents": documents}))?;
            }
        }
        Action::Watch(args) => return watch::run(&args),
        Action::Sample(sampling) => {
            for sample in sampling.samples(u64::MAX)?.into_iter().flatten() {
                let mut row = serde_json::Map::from_iter([("time".into(), now().into())]);
                row.extend(sample?.into_iter().map(|(name, value)| (name, value.into())));
                if !watch::emit(&json_line(&row.into()))? {
                    break;
                }
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn add(path: &Path, naming: &Naming, source: &Source) -> Result<(), Failure> {
    let unnamed = |place: &str| {
        Failure::Usage(format!(
            "{place}: this has no cause; give `--cause`, or a `cause` column. A normal state's is `{NORMAL}`"
        ))
    };
    if source.sampling.pid.is_some() && naming.cause.is_none() {
        return Err(unnamed("--pid"));
    }
    let known = if path.exists() { Knowledge::open(path, true)?.recall()?.attributes } else { Vec::new() };
    let injected = source.sampling.inject.as_ref().map(|words| words.0.join(" "));
    let new = |Described { place, name, cause, remedy, attributes, .. }| {
        let cause = cause.or(naming.cause.clone()).ok_or_else(|| unnamed(&place))?;
        let is_named = naming.cause.as_ref().is_none_or(|named| named.eq_ignore_ascii_case(&cause));
        let new = match (&injected, name) {
            (Some(command), _) => incident(&cause, "injected", command),
            (None, Some(name)) => incident(&cause, "labelled", &format!("{place} ({name})")),
            (None, None) => incident(&cause, "labelled", &place),
        };
        Ok((Incident { remedy: remedy.or(naming.remedy.clone().filter(|_| is_named)), ..new }, attributes))
    };
    let read = source.read(&known.iter().map(String::as_str).collect::<Vec<_>>())?;
    let all = read.into_iter().map(new).collect::<Result<Vec<_>, Failure>>()?;
    let ids = Knowledge::open(path, true)?.add(&all)?;
    print(&format!("Added {}: {}.\n", show::incidents(ids.len()), show::ranges(&ids)))
}

/// The ids of the incidents meant, and the first of them.
fn find(knowledge: &Knowledge, which: &str) -> Result<(Vec<u64>, Incident), Failure> {
    let (all, which) = (knowledge.recall()?.incidents, label(which));
    let by_id = all.iter().find(|incident| which.parse() == Ok(incident.id));
    let meant: Vec<&Incident> =
        by_id.map_or_else(|| all.iter().filter(|it| it.cause.eq_ignore_ascii_case(&which)).collect(), |one| vec![one]);
    let causes: std::collections::BTreeSet<&str> = all.iter().map(|incident| &*incident.cause).collect();
    let first = meant.first().ok_or_else(|| {
        Failure::Usage(format!("there is no incident or cause `{which}`; {}", suggest(&which, causes)))
    })?;
    Ok((meant.iter().map(|incident| incident.id).collect(), (*first).clone()))
}
