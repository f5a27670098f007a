//! `midfuzz report`: a report of a run, from its folder alone.

use crate::campaign::{Campaign, Flags};
use crate::documents;
use crate::failure::Failure;
use midfuzz_reports::{Edition, Kind};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The run folder
    #[arg(value_name = "RUN")]
    run: PathBuf,
    #[command(flatten)]
    output: Output,
    /// Method and statistics alone: no vector, byte, stack, command or path
    #[arg(long)]
    public: bool,
    /// With --public: disclose this finding, with its bytes and stack; may be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',', requires = "public")]
    release: Vec<String>,
    /// An earlier run: say what is fixed, still there, or new
    #[arg(long, value_name = "RUN")]
    compare: Option<PathBuf>,
    /// Take `report` and `requirements` from this campaign, in place of the run's own
    #[arg(long, value_name = "FILE")]
    campaign: Option<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub(super) struct Output {
    /// html, markdown or json; for a report also junit or sarif [default: by the ending of the output's name]
    #[arg(long = "as", value_name = "KIND")]
    kind: Option<Kind>,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Output {
    pub(super) fn kind(&self) -> Option<Kind> {
        self.kind.or_else(|| self.output.as_ref()?.extension()?.to_str()?.parse().ok())
    }

    pub(super) fn write(&self, text: &str) -> Result<(), Failure> {
        self.output.as_ref().map_or_else(|| super::print(text), |path| crate::run::write(path, text))
    }
}

pub(crate) fn run(args: Args) -> Result<ExitCode, Failure> {
    let (store, mut context) = documents::open(&args.run)?;
    if args.campaign.is_some() {
        let given = Campaign::resolve(&Flags { campaign: args.campaign, ..Flags::default() })?;
        (context.about, context.requirements) = (given.report, given.requirements);
    }
    let mut earlier = args.compare.as_deref().map(documents::open).transpose()?;
    // Both runs are held to the requirements of today.
    earlier.iter_mut().for_each(|(_, earlier)| earlier.requirements.clone_from(&context.requirements));
    let released = args.release.iter().map(|id| documents::finding_number(&store, id)).collect::<Result<_, _>>()?;
    let earlier = earlier.as_ref().map(|(store, context)| (store, context));
    let edition = Edition { public: args.public.then_some(released), earlier };
    args.output.write(&midfuzz_reports::render(
        &store,
        &context,
        args.output.kind().unwrap_or(Kind::Html),
        &edition,
    )?)?;
    Ok(ExitCode::SUCCESS)
}
