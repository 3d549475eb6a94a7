//! The interactive prompt.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, bail};
use clap::ValueEnum;
use proftrace_report::units;
use proftrace_sql::Session;
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

use super::Format;
use super::engine::{print_columns, print_result, print_tables};
use crate::output;

const HELP: &str =
    "End SQL with a semicolon. Also: .tables, .columns TABLE, .format table|csv|json, .limit ROWS, .quit";
const DEFAULT_LIMIT: usize = 100;
const HISTORY_LINES: usize = 1000;

struct Prompt<'a> {
    session: &'a Session,
    format: Format,
    limit: usize,
    interrupted: Arc<AtomicBool>,
}

pub fn run(session: &Session, format: Format) -> Result<()> {
    let mut prompt = Prompt { session, format, limit: DEFAULT_LIMIT, interrupted: Arc::default() };
    let mut editor = DefaultEditor::with_config(Config::builder().max_history_size(HISTORY_LINES)?.build())?;
    signal_hook::flag::register(signal_hook::consts::SIGINT, prompt.interrupted.clone())?;
    // The prompt works without a history, as on its first use or with a read-only home.
    let history = history_path();
    history.iter().for_each(|path| _ = editor.load_history(path));
    output::tell(HELP);
    let mut entry = String::new();
    loop {
        match editor.readline(if entry.is_empty() { "sql> " } else { "...> " }) {
            Ok(line) => entry.extend([&line, "\n"]),
            Err(ReadlineError::Interrupted) => entry.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error.into()),
        }
        let text = entry.trim();
        if text.starts_with('.') || proftrace_sql::is_complete(text) {
            editor.add_history_entry(text)?;
            history.iter().for_each(|path| _ = editor.append_history(path));
            if [".quit", ".exit", ".q"].contains(&text) {
                return Ok(());
            }
            prompt.obey(text).unwrap_or_else(|error| output::tell(&format!("error: {error:#}")));
        } else if !text.is_empty() {
            continue;
        }
        entry.clear();
    }
}

impl Prompt<'_> {
    fn obey(&mut self, text: &str) -> Result<()> {
        match text.trim_end_matches(';').split_whitespace().collect::<Vec<_>>()[..] {
            [".tables"] => print_tables(self.session)?,
            [".columns" | ".schema", table] => print_columns(self.session, table)?,
            [".format", name] => self.format = Format::from_str(name, true).map_err(|_| anyhow!(HELP))?,
            [".limit", "0"] => self.limit = usize::MAX,
            [".limit", rows] => self.limit = rows.parse().context(HELP)?,
            [".help"] => output::tell(HELP),
            _ if text.starts_with('.') => bail!(HELP),
            _ => {
                self.interrupted.store(false, Ordering::Relaxed);
                let (start, stop) = (Instant::now(), || self.interrupted.load(Ordering::Relaxed));
                print_result(self.session, text, self.format, self.limit, &stop)?;
                output::tell(&format!("({})", units::duration(start.elapsed().as_nanos() as i64)));
            }
        }
        Ok(())
    }
}

fn history_path() -> Option<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folder = state.or_else(|| Some(env::home_dir()?.join(".local/state")))?.join("proftrace");
    fs::create_dir_all(&folder).ok()?;
    Some(folder.join("sql-history"))
}
