//! The store under SIGKILL, a disk that takes no more, and read-only media. Each test runs itself again as a child.

use crate::data::*;
use midfuzz_core::case::Series;
use midfuzz_reports::{Filter, Store};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::tempdir;

const CHILD: &str = "MIDFUZZ_TEST_RUN_FOLDER";
const BATCH: u64 = 20;

fn as_child() -> Option<PathBuf> {
    std::env::var_os(CHILD).map(Into::into)
}

/// The current test in `program`, after some shell commands.
fn child(program: &Path, dir: &Path, before: &str) -> Command {
    let mut command = Command::new("sh");
    command.arg("-c").arg(format!("{before}\nexec \"$@\"")).arg("sh").arg(program);
    command.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
    command.env(CHILD, dir).stdout(Stdio::piped());
    command
}

/// Goes on from the last case, and says how many are committed, until a write fails or a minute has passed.
fn write_on(dir: &Path) {
    println!("\ncommitted 0");
    let mut store = if Store::is_vacant(dir) { create(dir) } else { Store::resume(dir).unwrap() };
    let mut done = store.done(Series::Random).unwrap().last().map_or(0, |range| *range.end());
    let start = Instant::now();
    while start.elapsed() < Duration::from_secs(60) {
        if let Err(error) = store.put(&(done + 1..=done + BATCH).map(random).collect::<Vec<_>>(), &[]) {
            return println!("status {}, {} stored", error.exit_status(), store.summary().unwrap().cases);
        }
        done += BATCH;
        println!("committed {done}");
    }
}

fn committed(line: &str) -> Option<u64> {
    line.strip_prefix("committed ")?.parse().ok()
}

fn assert_holds_whole_batches(dir: &Path, at_least: u64) {
    let rows = select(&Store::open(dir).unwrap(), Filter::default());
    let stored = rows.len() as u64;
    assert!(stored >= at_least && stored.is_multiple_of(BATCH), "{stored} stored, {at_least} committed");
    assert!(rows.into_iter().eq((1..=stored).map(random)));
}

#[test]
fn sigkill_at_any_moment_loses_no_committed_verdict_and_frees_the_lock() {
    if let Some(dir) = as_child() {
        return write_on(&dir);
    }
    let (parent, program) = (tempdir().unwrap(), std::env::current_exe().unwrap());
    for round in 0..size(24, 600) {
        let dir = parent.path().join((round / 4).to_string());
        let mut writer = child(&program, &dir, "").spawn().unwrap();
        let lines = BufReader::new(writer.stdout.take().unwrap()).lines();
        let mut commits = lines.filter_map(|line| committed(&line.unwrap()));
        // Half of the kills fall while the folder is made or resumed, and half among the writes.
        let seen = commits.nth(round as usize % 2).unwrap();
        if seen > 0 {
            assert!(Store::resume(&dir).unwrap_err().to_string().contains("another midfuzz"));
        }
        let moment = Instant::now() + Duration::from_micros(round * 7919 % 6000);
        while Instant::now() < moment {
            std::hint::spin_loop();
        }
        writer.kill().unwrap();
        writer.wait().unwrap();
        match commits.last().unwrap_or(seen) {
            0 if Store::is_vacant(&dir) => {}
            last => assert_holds_whole_batches(&dir, last),
        }
    }
}

#[test]
fn a_disk_that_takes_no_more_is_an_io_failure_and_the_run_resumes() {
    if let Some(dir) = as_child() {
        return write_on(&dir);
    }
    let dir = tempdir().unwrap();
    let limited = child(&std::env::current_exe().unwrap(), dir.path(), "trap '' XFSZ; ulimit -f 600").output().unwrap();
    let output = String::from_utf8(limited.stdout).unwrap();
    let last = output.lines().filter_map(committed).next_back().unwrap();
    assert!(last > 0 && output.contains(&format!("status 3, {last} stored")), "{output}");
    Store::resume(dir.path()).unwrap().put(&(last + 1..=last + BATCH).map(random).collect::<Vec<_>>(), &[]).unwrap();
    assert_holds_whole_batches(dir.path(), last + BATCH);
}

#[test]
fn a_finished_folder_opens_where_nothing_can_be_written() {
    if let Some(dir) = as_child() {
        assert!(std::fs::write(dir.join("probe"), "").is_err());
        assert_eq!(Store::resume(&dir).unwrap_err().exit_status(), 3);
        return println!("{} cases", Store::open(&dir).unwrap().summary().unwrap().cases);
    }
    let parent = tempdir().unwrap();
    let set_mode = |path: &Path, mode| std::fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
    // Root can write anywhere, so it reads as another user, who needs a copy of this program within reach.
    let program = parent.path().join("program");
    assert!(Command::new("cp").arg(std::env::current_exe().unwrap()).arg(&program).status().unwrap().success());
    set_mode(parent.path(), 0o755);
    for watched in [false, true] {
        let (dir, copy) = (parent.path().join(format!("{watched}")), parent.path().join(format!("{watched} ?copy")));
        let mut store = create(&dir);
        let reader = watched.then(|| Store::open(&dir).unwrap());
        store.put(&[random(1), random(2)], &[]).unwrap();
        drop((store, reader));
        std::fs::create_dir(&copy).unwrap();
        std::fs::copy(dir.join("run.db"), copy.join("run.db")).unwrap();
        set_mode(&copy.join("run.db"), 0o444);
        set_mode(&copy, 0o555);
        let mut command = child(&program, &copy, "");
        if program.metadata().unwrap().uid() == 0 {
            command.uid(65534).current_dir("/");
        }
        let output = command.output().unwrap();
        set_mode(&copy, 0o700);
        assert!(String::from_utf8_lossy(&output.stdout).contains("2 cases"), "{output:?}");
    }
}
