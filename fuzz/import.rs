//! A libFuzzer target for the readers of descriptions. `scripts/fuzz-importers` builds and runs it.
#![no_main]

use midfuzz_core::Side;
use midfuzz_core::codec::{Codec, Framing, Wish};
use midfuzz_formats::{Format, LoadError};
use midfuzz_statecharts::Statechart;
use std::path::Path;
use std::sync::LazyLock;

/// Its extension chooses the reader.
static FILE: LazyLock<String> = LazyLock::new(|| std::env::var("INPUT_FILE").expect("INPUT_FILE names a scratch file"));

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    std::fs::write(&*FILE, text).unwrap();
    if FILE.ends_with(".scxml") || FILE.ends_with(".xmi") {
        _ = Statechart::load(&FILE, Path::new(""));
        return;
    }
    match Format::load(&FILE, Path::new("")) {
        Ok(format) => {
            let wish = Wish { fields: 30, ..Wish::default() };
            _ = format.generate(&format.start(Framing::Datagram), Side::Client, &wish);
        }
        // An error must have its place in the user's file, and not in MFDL that they never saw.
        Err(LoadError::Source(error)) => assert!(!error.file.ends_with(".mfdl"), "{error}"),
        Err(_) => {}
    }
});
