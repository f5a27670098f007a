//! Stacks: unwinding a stopped thread, and naming its frames.

mod module;
mod unwind;

pub(crate) use module::{Modules, links_leak_checker};
pub(crate) use unwind::{End, Stack};

use midfuzz_core::finding::Frame;

/// A frame, with what is needed to tell it from others in a way that lasts.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Site {
    pub(crate) frame: Frame,
    /// The address in the module at which the function starts.
    pub(crate) start: Option<u64>,
    /// The line on which the function is declared.
    pub(crate) first_line: Option<u32>,
}

const RUNTIME_MODULES: [&str; 17] = [
    "libc.so",
    "libc-",
    "ld-",
    "libpthread",
    "libm.so",
    "libm-",
    "libgcc_s",
    "libstdc++",
    "libc++",
    "libasan",
    "libubsan",
    "libtsan",
    "liblsan",
    "libclang_rt",
    "libstd-",
    "libjemalloc",
    "[vdso]",
];

const RUNTIME_PREFIXES: [&str; 24] = [
    "__",
    "_IO_",
    "_int_",
    "_start",
    "pthread_",
    "std::",
    "core::",
    "alloc::",
    "<std::",
    "<core::",
    "<alloc::",
    "rust_",
    "runtime.",
    "runtime/",
    "operator new",
    "operator delete",
    "printf_common",
    "malloc_",
    "tcache_",
    "unlink_chunk",
    "munmap_chunk",
    "sysmalloc",
    "MemcmpInterceptor",
    "syscall.",
];

const RUNTIME_FUNCTIONS: [&str; 30] = [
    "abort",
    "raise",
    "gsignal",
    "exit",
    "_exit",
    "_Exit",
    "malloc",
    "calloc",
    "realloc",
    "free",
    "cfree",
    "memcpy",
    "memmove",
    "memset",
    "memcmp",
    "bcmp",
    "memchr",
    "strlen",
    "strcpy",
    "strncpy",
    "strcat",
    "strncat",
    "strcmp",
    "strncmp",
    "strchr",
    "strdup",
    "sprintf",
    "snprintf",
    "vsprintf",
    "vsnprintf",
];

/// `<u8 as alloc::vec::SpecFromElem>::from_elem`: a library trait on a type that no crate defines.
fn is_rust_library_method(name: &str) -> bool {
    name.strip_prefix('<').and_then(|name| name.split_once(" as ")).is_some_and(|(receiver, method)| {
        !receiver.contains("::") && ["std::", "core::", "alloc::"].iter().any(|library| method.starts_with(library))
    })
}

impl Site {
    /// Whether this is the program's own code, and not that of the C library, a language runtime or a sanitizer.
    pub(crate) fn is_own(&self) -> bool {
        let Frame { module, function, file, .. } = &self.frame;
        let runtime_file = |file: &str| {
            ["/rustc/", "/usr/include/"].iter().any(|prefix| file.starts_with(prefix))
                || ["/libsanitizer/", "/compiler-rt/", "/include/c++/", "/lib/python3"]
                    .iter()
                    .any(|part| file.contains(part))
                    && !file.contains("-packages/")
        };
        // Python's own names, such as `__init__`, are the program's.
        let runtime_function = |name: &str| {
            !name.ends_with("__") && RUNTIME_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
                || RUNTIME_FUNCTIONS.contains(&name) && file.is_none()
                || is_rust_library_method(name)
        };
        !RUNTIME_MODULES.iter().any(|prefix| module.starts_with(prefix))
            && !file.as_deref().is_some_and(runtime_file)
            && !function.as_deref().is_some_and(runtime_function)
    }

    /// The function: its name, or else where it starts.
    pub(crate) fn function(&self) -> String {
        match &self.frame.function {
            Some(name) => plain_name(name),
            None => format!("{}@{:#x}", self.frame.module, self.start.unwrap_or(self.frame.offset)),
        }
    }

    /// The place within the function, counted from its start so that changes elsewhere do not move it:
    /// `parse+3` in lines, `parse+0x1c` in bytes, or `daemon+0x11c9` with no symbols.
    pub(crate) fn point(&self) -> String {
        let Frame { module, offset, function, file, line } = &self.frame;
        match (function.as_deref().map(plain_name), line, self.first_line, self.start) {
            (Some(name), Some(line), Some(first), _) if *line >= first => format!("{name}+{}", line - first),
            (Some(name), Some(line), ..) => format!("{name}:{line}"),
            (Some(name), None, _, Some(start)) => format!("{name}+{:#x}", offset.wrapping_sub(start)),
            (Some(name), ..) => name,
            (None, Some(line), ..) => format!("{}:{line}", file_name(file.as_deref().unwrap_or(module))),
            (None, ..) => format!("{module}+{offset:#x}"),
        }
    }

    /// For a title.
    pub(crate) fn place(&self) -> String {
        self.frame.function.as_deref().map_or_else(|| self.point(), plain_name)
    }
}

/// A name without its parameters, or the suffix that a compiler gives to a copy or part of a function.
fn plain_name(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let parameters = name.match_indices('(').map(|(at, _)| at).find(|&at| at > 0 && !name[..at].ends_with('.'));
    let suffixes = [".cold", ".part.", ".isra.", ".constprop.", ".lto_priv.", ".llvm."];
    let end = suffixes.iter().filter_map(|suffix| name.find(suffix)).chain(parameters).min();
    name[..end.unwrap_or(name.len())].chars().take(100).collect()
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::is_rust_library_method;

    #[test]
    fn a_library_trait_is_the_programs_own_only_on_its_own_type() {
        assert!(is_rust_library_method("<u8 as alloc::vec::spec_from_elem::SpecFromElem>::from_elem"));
        assert!(!is_rust_library_method("<daemon::Peer as core::fmt::Display>::fmt"));
        assert!(!is_rust_library_method("<u8 as daemon::Read>::read"));
    }
}
