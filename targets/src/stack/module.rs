//! One program or library: its unwind tables, symbols and debug information, each read once.

use super::{Site, file_name};
use gimli::{BaseAddresses, EhFrame, EndianSlice, LittleEndian, UnwindContext, UnwindSection, UnwindTableRow};
use midfuzz_core::finding::Frame;
use midfuzz_core::text::inert;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};
use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::rc::Rc;
use std::{fs, io};

pub(super) type Reader = EndianSlice<'static, LittleEndian>;
type Elf = object::File<'static>;

/// Every module seen so far, by path, inode and time of change.
#[derive(Default)]
pub(crate) struct Modules {
    loaded: HashMap<(String, u64, i64, i64), Option<Rc<Module>>>,
    /// Paths by file name.
    paths: HashMap<String, String>,
}

impl Modules {
    pub(super) fn get(&mut self, path: &str) -> Option<Rc<Module>> {
        let about = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        let key = (path.to_owned(), about.ino(), about.mtime(), about.mtime_nsec());
        self.loaded.entry(key).or_insert_with(|| Module::load(path).map(Rc::new)).clone()
    }

    /// Notes where modules are, for reports that give only their file names.
    pub(crate) fn learn(&mut self, paths: impl IntoIterator<Item = String>) {
        self.paths.extend(paths.into_iter().map(|path| (file_name(&path).to_owned(), path)));
    }

    pub(crate) fn path_of(&self, name: &str) -> Option<String> {
        self.paths.get(name).cloned()
    }

    /// The frames at an address of a module's file, inlined ones first.
    pub(crate) fn sites(&mut self, path: &str, address: u64) -> Vec<Site> {
        self.get(path).map_or_else(|| vec![bare_site(path, address)], |module| module.sites(address))
    }
}

pub(super) fn bare_site(path: &str, offset: u64) -> Site {
    Site { frame: Frame { module: inert(file_name(path)), offset, ..Frame::default() }, ..Site::default() }
}

pub(super) struct Module {
    path: String,
    elf: Elf,
    pub(super) eh_frame: EhFrame<Reader>,
    bases: BaseAddresses,
    /// The code that each entry of `eh_frame` covers, in order, with the entry's offset.
    functions: Vec<(Range<u64>, usize)>,
    names: OnceCell<Names>,
    sites: RefCell<HashMap<u64, Vec<Site>>>,
}

struct Names {
    symbols: Vec<(Range<u64>, &'static str)>,
    dwarf: Option<addr2line::Context<Reader>>,
}

/// How to find the caller's frame from one address.
pub(super) struct Rule {
    pub(super) row: UnwindTableRow<usize>,
    pub(super) return_address: gimli::Register,
    pub(super) encoding: gimli::Encoding,
}

fn map(path: &Path) -> io::Result<memmap2::Mmap> {
    // SAFETY: the mapping is only read. Linkers and installers replace a program's file rather than write into it, and
    // the kernel refuses writes to one that is running.
    unsafe { memmap2::Mmap::map(&fs::File::open(path)?) }
}

/// The mapping is kept for the life of the process, as the cache is.
fn open(path: &Path) -> Option<Elf> {
    let mapped = map(path).ok().filter(|bytes| bytes.starts_with(b"\x7fELF"))?;
    object::File::parse(&**Box::leak(Box::new(mapped))).ok()
}

fn section(elf: &Elf, name: &str) -> Reader {
    let bytes: &[u8] = match elf.section_by_name(name).and_then(|section| section.uncompressed_data().ok()) {
        Some(Cow::Borrowed(bytes)) => bytes,
        Some(Cow::Owned(bytes)) => bytes.leak(),
        None => &[],
    };
    EndianSlice::new(bytes, LittleEndian)
}

fn covering<T>(sorted: &[(Range<u64>, T)], address: u64) -> Option<&(Range<u64>, T)> {
    sorted[..sorted.partition_point(|(range, _)| range.start <= address)]
        .last()
        .filter(|(range, _)| address < range.end)
}

impl Module {
    fn load(path: &str) -> Option<Module> {
        let elf = open(path.as_ref())?;
        let address = |name| elf.section_by_name(name).map_or(0, |section| section.address());
        let bases = BaseAddresses::default().set_eh_frame(address(".eh_frame")).set_text(address(".text"));
        let mut eh_frame = EhFrame::from(section(&elf, ".eh_frame"));
        if cfg!(target_arch = "aarch64") {
            eh_frame.set_vendor(gimli::Vendor::AArch64);
        }
        let mut functions = Vec::new();
        let mut entries = eh_frame.entries(&bases);
        while let Ok(Some(entry)) = entries.next() {
            if let gimli::CieOrFde::Fde(partial) = entry
                && let Ok(entry) = partial.parse(EhFrame::cie_from_offset)
            {
                functions.push((entry.initial_address()..entry.end_address(), entry.offset()));
            }
        }
        functions.sort_by_key(|(range, _)| range.start);
        let (names, sites) = Default::default();
        Some(Module { path: path.to_owned(), elf, eh_frame, bases, functions, names, sites })
    }

    /// The address that the file gives to the byte at `offset` in it.
    pub(super) fn address_of(&self, offset: u64) -> Option<u64> {
        self.elf.segments().find_map(|segment| {
            let (start, size) = segment.file_range();
            offset.checked_sub(start).filter(|&into| into < size).map(|into| segment.address().wrapping_add(into))
        })
    }

