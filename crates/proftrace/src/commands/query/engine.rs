//! The part of `query` and `export` that needs the SQL engine.

use std::fs;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use proftrace_formats::decode_text;
use proftrace_model::{Recording, Severity};
use proftrace_report::{Trust, printable, units};
use proftrace_sql::{Cell, Error, Session, Stop};
use rayon::prelude::*;

use super::{Format, Query, prompt};
use crate::input::{InputOptions, display_name};
use crate::status_line::FileCount;
use crate::{files, output};

/// Outside the prompt, Ctrl-C ends the whole program.
const NEVER: Stop<'static> = &|| false;

impl Query {
    pub fn run(mut self) -> Result<()> {
        if self.schema {
            return output::write_to(None, |out| Ok(out.write_all(proftrace_sql::schema_page().as_bytes())?));
        }
        let sql = if self.tables || self.columns.is_some() { None } else { self.take_sql()? };
        let session = self.open(sql.as_deref())?;
        match (&sql, &self.columns) {
            (Some(sql), _) => print_result(&session, sql, self.format, usize::MAX, NEVER),
            (_, Some(table)) => print_columns(&session, table),
            _ if self.tables => print_tables(&session),
            _ => prompt::run(&session, self.format),
        }
    }

    fn take_sql(&mut self) -> Result<Option<String>> {
        if let Some(path) = &self.query_file {
            let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            return Ok(Some(decode_text(&bytes).into_owned()));
        }
        let is_sql = |last: &mut PathBuf| last.to_string_lossy().contains(char::is_whitespace) && !last.exists();
        if self.arguments.len() > 1
            && let Some(sql) = self.arguments.pop_if(is_sql)
        {
            return Ok(Some(sql.to_string_lossy().into_owned()));
        }
        ensure!(!self.arguments.contains(&"-".into()), "standard input holds the file, so give the SQL as an argument");
        if io::stdin().is_terminal() {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes).context("cannot read the SQL from standard input")?;
        ensure!(!bytes.is_empty(), "give a file and then the SQL, or the SQL with --query-file");
        Ok(Some(decode_text(&bytes).into_owned()))
    }

    fn open(&self, sql: Option<&str>) -> Result<Session> {
        let paths = files::expand(&self.arguments)?;
        let named = |path: &Path, recording| (path.to_string_lossy().into_owned(), Arc::new(recording));
        if let [path] = &*paths {
            let recording = self.input.load(path)?;
            tell_warnings(&recording);
            // A query that was written for many files also works on one.
            let words = sql.unwrap_or_default().split(|letter: char| !letter.is_alphanumeric() && letter != '_');
            let wants_file = paths != self.arguments || { words }.any(|word| word.eq_ignore_ascii_case("file"));
            return Ok(match wants_file {
                true => Session::of_files(vec![named(path, recording)]),
                false => Session::new(Arc::new(recording)),
            });
        }
        let count = FileCount::new(paths.len());
        let loaded = paths.par_iter().map(|path| Ok(named(path, self.input.load(path)?)));
        let loaded: Vec<_> = loaded.inspect(|_| count.add_one()).collect();
        drop(count);
        let tell = |error: anyhow::Error| output::tell(&format!("warning: left out {error:#}"));
        let files: Vec<_> = loaded.into_iter().filter_map(|file| file.map_err(tell).ok()).collect();
        ensure!(!files.is_empty(), "none of the {} files could be read", paths.len());
        let is_incomplete = |file: &Recording| file.problems.iter().any(|it| it.severity == Severity::Warning);
        let incomplete = files.iter().filter(|(_, file)| is_incomplete(file)).count();
        if incomplete > 0 {
            output::tell(&format!("warning: {incomplete} of {} files have warnings; see the table stats", files.len()));
        }
        Ok(Session::of_files(files))
    }
}

/// Loading has told of damage already.
fn tell_warnings(recording: &Recording) {
    let problems = Trust::new(&recording.problems, Severity::Warning);
    for line in problems.lines().skip(problems.at_least(Severity::Damage).lines().count()) {
        output::tell(&format!("warning: {line}"));
    }
}

pub(super) fn print_result(session: &Session, sql: &str, format: Format, limit: usize, stop: Stop<'_>) -> Result<()> {
    let print = |out: &mut dyn io::Write| {
        let rows = session.query(sql, stop)?;
        match format {
            _ if rows.names().is_empty() => Ok(false),
            Format::Table => proftrace_sql::write_table(rows, limit, out),
            Format::Csv => proftrace_sql::write_csv(rows, out).map(|()| false),
            Format::Json => proftrace_sql::write_json(rows, out).map(|()| false),
        }
    };
    output::write_to(None, |out| match print(out) {
        Ok(true) => Ok(writeln!(out, "(the first {limit} rows; `.limit 0` shows all)")?),
        Ok(false) => Ok(()),
        // A failure is told on one line, so the place goes before it.
        Err(Error::Sql { message, place }) => {
            place.iter().for_each(|place| place.to_string().lines().for_each(output::tell));
            Err(anyhow!(message.split_whitespace().collect::<Vec<_>>().join(" ")))
        }
        Err(error) => Err(error.into()),
    })
}

pub(super) fn print_tables(session: &Session) -> Result<()> {
    output::write_to(None, |out| {
        for table in session.table_names().iter().filter_map(|name| session.describe(name)) {
            let counted = session.preview(&format!("select count(*) from \"{}\"", table.name), 1, NEVER)?;
            if let Cell::Integer(rows @ 1..) = counted.rows[0][0] {
                let columns: Vec<_> = table.columns.iter().map(|column| printable(&column.name)).collect();
                writeln!(out, "{:<30} {:>11}  {}", table.name, units::count(rows as i64), columns.join(", "))?;
            }
        }
        Ok(())
    })
}

pub(super) fn print_columns(session: &Session, table: &str) -> Result<()> {
    let table = session.describe(table).with_context(|| format!("there is no table {table}; --tables lists them"))?;
    output::write_to(None, |out| {
        writeln!(out, "{}\n", table.about)?;
        for column in &table.columns {
            let line = format!("  {:<22} {:<8} {}", printable(&column.name), column.kind, column.about);
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    })
}

/// Writes a file for each table.
pub fn export_parquet(options: &InputOptions, file: &Path, folder: Option<&Path>) -> Result<()> {
    let folder = folder.filter(|&folder| folder != Path::new("-"));
    let folder = folder.context("Parquet has a file for each table; name their folder with -o")?;
    let recording = options.load(file)?;
    tell_warnings(&recording);
    let session = Session::new(Arc::new(recording));
    let paths: Vec<_> = session.table_names().iter().map(|name| folder.join(format!("{name}.parquet"))).collect();
    fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "parquet") && !paths.contains(&path) {
            bail!("{} would pass for a table of {}; choose another folder", path.display(), display_name(file));
        }
    }
    session.table_names().par_iter().zip(&paths).try_for_each(|(table, path)| {
        output::write_to(Some(path), |out| Ok(proftrace_sql::write_parquet(session.table(table, &|| false)?, out)?))
    })
}
