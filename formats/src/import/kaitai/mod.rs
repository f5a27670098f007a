//! Kaitai Struct. `spec` and `link` read the files, `translate` and `member` turn expressions into MFDL's, `field`
//! turns an attribute into fields, and `layout` puts those in the order in which they can be read.

mod field;
mod layout;
mod link;
mod measure;
mod member;
mod spec;
mod syntax;
mod translate;
mod valid;
mod yaml;

use super::{Imported, Request};
use crate::LoadError;
use midfuzz_core::text::suggest;
use spec::{Spec, TypeId};
use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};
use yaml::{File, Yaml};

const MAX_FILES: usize = 256;

pub(super) fn import(request: &Request) -> Result<Imported, LoadError> {
    let (mut spec, mut seen) = (Spec::default(), HashSet::new());
    let mut files: VecDeque<String> = request.files.iter().map(|&file| file.into()).collect();
    while let Some(name) = files.pop_front() {
        if !seen.insert(request.base.join(&name).canonicalize().unwrap_or_else(|_| name.clone().into())) {
            continue;
        } else if seen.len() > MAX_FILES {
            return Err(LoadError::Other(format!("{} imports more than {MAX_FILES} files", request.files[0])));
        }
        let text = request.read(&name)?.trim_start_matches('\u{feff}').into();
        let yaml = Yaml::parse(File { name: name.clone(), text })?;
        let meta = yaml.get("meta");
        let id = meta.and_then(|meta| meta.get("id")).ok_or_else(|| {
            meta.unwrap_or(&yaml)
                .error("the description has no id", "start the file with `meta:` and, under it, `id: NAME`")
        })?;
        // A file that the user named stands in for an import with the same id.
        if spec.tops.contains_key(id.text()) {
            continue;
        }
        let top = spec.declare(spec::word(id)?, id, &yaml, None)?;
        spec.tops.insert(id.text().into(), top);
        for import in meta.and_then(|meta| meta.get("imports")).map_or(&[][..], Yaml::items) {
            let file = import.text().rsplit('/').next().unwrap_or_default();
            match locate(request.base, &name, import.text()) {
                Some(found) => files.push_back(found.to_string_lossy().into()),
                None if request.files.iter().any(|it| Path::new(it).file_stem().is_some_and(|it| it == file)) => {}
                None => spec.notes.push(import.note(format!("cannot find {}.ksy; nothing needs it", import.text()))),
            }
        }
    }
    let root = request.root.map_or(Ok(0), |root| find_root(&spec, root, request.files[0]))?;
    Ok(layout::format(&link::Linked::new(spec, root)?)?)
}

/// An import that starts with `/` is in some collection: one around the importing file, or one that `KSPATH` names.
fn locate(base: &Path, from: &str, import: &str) -> Option<PathBuf> {
    let (folder, file) = (Path::new(from).parent()?, format!("{}.ksy", import.trim_start_matches('/')));
    let mut places = vec![folder.join(&file)];
    if import.starts_with('/') {
        places.extend(folder.ancestors().map(|above| above.join(&file)));
        let whole = base.join(folder).join(".").canonicalize().unwrap_or_default();
        places.extend(whole.ancestors().map(|above| above.join(&file)));
        places.extend(std::env::var_os("KSPATH").iter().flat_map(std::env::split_paths).map(|it| it.join(&file)));
    }
    places.push(folder.join(Path::new(&file).file_name()?));
    places.into_iter().find(|place| base.join(place).is_file())
}

fn find_root(spec: &Spec, root: &str, file: &str) -> Result<TypeId, LoadError> {
    let anywhere = || spec.types.iter().position(|it| it.name == root);
    spec.find_type(0, &root.replace('.', "::")).or_else(anywhere).ok_or_else(|| {
        LoadError::Other(format!(
            "{file} has no type `{root}` ({})",
            suggest(root, spec.types.iter().map(|it| &*it.name))
        ))
    })
}
