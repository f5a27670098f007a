//! The `<format>` of some modules: each type that can be written, and which of them is a message.

use super::fields::{ANY_MESSAGE, Writer, attribute, named, using, word};
use super::modules::Body;
use super::scope::{Context, Scope};
use super::simple::{IDENTIFIERS, value};
use super::tokens::is_lower;
use super::types::{Form, Presence};
use crate::LoadError;
use crate::draft::Draft;
use crate::import::Request;
use crate::tag::OBJECT_IDENTIFIER;
use midfuzz_core::text::{SourceError, suggest};
use std::collections::{HashMap, HashSet};

/// A tree is never deeper.
const MAX_HEIGHT: usize = 200;
/// The most types that stand side by side as the message, where no root is named.
const MAX_ROOTS: usize = 256;

/// Each object identifier that a module names, once.
fn identifiers(scope: &Scope) -> Vec<Draft> {
    let (mut seen, mut values) = (HashSet::new(), Vec::new());
    for (nth, module) in scope.modules.iter().enumerate() {
        for definition in module.definitions.iter().filter(|it| it.parameters.is_empty()) {
            let (name, context) = (scope.source.text(definition.name), Context::of(nth));
            let Body::Value { of, value: tokens } = &definition.body else { continue };
            let is_identifier = of.as_ref().map_or(scope.source.text(tokens.start) == "{", |of| {
                let base = scope.base(&(of.clone(), context), true, 0);
                base.is_ok_and(|(base, _)| matches!(base.form, Form::Simple { tag: OBJECT_IDENTIFIER, .. }))
            });
            match (is_identifier && is_lower(name)).then(|| scope.identifier((tokens.clone(), context), 0)) {
                Some(Ok(id)) if id.contains('.') && seen.insert(id.clone()) => values.push(value(name, id)),
                Some(Err(error)) => scope.note(definition.name, format!("`{name}` is left out: {}", error.message)),
                _ => {}
            }
        }
    }
    values
}

/// Whether some value of a field ends, given the types that are known to have such a value.
fn can_end(draft: &Draft, ending: &HashMap<&str, bool>) -> bool {
    let mut children = draft.children.iter();
    match draft.tag {
        "use" => attribute(draft, "type").and_then(|name| ending.get(name)) != Some(&false),
        "struct" => children.all(|child| can_end(child, ending)),
        "repeat" if attribute(draft, "occurs").is_some_and(|occurs| !occurs.starts_with('0')) => {
            children.all(|item| can_end(item, ending))
        }
        "choice" => children.any(|child| can_end(child, ending)),
        _ => true,
    }
}

/// Gives an error to each type that has no value, and to each that uses one with an error.
fn spread_errors(writer: &Writer, drafts: &mut [Result<Draft, SourceError>]) {
    let types = &writer.types;
    let mut ending: HashMap<&str, bool> =
        types.iter().zip(&*drafts).map(|(it, draft)| (&*it.name, draft.is_err())).collect();
    let mut open: Vec<usize> = (0..types.len()).rev().collect();
    for _ in 0..MAX_HEIGHT {
        let before = open.len();
        open.retain(|&nth| {
            let ends = drafts[nth].as_ref().map_or(true, |draft| can_end(draft, &ending));
            ending.insert(&types[nth].name, ends);
            !ends
        });
        if open.len() == before {
            break;
        }
    }
    for nth in open {
        let message = format!("each value of this type holds another without end, or more than {MAX_HEIGHT} deep");
        drafts[nth] = Err(writer.scope.source.error(types[nth].definition.name, message, "make a component OPTIONAL"));
    }
    let mut users = vec![Vec::new(); types.len()];
    types.iter().enumerate().for_each(|(nth, it)| it.uses.iter().for_each(|&used| users[used].push(nth)));
    let mut failed: Vec<usize> = (0..types.len()).filter(|&nth| drafts[nth].is_err()).collect();
    while let Some(nth) = failed.pop() {
        for &user in &users[nth] {
            if drafts[user].is_ok() {
                drafts[user] = drafts[nth].clone();
                failed.push(user);
            }
        }
    }
}

/// The types that a type needs, itself first.
fn needs(writer: &Writer, root: usize) -> Vec<usize> {
    let (mut all, mut seen, mut next) = (vec![root], HashSet::from([root]), 0);
    while let Some(&nth) = all.get(next) {
        all.extend(writer.types[nth].uses.iter().filter(|&&used| seen.insert(used)));
        next += 1;
    }
    all
}

/// Of the first `own` types, those that no other uses. The one that needs the most types is first, as it is the most exact.
fn outermost(writer: &Writer, own: usize) -> Vec<usize> {
    let others = writer.types.iter().enumerate().flat_map(|(nth, it)| it.uses.iter().filter(move |&&used| used != nth));
    let used: HashSet<usize> = others.copied().collect();
    let mut roots: Vec<usize> = (0..own).collect();
    let is_constructed = |nth: &usize| {
        let base = writer.scope.base(&writer.types[*nth].of, true, 0);
        base.map_or(true, |(base, _)| matches!(base.form, Form::Members { .. } | Form::List { .. }))
    };
    for wanted in [&is_constructed as &dyn Fn(&usize) -> bool, &|nth| !used.contains(nth)] {
        if roots.iter().any(wanted) {
            roots.retain(wanted);
        }
    }
    roots.truncate(MAX_ROOTS);
    roots.sort_by_cached_key(|&nth| std::cmp::Reverse(needs(writer, nth).len()));
    roots
}

