//! Reads the pieces of a kernel trace in parallel, and joins them in order.

use proftrace_model::trace::{EventRef, KernelEvents, KernelPart};
use proftrace_model::{Gap, Nanos, Problems, Recording, covering, map_in_order};
use rustc_hash::FxHashMap;

/// A place at which the kernel says that it dropped events.
#[derive(Clone, Copy, Debug)]
pub struct Loss {
    pub cpu: u32,
    /// How many events come before it.
    pub position: usize,
    /// 0 if the kernel did not say.
    pub count: u64,
}

#[derive(Default)]
pub struct Part {
    pub kernel: KernelPart,
    pub losses: Vec<Loss>,
    pub problems: Problems,
}

/// Adds the events of every piece to the recording, with the gaps that their losses leave.
pub fn read_parts<Piece: Send>(
    recording: &mut Recording,
    pieces: impl IntoIterator<Item = Piece> + Send,
    read: impl Fn(Piece) -> Part + Sync,
) {
    let Recording { trace, strings, problems, .. } = recording;
    let mut losses = Vec::new();
    map_in_order(pieces, read, |part| {
        let before = trace.kernel.order.len();
        trace.kernel.append(&part.kernel, strings, problems);
        losses.extend(part.losses.iter().map(|&loss| Loss { position: before + loss.position, ..loss }));
        problems.merge(part.problems);
    });
    add_gaps(&trace.kernel, &losses, problems);
}

/// Each loss lies between the events of its CPU that surround it in the file, or reaches to an end of the trace.
fn add_gaps(events: &KernelEvents, losses: &[Loss], problems: &mut Problems) {
    if losses.is_empty() {
        return;
    }
    let times = events.tables.iter().flat_map(|table| &table.time);
    let span = times.map(|&time| time..time).reduce(covering).unwrap_or_default();
    let mut cpus: FxHashMap<u32, (Nanos, Vec<usize>)> =
        losses.iter().map(|loss| (loss.cpu, (span.start, vec![]))).collect();
    let cpu_of = |event: &EventRef| events.tables[event.kind].cpu[event.row as usize];
    let mut position = 0;
    for loss in losses.iter().map(Some).chain([None]) {
        let end = loss.map_or(events.order.len(), |loss| loss.position);
        for run in events.order[std::mem::replace(&mut position, end)..end].chunk_by(|a, b| cpu_of(a) == cpu_of(b)) {
            if let Some((latest, open)) = cpus.get_mut(&cpu_of(&run[0])) {
                open.drain(..)
                    .for_each(|gap| problems.gaps[gap].end = problems.gaps[gap].start.max(events.time(run[0])));
                *latest = events.time(run[run.len() - 1]);
            }
        }
        if let Some(loss) = loss {
            let (start, open) = cpus.entry(loss.cpu).or_default();
            open.push(problems.gaps.len());
            problems.gaps.push(Gap { cpu: Some(loss.cpu), start: *start, end: span.end, count: loss.count });
        }
    }
    losses.iter().for_each(|loss| warn_of_lost_events(problems, loss.count));
    problems.warn("gaps", losses.len() as u64, || {
        "a CPU's events are missing for a while, and no state is counted across that; use a larger buffer".to_owned()
    });
}

pub fn warn_of_lost_events(problems: &mut Problems, count: u64) {
    problems.warn("lost_events", count, || {
        "the kernel's buffer overflowed; record with a larger one (trace-cmd -b, atrace -b, buffer_size_kb)".to_owned()
    });
}
