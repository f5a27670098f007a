//! `midfuzz dataset`: records, generates, mutates and describes datasets.

use crate::campaign::{Broker, Campaign, Disturbance, Flags, Pair, Upset};
use crate::failure::Failure;
use crate::run::say;
use crate::setup::{Setup, conversations};
use crate::system::{self, Dataset, Event, Fleet, Header, Origin, Timeline, What, Writer, topic};
use midfuzz_core::text::{inert, suggest};
use serde_json::json;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const MOST_GENERATED: usize = 2_000_000;
const SHOWN_TOPICS: usize = 40;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    verb: Verb,
    /// Print one JSON document and nothing else
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Debug, clap::Subcommand)]
enum Verb {
    /// Subscribe to a broker, and save what sensors report and actuators are told
    Record(Box<Record>),
    /// Save what a campaign's sensors would report
    Generate {
        #[arg(value_name = "CAMPAIGN.yaml")]
        campaign: PathBuf,
        /// For this long, in place of `system.duration`
        #[arg(long, value_name = "TIME")]
        duration: Option<String>,
        /// The seed of the generators
        #[arg(long, value_name = "N")]
        seed: Option<String>,
        /// The dataset to make
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Save a dataset's reports with one disturbance
    Mutate {
        #[arg(value_name = "DATASET")]
        dataset: String,
        /// Such as stuck or flood. The campaign's first of that kind, if it has one
        #[arg(long, value_name = "KIND")]
        disturbance: String,
        /// The sensor's name or topic [default: the first]
        #[arg(long, value_name = "NAME")]
        sensor: Option<String>,
        /// A campaign that describes the sensors and disturbances
        #[arg(long, value_name = "CAMPAIGN.yaml")]
        campaign: Option<PathBuf>,
        /// The dataset to make
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
    /// Say where a dataset came from, and what it holds
    Info {
        #[arg(value_name = "DATASET")]
        dataset: PathBuf,
    },
}

#[derive(Debug, clap::Args)]
struct Record {
    /// The broker: tcp://HOST:PORT or tls://HOST:PORT
    #[arg(long, value_name = "URL")]
    connect: String,
    /// A topic filter of sensor data; may be repeated
    #[arg(long, value_name = "FILTER", required = true, value_parser = topic::filter)]
    sensor: Vec<String>,
    /// A topic filter of what actuators are told; may be repeated, and wins over --sensor
    #[arg(long, value_name = "FILTER", value_parser = topic::filter)]
    actuator: Vec<String>,
    /// End after this long [default: at Ctrl-C]
    #[arg(long, value_name = "TIME")]
    time: Option<String>,
    /// End after this many events
    #[arg(long, value_name = "N")]
    events: Option<u64>,
    /// Also publish the sensor data to this broker, as it comes
    #[arg(long, value_name = "URL")]
    forward: Option<String>,
    /// A host beyond loopback that you own or may test
    #[arg(long, value_name = "HOST")]
    allow_remote: Vec<String>,
    /// The authority that signed the broker's certificate
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// A certificate to show to the broker
    #[arg(long, value_name = "FILE")]
    cert: Option<PathBuf>,
    /// Its key, if that is in another file
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// The name in the broker's certificate, if that is not its address
    #[arg(long, value_name = "NAME")]
    server_name: Option<String>,
    /// The authority that signed the certificate of the broker at --forward
    #[arg(long, value_name = "FILE", requires = "forward")]
    forward_ca: Option<PathBuf>,
    /// The dataset to make
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub(crate) fn run(Args { verb, json }: Args) -> Result<ExitCode, Failure> {
    let file = match verb {
        Verb::Record(args) => return record(*args, json),
        Verb::Generate { campaign, duration, seed, output } => {
            let flags = Flags { campaign: Some(campaign.clone()), duration, seed, ..Flags::default() };
            generate(&Campaign::of_devices(&flags)?, &campaign, &output).map(|()| output)?
        }
        Verb::Mutate { dataset, disturbance, sensor, campaign, output } => {
            let campaign =
                Campaign::of_devices(&Flags { campaign, dataset: vec![dataset.clone()], ..Flags::default() })?;
            mutate(campaign, &dataset, (&disturbance, sensor), &output).map(|()| output)?
        }
        Verb::Info { dataset } => dataset,
    };
    describe(&file, json).map(|()| ExitCode::SUCCESS)
}

fn record(args: Record, json: bool) -> Result<ExitCode, Failure> {
    let given = Campaign::partial(&Flags { time: args.time, allow_remote: args.allow_remote, ..Flags::default() })?;
    let mut source = Broker::at(&args.connect, "--connect")?;
    let client = args.cert.map(|cert| Pair { key: args.key.unwrap_or(cert.clone()), cert });
    (source.tls.ca, source.tls.client, source.tls.server_name) = (args.ca, client, args.server_name);
    let mut twin = args.forward.map(|url| Broker::at(&url, "--forward")).transpose()?;
    twin.iter_mut().for_each(|twin| twin.tls.ca.clone_from(&args.forward_ca));
    let place = |broker: &Broker| (broker.connect.host.clone(), broker.connect.port.clone());
    if twin.as_ref().is_some_and(|twin| place(twin) == place(&source)) {
        return Err(Failure::Usage(
            "`--forward` names the broker that is recorded, so each report would come back".into(),
        ));
    }
    let (source, twin) =
        (source.admit(&given.allow_remote)?, twin.map(|it| it.admit(&given.allow_remote)).transpose()?);
    crate::worker::catch_interrupts()?;
    let (filters, bounds) = ([&args.sensor[..], &args.actuator], (given.time, args.events));
    let counts = system::record((&source, twin.as_ref()), filters, bounds, &args.output)?;
    if counts.not_forwarded > 0 {
        say(&format!("warning: {} reports were not forwarded, as the twin was down", counts.not_forwarded));
    }
    if json { super::print_json(&json!(counts)) } else { describe(&args.output, false) }?;
    Ok(ExitCode::SUCCESS)
}

fn save(file: &Path, header: &Header, events: &[Event]) -> Result<(), Failure> {
    let mut writer = Writer::create(file, header)?;
    events.iter().filter(|event| event.what != What::End).try_for_each(|event| writer.add(event))?;
    writer.end(events.last().map_or(0, |event| event.micros))
}

fn generate(campaign: &Campaign, named: &Path, file: &Path) -> Result<(), Failure> {
    let sensors = &campaign.system.sensors;
    if sensors.is_empty() || sensors.iter().any(|sensor| sensor.feed == crate::campaign::Feed::Live) {
        let help = "describe `sensors` in `system`, each with measurements or a dataset";
        return Err(campaign.fault("system.sensors", 0, "not all of this can be generated", help));
    }
    let events: Vec<Event> = Fleet::new(campaign).events()?.take(MOST_GENERATED + 1).collect();
    if events.len() > MOST_GENERATED {
        let message = format!("that is over the limit of {MOST_GENERATED} events");
        return Err(campaign.fault("system.duration", 0, message, "shorten it, or use `midfuzz simulate`"));
    }
    let (by, actuators) = (format!("seed {}", campaign.seed.unwrap_or_default()), campaign.system.actuators.clone());
    save(file, &Header { by, actuators, ..Header::new(Origin::Generated, named.display()) }, &events)
}

fn mutate(mut campaign: Campaign, from: &str, wanted: (&str, Option<String>), file: &Path) -> Result<(), Failure> {
    let names = Upset::ALL.map(|(_, name, ..)| name);
    let unknown = || Failure::Usage(format!("there is no disturbance `{}`; {}", wanted.0, suggest(wanted.0, names)));
    let (kind, ..) = Upset::ALL.into_iter().find(|it| it.1.eq_ignore_ascii_case(wanted.0)).ok_or_else(unknown)?;
    let given = campaign.system.disturbances.take().into_iter().flatten().find(|it| it.kind == kind);
    let given = given.unwrap_or(Disturbance { kind, ..Disturbance::default() });
    let (sensor, (expect, never)) = (wanted.1.or(given.sensor.clone()), Default::default());
    campaign.system.disturbances = Some(vec![Disturbance { sensor, expect, never, ..given }]);
    campaign.compare = Default::default();
    let Header { actuators, .. } = Dataset::read(&campaign.system.datasets[0])?.header;
    let mut setup = Setup::load(campaign)?;
    setup.recordings = system::recordings(&setup.campaign)?.recordings;
    let scripts = setup.scripts();
    let disturbed = system::disturb(&setup.campaign, &conversations(&scripts))?.remove(0);
    let timeline = Timeline::new(&scripts[0], &disturbed.edits, &[]).map_err(Failure::Usage)?;
    let mut events = timeline.events(&scripts[0]);
    events.extend(timeline.acts.last().map(|(micros, _)| Event { micros: *micros, what: What::End }));
    let by = format!("`{}` on {} from {} s", kind.name(), disturbed.sensor, disturbed.micros as f64 / 1e6);
    save(file, &Header { by, actuators, ..Header::new(Origin::Mutated, from) }, &events)
}

fn describe(file: &Path, json: bool) -> Result<(), Failure> {
    let Dataset { header, events, warnings } = Dataset::read(file)?;
    warnings.iter().for_each(|warning| say(&format!("warning: {warning}")));
    let seconds = |event: &Event| event.micros as f64 / 1e6;
    let (mut topics, mut gaps) = (BTreeMap::<(&str, &str), u64>::new(), Vec::new());
    for event in &events {
        match &event.what {
            What::Sensor(it) => *topics.entry(("sensor", &it.topic)).or_default() += 1,
            What::Actuator(it) => *topics.entry(("actuator", &it.topic)).or_default() += 1,
            What::Gap(why) => gaps.push((seconds(event), None, why)),
            What::Resumed => gaps.last_mut().into_iter().for_each(|gap| gap.1 = Some(seconds(event))),
            What::End => {}
        }
    }
    let count = |wanted| topics.iter().filter(|((role, _), _)| *role == wanted).map(|(_, count)| count).sum::<u64>();
    let (length, sensors, actuators) = (events.last().map_or(0.0, seconds), count("sensor"), count("actuator"));
    let Header { origin, from, by, .. } = &header;
    if json {
        let topics = topics.iter().map(|((role, topic), count)| json!({"topic": topic, "role": role, "events": count}));
        let gaps = gaps.iter().map(|(from, to, why)| json!({"from": from, "to": to, "note": why}));
        return super::print_json(&json!({
            "origin": origin, "from": from, "by": by, "seconds": length, "sensor_events": sensors,
            "actuator_events": actuators, "topics": Vec::from_iter(topics), "gaps": Vec::from_iter(gaps),
        }));
    }
    let mut text = format!("{}: {}", file.display(), json!(origin).as_str().unwrap_or_default());
    [("from", from), ("by", by)]
        .iter()
        .filter(|it| !it.1.is_empty())
        .for_each(|(word, what)| _ = write!(text, " {word} {what}"));
    _ = writeln!(text, "\n{sensors} sensor and {actuators} actuator events in {length:.1} s");
    for ((role, topic), count) in topics.iter().take(SHOWN_TOPICS) {
        _ = writeln!(text, "{count:>8}  {role:<8}  {topic}");
    }
    if topics.len() > SHOWN_TOPICS {
        _ = writeln!(text, "and {} more topics", topics.len() - SHOWN_TOPICS);
    }
    for (from, to, why) in gaps {
        _ = writeln!(
            text,
            "a gap from {from:.3} s to {}: {why}",
            to.map_or("the end".into(), |to| format!("{to:.3} s"))
        );
    }
    super::print(&inert(&text))
}
