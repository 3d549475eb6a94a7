//! The page as one file, with the answers to its questions about the profile worked out beforehand.

use std::collections::BTreeMap;
use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use rayon::prelude::*;
use serde_json::{Value, json};

use crate::api::{Subject, reply};
use crate::profile::{Profiles, Scope};
use crate::{Viewer, assets};

const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'; img-src data:";
/// The pickers offer this many processes, and as many threads.
const MOST_TASKS: usize = 12;
/// A flame graph keeps what would fill a pixel if the whole profile were this wide.
const WHOLE_PIXELS: f64 = 10_000.0;
const LEAST_PIXELS: f64 = 500.0;
const MOST_FUNCTIONS: f64 = 5000.0;
/// A function's callers take a pass over the stacks. These passes get this many visits to a stack or an address.
const MOST_VISITS: f64 = 2.5e7;
const LEAST_CALLS: usize = 3;

pub fn write_html(viewer: &Viewer, out: &mut dyn Write) -> io::Result<()> {
    let mut stored = store(viewer, vec![json!({"ask": "overview"}), json!({"ask": "about"})]);
    if let Subject::Single(single) = &viewer.subject {
        for event in 0..single.profiles.events().len() {
            stored.extend(store_event(viewer, &single.profiles, event).map_err(io::Error::other)?);
        }
    }
    // In JSON a `<` occurs only in strings, where this escape keeps any name from ending the script element.
    let stored = format!("[{}]", stored.join(",\n")).replace('<', "\\u003c");
    // A module in a data URL has no folder, so the modules find each other through an import map.
    let address =
        |text: &str| format!("data:text/javascript;base64,{}", BASE64_STANDARD.encode(text.replace("\"./", "\"")));
    let imports: BTreeMap<_, _> = assets::MODULES.iter().map(|&(name, text)| (name, address(text))).collect();
    let style =
        format!("<meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n<style>{}</style>", assets::STYLE);
    let scripts = format!(
        "<script type=\"application/json\" id=\"stored\">{stored}</script>\n\
         <script type=\"importmap\">{}</script>\n<script type=\"module\">import \"main.js\";</script>",
        json!({ "imports": imports })
    );
    let page = assets::PAGE.replacen(r#"<link rel="stylesheet" href="style.css">"#, &style, 1);
    out.write_all(page.replacen(r#"<script type="module" src="main.js"></script>"#, &scripts, 1).as_bytes())
}

/// Each question with its answer, as JSON.
fn store(viewer: &Viewer, questions: Vec<Value>) -> Vec<String> {
    let answer = |question: Value| {
        let parsed = serde_json::from_value(question.clone()).map_err(|error| error.to_string());
        format!("[{question},{}]", reply(parsed.and_then(|question| viewer.answer(question))))
    };
    // The first answer fills the caches that the others share.
    let mut questions = questions.into_iter();
    let mut stored: Vec<_> = questions.next().map(answer).into_iter().collect();
    stored.par_extend(Vec::from_iter(questions).into_par_iter().map(answer));
    stored
}

/// Each process and thread gets detail in proportion to its share, which bounds the size of the file.
fn store_event(viewer: &Viewer, profiles: &Profiles, event: usize) -> Result<Vec<String>, String> {
    let whole = Scope { event, ..Scope::default() };
    let mut tasks = profiles.tasks(whole)?;
    let sum = tasks.whole.max(1.0);
    let mut scopes = vec![(whole, 1.0)];
    for (list, is_thread) in [(&mut tasks.processes, false), (&mut tasks.threads, true)] {
        list.truncate(if list.len() > 1 { MOST_TASKS } else { 0 });
        for task in list {
            let scope =
                Scope { process: (!is_thread).then_some(task.id), thread: is_thread.then_some(task.id), ..whole };
            scopes.push((scope, task.weight.unsigned_abs() as f64 / sum));
        }
    }
    let mut stored = vec![json!([{"ask": "tasks", "scope": whole}, tasks]).to_string()];
    for (scope, share) in scopes {
        let sums = profiles.sums(scope)?;
        let (pixels, limit) = ((WHOLE_PIXELS * share).max(LEAST_PIXELS), (MOST_FUNCTIONS * share.max(0.1)) as usize);
        let flame = |inverted| json!({"ask": "flame", "scope": scope, "inverted": inverted, "focus": [], "search": "", "pixels": pixels});
        let mut questions = vec![json!({"ask": "functions", "scope": scope, "search": "", "limit": limit})];
        questions.extend([false, true].map(flame));
        let visits = MOST_VISITS * share / profiles.events().len() as f64;
        for function in sums.costliest_names(((visits / sums.size() as f64) as usize).clamp(LEAST_CALLS, limit)) {
            questions.extend(["calls", "source"].map(|ask| json!({"ask": ask, "scope": scope, "function": function})));
        }
        stored.extend(store(viewer, questions));
    }
    Ok(stored)
}
