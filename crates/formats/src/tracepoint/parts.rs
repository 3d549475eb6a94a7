//! Reads the pieces of a kernel trace in parallel, and joins them in order.

use proftrace_model::trace::{KernelEvents, KernelPart};
use proftrace_model::{Gap, Nanos, Problems, Recording, StringId, Strings, map_in_order};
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

/// Interns the bytes of a file, checking each distinct text for UTF-8 only once.
#[derive(Default)]
pub struct Interner<'a> {
    pub strings: Strings,
    known: FxHashMap<&'a [u8], StringId>,
}

impl<'a> Interner<'a> {
    #[inline]
    pub fn intern(&mut self, bytes: &'a [u8]) -> StringId {
        self.known.get(bytes).copied().unwrap_or_else(|| self.add(bytes))
    }

    #[cold]
    fn add(&mut self, bytes: &'a [u8]) -> StringId {
        *self.known.entry(bytes).or_insert(self.strings.intern_bytes(bytes))
    }
}

/// Adds the events of every piece to the recording, with the gaps that their losses leave.
pub fn read_parts<Piece: Sync>(recording: &mut Recording, pieces: &[Piece], read: impl Fn(&Piece) -> Part + Sync) {
    let Recording { trace, strings, problems, .. } = recording;
    let mut losses = Vec::new();
    map_in_order(pieces, read, |part| {
        let before = trace.kernel.order.len();
        trace.kernel.append(&part.kernel, strings);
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
    let times = || events.tables.iter().flat_map(|table| &table.time).copied();
    let (first, last) = (times().min().unwrap_or(0), times().max().unwrap_or(0));
    let mut cpus: FxHashMap<u32, (Nanos, Vec<usize>)> = losses.iter().map(|loss| (loss.cpu, (first, vec![]))).collect();
    let mut coming = losses.iter().peekable();
    for position in 0..=events.order.len() {
        while let Some(loss) = coming.next_if(|loss| loss.position <= position) {
            let (start, open) = cpus.entry(loss.cpu).or_default();
            open.push(problems.gaps.len());
            problems.gaps.push(Gap { cpu: Some(loss.cpu), start: *start, end: last, count: loss.count });
        }
        if let Some(&event) = events.order.get(position)
            && let Some((latest, open)) = cpus.get_mut(&events.tables[event.kind].cpu[event.row as usize])
        {
            *latest = events.time(event);
            open.drain(..).for_each(|gap| problems.gaps[gap].end = problems.gaps[gap].start.max(*latest));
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