/// A root that is a choice names its messages by that. So does a required choice in it, such as of operations.
fn name_messages(writer: &Writer, root: usize, draft: &mut Draft) -> Option<()> {
    let scope = writer.scope;
    let is_choice = |form: &Form| matches!(form, Form::Members { tag: None, members, .. } if members.len() > 1);
    let base = scope.base(&writer.types[root].of, true, 0).ok()?;
    let mut field = draft;
    if !is_choice(&base.0.form) {
        let mut required = scope.components(&base, 0).ok()?.into_iter().filter(|it| it.presence == Presence::Required);
        let choice = required.find(|it| scope.base(&it.of, false, 0).is_ok_and(|(base, _)| is_choice(&base.form)))?;
        let name = word(scope.source.text(choice.name?));
        field = field.children.iter_mut().find(|child| attribute(child, "name") == Some(&name))?;
    }
    matches!(field.tag, "choice" | "use").then(|| field.attributes.push(("names-message", "true".into())))
}

/// The first `main` modules are in the main file, and the first `given` in files that the user named.
pub(super) fn write(
    scope: &Scope,
    request: &Request,
    main: usize,
    given: usize,
    notes: &mut Vec<SourceError>,
) -> Result<Draft, LoadError> {
    let identifiers = identifiers(scope);
    let (mut writer, mut own, mut root) = (Writer::new(scope, !identifiers.is_empty()), 0, None);
    let mut first_fault = None;
    for (nth, module) in scope.modules.iter().enumerate() {
        for definition in module.definitions.iter().filter(|it| it.parameters.is_empty()) {
            let name = scope.source.text(definition.name);
            let is_named = |root: &str| [word(name), word(&format!("{}.{name}", module.name))].contains(&word(root));
            let is_root = root.is_none() && request.root.is_some_and(is_named);
            match &definition.body {
                _ if nth >= given && !is_root => {}
                Body::Broken(error) if is_root => return Err(error.clone().into()),
                Body::Broken(error) => {
                    first_fault.get_or_insert(error.clone());
                    notes.push(SourceError {
                        message: format!("`{name}` is left out: {}", error.message),
                        ..error.clone()
                    });
                }
                _ if let Some(of) = scope.defined_type(definition, Context::of(nth)) => {
                    let number = writer.number(definition, of);
                    (root, own) = (root.or(is_root.then_some(number)), own + usize::from(nth < main));
                }
                _ => {}
            }
        }
    }
    let mut drafts = Vec::new();
    while drafts.len() < writer.types.len() {
        drafts.push(writer.write(drafts.len()));
    }
    spread_errors(&writer, &mut drafts);

    let file = request.files[0];
    let mut roots = match (request.root, root) {
        (_, Some(root)) => vec![root],
        (None, _) => outermost(&writer, own),
        (Some(root), _) => {
            let help = suggest(root, writer.types.iter().map(|it| scope.source.text(it.definition.name)));
            return Err(LoadError::Other(format!("{file} has no type `{root}` ({help})")));
        }
    };
    let fault = roots.iter().find_map(|&nth| drafts[nth].clone().err()).or(first_fault).or(notes.first().cloned());
    roots.retain(|&nth| drafts[nth].is_ok());
    let stem = std::path::Path::new(file).file_stem().unwrap_or_default().to_string_lossy();
    let mut format = Draft::new("format").with("name", stem).holding([Draft::new("include").with("format", "ber")]);
    match roots[..] {
        [] => return Err(fault.map_or(LoadError::Other(format!("{file} defines no ASN.1 type")), LoadError::Source)),
        [root] => {
            drafts[root].iter_mut().for_each(|draft| _ = name_messages(&writer, root, draft));
            format = format.with("root", &writer.types[root].name);
        }
        _ => {
            let name = ANY_MESSAGE;
            let choice = named(Draft::new("choice"), name).with("names-message", true);
            let branches = roots.iter().map(|&nth| using(&writer.types[nth].name));
            format =
                format.with("root", name).holding([choice.noting("The types that no other uses.").holding(branches)]);
        }
    }
    for (named, draft) in writer.types.iter().zip(drafts) {
        match draft {
            Ok(draft) => format.children.push(draft),
            Err(error) => {
                let name = scope.source.text(named.definition.name);
                notes.push(SourceError { message: format!("`{name}` is left out: {}", error.message), ..error });
            }
        }
    }
    let known = Draft::new("enum").with("name", IDENTIFIERS);
    Ok(format.holding((!identifiers.is_empty()).then(|| known.holding(identifiers))))
}
