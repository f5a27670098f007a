//! What Locker does with the requests on one connection.

use super::faults;
use super::wire::{DATA, DONE, Frame, LIST, LOGIN, READ, RESERVE, Reader, Refusal, SEARCH, SET, WELCOME};
use std::hash::{BuildHasher, RandomState};

pub(super) const USER: &[u8] = b"guest";
pub(super) const PASSWORD: &[u8] = b"open sesame";

const SHARED: [(&str, &str); 2] =
    [("srv/locker/notes.txt", "Water the plants. Feed the cat.\n"), ("srv/locker/plans/trip.txt", "Pack the tent.\n")];
const PRIVATE: [(&str, &str); 1] = [("proc/version", "Linux version 0.0-locker (a make-believe system)\n")];

pub(super) struct Session {
    mended: bool,
    token: Option<[u8; 8]>,
    space: Vec<Vec<u8>>,
}

impl Session {
    pub(super) fn new(mended: bool) -> Session {
        Session { mended, token: None, space: Vec::new() }
    }

    pub(super) fn answer(&mut self, request: &Frame) -> Frame {
        let mut body = Reader(&request.body);
        let reply = if request.kind == LOGIN { self.log_in(&mut body) } else { self.serve(request.kind, &mut body) };
        reply.unwrap_or_else(Frame::from)
    }

    fn log_in(&mut self, body: &mut Reader) -> Result<Frame, Refusal> {
        let (user, password) = (body.counted()?, body.counted()?);
        let user = faults::copy_user_name(user, self.mended)?;
        if user.split(|byte| *byte == 0).next() != Some(USER) || password != PASSWORD {
            return Err(Refusal::Denied);
        }
        let token = self.token.insert(RandomState::new().hash_one(user).to_be_bytes());
        Ok(Frame::new(WELCOME, &[token]))
    }

    fn serve(&mut self, kind: u8, body: &mut Reader) -> Result<Frame, Refusal> {
        if self.token != Some(body.array()?) {
            return Err(Refusal::Denied);
        }
        let number = match kind {
            LIST => faults::count_pages(SHARED.len() as u32, u16::from_be_bytes(body.array()?).into(), self.mended)?,
            READ => {
                let path = faults::resolve_path(body.counted()?, self.mended)?;
                let file = SHARED.iter().chain(&PRIVATE).find(|(name, _)| name.as_bytes() == path);
                return Ok(Frame::new(DATA, &[file.ok_or(Refusal::NotFound)?.1.as_bytes()]));
            }
            SEARCH => {
                let text = SHARED.map(|(_, text)| text).concat();
                faults::count_matches(text.as_bytes(), body.counted()?, self.mended)?
            }
            SET => faults::store_item(body, &[], self.mended)?,
            RESERVE => {
                self.space = faults::reserve_space(u32::from_be_bytes(body.array()?), self.mended)?;
                self.space.iter().map(|block| block.len() as u32).sum()
            }
            _ => return Err(Refusal::Malformed),
        };
        Ok(Frame::new(DONE, &[&number.to_be_bytes()]))
    }
}