    pub(super) fn rule(&self, address: u64, context: &mut UnwindContext<usize>) -> Option<Rule> {
        let offset = gimli::EhFrameOffset(covering(&self.functions, address)?.1);
        let entry = self.eh_frame.fde_from_offset(&self.bases, offset, EhFrame::cie_from_offset).ok()?;
        let row = entry.unwind_info_for_address(&self.eh_frame, &self.bases, context, address).ok()?.clone();
        Some(Rule { row, return_address: entry.cie().return_address_register(), encoding: entry.cie().encoding() })
    }

    pub(super) fn sites(&self, address: u64) -> Vec<Site> {
        self.sites.borrow_mut().entry(address).or_insert_with(|| self.look_up(address)).clone()
    }

    fn look_up(&self, address: u64) -> Vec<Site> {
        let names = self.names.get_or_init(|| self.read_names());
        let symbol = covering(&names.symbols, address);
        let mut bare = bare_site(&self.path, address);
        bare.start =
            symbol.map(|found| found.0.start).or(covering(&self.functions, address).map(|found| found.0.start));
        bare.frame.function = symbol.map(|(_, name)| inert(&addr2line::demangle_auto((*name).into(), None)));

        let mut sites = Vec::new();
        if let Some(dwarf) = &names.dwarf
            && let Ok(mut frames) = dwarf.find_frames(address).skip_all_loads()
        {
            let unit = dwarf.find_dwarf_and_unit(address).skip_all_loads();
            while let Ok(Some(found)) = frames.next() {
                let mut site = bare.clone();
                let name = found.function.as_ref().and_then(|function| function.demangle().ok());
                site.frame.function = name.map(|name| inert(&name)).or(site.frame.function);
                site.frame.file = found.location.as_ref().and_then(|location| location.file).map(inert);
                site.frame.line = found.location.and_then(|location| location.line);
                site.first_line = unit.zip(found.dw_die_offset).and_then(|(unit, entry)| declared_on(&unit, entry));
                sites.push(site);
            }
        }
        if sites.is_empty() { vec![bare] } else { sites }
    }

    fn read_names(&self) -> Names {
        // The C library's debug information is large, and its frames are passed over anyway.
        let own = bare_site(&self.path, 0).is_own();
        let separate = if own && !self.elf.has_debug_symbols() { self.separate_debug_file() } else { None };
        let elf = separate.as_ref().unwrap_or(&self.elf);
        let all = elf.symbols().chain(self.elf.dynamic_symbols());
        let mut symbols: Vec<_> = all
            .filter(|symbol| symbol.kind() == object::SymbolKind::Text && symbol.is_definition() && symbol.size() > 0)
            .filter_map(|symbol| {
                Some((symbol.address()..symbol.address().checked_add(symbol.size())?, symbol.name().ok()?))
            })
            .collect();
        // Of several names for one function: the one that shows it to be a sanitizer's, or else the shortest.
        symbols.sort_by_key(|(range, name)| (range.start, !name.contains("__interceptor_"), name.len()));
        symbols.dedup_by_key(|(range, _)| range.start);
        let dwarf = own.then(|| gimli::Dwarf::load(|id| Ok::<_, ()>(section(elf, id.name()))).ok()).flatten();
        Names { symbols, dwarf: dwarf.and_then(|dwarf| addr2line::Context::from_dwarf(dwarf).ok()) }
    }

    /// Where distributions and `objcopy --add-gnu-debuglink` put it.
    fn separate_debug_file(&self) -> Option<Elf> {
        let id = self.elf.build_id().ok().flatten();
        let by_id = id.and_then(<[u8]>::split_first).map(|(first, rest)| {
            let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
            format!("/usr/lib/debug/.build-id/{first:02x}/{rest}.debug").into()
        });
        let link = self.elf.gnu_debuglink().ok().flatten().and_then(|(name, _)| str::from_utf8(name).ok());
        let beside = link.map(|name| Path::new(&self.path).with_file_name(name));
        by_id.into_iter().chain(beside).filter_map(|path| open(&path)).find(|elf| elf.build_id().ok().flatten() == id)
    }
}

fn declared_on(unit: &gimli::Unit<Reader>, mut offset: gimli::UnitOffset) -> Option<u32> {
    // An inlined copy refers to its function, and a definition to its declaration.
    for _ in 0..4 {
        let entry = unit.entry(offset).ok()?;
        if let Some(line) = entry.attr_value(gimli::DW_AT_decl_line) {
            return line.udata_value()?.try_into().ok();
        }
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification));
        let gimli::AttributeValue::UnitRef(next) = origin? else { return None };
        offset = next;
    }
    None
}

pub(crate) fn links_leak_checker(program: &Path) -> bool {
    let Ok(bytes) = map(program) else { return false };
    let Ok(elf) = object::File::parse(&*bytes) else { return false };
    let mut tables = [".dynstr", ".strtab"].into_iter().filter_map(|name| elf.section_by_name(name)?.data().ok());
    let marks = ["\0__asan_init\0", "\0__lsan_init\0", "\0libasan.so", "\0liblsan.so"];
    tables.any(|table| marks.iter().any(|mark| memchr::memmem::find(table, mark.as_bytes()).is_some()))
}
