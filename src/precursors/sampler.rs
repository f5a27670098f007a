//! Attributes of a process that is running: what it uses and logs over a stretch of time, and how a probe fares.

use super::Attributes;
use super::attributes::count;
use crate::failure::Failure;
use crate::table::unreadable;
use midfuzz_targets::Vitals;
use midfuzz_testlogic::anomaly::template;
use nix::sys::signal::{SIGINT, SIGKILL, SIGTERM, Signal, killpg};
use nix::unistd::Pid;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const PROCESS: &str = "A process that runs";
/// Of what is logged in one sample, so much is read. The counts are scaled up for the rest.
const MOST_READ: u64 = 256 << 10;
const TRAFFIC: [&str; 4] = ["bytes_in_per_second", "bytes_out_per_second", "reads_per_second", "writes_per_second"];

#[derive(Debug, clap::Args)]
pub(crate) struct Sampling {
    /// Measure this process and its descendants
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..), help_heading = PROCESS)]
    pub(crate) pid: Option<i32>,
    /// How long each sample lasts
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = length, requires = "pid", help_heading = PROCESS)]
    every: Duration,
    /// How many samples to take [default: 1; for sample and watch, no end]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..), requires = "pid", help_heading = PROCESS)]
    pub(crate) count: Option<u64>,
    /// Count the lines that it adds to this log
    #[arg(long, value_name = "FILE", requires = "pid", help_heading = PROCESS)]
    log: Option<PathBuf>,
    /// A client to run halfway through each sample, for its time, its status and its output
    #[arg(long, value_name = "CMD", value_parser = words, requires = "pid", help_heading = PROCESS)]
    probe: Option<Words>,
    /// Brings about a fault: started with each sample, and killed at its end
    #[arg(long, value_name = "CMD", value_parser = words, requires = "pid", help_heading = PROCESS)]
    pub(crate) inject: Option<Words>,
}

/// A command, split as a shell splits words.
#[derive(Clone, Debug)]
pub(crate) struct Words(pub(crate) Vec<String>);

pub(crate) fn words(text: &str) -> Result<Words, String> {
    shlex::split(text)
        .filter(|words| !words.is_empty())
        .map(Words)
        .ok_or("this is not a command; check its quotes".into())
}

fn length(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| humantime::parse_duration(&text.to_lowercase()).ok());
    let range = Duration::from_millis(10)..=Duration::from_secs(86_400);
    time.filter(|time| range.contains(time)).ok_or("write a time from 10ms to 24h, such as `2s`".into())
}

/// A command with all that it starts, which ends when this is dropped.
struct Job(Child);

impl Job {
    fn start(Words(words): &Words, output: Stdio) -> Result<Job, Failure> {
        let child =
            Command::new(&words[0]).args(&words[1..]).stdin(Stdio::null()).stdout(output).process_group(0).spawn();
        child.map(Job).map_err(|error| Failure::Usage(format!("cannot run `{}`: {error}", words[0])))
    }

    /// Its status, if it has ended. It is not reaped, so its id stays its own.
    fn status(&self) -> Option<i32> {
        use nix::sys::wait::{Id, WaitPidFlag as Flag, WaitStatus, waitid};
        match waitid(Id::Pid(Pid::from_raw(self.0.id() as i32)), Flag::WEXITED | Flag::WNOHANG | Flag::WNOWAIT) {
            Ok(WaitStatus::Exited(_, code)) => Some(code),
            Ok(WaitStatus::Signaled(_, signal, _)) => Some(128 + signal as i32),
            _ => None,
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        _ = killpg(Pid::from_raw(self.0.id() as i32), SIGKILL);
        _ = self.0.wait();
    }
}

pub(crate) struct Sampler<'a> {
    sampling: &'a Sampling,
    process: i32,
    left: u64,
    interrupted: Arc<AtomicBool>,
}

impl Sampling {
    /// `None` if no process is named. The samples end early at Ctrl-C.
    pub(crate) fn samples(&self, usual_count: u64) -> Result<Option<Sampler<'_>>, Failure> {
        let Some(process) = self.pid else { return Ok(None) };
        Vitals::of(process).ok_or_else(|| Failure::Usage(format!("there is no process {process}")))?;
        let interrupted = Arc::<AtomicBool>::default();
        for signal in [SIGINT, SIGTERM, Signal::SIGHUP] {
            signal_hook::flag::register(signal as i32, interrupted.clone())
                .map_err(|error| Failure::Start(error.to_string()))?;
        }
        Ok(Some(Sampler { sampling: self, process, left: self.count.unwrap_or(usual_count), interrupted }))
    }
}

impl Iterator for Sampler<'_> {
    type Item = Result<Attributes, Failure>;

    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        Some(self.sample()).filter(|_| !self.interrupted.load(Ordering::Relaxed))
    }
}

