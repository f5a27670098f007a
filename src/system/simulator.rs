//! Running simulated devices against a broker that runs, with no case and no verdict. Reports are made as they fall due,
//! so memory follows the number of devices and not the time.

use super::dataset::{Dataset, Event, Header, Origin, What, Writer};
use super::devices::{Fleet, followed};
use super::packet::Publication;
use super::recorder::{Tap, Tapped};
use super::station::Login;
use super::topic;
use crate::campaign::{Broker, Campaign, Feed};
use crate::failure::Failure;
use crate::run::say;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::time::{Duration, Instant};

/// The longest wait, with and without a live feed to look at in between.
const NAP: Duration = Duration::from_millis(20);
const LIVE_NAP: Duration = Duration::from_millis(1);
/// So many reports are sent before the connections are looked at, however late they are.
const BURST: usize = 64;

#[derive(Default, Serialize)]
pub(crate) struct Simulated {
    pub(crate) devices: usize,
    pub(crate) connections: usize,
    pub(crate) sent: u64,
    /// They fell due while their connection was down.
    pub(crate) unsent: u64,
    pub(crate) lost_connections: u64,
    /// What the actuators were told.
    pub(crate) collected: u64,
    pub(crate) seconds: f64,
    /// How long after its time a report was written: the median, the 99th percentile and the most.
    pub(crate) late_ms: Option<Lateness>,
}

#[derive(Serialize)]
pub(crate) struct Lateness {
    pub(crate) median: f64,
    pub(crate) p99: f64,
    pub(crate) max: f64,
}

struct Simulator<'a> {
    tap: Tap,
    /// By topic.
    channels: HashMap<String, usize>,
    actuators: &'a [String],
    writer: Option<Writer>,
    start: Instant,
    speed: Option<f64>,
    /// The dataset's time of the last report.
    clock: u64,
    /// How many reports were late by each number of microseconds, rounded up to three figures.
    late: BTreeMap<u64, u64>,
    is_down: Vec<bool>,
    last_told: Instant,
    counts: Simulated,
}

pub(crate) fn simulate(campaign: &Campaign, file: Option<&Path>) -> Result<Simulated, Failure> {
    let (system, fleet) = (&campaign.system, Fleet::new(campaign));
    let broker =
        Broker { connect: campaign.connect[0].clone(), tls: campaign.tls.clone() }.admit(&campaign.allow_remote)?;
    file.map_or(Ok(()), Writer::check_vacant)?;
    let dataset = match &system.datasets[..] {
        [] => None,
        [one] => Some(Dataset::read(one)?),
        _ => return Err(campaign.fault("system.datasets", 1, "one dataset is played at a time", "give `--dataset`")),
    };
    dataset.iter().flat_map(|it| &it.warnings).for_each(|warning| say(&format!("warning: {warning}")));
    let live: Vec<_> = fleet.devices.iter().filter(|it| it.sensor.feed == Feed::Live && dataset.is_none()).collect();
    let live: Vec<_> = live.into_iter().map(|device| (followed(device.sensor), device)).collect();
    let source = match &system.source {
        _ if live.is_empty() => None,
        Some(source) if source.connect != broker.connect[0] && system.speed == Some(1.0) => {
            Some(source.admit(&campaign.allow_remote)?)
        }
        _ => {
            let help = "give `system.source`, which must be another broker, and leave out `speed`";
            return Err(campaign.fault("system.sensors", 0, "a live sensor repeats a source as it reports", help));
        }
    };
    let end = system.duration.map(|duration| duration.as_micros() as u64);
    if end.is_none() && system.speed.is_none() && dataset.is_none() && fleet.is_endless() {
        return Err(campaign.fault("system.speed", 0, "this would be a flood with no end", "give a `duration`"));
    }
    let (mut links, mut channels) = (Fleet::new(campaign), HashMap::new());
    let played = dataset.iter().flat_map(|it| &it.events);
    let played = played.filter_map(|it| if let What::Sensor(it) = &it.what { Some(&it.topic) } else { None });
    for topic in played.chain(fleet.devices.iter().filter(|_| dataset.is_none()).map(|device| &device.topic)) {
        channels.entry(topic.clone()).or_insert_with(|| links.channel(topic));
    }
    let listed = dataset.as_ref().filter(|_| system.actuators.is_empty()).map(|it| it.header.actuators.clone());
    let actuators = listed.as_deref().unwrap_or(&system.actuators);
    let events: Box<dyn Iterator<Item = Event>> = match dataset {
        Some(dataset) => Box::new(dataset.events.into_iter()),
        None => Box::new(fleet.reports()?),
    };
    let events = events.take_while(|event| end.is_none_or(|end| event.micros < end));
    let mut events = events.chain(end.map(|micros| Event { micros, what: What::End })).peekable();

    let tap = Tap::open(&broker, Login::Broker, actuators, &links.connects)?;
    let mut filters: Vec<String> = live.iter().map(|(filter, _)| filter.clone()).collect();
    filters.sort();
    filters.dedup();
    let mut source = source.map(|source| Tap::open(&source, Login::Source, &filters, &[])).transpose()?;
    let header = Header { actuators: actuators.to_vec(), ..Header::new(Origin::Recorded, &broker.connect[0]) };
    let header = Header { by: "simulated devices".into(), ..header };
    let counts = Simulated { devices: channels.len(), connections: links.connects.len(), ..Simulated::default() };
    say(&format!("{} devices are connected to {}", counts.devices, broker.connect[0]));
    let mut simulator = Simulator {
        tap,
        channels,
        actuators,
        writer: file.map(|file| Writer::create(file, &header)).transpose()?,
        start: Instant::now(),
        speed: system.speed,
        clock: 0,
        late: BTreeMap::new(),
        is_down: vec![false; counts.connections + 1],
        last_told: Instant::now(),
        counts,
    };
    while !crate::worker::is_interrupted() && (events.peek().is_some() || (source.is_some() && end.is_none())) {
        // With no clock to keep to, the broker sets the pace.
        let is_free = simulator.speed.is_some() || simulator.tap.station.is_settled();
        for _ in 0..if is_free { BURST } else { 0 } {
            let Some(event) = events.next_if(|event| simulator.due(event.micros) <= Instant::now()) else { break };
            simulator.play(event)?;
        }
        let nap = if source.is_some() { LIVE_NAP } else { NAP };
        let next = events.peek().filter(|_| is_free).map(|event| simulator.due(event.micros));
        simulator.listen(next.map_or(nap, |next| next.saturating_duration_since(Instant::now()).min(nap)))?;
        for tapped in source.as_mut().map_or(Ok(Vec::new()), |source| source.poll(Duration::ZERO))? {
            match tapped {
                Tapped::Publication(heard) => {
                    for (_, device) in live.iter().filter(|(filter, _)| topic::matches(filter, &heard.topic)) {
                        simulator.send(simulator.now(), device.report(heard.payload.clone()))?;
                    }
                }
                Tapped::Mark(mark) => simulator.keep(simulator.now(), mark)?,
                Tapped::Other(_) => {}
            }
        }
    }
    source.map(|source| source.station.close());
    simulator.finish(system.quiet)
}

