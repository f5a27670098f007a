//! Coverage of instrumented targets: the shared map that they fill, and a runtime for gcc and clang that fills it.

mod map;

pub use map::Map;
pub(crate) use map::shared_memory;

/// One C file, to be compiled without instrumentation and linked into a program built with [`compile_flags`].
pub const RUNTIME: &str = include_str!("runtime.c");

/// The functions whose operands the runtime notes.
const COMPARING: [&str; 8] = ["memcmp", "bcmp", "strcmp", "strcasecmp", "strncmp", "strncasecmp", "strstr", "memmem"];

/// What instruments a source file, for clang or else for gcc.
pub fn compile_flags(clang: bool) -> Vec<String> {
    let coverage = format!("-fsanitize-coverage={},trace-cmp", if clang { "trace-pc-guard" } else { "trace-pc" });
    [coverage].into_iter().chain(COMPARING.map(|name| format!("-fno-builtin-{name}"))).collect()
}

/// For a link that includes the runtime: sends calls of `strcmp` and its kin through it. The runtime's own
/// references to them are weak, so a static link must be told to keep them.
pub fn link_flags() -> Vec<String> {
    vec![format!("-Wl,{}", COMPARING.map(|name| format!("--wrap={name},--undefined={name}")).join(","))]
}
