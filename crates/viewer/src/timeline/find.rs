//! Finding items by name, and those that a row of a query stands for.

use proftrace_model::Id;
use serde::Serialize;

use super::{Item, Source, Timeline};

#[derive(Debug, Serialize)]
pub struct Found {
    count: usize,
    /// Of `item` among the matches in the order of time, counted from 1.
    position: usize,
    item: Option<Item>,
}

impl Timeline {
    /// The next slice, log message or kernel event whose name holds the text. It wraps around at either end.
    pub fn find(&self, text: &str, from: Option<Item>, backwards: bool) -> Found {
        let (trace, text) = (&self.recording.trace, text.to_lowercase());
        let matches = |name: &str| name.to_lowercase().contains(&text);
        let strings: Vec<_> = self.recording.strings.iter().map(matches).collect();
        let kinds: Vec<_> = trace.kernel.tables.iter().map(|table| matches(&table.name)).collect();
        let mut all = Vec::new();
        for row in &self.rows {
            let is_match: &dyn Fn(usize) -> bool = match row.source {
                Source::Slice => &|index| strings[trace.slices.name[index].index()],
                Source::Log => &|index| strings[trace.logs[index].message.index()],
                Source::Event => &|index| kinds[trace.kernel.order[index].kind.index()],
                _ => continue,
            };
            for lane in &row.lanes {
                let spans = lane.rows.iter().enumerate().filter(|&(_, &index)| is_match(index as usize));
                all.extend(spans.map(|(span, &index)| (lane.times(span).start, row.source, index)));
            }
        }
        let last = from.and_then(|item| Some((self.details(item)?.start, item.0, item.1)));
        let all_keys = || all.iter().copied();
        let next = match backwards {
            false => all_keys().filter(|&key| Some(key) > last).min().or_else(|| all_keys().min()),
            true => all_keys().filter(|&key| Some(key) < last).max().or_else(|| all_keys().max()),
        };
        let position = all_keys().filter(|&key| Some(key) <= next).count();
        Found { count: all.len(), position, item: next.map(|(_, source, index)| Item(source, index)) }
    }

    /// The times of a query's row, with its slice or thread state if its columns lead to one.
    #[cfg(feature = "sql")]
    pub fn link(
        &self,
        time: i64,
        duration: Option<i64>,
        id: Option<i64>,
        thread: Option<i64>,
    ) -> impl Serialize + use<> {
        use proftrace_model::{ThreadId, trace::Owner};

        let (slices, times) = (&self.recording.trace.slices, self.axis.slice(time, duration.unwrap_or(0)));
        let slice = id.and_then(|id| u32::try_from(id).ok()).filter(|&id| {
            slices.time.get(id as usize) == Some(&time) && duration.is_none_or(|it| it == slices.duration[id as usize])
        });
        let state = || {
            let owner = Owner::Thread(ThreadId(u32::try_from(thread?).ok()?));
            let (item, _) = self.item_at(owner, Source::State, times.start)?;
            (self.states.time[item.1 as usize] == time).then_some(item)
        };
        let item = slice.map(|id| Item(Source::Slice, id)).or_else(state);
        serde_json::json!({"start": times.start, "end": times.end, "item": item})
    }
}
