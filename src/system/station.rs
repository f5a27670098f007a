//! Any number of MQTT connections to one broker, on one thread. What the broker says is framed by the built-in format.
//!
//! A switchboard polls all of its links each time, so connections are kept in banks. A bank is polled while it owes or
//! awaits something, and otherwise in its turn.

use super::packet::{self, Publication};
use crate::campaign::Campaign;
use crate::failure::Failure;
use bytes::{Buf, BytesMut};
use midfuzz_capturers::tls::Authority;
use midfuzz_capturers::{Notice, Switchboard, Tcp};
use midfuzz_core::codec::{Codec, Framing, Parsed};
use midfuzz_core::exchange::{Command, Event};
use midfuzz_core::tree::Message;
use midfuzz_core::{Bytes, Name, Side};
use midfuzz_formats::Format;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

const BANK: usize = 64;
/// Fewer than a broker's queue of connections holds.
const MOST_DIALLING: usize = 48;
const TURN: Duration = Duration::from_millis(5);
const PING_AFTER: Duration = Duration::from_secs(packet::KEEP_ALIVE as u64 / 3);
const GIVE_UP_AFTER: Duration = Duration::from_secs(packet::KEEP_ALIVE as u64 / 2);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(2);
/// The largest packet that is taken, which a dataset can still hold.
const MAX_PACKET: usize = 16 << 20;

static MQTT: LazyLock<Format> = LazyLock::new(|| Format::load("mqtt", "".as_ref()).expect("mqtt is built in"));

/// Which variables hold the user's name and password.
#[derive(Clone, Copy)]
pub(crate) enum Login {
    /// For the broker that is published to.
    Broker,
    /// For the one that is recorded or repeated.
    Source,
}

pub(crate) enum News {
    /// All that opens a connection has been answered.
    Opened {
        channel: usize,
    },
    Heard {
        channel: usize,
        name: Name,
        bytes: Bytes,
        publication: Option<Publication>,
    },
    Lost {
        channel: usize,
        why: String,
    },
}

pub(crate) struct Station {
    /// It has the route and TLS, and no link.
    home: Switchboard,
    login: Option<(String, Option<String>)>,
    banks: Vec<Switchboard>,
    links: Vec<Link>,
    /// Channels to dial, and when.
    to_dial: VecDeque<(usize, Instant)>,
    /// Channels that await a reply, or have bytes left to write.
    busy: BTreeSet<usize>,
    turn: (usize, Instant),
    news: VecDeque<News>,
    /// What is polled when the caller has nothing.
    idle: (io::PipeReader, io::PipeWriter),
}

#[derive(Default)]
struct Link {
    opening: Vec<Bytes>,
    state: State,
    /// How many replies are awaited.
    awaited: usize,
    /// When it last began to wait or heard something, and when it last sent.
    times: Option<(Instant, Instant)>,
    unread: Bytes,
    at_least: usize,
    retry: Duration,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Down,
    Opening,
    Open,
}

impl Station {
    pub(crate) fn new(home: Switchboard, login: Login) -> io::Result<Station> {
        let prefix = if matches!(login, Login::Broker) { "MIDFUZZ_BROKER" } else { "MIDFUZZ_SOURCE" };
        let [user, password] = ["USERNAME", "PASSWORD"].map(|name| std::env::var(format!("{prefix}_{name}")).ok());
        let (banks, links, to_dial, busy, news) = Default::default();
        let (login, turn) = (user.map(|user| (user, password)), (0, Instant::now()));
        Ok(Station { home, login, banks, links, to_dial, busy, turn, news, idle: io::pipe()? })
    }