impl Simulator<'_> {
    fn due(&self, micros: u64) -> Instant {
        self.start + self.speed.map_or(Duration::ZERO, |speed| Duration::from_micros(micros).div_f64(speed))
    }

    /// By the dataset's clock.
    fn now(&self) -> u64 {
        self.speed.map_or(self.clock, |speed| (self.start.elapsed().as_micros() as f64 * speed) as u64)
    }

    fn play(&mut self, Event { micros, what }: Event) -> Result<(), Failure> {
        self.clock = micros;
        let What::Sensor(report) = what else { return Ok(()) };
        self.send(micros, report)?;
        if self.speed.is_some() {
            let late = self.due(micros).elapsed().as_micros() as u64;
            *self.late.entry(late.next_multiple_of(10u64.pow(late.max(100).ilog10() - 2))).or_default() += 1;
        }
        Ok(())
    }

    fn send(&mut self, micros: u64, report: Publication) -> Result<(), Failure> {
        let channel = self.channels[&report.topic];
        if !self.tap.station.send(channel, report.encode(self.counts.sent)) {
            self.counts.unsent += 1;
            return Ok(());
        }
        (self.counts.sent, self.is_down[channel]) = (self.counts.sent + 1, false);
        if self.speed.is_none() {
            self.tap.station.confirm(channel);
        }
        self.keep(micros, What::Sensor(report))
    }

    fn keep(&mut self, micros: u64, what: What) -> Result<(), Failure> {
        self.writer.as_mut().map_or(Ok(()), |writer| writer.add(&Event { micros, what }))
    }

    fn listen(&mut self, timeout: Duration) -> Result<(), Failure> {
        for tapped in self.tap.poll(timeout)? {
            match tapped {
                Tapped::Publication(it) if self.channels.contains_key(&it.topic) => {}
                Tapped::Publication(it) if topic::matches_any(self.actuators, &it.topic) => {
                    (self.counts.collected, self.last_told) = (self.counts.collected + 1, Instant::now());
                    self.keep(self.now(), What::Actuator(it))?;
                }
                Tapped::Publication(_) => {}
                Tapped::Mark(mark) => {
                    self.counts.lost_connections += u64::from(mark != What::Resumed);
                    self.keep(self.now(), mark)?;
                }
                Tapped::Other(channel) => {
                    self.counts.lost_connections += u64::from(!std::mem::replace(&mut self.is_down[channel], true));
                }
            }
        }
        self.writer.as_mut().map_or(Ok(()), Writer::flush)
    }

    /// Has the broker confirm that it took every report, and waits for the last that the actuators are told.
    fn finish(mut self, quiet: Duration) -> Result<Simulated, Failure> {
        self.counts.seconds = self.start.elapsed().as_secs_f64();
        (1..=self.counts.connections).for_each(|channel| self.tap.station.confirm(channel));
        while !self.tap.station.is_settled() && self.counts.lost_connections == 0 {
            self.listen(NAP)?;
        }
        self.last_told = Instant::now();
        let deadline = self.last_told + quiet * 10;
        while self.last_told.elapsed() < quiet && Instant::now() < deadline {
            self.listen(quiet.min(NAP))?;
        }
        let (total, clock) = (self.late.values().sum::<u64>(), self.clock);
        let at = |share: f64| {
            let mut seen = 0;
            let reached = self.late.iter().find(|(_, count)| {
                seen += **count;
                seen as f64 >= share * total as f64
            });
            reached.map_or(0.0, |(micros, _)| *micros as f64 / 1e3)
        };
        self.counts.late_ms = (total > 0).then(|| Lateness { median: at(0.5), p99: at(0.99), max: at(1.0) });
        self.writer.map_or(Ok(()), |writer| writer.end(clock))?;
        self.tap.station.close();
        Ok(self.counts)
    }
}
