//! `midfuzz completions`, `man` and `schema`: what shells, `man` and editors need to know of midfuzz.

use super::print;
use crate::cli::Cli;
use crate::failure::Failure;
use clap::{Arg, Command, CommandFactory};
use std::fmt::Write;
use std::process::ExitCode;

#[derive(Debug, clap::Args)]
pub(crate) struct Completions {
    /// The shell to write them for
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

/// The command line without the verbs that midfuzz keeps for itself.
fn public() -> Command {
    let whole = Cli::command();
    let verbs = whole.get_subcommands().filter(|verb| !verb.is_hide_set()).cloned();
    Command::new("midfuzz").version(env!("CARGO_PKG_VERSION")).subcommands(verbs).disable_help_subcommand(true)
}

pub(crate) fn completions(Completions { shell }: Completions) -> Result<ExitCode, Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut public(), "midfuzz", &mut script);
    print(&String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
}

pub(crate) fn schema() -> Result<ExitCode, Failure> {
    print(crate::campaign::SCHEMA).map(|()| ExitCode::SUCCESS)
}

pub(crate) fn man() -> Result<ExitCode, Failure> {
    let (whole, mut public) = (Cli::command(), public());
    public.build();
    let about = roff(&whole.get_about().map(ToString::to_string).unwrap_or_default());
    let mut page = format!(
        ".TH MIDFUZZ 1 \"\" \"midfuzz {}\"\n.nh\n.ad l\n.SH NAME\nmidfuzz \\- a man-in-the-middle protocol fuzzer\n\
         .SH SYNOPSIS\n.B midfuzz\n.I COMMAND\n.RI [ ARGUMENTS ]\n.SH DESCRIPTION\n{about}.\n{}.SH COMMANDS\n",
        env!("CARGO_PKG_VERSION"),
        include_str!("manual/description.roff"),
    );
    let mut verbs: Vec<&Command> = public.get_subcommands().collect();
    verbs.sort_by_key(|verb| verb.get_name() != "run");
    let of_run: Vec<String> = verbs.iter().take(1).flat_map(|run| run.get_arguments()).map(entry).collect();
    verbs.into_iter().for_each(|verb| describe(verb, "midfuzz", &of_run, &mut page));
    print(&(page + include_str!("manual/ending.roff"))).map(|()| ExitCode::SUCCESS)
}

/// Many verbs take most of the arguments `of_run`, which are then not listed again.
fn describe(verb: &Command, above: &str, of_run: &[String], page: &mut String) {
    let name = format!("{above} {}", verb.get_name());
    if verb.has_subcommands() {
        let inner = verb.get_subcommands().filter(|inner| inner.get_name() != "help" && !inner.is_hide_set());
        return inner.for_each(|inner| describe(inner, &name, of_run, page));
    }
    let usage = verb.clone().render_usage().to_string();
    let about = verb.get_about().map(ToString::to_string).unwrap_or_default();
    _ = writeln!(
        page,
        ".SS {}\n{}.",
        roff(usage.lines().next().unwrap_or(&name).trim_start_matches("Usage: ")),
        roff(&about)
    );
    let shown = verb.get_arguments().filter(|arg| !arg.is_hide_set() && arg.get_id() != "help");
    let mut entries: Vec<String> = shown.map(entry).collect();
    if name != "midfuzz run" && entries.iter().filter(|entry| of_run.contains(entry)).count() > of_run.len() / 2 {
        entries.retain(|entry| !of_run.contains(entry));
        *page += "It takes the campaign and the flags that describe one, as\n.B run\ndoes.\n";
    }
    page.extend(entries);
}

fn entry(arg: &Arg) -> String {
    let short = arg.get_short().filter(|_| arg.get_long().is_some()).map(|short| format!("-{short}, "));
    let choices: Vec<String> = arg.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
    let choices =
        (arg.get_action().takes_values() && !choices.is_empty()).then(|| format!(" ({})", choices.join(", ")));
    let help = arg.get_help().map(ToString::to_string).unwrap_or_default() + &choices.unwrap_or_default();
    format!(".TP\n\\fB{}\\fR\n{}\n", roff(&format!("{}{arg}", short.unwrap_or_default())), roff(&help))
}

/// One line of text, in which nothing is a request or an escape.
fn roff(text: &str) -> String {
    let plain = text.replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq").replace('`', "\\(ga");
    format!("\\&{}", plain.replace('"', "\\(dq").replace('\n', " "))
}