    /// For the broker to which a campaign attaches. Its address has been admitted, so a name may be looked up.
    pub(super) fn attach(campaign: &Campaign, login: Login) -> Result<Station, Failure> {
        let address = &campaign.connect[0];
        let failed = |why: String| Failure::Start(format!("cannot reach the broker at {address}: {why}"));
        let at = crate::rig::resolve(address, &Default::default()).map_err(|halt| failed(halt.to_string()))?;
        let authority = Authority::new(&[]).map_err(|error| failed(error.to_string()))?;
        let tls = crate::rig::tls_of(campaign, Arc::new(authority)).map_err(|halt| failed(halt.to_string()))?;
        if address.scheme == crate::campaign::Scheme::Tls && campaign.tls.ca.is_none() {
            crate::run::say(&format!("warning: no authority is given, so the certificate of {address} is not checked"));
        }
        _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, most)| setrlimit(Resource::RLIMIT_NOFILE, most, most));
        let mut home = Switchboard::default();
        home.route(vec![Box::new(Tcp(at))]);
        home.end_tls(tls.into());
        Station::new(home, login).map_err(|error| failed(error.to_string()))
    }

    /// Connects, and sends a CONNECT and any SUBSCRIBE.
    pub(crate) fn open(&mut self, channel: usize, mut opening: Vec<Bytes>) {
        if let (Some((user, password)), Some(connect)) = (&self.login, opening.first_mut()) {
            *connect = packet::sign(connect, user, password.as_deref());
        }
        self.links.resize_with(self.links.len().max(channel + 1), Link::default);
        while self.banks.len() <= channel / BANK {
            self.banks.push(Switchboard::default());
        }
        self.banks[channel / BANK].end_tls_as(&self.home);
        self.links[channel].opening = opening;
        self.to_dial.push_back((channel, Instant::now()));
    }

    /// Opens a lost connection again, after a wait that grows while that fails.
    pub(super) fn reopen(&mut self, channel: usize) {
        let link = &mut self.links[channel];
        link.retry = (link.retry * 2).clamp(FIRST_RETRY, LAST_RETRY);
        self.to_dial.push_back((channel, Instant::now() + link.retry));
    }

    /// False if the connection is not open.
    pub(crate) fn send(&mut self, channel: usize, bytes: Bytes) -> bool {
        let is_open = self.links.get(channel).is_some_and(|link| link.state == State::Open);
        if is_open {
            self.write(channel, bytes, false);
        }
        is_open
    }

    /// Once the station is settled again, the broker has taken in all that was sent on the channel.
    pub(crate) fn confirm(&mut self, channel: usize) {
        if self.links.get(channel).is_some_and(|link| link.state == State::Open) {
            self.write(channel, packet::PINGREQ.into(), true);
        }
    }

    /// Whether nothing is left to dial, write or await.
    pub(crate) fn is_settled(&self) -> bool {
        self.to_dial.is_empty() && self.busy.is_empty()
    }

    /// Ends a connection as a failure of the network does.
    pub(crate) fn cut(&mut self, channel: usize) {
        _ = self.banks[channel / BANK].run(Command::Abort { channel, to: Side::Server });
        let Link { opening, retry, .. } = std::mem::take(&mut self.links[channel]);
        self.links[channel] = Link { opening, retry, ..Link::default() };
        self.busy.remove(&channel);
    }

    /// Says goodbye on each connection, so that no will is published.
    pub(crate) fn close(mut self) -> Switchboard {
        for channel in 0..self.links.len() {
            self.send(channel, packet::DISCONNECT.into());
            self.banks[channel / BANK].release(channel);
        }
        self.home
    }

    pub(crate) fn next_news(&mut self) -> Option<News> {
        self.news.pop_front()
    }

    /// Waits for the broker, for `other` or until the time is up. True if `other` is readable.
    pub(crate) fn poll(&mut self, other: Option<BorrowedFd>, timeout: Duration) -> io::Result<bool> {
        let now = Instant::now();
        while let Some((channel, _)) = self.to_dial.pop_front_if(|it| it.1 <= now && self.busy.len() < MOST_DIALLING) {
            self.dial(channel)?;
        }
        let mut due: BTreeSet<usize> = self.busy.iter().map(|channel| channel / BANK).chain([0]).collect();
        let mut timeout = if due.len() > 1 { timeout.min(TURN / 10) } else { timeout.min(TURN * 4) };
        if now >= self.turn.1 + TURN && !self.banks.is_empty() {
            self.turn = ((self.turn.0 + 1) % self.banks.len(), now);
            due.insert(self.turn.0);
            self.tend(self.turn.0, now);
        }
        let mut woke = false;
        for bank in due.into_iter().filter(|bank| *bank < self.banks.len()).collect::<Vec<_>>() {
            let timeout = std::mem::take(&mut timeout) * u32::from(self.news.is_empty());
            woke |= self.banks[bank].poll(other.unwrap_or(self.idle.0.as_fd()), timeout, false)?;
            while let Some(Notice::Event(event)) = self.banks[bank].next_notice() {
                self.take(event);
            }
        }
        let (links, banks) = (&self.links, &self.banks);
        self.busy.retain(|&channel| links[channel].awaited > 0 || banks[channel / BANK].owes(channel, Side::Server));
        Ok(woke)
    }

    /// Polls until all is settled. Gives the news so far, or why a connection was lost.
    pub(super) fn settle(&mut self) -> Result<Vec<News>, String> {
        let mut all = Vec::new();
        while !self.is_settled() {
            self.poll(None, TURN).map_err(|error| error.to_string())?;
            for news in self.news.drain(..) {
                if let News::Lost { why, .. } = news { return Err(why) } else { all.push(news) }
            }
        }
        Ok(all)
    }

    fn dial(&mut self, channel: usize) -> io::Result<()> {
        let connect = Command::Connect { channel, to: Side::Server, endpoint: 0 };
        self.banks[channel / BANK].run_by(&mut self.home, connect)?;
        self.links[channel].state = State::Opening;
        self.links[channel].opening.clone().into_iter().for_each(|bytes| self.write(channel, bytes, true));
        Ok(())
    }

    fn write(&mut self, channel: usize, bytes: Bytes, is_answered: bool) {
        let (link, bank, now) = (&mut self.links[channel], &mut self.banks[channel / BANK], Instant::now());
        _ = bank.run(Command::Write { channel, to: Side::Server, bytes });
        link.times = Some((link.times.filter(|_| self.busy.contains(&channel)).map_or(now, |times| times.0), now));
        link.awaited += usize::from(is_answered);
        if is_answered || bank.owes(channel, Side::Server) {
            self.busy.insert(channel);
        }
    }

    /// Keeps a bank's connections alive, and gives up on those that have died in silence.
    fn tend(&mut self, bank: usize, now: Instant) {
        for channel in bank * BANK..self.links.len().min((bank + 1) * BANK) {
            match self.links[channel].times {
                Some((since, _)) if self.busy.contains(&channel) && now > since + GIVE_UP_AFTER => {
                    self.lose(channel, format!("the broker has not answered for {GIVE_UP_AFTER:?}"));
                }
                Some((_, sent)) if now > sent + PING_AFTER => self.confirm(channel),
                _ => {}
            }
        }
    }

    fn lose(&mut self, channel: usize, why: String) {
        if self.links[channel].state != State::Down {
            self.cut(channel);
            self.news.push_back(News::Lost { channel, why });
        }
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Received { channel, bytes, .. } => self.hear(channel, &bytes),
            Event::Closed { channel, .. } | Event::Reset { channel, .. } => {
                self.lose(channel, "the broker closed the connection".into());
            }
            Event::Refused { channel, reason, .. } | Event::Failed { channel, reason, .. } => {
                self.lose(channel, reason)
            }
            _ => {}
        }
    }

    fn hear(&mut self, channel: usize, bytes: &[u8]) {
        let link = &mut self.links[channel];
        link.times.iter_mut().for_each(|times| times.0 = Instant::now());
        let mut unread = BytesMut::from(std::mem::take(&mut link.unread));
        unread.extend_from_slice(bytes);
        let (mut unread, mut variables) = (unread.freeze(), MQTT.start(Framing::Stream));
        while self.links[channel].state != State::Down {
            if unread.len() < self.links[channel].at_least.max(1) {
                return self.links[channel].unread = unread;
            }
            match MQTT.parse(&mut variables, Side::Server, &unread, false) {
                Parsed::More { at_least } if at_least > MAX_PACKET => {
                    self.lose(channel, format!("the broker sent a packet of over {} MiB", MAX_PACKET >> 20));
                }
                Parsed::More { at_least } => self.links[channel].at_least = at_least.max(unread.len() + 1),
                Parsed::Unfit(error) => self.lose(channel, format!("what the broker sent is not MQTT, {error}")),
                Parsed::Message { message, used } => {
                    self.links[channel].at_least = 0;
                    self.answer(channel, &message, unread.slice(..used));
                    unread.advance(used);
                }
            }
        }
    }

    fn answer(&mut self, channel: usize, message: &Message, bytes: Bytes) {
        let name = message.name.clone();
        match &*name {
            "CONNACK" if bytes.last() != Some(&0) => {
                return self.lose(channel, format!("the broker refuses the connection: {}", message.kind()));
            }
            "SUBACK" if packet::is_refusal(&bytes) => {
                return self.lose(channel, "the broker refuses a subscription".into());
            }
            _ => {}
        }
        let link = &mut self.links[channel];
        link.awaited = link.awaited.saturating_sub(usize::from(matches!(&*name, "CONNACK" | "SUBACK" | "PINGRESP")));
        if !matches!(&*name, "PINGRESP" | "PUBACK") {
            self.news.push_back(News::Heard { channel, name, bytes, publication: Publication::of(message) });
        }
        if link.state == State::Opening && link.awaited == 0 {
            (link.state, link.retry) = (State::Open, Duration::ZERO);
            self.news.push_back(News::Opened { channel });
        }
    }
}
