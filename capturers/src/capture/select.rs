//! Which flows of a capture belong to a protocol, which end of each is the server, and which of them make one
//! conversation.

use super::flows::{Flow, Loss};
use super::{Capture, CaptureError, counted};
use midfuzz_core::Side;
use midfuzz_core::codec::{ANNOUNCED, Codec, Framing};
use midfuzz_core::conversation::Conversation;
use midfuzz_core::recording::{Captured, Recording, Traffic};
use std::collections::{BTreeMap, HashMap, HashSet};

/// The most ports, and the most flows with gaps, that warnings name.
const NAMED: usize = 8;
/// Clients are given ports from here up.
const EPHEMERAL: u16 = 32768;

/// What is known of the server's port. With neither, the flows that fit the format are taken.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ports {
    /// Only flows to this port are taken.
    pub given: Option<u16>,
    /// The protocol's own. It serves if any flow leads to it.
    pub usual: Option<u16>,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Selection {
    /// In the order that they began. Empty if no flow fits the format.
    pub conversations: Vec<Found>,
    /// What was left out, and why.
    pub warnings: Vec<String>,
    /// Captured bytes of these conversations that are not in them, because of a gap or a snapped packet.
    pub lost_bytes: usize,
    /// The bytes of all other flows.
    pub other_bytes: usize,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Found {
    /// Named `flow N`. The server is the target.
    pub recording: Recording,
    /// The flow of each channel. Flows count from 1, in the order of their first packets.
    pub flows: Vec<usize>,
    /// When it began, in microseconds since the first flow did.
    pub micros: u64,
}

/// A flow's part in a conversation.
#[derive(Clone, Copy)]
struct Channel {
    flow: usize,
    /// Which of the flow's ends is the conversation's server.
    server: usize,
    opener: Side,
    endpoint: usize,
}

/// A transport, by whether it is UDP, and a port.
type Service = (bool, u16);

impl Channel {
    fn first(flow: usize, server: usize) -> Channel {
        Channel { flow, server, opener: Side::Client, endpoint: 0 }
    }

    fn side(&self, end: usize) -> Side {
        if end == self.server { Side::Server } else { Side::Client }
    }
}

impl Flow {
    /// The ends that may have been listening, the likelier first.
    fn listeners(&self) -> Vec<usize> {
        let [first, second] = self.ends.map(|end| end.port());
        // The first datagram is most often a request, but a stream may be joined at any point.
        let reversed = match self.framing {
            Framing::Stream => first < second,
            Framing::Datagram => (first < 1024 && second >= 1024) || (first < EPHEMERAL && second >= EPHEMERAL),
        };
        self.opener.map_or(vec![usize::from(!reversed), usize::from(reversed)], |opener| vec![1 - opener])
    }

    fn listener_at(&self, port: u16) -> Option<usize> {
        self.listeners().into_iter().find(|&end| self.ends[end].port() == port)
    }

    fn service(&self, server: usize) -> Service {
        (self.framing == Framing::Datagram, self.ends[server].port())
    }

    fn has_data(&self) -> bool {
        self.size() > 0 || self.loss.is_some()
    }
}

impl Capture {
    /// One conversation for each flow of the protocol, with the flows to any ports that its messages announce.
    pub fn select(&self, codec: &dyn Codec, ports: Ports) -> Result<Selection, CaptureError> {
        let spoken = || self.flows.iter().enumerate().filter(|(_, flow)| flow.has_data());
        let to = |port| -> Vec<_> {
            spoken().filter_map(|(at, flow)| Some(Channel::first(at, flow.listener_at(port)?))).collect()
        };
        let firsts = match (ports.given, ports.given.or(ports.usual).map(to).filter(|found| !found.is_empty())) {
            (_, Some(found)) => found,
            (Some(port), None) => {
                let (there, _) = Self::list(spoken().map(|(_, flow)| flow));
                return Err(CaptureError(format!("no flow with data leads to port {port}; the capture has {there}")));
            }
            (None, None) => self.fitting(codec),
        };
        let mut by_port: HashMap<u16, Vec<usize>> = HashMap::new();
        for (at, flow) in self.flows.iter().enumerate() {
            flow.listeners().into_iter().for_each(|end| by_port.entry(flow.ends[end].port()).or_default().push(at));
        }
        let epoch = self.flows.iter().map(|flow| flow.began.micros).min().unwrap_or(0);
        let (mut taken, mut conversations, mut losses) = (HashSet::new(), Vec::new(), Vec::new());
        for first in firsts {
            if !taken.insert(first.flow) {
                continue;
            }
            let channels = self.join(codec, first, &by_port, &mut taken);
            losses.extend(channels.iter().filter_map(|channel| Some((*channel, self.flows[channel.flow].loss?))));
            if self.flows[first.flow].size() > 0 {
                let flows = channels.iter().map(|channel| channel.flow + 1).collect();
                let micros = self.flows[first.flow].began.micros - epoch;
                conversations.push(Found { recording: self.record(&channels), flows, micros });
            }
        }
        let mut warnings = self.warnings.clone();
        warnings.extend(losses.iter().take(NAMED).map(|(channel, loss)| self.explain(channel, loss)));
        if let Some(more @ 1..) = losses.len().checked_sub(NAMED) {
            warnings.push(format!("bytes are missing from {} as well", counted(more, "more flow")));
        }
        let (others, other_bytes) = Self::list(spoken().filter(|(at, _)| !taken.contains(at)).map(|(_, flow)| flow));
        if !others.is_empty() {
            warnings.push(format!("left out {others}"));
        }
        let lost_bytes = losses.iter().map(|(_, loss)| loss.left_out).sum();
        Ok(Selection { conversations, warnings, lost_bytes, other_bytes })
    }

    /// The flows to each port at which some flow fits: it starts with a message, and most of its bytes are messages.
    fn fitting(&self, codec: &dyn Codec) -> Vec<Channel> {
        let fits = |channel: Channel| {
            let conversation = Conversation::frame(&self.record(&[channel]), codec, None);
            let mut said = conversation.steps.iter().filter_map(|step| step.said()).peekable();
            said.peek().is_some_and(|first| !first.message.is_unparsed()) && {
                let parsed: usize = said.filter(|it| !it.message.is_unparsed()).map(|it| it.bytes.len()).sum();
                2 * parsed > self.flows[channel.flow].size()
            }
        };
        let mut services = HashSet::new();
        let known = |services: &HashSet<Service>, flow: &Flow| {
            flow.listeners().into_iter().find(|&end| services.contains(&flow.service(end)))
        };
        for (at, flow) in self.flows.iter().enumerate() {
            if known(&services, flow).is_none() {
                let server = flow.listeners().into_iter().find(|&end| fits(Channel::first(at, end)));
                services.extend(server.map(|end| flow.service(end)));
            }
        }
        let spoken = self.flows.iter().enumerate().filter(|(_, flow)| flow.has_data());
        spoken.filter_map(|(at, flow)| Some(Channel::first(at, known(&services, flow)?))).collect()
    }

    /// `first`, and the flow that answers each announcement on it, in the order that they were opened.
    fn join(
        &self,
        codec: &dyn Codec,
        first: Channel,
        by_port: &HashMap<u16, Vec<usize>>,
        taken: &mut HashSet<usize>,
    ) -> Vec<Channel> {
        let control = &self.flows[first.flow];
        let conversation = Conversation::frame(&self.record(&[first]), codec, None);
        let announced = conversation.steps.iter().filter_map(|step| {
            let micros = control.began.micros.saturating_add(step.micros);
            Some((step.said()?.message.announced_port()?, step.by, micros))
        });
        let host = |side| control.ends[if side == Side::Server { first.server } else { 1 - first.server }].ip();
        let mut channels = vec![first];
        // Backwards, so that a port which is announced twice and used once goes to the later announcement.
        for (nth, (port, by, micros)) in announced.collect::<Vec<_>>().into_iter().enumerate().rev() {
            let answers = |&at: &usize| {
                let flow = &self.flows[at];
                let listener = flow.listener_at(port)?;
                let same_hosts =
                    flow.ends[listener].ip() == host(by) && flow.ends[1 - listener].ip() == host(by.other());
                let server = if by == Side::Server { listener } else { 1 - listener };
                let channel = Channel { flow: at, server, opener: by.other(), endpoint: ANNOUNCED + nth };
                (same_hosts && flow.began.micros >= micros && taken.insert(at)).then_some(channel)
            };
            channels.extend(by_port.get(&port).into_iter().flatten().find_map(answers));
        }
        channels[1..].sort_by_key(|channel| (self.flows[channel.flow].began.micros, channel.flow));
        channels
    }

    fn record(&self, channels: &[Channel]) -> Recording {
        let start = self.flows[channels[0].flow].began.micros;
        let mut events = Vec::new();
        for (number, channel) in channels.iter().enumerate() {
            let flow = &self.flows[channel.flow];
            let open =
                (flow.began, channel.opener, Traffic::Open { endpoint: channel.endpoint, framing: flow.framing });
            let rest = flow.events.iter().map(|event| (event.moment, channel.side(event.by), event.what.clone()));
            let mut packet = 0;
            for (moment, by, what) in [open].into_iter().chain(rest) {
                packet = moment.packet.max(packet);
                events.push((packet, Captured { micros: moment.micros - start, channel: number, by, what }));
            }
        }
        events.sort_by_key(|(packet, event)| (event.micros, *packet));
        let events = events.into_iter().map(|(_, event)| event).collect();
        Recording { name: format!("flow {}", channels[0].flow + 1), target: Side::Server, events }
    }

    fn explain(&self, channel: &Channel, loss: &Loss) -> String {
        let (flow, packet, side) = (channel.flow + 1, loss.packet, channel.side(loss.by));
        let (missing, left_out) = (counted(loss.missing, "byte"), counted(loss.left_out, "captured byte"));
        let outcome = match self.flows[channel.flow].framing {
            Framing::Stream => format!("the flow ends there, without {left_out}"),
            Framing::Datagram => format!("such datagrams are left out, with {left_out}"),
        };
        if loss.snapped {
            format!("flow {flow}: packet {packet} was snapped {missing} short; {outcome}; capture with `tcpdump -s 0`")
        } else {
            format!(
                "flow {flow} has a gap: {missing} that the {side} sent before packet {packet} were not captured; {outcome}"
            )
        }
    }

    /// `2 flows to TCP port 80, 1 flow to UDP port 53`, and how many bytes they hold.
    fn list<'a>(flows: impl Iterator<Item = &'a Flow>) -> (String, usize) {
        let (mut counts, mut bytes) = (BTreeMap::<Service, usize>::new(), 0);
        for flow in flows {
            *counts.entry(flow.service(flow.listeners()[0])).or_default() += 1;
            bytes += flow.size();
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let name = |&((udp, port), count): &(Service, usize)| {
            format!("{} to {} port {port}", counted(count, "flow"), if udp { "UDP" } else { "TCP" })
        };
        let mut parts: Vec<_> = counts.iter().take(NAMED).map(name).collect();
        let more: usize = counts.iter().skip(NAMED).map(|(_, count)| count).sum();
        parts.extend((more > 0).then(|| format!("{} to other ports", counted(more, "flow"))));
        (parts.join(", "), bytes)
    }
}
