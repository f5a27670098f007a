//! Following the chart through a case, and noting where the target breaks it.

use super::Exchange;
use crate::codec::{Framing, Parsed};
use crate::tree::Message;
use crate::{Bytes, Name};

/// An edited message that is larger is not read again, so the chart loses track of the target there.
const MOST_REREAD: usize = 16 << 10;
const MOST_BREACHES: usize = 16;

impl Exchange<'_> {
    /// Moves the channel's chart past `message`, and gives the states before it. `edited` is what went in its place.
    pub(super) fn follow(&mut self, channel: usize, message: &Message, edited: Option<&Bytes>) -> Vec<Name> {
        let (codec, now, is_sent) = (&*self.script.codec, self.now, message.from != self.target);
        let (is_hooked, lane) = (self.script.conversation.is_hooked(channel), self.lane(channel));
        let Some(referee) = &mut lane.referee else { return Vec::new() };
        referee.tracker().clock(now);
        let states = referee.tracker().within();
        // The chart and the target take an edited message alike only if it is still one, of its name and dialect.
        let reread = edited.filter(|bytes| referee.judges() && bytes.len() <= MOST_REREAD).and_then(|bytes| {
            let mut variables = message.variables.clone();
            // One that has lost its end runs on into the next.
            let is_last = lane.framer.framing == Framing::Datagram;
            let parsed = (!bytes.is_empty()).then(|| codec.parse(&mut variables, message.from, bytes, is_last))?;
            let Parsed::Message { message: reread, used } = parsed else { return None };
            (used == bytes.len() && reread.name == message.name && variables == lane.framer.variables).then_some(reread)
        });
        if is_hooked || (edited.is_some() && reread.is_none()) {
            referee.lose_track();
        }
        let breach = referee.follow(reread.as_ref().unwrap_or(message));
        if is_sent && lane.in_flight > 0 {
            referee.doubt_replies();
        }
        lane.in_flight = if is_sent { lane.in_flight + 1 } else { lane.in_flight.saturating_sub(1) };
        let is_news = self.edited && self.breaches.len() < MOST_BREACHES;
        self.breaches.extend(breach.filter(|_| is_news));
        states
    }
}
