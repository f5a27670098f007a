//! midfuzz with one plugin of each kind compiled in, for the bank of `examples/plugins`.

mod packets;
mod scrambled;

use midfuzz::{Algorithm, Blob, Builder, Change, Draft, Edit, Kind, Message, Observation, Oracle, Path, Repair};
use midfuzz::{Side, Site, Symptom, Value};
use sha2::{Digest, Sha256};

fn main() -> std::process::ExitCode {
    Builder::new()
        .algorithm(Accounts)
        .oracle("balance", 1, || Balance)
        .repair("sign", 1, Sign)
        .capturer("scrambled", scrambled::open)
        .capturer("packets", packets::open)
        .main()
}

fn field<'a>(message: &'a Message, path: &str) -> Option<&'a Value> {
    Some(&message.tree.get(&path.parse().ok()?)?.value)
}

struct Accounts;

const EDGES: [u64; 5] = [0, 1, 1 << 31, 1 << 32, 9_999_999_999];

impl Algorithm for Accounts {
    fn name(&self) -> &str {
        "accounts"
    }

    fn version(&self) -> u32 {
        1
    }

    fn summary(&self) -> &str {
        "Account numbers with the right check digits"
    }

    fn cwes(&self) -> &[u32] {
        &[129]
    }

    fn count(&self, site: &Site) -> u64 {
        if site.path.ends_like("account") { EDGES.len() as u64 } else { 0 }
    }

    fn edits(&self, site: &Site, index: u64) -> Vec<Edit> {
        let number = EDGES[index as usize];
        vec![site.edit(Change::Bytes(Blob::of(format!("{number:010}{:02}", 98 - number * 100 % 97))))]
    }
}

struct Balance;

impl Oracle for Balance {
    fn judge(&mut self, seen: &Observation) -> Result<Option<Symptom>, String> {
        let replies = seen.messages().into_iter().filter(|said| said.message.from == Side::Server);
        let mut raised = replies.filter_map(|said| match field(&said.message, "body.PAID.balance")? {
            Value::Int(balance @ 101..) => Some(format!("The balance became {balance}.")),
            _ => None,
        });
        Ok(raised.next().map(|detail| Symptom::new(Kind::Protocol, "a payment raises the balance", detail)))
    }
}

struct Sign;

impl Repair for Sign {
    fn mends(&self, _: &Message, path: &Path) -> bool {
        path.ends_like("PAY.signature")
    }

    fn repair(&self, draft: &Draft) -> Result<Option<Value>, String> {
        let earlier = draft.earlier();
        let nonce = earlier.iter().rev().find_map(|said| field(&said.message, "body.HELLO.nonce"));
        let (Some(Value::Bytes(nonce)), Some(text)) = (nonce, draft.before()) else { return Ok(None) };
        let digest = Sha256::digest([nonce, text, b"example key"].concat());
        Ok(Some(Value::Bytes(format!("{digest:.16x}").into())))
    }
}
