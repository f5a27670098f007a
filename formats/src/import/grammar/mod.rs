//! ABNF and EBNF to MFDL. Both notations are read into terms. The rules that the root needs then become parts, and
//! those become the types of a `<grammar>`.

mod abnf;
mod ebnf;
mod library;
mod loops;
mod lower;
mod part;
mod prose;
mod regex;
mod set;
mod spacing;
mod term;
mod write;

use super::{Imported, Request};
use crate::LoadError;
use crate::draft::Draft;
use library::{Library, Rule};
use part::{Form, Part};
use std::path::Path;
use term::{File, Term};
use write::{Names, Writer, name_of};

pub(super) const EXTENSIONS: &[&str] = &["abnf", "ebnf", "bnf", "isoebnf", "iso-ebnf"];
const MAX_FILES: usize = 256;

/// Why a rule cannot be imported, and what to try.
type Refusal = (usize, String, &'static str);

pub(super) fn import(request: &Request) -> Result<Imported, LoadError> {
    let mut library = read(request)?;
    let mut sides = roots(&mut library, request.root)?;
    let mut pass = library.pass;
    let mut rules = library.gather(&mut sides.iter_mut().flatten().chain(&mut pass).collect::<Vec<_>>())?;
    loops::flatten(&mut rules);
    let mut format = convert(&mut library, &rules, &sides, pass).map_err(|(rule, message, help)| {
        let Rule { name, file, span, .. } = &rules[rule].0;
        library.files[*file].error(span, format!("in `{name}`, {message}"), help)
    })?;
    let unused = library.unused(rules.iter().map(|(rule, _)| rule));
    if !unused.is_empty() {
        format = format.noting(format!("Left out, since the root does not use them: {}.", unused.join(", ")));
    }
    Ok(Imported { format, notes: library.notes })
}

/// Each file is in the notation that its extension says, or else in that of the one before it.
fn read(request: &Request) -> Result<Library, LoadError> {
    if request.files.len() > MAX_FILES {
        return Err(LoadError::Other(format!("a grammar has {MAX_FILES} files at most")));
    }
    let (mut sources, mut is_abnf) = (Vec::new(), true);
    for name in &request.files {
        let file = File { name: name.to_string(), text: request.read(name)?.into() };
        let extension = Path::new(name).extension().unwrap_or_default().to_string_lossy().to_lowercase();
        is_abnf = if EXTENSIONS.contains(&&*extension) { extension == "abnf" } else { is_abnf };
        let grammar = if is_abnf { abnf::read(&file)? } else { ebnf::read(&file)? };
        if sources.is_empty() && grammar.definitions.is_empty() {
            return Err(file
                .error(&(0..0), "the file has no rule", "a rule starts with a name and `=` or `::=`")
                .into());
        }
        sources.push((file, grammar));
    }
    Ok(Library::new(sources)?)
}

/// The rules that a message may be: `a,b` for both sides, or `a:b,c` for the client and for the server.
fn roots(library: &mut Library, named: Option<&str>) -> Result<Vec<Vec<usize>>, LoadError> {
    let Some(named) = named else { return Ok(vec![vec![library.likely_root()]]) };
    let mut side = |names: &str| names.split(',').map(|name| library.named_root(name.trim())).collect();
    named.splitn(2, ':').map(&mut side).collect::<Result<_, String>>().map_err(LoadError::Other)
}

fn convert(
    library: &mut Library,
    rules: &[(Rule, Term)],
    sides: &[Vec<usize>],
    pass: Option<usize>,
) -> Result<Draft, Refusal> {
    let order = loops::order(rules);
    if let Some(rule) = loops::endless(rules, &order) {
        return Err((rule, "every branch leads back to the rule".into(), "give it one that ends"));
    }
    let mut lowered = lower::lower(rules, &order, &vec![false; rules.len()])?;
    let spacing = spacing::find(library, rules, &lowered.parts, pass)?;
    if let Some(spacing) = &spacing {
        lowered = lower::lower(rules, &order, &spacing.spaced)?;
    }
    lowered.unapplied.dedup();
    for (rule, _) in lowered.unapplied.iter().map(|&rule| &rules[rule]) {
        let help = "both sides of `-` must be patterns: with no rule that leads back to itself, and no other `-` but between characters";
        library.note(rule.file, &rule.span, format!("an exception in `{}` is not applied", rule.name), help);
    }

    let mut taken = Names::default();
    let names: Vec<String> = rules.iter().map(|(rule, _)| taken.fresh(&name_of(&rule.name))).collect();
    let spaces = [taken.fresh("space"), taken.fresh("gap")];
    let mut writer = Writer::new(&lowered.parts, &names, &spaces);
    let (mut types, mut wrappers, mut messages) = (writer.types(&sides.concat())?, Vec::new(), Vec::new());
    let used = |name: &str| Draft::new("use").with("type", name);
    let is_used = |root| rules.iter().any(|(_, body)| body.rules().any(|used| used == root));
    for side in sides {
        let name = match side[..] {
            [root] if spacing.is_none() && writer.tag(&lowered.parts[root])? != "string" => {
                for (_, draft) in types.iter_mut().filter(|(rule, _)| *rule == root && !is_used(root)) {
                    name_message(draft, &lowered.parts[root], &names, &mut writer, &lowered.parts)?;
                }
                messages.push(names[root].clone());
                continue;
            }
            [root] => taken.fresh(&format!("{}_message", names[root])),
            _ => taken.fresh("message"),
        };
        let mut seen = Names::default();
        let branches = side.iter().map(|&root| used(&names[root]).with("name", seen.fresh(&names[root])));
        let content = match side[..] {
            [root] if writer.tag(&lowered.parts[root])? == "choice" => used(&names[root]).with("names-message", "true"),
            [root] => Draft::new("struct")
                .with("name", &names[root])
                .with("names-message", "true")
                .holding([used(&names[root])]),
            _ => Draft::new("choice").with("name", "kind").with("names-message", "true").holding(branches),
        };
        let margin = spacing.as_ref().map(|_| used(&spaces[0]));
        let fields = [margin.clone(), Some(content), margin].into_iter().flatten();
        wrappers.push(Draft::new("struct").with("name", &name).holding(fields));
        messages.push(name);
    }
    let spaces = spacing.iter().flat_map(|spacing| spacing.types(&spaces));
    let grammar =
        Draft::new("grammar").holding(wrappers).holding(types.into_iter().map(|(_, draft)| draft)).holding(spaces);
    let stem = Path::new(&library.files[0].name).file_stem().unwrap_or_default().to_string_lossy();
    let format = Draft::new("format").with("name", stem);
    let [client, server] = &messages[..] else { return Ok(format.with("root", &messages[0]).holding([grammar])) };
    let root = taken.fresh("by_sender");
    let choice = Draft::new("choice").with("name", &root).with("on", "$sender").with("inline", "true");
    let choice = choice.holding([used(client).with("when", "'client'"), used(server).with("when", "'server'")]);
    Ok(format.with("root", root).holding([choice, grammar]))
}

/// Lets the branch of a root that is a choice name the message, or else that of the first choice that it uses.
fn name_message<'a>(
    root: &mut Draft,
    part: &Part,
    names: &[String],
    writer: &mut Writer<'a>,
    parts: &'a [Part],
) -> Result<(), Refusal> {
    let mut choices = Vec::new();
    for field in if let Form::Sequence(fields) = &part.form { &fields[..] } else { &[] } {
        if let Form::Rule(rule) = field.form
            && writer.tag(&parts[rule])? == "choice"
        {
            choices.push(("type", names[rule].clone()));
        }
    }
    let is_choice = |draft: &Draft| draft.tag == "choice" || draft.attributes.iter().any(|it| choices.contains(it));
    let choice = if is_choice(root) { Some(root) } else { root.children.iter_mut().find(|field| is_choice(field)) };
    choice.into_iter().for_each(|choice| *choice = choice.clone().with("names-message", "true"));
    Ok(())
}
