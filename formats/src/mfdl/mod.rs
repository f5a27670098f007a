//! Reading MFDL: a file and all that it includes become one format model, or an error with its place.

mod aside;
mod expr;
pub(crate) mod leaves;
mod markup;
mod sizes;
mod structure;
mod tlv;
mod vocabulary;
mod xml;

use crate::codec::Program;
use crate::{Bundle, Format, LoadError, builtin, builtins};
use midfuzz_core::text::{SourceError, suggest};
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use xml::{File, Tag};

const MAX_FILE: u64 = 16 << 20;
const MAX_FILES: usize = 256;

/// Gives the text of a file by its name, or why it cannot.
type Reader<'a> = &'a dyn Fn(&str) -> Result<String, String>;

pub(crate) fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE + 1).read_to_end(&mut bytes))
        .map_err(|it| it.to_string())?;
    match encoding_rs::UTF_8.decode(&bytes) {
        _ if bytes.len() as u64 > MAX_FILE => Err(format!("it is larger than {} MiB", MAX_FILE >> 20)),
        (_, _, true) => Err("it is not UTF-8 text; save it as UTF-8".into()),
        (text, ..) => Ok(text.into_owned()),
    }
}

pub(crate) fn load(main: &str, root: Option<String>, reader: Reader) -> Result<Format, LoadError> {
    let main = tidy(Path::new(main));
    let text = reader(&main).map_err(|why| LoadError::Other(format!("cannot read the format {main}: {why}")))?;
    let mut files = Vec::new();
    gather(main, text, reader, &mut Vec::new(), &mut files)?;
    let (model, origins) = structure::model(&files, root.as_deref())?;
    let program = Program::new(&model)
        .map_err(|fault| origins[fault.element].find(&fault.word).error(fault.message, fault.help))?;
    let files =
        files.iter().map(|format| (format.place.file.name.clone(), format.place.file.text.to_string())).collect();
    let (bundle, notes) = (Bundle { root, files }.into(), [].into());
    Ok(Format { name: model.name, port: model.port, program: program.into(), bundle, notes })
}

/// Adds a file to `files`, and after it those that it includes. `chain` holds the files that led to it.
fn gather(
    name: String,
    text: String,
    reader: Reader,
    chain: &mut Vec<String>,
    files: &mut Vec<Tag>,
) -> Result<(), SourceError> {
    let format = xml::parse(&Rc::new(File { name: name.clone(), text: text.into() }))?;
    vocabulary::check(&format, None)?;
    let includes = format.children.iter().filter(|tag| tag.name == "include").map(|tag| included(tag, &name));
    let includes = includes.collect::<Result<Vec<_>, _>>()?;
    files.push(format);
    chain.push(name);
    for (name, place) in includes {
        if let Some(start) = chain.iter().position(|earlier| *earlier == name) {
            let message = format!("the includes go round in a circle: {} -> {name}", chain[start..].join(" -> "));
            return Err(place.error(message, "types in any file see each other, so one of these can go"));
        } else if files.len() == MAX_FILES {
            return Err(place.error(format!("the format has more than {MAX_FILES} files"), "join some of them"));
        } else if files.iter().all(|known| known.place.file.name != name) {
            let help = "the path is relative to the file that includes it";
            let text = reader(&name).map_err(|why| place.error(format!("cannot read {name}: {why}"), help))?;
            gather(name, text, reader, chain, files)?;
        }
    }
    chain.pop();
    Ok(())
}

fn included(include: &Tag, from: &str) -> Result<(String, xml::Place), SourceError> {
    match (include.get("file"), include.get("format")) {
        (Some(file), None) => Ok((tidy(&Path::new(from).with_file_name("").join(&file.value)), file.place.clone())),
        (None, Some(format)) if builtin::find(&format.value).is_some() => {
            Ok((builtin::file_name(&format.value), format.place.clone()))
        }
        (None, Some(format)) => {
            let help = suggest(&format.value, builtins().iter().map(|builtin| builtin.name));
            Err(format.place.error(format!("no built-in format is named `{}`", format.value), help))
        }
        _ => Err(include.place.error("<include> takes either `file` or `format`", "`format` names a built-in one")),
    }
}

/// The path without `.` and `x/..`, so that a file has one name however it is reached.
pub(crate) fn tidy(path: &Path) -> String {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => _ = tidy.pop(),
            part => tidy.push(part),
        }
    }
    tidy.to_string_lossy().into_owned()
}