impl Sampler<'_> {
    fn vitals(&self) -> Result<Vitals, Failure> {
        Vitals::of(self.process).ok_or_else(|| Failure::Start(format!("process {} has ended", self.process)))
    }

    fn wait(&self, until: Instant, nap: Duration, is_done: impl Fn() -> bool) {
        while Instant::now() < until && !is_done() && !self.interrupted.load(Ordering::Relaxed) {
            std::thread::sleep(nap.min(until.saturating_duration_since(Instant::now())));
        }
    }

    fn sample(&self) -> Result<Attributes, Failure> {
        const NAP: Duration = Duration::from_millis(50);
        let Sampling { every, log, probe, inject, .. } = self.sampling;
        let open_log = |path: &PathBuf| File::open(path).and_then(|mut file| Ok((file.seek(SeekFrom::End(0))?, file)));
        let logged =
            log.as_ref().map(|path| open_log(path).map_err(|error| unreadable(path.display(), error))).transpose()?;
        let (before, start, mut attributes) = (self.vitals()?, Instant::now(), Attributes::new());
        let fault = inject.as_ref().map(|inject| Job::start(inject, Stdio::null())).transpose()?;
        self.wait(start + *every / 2, NAP, || false);
        // Levels are read before the probe's connection can add to them.
        let during = self.vitals()?;
        let probed = probe.as_ref().map(|probe| self.probe(probe, start + *every, &mut attributes)).transpose()?;
        self.wait(start + *every, NAP, || false);
        let (after, seconds) = (self.vitals()?, start.elapsed().as_secs_f64());
        if let Some(status) = fault.as_ref().and_then(Job::status).filter(|status| *status != 0) {
            return Err(Failure::Start(format!(
                "the command of --inject ended with status {status}, so the fault is in doubt"
            )));
        }
        let lines = log.as_ref().zip(logged).map(|(path, (offset, file))| {
            let counted = count_log(path, file, offset, seconds, &mut attributes);
            counted.map_err(|error| unreadable(path.display(), error))
        });
        let measured = [
            ("log_lines_per_second", lines.transpose()?),
            ("latency_seconds", probed.map(|(latency, _)| latency)),
            ("probe_failed", probed.map(|(_, failed)| f64::from(failed))),
            ("cpu_percent", Some(100.0 * after.cpu.saturating_sub(before.cpu).as_secs_f64() / seconds)),
            ("memory_bytes", Some(during.memory as f64)),
            ("descriptors", during.descriptors.map(|count| count as f64)),
            ("threads", Some(during.threads as f64)),
            ("processes", Some(during.processes as f64)),
        ];
        let rate = |at: usize| Some(after.traffic?[at].saturating_sub(before.traffic?[at]) as f64 / seconds);
        let all = measured.into_iter().chain(TRAFFIC.into_iter().enumerate().map(|(at, name)| (name, rate(at))));
        attributes.extend(all.filter_map(|(name, value)| Some((name.to_owned(), value?))));
        Ok(attributes)
    }

    /// Gives its seconds, and whether it failed. One that has not ended with the sample has failed.
    fn probe(&self, probe: &Words, deadline: Instant, attributes: &mut Attributes) -> Result<(f64, bool), Failure> {
        let unwritable = |error| Failure::Start(format!("cannot keep the probe's output: {error}; set TMPDIR"));
        let mut output = tempfile::tempfile().map_err(unwritable)?;
        let (start, job) = (Instant::now(), Job::start(probe, output.try_clone().map_err(unwritable)?.into())?);
        self.wait(deadline, Duration::from_micros(200), || job.status().is_some());
        let fared = (start.elapsed().as_secs_f64(), job.status() != Some(0));
        drop(job);
        let mut text = Vec::new();
        output.rewind().and_then(|()| output.take(MOST_READ).read_to_end(&mut text)).map_err(unwritable)?;
        count_lines(&text, "reply", 1.0, attributes);
        Ok(fared)
    }
}

/// Gives the lines a second. A log that was rotated meanwhile is followed into its new file.
fn count_log(
    path: &PathBuf,
    mut file: File,
    offset: u64,
    seconds: f64,
    attributes: &mut Attributes,
) -> std::io::Result<f64> {
    let (old, mut text) = (file.metadata()?, Vec::new());
    let start = file.seek(SeekFrom::Start(if old.len() < offset { 0 } else { offset }))?;
    let new = File::open(path).ok().filter(|new| new.metadata().is_ok_and(|new| new.ino() != old.ino()));
    let mut size = old.len() - start;
    file.take(size.min(MOST_READ)).read_to_end(&mut text)?;
    if let Some(new) = new {
        size += new.metadata()?.len();
        new.take(MOST_READ - text.len() as u64).read_to_end(&mut text)?;
    }
    // A line that is not yet whole would make a template of its own.
    let weight = (size as f64 / text.len().max(1) as f64).max(1.0) / seconds;
    text.truncate(text.iter().rposition(|byte| *byte == b'\n').unwrap_or(0));
    Ok(count_lines(&text, "log", weight, attributes))
}

fn count_lines(text: &[u8], kind: &str, weight: f64, attributes: &mut Attributes) -> f64 {
    let text = String::from_utf8_lossy(text);
    let lines = text.lines().filter(|line| !line.trim().is_empty());
    lines.map(|line| count(attributes, kind, &template(line, b""), weight)).count() as f64 * weight
}
