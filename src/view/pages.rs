//! Which page a path stands for. No path names a file.

use crate::documents;
use crate::failure::Failure;
use crate::setup::Setup;
use midfuzz_reports::{Context, Filter, Kind, Query, Selection, Store, VerdictKind, live};
use std::path::PathBuf;
use std::sync::Mutex;

pub(super) struct Page {
    pub(super) status: &'static str,
    pub(super) media: &'static str,
    pub(super) body: String,
}

pub(super) struct Site {
    dir: PathBuf,
    /// Loaded once, and again when a proxy has added a conversation. Its lock makes one page at a time.
    context: Mutex<Option<Context>>,
}

impl Page {
    pub(super) fn refusal(status: &'static str, why: &str) -> Page {
        Page { status, media: "text/plain", body: format!("{why}\n") }
    }

    fn html(status: &'static str, body: String) -> Page {
        Page { status, media: "text/html", body }
    }
}

impl Site {
    pub(super) fn new(dir: PathBuf) -> Site {
        Site { dir, context: Mutex::default() }
    }

    pub(super) fn page(&self, target: &str) -> Page {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        if path == "/live.js" {
            return Page { status: "200 OK", media: "text/javascript", body: live::SCRIPT.into() };
        } else if Store::is_vacant(&self.dir) {
            return Page::html("200 OK", live::notice("The run is trying its valid conversations.", true));
        }
        match self.render(path, query) {
            Ok(Some(body)) => Page::html("200 OK", body),
            Ok(None) => Page::html("404 Not Found", live::notice("The run has no such page, finding or case.", false)),
            Err(failure) => Page::html("500 Internal Server Error", live::notice(&failure.to_string(), path == "/")),
        }
    }

    /// The store is open only meanwhile, so that a run that ends can fold its log away.
    fn render(&self, path: &str, query: &str) -> Result<Option<String>, Failure> {
        let mut context = self.context.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let store = Store::open(&self.dir)?;
        let recordings = store.recording_count()?;
        let context = match context.take().filter(|context| context.scripts.len() == recordings) {
            Some(loaded) => context.insert(loaded),
            None => context.insert(Setup::from_store(&store).map(|it| documents::context(&it, it.scripts()))?),
        };
        Ok(match path.split('/').collect::<Vec<_>>()[..] {
            ["", ""] => Some(live::status(&store, context)?),
            ["", "report"] => Some(midfuzz_reports::render(&store, context, Kind::Html, &Default::default())?),
            ["", "findings", id] if let Some(number) = finding_number(id) => live::finding(&store, context, number)?,
            ["", "cases", id] if let Ok(id) = id.parse() => live::case(&store, context, id)?,
            ["", "cases"] => {
                let form: Vec<_> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
                Some(live::cases(&store, context, &query_of(&form), &form)?)
            }
            _ => None,
        })
    }
}

fn finding_number(id: &str) -> Option<u32> {
    id.trim_start_matches(['F', 'f']).parse().ok()
}

fn query_of(form: &[(String, String)]) -> Query {
    let given = |key: &str| {
        form.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.trim().to_owned()).filter(|it| !it.is_empty())
    };
    let verdict = VerdictKind::NAMED.into_iter().find(|(name, _)| given("verdict").as_deref() == Some(name));
    // No finding has the number 0.
    let finding = given("finding").map(|id| finding_number(&id).unwrap_or(0));
    let algorithms = given("algorithm").into_iter().collect();
    Query {
        filter: Filter { verdict: verdict.map(|(_, verdict)| verdict), finding, series: None },
        selection: Selection { state: given("state"), message: given("message"), field: given("field"), algorithms },
        reason: given("reason"),
        after: given("after").and_then(|id| id.parse().ok()),
    }
}
