//! Descriptions from the Kaitai Struct format gallery, with real files.

use crate::{files, messages};
use midfuzz_core::case::{Blob, Change, Edit};
use midfuzz_core::codec::{Codec, Framing, Parsed, Wish};
use midfuzz_core::{Side, edit};
use midfuzz_formats::Format;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// `test-macos.zip` is not here: its entries give their size only after their data, which `zip.ksy` cannot read.
const SAMPLES: [(&str, &str); 10] = [
    ("image/png", "pngtest.png"),
    ("image/gif", "4x4.gif"),
    ("image/bmp", "1x1.bmp"),
    ("media/wav", "small.wav"),
    ("media/wav", "stereo.wav"),
    ("archive/zip", "test0.zip"),
    ("archive/gzip", "test.gz"),
    ("serialization/msgpack", "objects.msgpack"),
    ("network/dns_packet", "dns-response.bin"),
    ("network/rtp_packet", "rtp-pcma-marker.bin"),
];

fn corpus(name: &str) -> PathBuf {
    files("ksy")[0].with_file_name(name)
}

fn load(file: &Path) -> Format {
    Format::load(file.to_str().unwrap(), Path::new("")).unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}

#[test]
fn every_kaitai_description_imports_and_generates_a_message() {
    let folders = ["archive", "common", "image", "media", "network", "serialization"];
    for file in folders.iter().flat_map(|folder| files(&format!("ksy/{folder}"))) {
        let (format, wish) = (load(&file), Wish { name: None, seed: 1, fields: 60, destructive: false });
        let generated = format.generate(&format.start(Framing::Datagram), Side::Client, &wish);
        assert!(generated.is_ok(), "{}: {generated:?}", file.display());
    }
}

#[test]
fn every_kaitai_sample_parses_whole_directly_and_through_the_written_mfdl() {
    let folder = tempfile::tempdir().unwrap();
    let written = folder.path().join("written.mfdl");
    for (description, sample) in SAMPLES {
        let (description, sample) = (corpus(&format!("{description}.ksy")), corpus(&format!("samples/{sample}")));
        std::fs::write(&written, &load(&description).bundle().files[0].1).unwrap();
        assert_eq!(messages(description.to_str().unwrap(), &sample), messages(written.to_str().unwrap(), &sample));
    }
}

/// What Python makes of a sample, as `f`, once the first field of a name has been given `size` letters.
fn read_after_edit(description: &str, sample: &str, (field, size): (&str, usize), python: &str) -> String {
    let (format, bytes) = (load(&corpus(description)), std::fs::read(corpus(sample)).unwrap());
    let parsed = format.parse(&mut format.start(Framing::Datagram), Side::Client, &bytes.into(), true);
    let Parsed::Message { message, .. } = parsed else { panic!("{sample}: {parsed:?}") };
    let mut found = None;
    message.tree.walk(&mut |path, _| found = found.take().or_else(|| path.ends_like(field).then(|| path.clone())));
    let edit = Edit { step: 0, path: found.unwrap(), change: Change::Bytes(Blob::repeated("A", size)) };
    let edited = edit::apply(&format, &message, &[&edit]).unwrap().1;
    let program = format!("import io, sys, wave, zipfile\nf = io.BytesIO(sys.stdin.buffer.read())\n{python}");
    let mut command = Command::new("python3");
    let mut child =
        command.args(["-c", &program]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("python3");
    child.stdin.take().unwrap().write_all(&edited.bytes).unwrap();
    String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap().trim().into()
}

#[test]
fn python_reads_files_that_were_edited_through_kaitai_descriptions() {
    let frames = "print(wave.open(f).readframes(10**6) == b'A' * 4000)";
    assert_eq!(read_after_edit("media/wav.ksy", "samples/stereo.wav", ("data_chunk_type.data", 4000), frames), "True");
    let comment = "z = zipfile.ZipFile(f); print(len(z.comment), z.testzip())";
    let edit = ("end_of_central_dir.comment", 300);
    assert_eq!(read_after_edit("archive/zip.ksy", "samples/test0.zip", edit, comment), "300 None");
    // The description does not say what the offset of the directory is, so each entry's own offset is followed.
    let offsets = "import re, struct; d = f.read()
at = [struct.unpack_from('<I', d, m.start() + 42)[0] for m in re.finditer(b'PK\\1\\2', d)]
print(len(at) > 1 and all(d[n:n + 4] == b'PK\\3\\4' for n in at), struct.unpack_from('<H', d, 26)[0])";
    assert_eq!(read_after_edit("archive/zip.ksy", "samples/test0.zip", ("header.file_name", 77), offsets), "True 77");
}
