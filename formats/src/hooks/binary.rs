//! The files in which a program's hooks can lie: itself, the libraries that were built with it, and their separate
//! debug information.

use memchr::memmem;
use object::{Object, ObjectKind, ObjectSection};
use std::fs;
use std::path::{Path, PathBuf};

/// The shim reads this variable of its environment, so the name survives stripping. It is in lower case here,
/// or midfuzz itself could seem to have the shim.
const SHIM_MARK: &[u8] = b"midfuzz_hooks\0";
const MOST_LIBRARIES: usize = 256;

pub(super) struct Module {
    pub(super) path: PathBuf,
    pub(super) bytes: Vec<u8>,
}

impl Module {
    fn load(path: &Path) -> Result<Module, String> {
        let name = path.display();
        let unreadable = |error| format!("cannot read {name}: {error}");
        let is_file = fs::metadata(path).map_err(unreadable)?.is_file();
        let bytes = if is_file { fs::read(path).map_err(unreadable)? } else { Vec::new() };
        let elf = object::File::parse(&*bytes)
            .map_err(|_| format!("{name} is not an ELF program or library; name what the linker wrote"))?;
        if elf.kind() == ObjectKind::Relocatable {
            return Err(format!("{name} is an object file; name the program or library that it is linked into"));
        } else if !elf.is_little_endian() {
            return Err(format!("{name} is big-endian; hooks are read from little-endian programs only"));
        }
        Ok(Module { path: path.to_owned(), bytes })
    }

    fn section(&self, name: &str) -> Option<&[u8]> {
        object::File::parse(&*self.bytes).ok()?.section_by_name(name)?.data().ok()
    }

    pub(super) fn has_shim(&self) -> bool {
        // midfuzz itself holds the shim's source, in which the name stands in quotes.
        let (data, mark) = (self.section(".rodata").unwrap_or(&self.bytes), SHIM_MARK.to_ascii_uppercase());
        memmem::find(data, &mark).is_some()
    }

    /// The file that `objcopy --add-gnu-debuglink` names.
    pub(super) fn separate_debug_file(&self) -> Option<Vec<u8>> {
        let elf = object::File::parse(&*self.bytes).ok()?;
        let name = str::from_utf8(elf.gnu_debuglink().ok()??.0).ok()?;
        let other = Module::load(&self.path.with_file_name(name)).ok()?;
        let same = object::File::parse(&*other.bytes).ok()?.build_id().ok()? == elf.build_id().ok()?;
        same.then_some(other.bytes)
    }

    /// The strings of the dynamic section that have one of these tags.
    fn dynamic(&self, tags: &[u64]) -> Vec<&str> {
        let (Some(table), Some(strings)) = (self.section(".dynamic"), self.section(".dynstr")) else { return vec![] };
        let width = if object::File::parse(&*self.bytes).is_ok_and(|elf| elf.is_64()) { 8 } else { 4 };
        let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte));
        let entries = table.chunks_exact(2 * width).filter(|entry| tags.contains(&word(&entry[..width])));
        let string = |at: u64| std::ffi::CStr::from_bytes_until_nul(strings.get(at as usize..)?).ok()?.to_str().ok();
        entries.filter_map(|entry| string(word(&entry[width..]))).collect()
    }

    /// The libraries that lie on its run path, on `LD_LIBRARY_PATH` or beside it. The system's have no hooks.
    fn libraries(&self) -> Vec<PathBuf> {
        const NEEDED: u64 = 1;
        const RUN_PATHS: [u64; 2] = [15, 29];
        let real = self.path.canonicalize().unwrap_or_default();
        let origin = real.parent().unwrap_or(&real).to_string_lossy();
        let lists =
            [&std::env::var("LD_LIBRARY_PATH").unwrap_or_default(), &self.dynamic(&RUN_PATHS).join(":"), "$ORIGIN"];
        let folders = lists.join(":").replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin);
        let find = |name| folders.split(':').find_map(|folder| Path::new(folder).join(name).canonicalize().ok());
        self.dynamic(&[NEEDED]).into_iter().filter_map(find).collect()
    }
}

/// The program first.
pub(super) fn modules(program: &Path) -> Result<Vec<Module>, String> {
    let (mut modules, mut next) = (vec![Module::load(program)?], 0);
    while let Some(libraries) = modules.get(next).filter(|_| next < MOST_LIBRARIES).map(Module::libraries) {
        next += 1;
        for path in libraries {
            if modules.iter().all(|known| known.path != path) {
                modules.extend(Module::load(&path));
            }
        }
    }
    Ok(modules)
}
