//! `midfuzz chart draw`: a chart as SVG, Mermaid or DOT.

use crate::failure::Failure;
use midfuzz_statecharts::draw::{self, Decoration};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[arg(value_name = "NAME|FILE")]
    chart: String,
    /// [default: by the ending of the output's name, or else svg]
    #[arg(long = "as", value_name = "KIND", ignore_case = true)]
    kind: Option<Kind>,
    /// The file to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Kind {
    Svg,
    Mermaid,
    Dot,
}

pub(super) fn run(args: Args) -> Result<ExitCode, Failure> {
    let ending = args.output.as_ref().and_then(|file| file.extension()).map(|it| it.to_string_lossy().to_lowercase());
    let kind = match (args.kind, ending.as_deref()) {
        (Some(kind), _) => kind,
        (_, None | Some("svg")) => Kind::Svg,
        (_, Some("mmd" | "mermaid")) => Kind::Mermaid,
        (_, Some("dot" | "gv")) => Kind::Dot,
        (_, Some(other)) => {
            let help = "end the name in .svg, .mmd or .dot, or give `--as`";
            return Err(Failure::Usage(format!("a chart is not drawn as `.{other}`: {help}")));
        }
    };
    let chart = super::load(&args.chart)?;
    let text = match kind {
        Kind::Svg => draw::svg(chart.model(), &|_| Decoration::default())
            .map_err(|error| Failure::Usage(format!("{error}; `--as dot` has no limit")))?,
        Kind::Mermaid => draw::mermaid(chart.model()),
        Kind::Dot => draw::dot(chart.model()),
    };
    super::save(&text, args.output.as_deref())?;
    Ok(ExitCode::SUCCESS)
}
