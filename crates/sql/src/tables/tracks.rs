use std::sync::Arc;

use proftrace_model::Id;
use proftrace_model::trace::{Owner, Track, TrackId, TrackKind};

use crate::column::{Part, Table, column};
use crate::source::Source;

fn at(part: &Part, row: usize) -> &Track {
    &part.trace.tracks[TrackId::from_index(row)]
}

/// The name says which tracks it holds: `[OWNER_][counter_]track`.
pub fn track(name: &str, _: &[Arc<Source>]) -> Table {
    let counters = name.contains("counter");
    let mut columns = vec![
        column("id", "Its key", Part::id),
        column("name", "Its name; null for the main track of a thread", |p, row| at(p, row).name),
        column("parent_id", "The track that it lies under", |p, row| Some(p.key(at(p, row).parent?.index()))),
    ];
    if counters {
        columns.push(column("unit", "The unit of its readings", |p, row| at(p, row).unit));
    }
    type OwnerKey = fn(&Source, Owner) -> Option<i64>;
    let owner: Option<(&str, &str, OwnerKey)> = match name.split('_').next() {
        Some("thread") => Some(("utid", "Its thread", |source, owner| match owner {
            Owner::Thread(thread) => Some(source.utid(thread).0),
            _ => None,
        })),
        Some("process") => Some(("upid", "Its process", |source, owner| match owner {
            Owner::Process(process) => Some(source.upid(process).0),
            _ => None,
        })),
        Some("cpu") => Some(("cpu", "Its CPU", |_, owner| match owner {
            Owner::Cpu(cpu) => Some(cpu.into()),
            _ => None,
        })),
        Some("gpu") => Some(("gpu_id", "Its GPU", |_, owner| match owner {
            Owner::Gpu(gpu) => Some(gpu.into()),
            _ => None,
        })),
        _ => None,
    };
    if let Some((name, about, key)) = owner {
        columns.push(column(name, about, move |p, row| key(p, at(p, row).owner)));
    }
    let about = match (owner.is_some(), counters) {
        (false, false) => "Every row of the timeline.",
        (false, true) => "Every counter. `cpufreq` is in kHz, and `cpuidle` is -1 when a CPU leaves idle.",
        (true, false) => "The tracks of slices that have this kind of owner.",
        (true, true) => "The counters that have this kind of owner.",
    };
    let rows = move |source: &Source| {
        let belongs = |track: &Track| match owner {
            None => !counters || track.kind == TrackKind::Counter,
            Some((.., key)) => key(source, track.owner).is_some() && counters == (track.kind == TrackKind::Counter),
        };
        source.trace.tracks.entries().filter(|(_, track)| belongs(track)).map(|(id, _)| id.index()).collect()
    };
    Table::of_chosen(name, about, rows, columns)
}
