//! Recording from a broker that runs. The recorder only subscribes there; a twin is another broker, which it publishes to.

use super::dataset::{Event, Header, Origin, What, Writer};
use super::packet::{self, Publication};
use super::station::{Login, News, Station};
use super::{ACTUATORS, topic};
use crate::campaign::Campaign;
use crate::failure::Failure;
use crate::run::say;
use serde::Serialize;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::time::{Duration, Instant};

const NAP: Duration = Duration::from_millis(20);

/// A subscription that comes back when it is lost.
pub(super) struct Tap {
    pub(super) station: Station,
    /// What came while it was being opened.
    early: Vec<News>,
    is_down: bool,
}

pub(super) enum Tapped {
    Publication(Publication),
    /// A gap, or its end.
    Mark(What),
    /// Another connection of the station has been lost, and is being opened again.
    Other(usize),
}

#[derive(Default, Serialize)]
pub(crate) struct Recorded {
    pub(crate) sensor_events: u64,
    pub(crate) actuator_events: u64,
    pub(crate) gaps: u64,
    pub(crate) forwarded: u64,
    pub(crate) not_forwarded: u64,
    pub(crate) seconds: f64,
}

impl Tap {
    /// `others` are the CONNECTs of the channels after the first. The name is new, so no other client is displaced.
    pub(super) fn open(
        campaign: &Campaign,
        login: Login,
        filters: &[String],
        others: &[midfuzz_core::Bytes],
    ) -> Result<Tap, Failure> {
        let mut station = Station::attach(campaign, login)?;
        let connect = packet::connect(&format!("{:08x}", RandomState::new().hash_one(0) as u32), None);
        let subscribe = (!filters.is_empty()).then(|| packet::subscribe(filters));
        station.open(ACTUATORS, [connect].into_iter().chain(subscribe).collect());
        others.iter().zip(1..).for_each(|(connect, channel)| station.open(channel, vec![connect.clone()]));
        let failed = |why| Failure::Start(format!("cannot use the broker at {}: {why}", campaign.connect[0]));
        let mut early = station.settle().map_err(failed)?;
        early.retain(|news| matches!(news, News::Heard { publication: Some(_), .. }));
        Ok(Tap { station, early, is_down: false })
    }

    pub(super) fn poll(&mut self, timeout: Duration) -> Result<Vec<Tapped>, Failure> {
        self.station.poll(None, timeout).map_err(|error| Failure::Start(format!("cannot go on: {error}")))?;
        let (mut all, mut early) = (Vec::new(), std::mem::take(&mut self.early).into_iter());
        while let Some(news) = early.next().or_else(|| self.station.next_news()) {
            match news {
                News::Heard { publication: Some(it), .. } if topic::name(&it.topic).is_ok() => {
                    all.push(Tapped::Publication(Publication { qos: it.qos.min(1), ..it }));
                }
                News::Lost { channel, why } => {
                    self.station.reopen(channel);
                    if channel != ACTUATORS {
                        all.push(Tapped::Other(channel));
                    } else if !std::mem::replace(&mut self.is_down, true) {
                        say(&format!("warning: {why}; trying again"));
                        all.push(Tapped::Mark(What::Gap(why)));
                    }
                }
                News::Opened { channel: ACTUATORS } if std::mem::take(&mut self.is_down) => {
                    say("connected again");
                    all.push(Tapped::Mark(What::Resumed));
                }
                _ => {}
            }
        }
        Ok(all)
    }
}

/// Records until a bound is reached or Ctrl-C. A topic that both lists of filters match is an actuator's.
pub(crate) fn record(
    (source, twin): (&Campaign, Option<&Campaign>),
    [sensors, actuators]: [&[String]; 2],
    (time, events): (Option<Duration>, Option<u64>),
    file: &Path,
) -> Result<Recorded, Failure> {
    Writer::check_vacant(file)?;
    let mut twin = twin.map(|twin| Tap::open(twin, Login::Broker, &[], &[])).transpose()?;
    // A broker may send a message once for each filter that matches it, so one that another covers is left out.
    let mut filters: Vec<String> = Vec::new();
    for filter in sensors.iter().chain(actuators) {
        let covers =
            |wide: &str, narrow: &str| topic::matches(wide, narrow) && (wide.ends_with('#') || !narrow.ends_with('#'));
        if !filters.iter().any(|kept| covers(kept, filter)) {
            filters.retain(|kept| !covers(filter, kept));
            filters.push(filter.clone());
        }
    }
    let (mut tap, start) = (Tap::open(source, Login::Source, &filters, &[])?, Instant::now());
    let header = Header { actuators: actuators.to_vec(), ..Header::new(Origin::Recorded, &source.connect[0]) };
    let (mut writer, mut counts) = (Writer::create(file, &header)?, Recorded::default());
    say(&format!("recording from {} into {}", source.connect[0], file.display()));
    let is_full = |counts: &Recorded| events.is_some_and(|most| counts.sensor_events + counts.actuator_events >= most);
    while !crate::worker::is_interrupted() && time.is_none_or(|time| start.elapsed() < time) && !is_full(&counts) {
        for tapped in tap.poll(NAP)? {
            let what = match tapped {
                _ if is_full(&counts) => break,
                Tapped::Publication(it) if topic::matches_any(actuators, &it.topic) => {
                    counts.actuator_events += 1;
                    What::Actuator(it)
                }
                Tapped::Publication(it) => {
                    let is_sent =
                        twin.as_mut().map(|twin| twin.station.send(ACTUATORS, it.encode(counts.sensor_events)));
                    counts.forwarded += u64::from(is_sent == Some(true));
                    counts.not_forwarded += u64::from(is_sent == Some(false));
                    counts.sensor_events += 1;
                    What::Sensor(it)
                }
                Tapped::Mark(mark) => {
                    counts.gaps += u64::from(mark != What::Resumed);
                    mark
                }
                Tapped::Other(_) => continue,
            };
            writer.add(&Event { micros: start.elapsed().as_micros() as u64, what })?;
        }
        writer.flush()?;
        twin.iter_mut().try_for_each(|twin| twin.poll(Duration::ZERO).map(drop))?;
    }
    counts.seconds = start.elapsed().as_secs_f64();
    writer.end(start.elapsed().as_micros() as u64)?;
    tap.station.close();
    if let Some(Tap { mut station, is_down, .. }) = twin {
        station.confirm(ACTUATORS);
        if let (false, Some(Err(why))) = (is_down, (!is_down).then(|| station.settle())) {
            say(&format!("warning: the twin may lack the last reports: {why}"));
        }
        station.close();
    }
    Ok(counts)
}
