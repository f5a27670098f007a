//! Which folders are taken, which are refused, and who may write one.

use crate::data::*;
use midfuzz_core::recording::Recording;
use midfuzz_reports::{Filter, Kind, Store, StoreError, read_recordings, render, write_recordings};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use tempfile::tempdir;

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, StoreError>, words: &str) {
    let error = result.unwrap_err();
    assert!(error.exit_status() == 2 && error.to_string().contains(words), "{error:?}");
}

fn names(dir: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(dir).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_finished_folder_is_private_and_reading_it_adds_no_file() {
    let parent = tempdir().unwrap();
    let dir = parent.path().join("a b?#%/run");
    create(&dir).put(&[random(1)], &[]).unwrap();
    let store = Store::open(&dir).unwrap();
    assert_eq!(store.summary().unwrap().pass, 1);
    assert_eq!(dir.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(names(&dir), ["recordings", "run.db", "run.lock"]);
}

#[test]
fn a_folder_that_holds_anything_is_left_as_it_is() {
    let parent = tempdir().unwrap();
    let [run, notes, recorded] = ["run", "notes", "recorded"].map(|name| parent.path().join(name));
    drop(create(&run));
    fs::create_dir(&notes).unwrap();
    fs::write(notes.join("todo"), "keep").unwrap();
    write_recordings(&recorded, &inputs().recordings).unwrap();
    for (dir, words) in [(&run, "--resume"), (&notes, "not empty"), (&recorded, "not empty")] {
        let before = names(dir);
        assert!(!Store::is_vacant(dir));
        assert_refused(Store::create(dir, &info(), &inputs()), words);
        assert_refused(write_recordings(dir, &[]), words);
        assert_eq!(names(dir), before);
    }
    assert_refused(Store::create(&notes.join("todo"), &info(), &inputs()), "not a folder");
    assert_refused(Store::resume(&notes), "not a run folder");
    assert_eq!(names(&notes), ["todo"]);
    fs::remove_file(run.join("run.db")).unwrap();
    assert!(!Store::is_vacant(&run));
}

#[test]
fn what_a_killed_creation_left_is_vacant() {
    let dir = tempdir().unwrap();
    fs::create_dir(dir.path().join("recordings")).unwrap();
    for name in ["run.lock", "run.db.new", "recordings/007.json"] {
        fs::write(dir.path().join(name), if name == "run.lock" { "" } else { "half" }).unwrap();
    }
    assert!(Store::is_vacant(dir.path()));
    assert_refused(Store::resume(dir.path()), "before its first case");
    assert_eq!(create(dir.path()).inputs().unwrap(), inputs());
}

#[test]
fn a_missing_newer_foreign_or_damaged_store_is_named_as_such() {
    let parent = tempdir().unwrap();
    assert_refused(Store::open(&parent.path().join("none")), "no such run folder");
    let sql = |db: &Path, sql| rusqlite::Connection::open(db).unwrap().execute_batch(sql).unwrap();
    let cut = |db: &Path, size| fs::File::options().write(true).open(db).unwrap().set_len(size).unwrap();
    let spoil = |name: &str, spoil: &dyn Fn(&Path), words| {
        let dir = parent.path().join(name);
        create(&dir).put(&(1..500).map(random).collect::<Vec<_>>(), &[]).unwrap();
        spoil(&dir.join("run.db"));
        let before = fs::read(dir.join("run.db")).unwrap();
        assert_refused(Store::open(&dir), words);
        assert_refused(Store::resume(&dir), words);
        assert!(fs::read(dir.join("run.db")).unwrap() == before);
    };
    spoil("1", &|db| sql(db, "PRAGMA user_version = 2"), "Use a newer midfuzz");
    spoil("2", &|db| sql(db, "PRAGMA application_id = 0"), "another program");
    spoil("3", &|db| sql(db, "DROP TABLE run"), "damaged");
    spoil("4", &|db| fs::write(db, "no database ".repeat(99)).unwrap(), "damaged");
    spoil("5", &|db| cut(db, 0), "damaged");
    spoil("6", &|db| cut(db, 40960), "damaged");
}

#[test]
fn damage_anywhere_in_the_database_is_bad_input_and_no_panic() {
    let dir = tempdir().unwrap();
    create(dir.path()).put(&(1..200).map(random).collect::<Vec<_>>(), &[finding(1, vec![], vec![])]).unwrap();
    let path = dir.path().join("run.db");
    let (whole, mut noticed) = (fs::read(&path).unwrap(), 0);
    for at in (0..whole.len() - 8).step_by(size(1021, 199) as usize) {
        let mut bytes = whole.clone();
        bytes[at..at + 8].iter_mut().for_each(|byte| *byte ^= 0x95);
        fs::write(&path, bytes).unwrap();
        let read = Store::open(dir.path()).and_then(|store| {
            store.each_outcome(Filter::default(), |_, _| std::ops::ControlFlow::Continue(()))?;
            render(&store, &Default::default(), Kind::Json, &Default::default())
        });
        if let Err(error) = read {
            assert!(error.is_bad_input(), "at {at}: {error}");
            noticed += 1;
        }
    }
    assert!(noticed > 5);
}

#[test]
fn there_is_one_writer_and_readers_follow_it() {
    let dir = tempdir().unwrap();
    let mut writer = create(dir.path());
    let mut reader = Store::open(dir.path()).unwrap();
    assert_refused(Store::resume(dir.path()), "another midfuzz is writing");
    assert_refused(reader.put(&[random(1)], &[]), "reading only");
    writer.put(&[random(1)], &[]).unwrap();
    assert_eq!(reader.summary().unwrap().pass, 1);
    drop(writer);
    Store::resume(dir.path()).unwrap().put(&[random(2)], &[]).unwrap();
    assert_eq!(reader.summary().unwrap().pass, 2);
}

#[test]
fn recordings_keep_their_order_and_read_alike_from_a_run_and_from_record() {
    let parent = tempdir().unwrap();
    let (run, recorded) = (parent.path().join("run"), parent.path().join("recorded"));
    let many: Vec<_> = (0..12).map(|at| Recording { name: format!("{at}"), ..inputs().recordings.remove(0) }).collect();
    write_recordings(&recorded, &many).unwrap();
    drop(create(&run));
    assert_eq!(read_recordings(&recorded).unwrap(), many);
    assert_eq!(read_recordings(&recorded.join("recordings")).unwrap(), many);
    assert_eq!(read_recordings(&run).unwrap(), inputs().recordings);
    assert_refused(read_recordings(parent.path()), "holds no recordings");
}

#[test]
fn a_recording_may_be_saved_by_an_editor_but_not_be_newer_cut_or_lost() {
    let dir = tempdir().unwrap();
    let store = create(dir.path());
    let path = dir.path().join("recordings/001.json");
    let text = fs::read_to_string(&path).unwrap();
    fs::write(&path, format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"))).unwrap();
    assert_eq!(read_recordings(dir.path()).unwrap(), inputs().recordings);
    fs::write(&path, text.replace("\"version\": 1", "\"version\": 2")).unwrap();
    assert_refused(read_recordings(dir.path()), "Use a newer midfuzz");
    fs::write(&path, &text[..60]).unwrap();
    assert_refused(read_recordings(dir.path()), "001.json: it is not a recording");
    fs::remove_file(&path).unwrap();
    assert_refused(store.inputs(), "had 1 recordings, and 0 are there");
}
