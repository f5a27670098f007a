//! ASN.1 modules (X.680 to X.683), as the MFDL of their BER and DER. `tokens`, `types` and `modules` read the notation;
//! `scope`, `shape`, `objects` and `constraints` say what it means; `fields`, `simple` and `format` write it.

mod constraints;
mod fields;
mod format;
mod modules;
mod objects;
mod scope;
mod shape;
mod simple;
mod tokens;
mod types;

use super::{Imported, Importer, Request};
use crate::LoadError;
use modules::Module;
use scope::Scope;
use std::collections::BTreeSet;
use std::path::Path;
use tokens::Source;

pub(super) const IMPORTER: Importer = Importer { extensions: &["asn", "asn1", "mib", "my"], import };

/// The most files beside the main one that are searched for a module, and the most bytes of them.
const MAX_NEIGHBOURS: usize = 4096;
const MAX_SEARCHED: usize = 64 << 20;

/// What every module can name without importing it.
const COMMON: &str = "
    TYPE-IDENTIFIER ::= CLASS { &id OBJECT IDENTIFIER UNIQUE, &Type } WITH SYNTAX { &Type IDENTIFIED BY &id }
    ABSTRACT-SYNTAX ::= CLASS { &id OBJECT IDENTIFIER UNIQUE, &Type, &property BIT STRING OPTIONAL }
        WITH SYNTAX { &Type IDENTIFIED BY &id [HAS PROPERTY &property] }
    EXTERNAL ::= [UNIVERSAL 8] IMPLICIT SEQUENCE {
        direct-reference OBJECT IDENTIFIER OPTIONAL,
        indirect-reference INTEGER OPTIONAL,
        data-value-descriptor ObjectDescriptor OPTIONAL,
        encoding CHOICE {
            single-ASN1-type [0] ANY, octet-aligned [1] IMPLICIT OCTET STRING, arbitrary [2] IMPLICIT BIT STRING } }";

/// The names and texts of the files beside the main one that may hold modules.
fn neighbours(request: &Request) -> Vec<(String, String)> {
    let folder = Path::new(request.files[0]).with_file_name("");
    let entries = request.base.join(&folder).join(".").read_dir().into_iter().flatten().flatten();
    let may_hold_modules = |path: &Path| {
        let extension = path.extension().map_or("txt".into(), |it| it.to_string_lossy().to_lowercase());
        (extension == "txt" || IMPORTER.extensions.contains(&&*extension)) && path.is_file()
    };
    let paths = entries.filter(|entry| may_hold_modules(&entry.path())).map(|entry| folder.join(entry.file_name()));
    let mut names: Vec<String> = paths.map(|path| path.to_string_lossy().into_owned()).collect();
    names.retain(|name| !request.files.contains(&&**name));
    names.sort_by_cached_key(|name| (!name.contains(".asn"), name.clone()));
    let texts = names.into_iter().take(MAX_NEIGHBOURS).filter_map(|name| Some((request.read(&name).ok()?, name)));
    let mut searched = 0;
    let within = texts.take_while(|(text, _)| {
        searched += text.len();
        searched <= MAX_SEARCHED
    });
    within.filter(|(text, _)| text.contains("DEFINITIONS")).map(|(text, name)| (name, text)).collect()
}

/// The modules that some module imports from, and that have not been read.
fn lacking(source: &Source, modules: &[Module]) -> BTreeSet<String> {
    let imported = modules.iter().flat_map(|module| module.imports.values());
    let mut lacking: BTreeSet<String> = imported.map(|&at| source.text(at).to_owned()).collect();
    modules.iter().for_each(|module| _ = lacking.remove(&module.name));
    lacking
}

fn import(request: &Request) -> Result<Imported, LoadError> {
    let (mut source, mut modules, mut notes, mut ends) = (Source::default(), Vec::new(), Vec::new(), Vec::new());
    for file in &request.files {
        let tokens = source.add(file, &request.read(file)?);
        modules.extend(modules::read(&source, tokens, &mut notes));
        ends.push(modules.len());
    }
    let mut wanted = lacking(&source, &modules);
    let mut others = Vec::new();
    for (name, text) in if wanted.is_empty() { Vec::new() } else { neighbours(request) } {
        let (tokens, mut own_notes) = (source.add(&name, &text), Vec::new());
        others.push((modules::read(&source, tokens, &mut own_notes), own_notes));
    }
    while let Some(at) = others.iter().position(|(found, _)| found.iter().any(|it| wanted.contains(&it.name))) {
        let (found, own_notes) = others.remove(at);
        modules.extend(found);
        notes.extend(own_notes);
        wanted = lacking(&source, &modules);
    }
    let common = source.add("X.680", COMMON);
    modules.extend(modules::read(&source, common, &mut notes));

    let scope = Scope::new(&source, &modules);
    let format = format::write(&scope, request, ends[0], ends[ends.len() - 1], &mut notes)?;
    notes.extend(scope.notes());
    notes.sort_by(|one, other| {
        (&one.file, one.span.start, &one.message).cmp(&(&other.file, other.span.start, &other.message))
    });
    notes.dedup_by(|one, other| (&one.file, &one.span, &one.message) == (&other.file, &other.span, &other.message));
    Ok(Imported { format, notes })
}
