//! What the kernel dropped while recording, and when.

use proftrace_model::{Gap, NO_CPU, Nanos, Recording};

use super::sideband::{Change, Sideband};

pub fn count(recording: &mut Recording, sideband: &[Sideband]) {
    let (mut overflowed, mut discarded, mut summed_up, mut throttled) = (0_u64, 0_u64, 0_u64, 0);
    let mut gaps = Vec::new();
    for record in sideband {
        match record.change {
            Change::Lost { count, .. } => {
                overflowed = overflowed.saturating_add(count);
                gaps.push(Gap { cpu: record.trailer.cpu, start: record.time(), end: record.time(), count });
            }
            // Newer perf repeats the buffer overflows as totals without a time.
            Change::LostSamples { count } if record.time() == 0 => summed_up = summed_up.saturating_add(count),
            Change::LostSamples { count } => discarded = discarded.saturating_add(count),
            Change::Throttle { begins: true, .. } => throttled += 1,
            _ => {}
        }
    }
    let lost = overflowed.max(summed_up).saturating_add(discarded);
    let share = 100.0 * lost as f64 / (lost as f64 + recording.profile.sample_records as f64);
    recording.problems.warn("lost_samples", lost, || {
        format!("the kernel dropped {share:.1}% of the records, so totals are too low; record with a lower -F, smaller stack copies or a larger buffer")
    });
    recording.problems.warn("throttled_sampling", throttled, || {
        "the kernel paused sampling because it came too often, so totals are too low; record with a lower -F".to_owned()
    });
    gaps.retain(|gap| gap.end != 0);
    extend_to_previous_sample(recording, &mut gaps);
    recording.problems.gaps.extend(gaps);
}

/// The kernel reports a loss when it is over. It began after the last sample that the same CPU kept.
fn extend_to_previous_sample(recording: &Recording, gaps: &mut [Gap]) {
    if gaps.is_empty() {
        return;
    }
    let samples = recording.profile.events.iter().flat_map(|event| event.samples.iter());
    let mut moments: Vec<(u32, Nanos)> = samples.map(|sample| (sample.cpu, sample.time)).collect();
    moments.sort_unstable();
    for gap in gaps {
        let cpu = gap.cpu.unwrap_or(NO_CPU);
        let earlier = &moments[..moments.partition_point(|&moment| moment < (cpu, gap.end))];
        gap.start = earlier.last().filter(|moment| moment.0 == cpu).map_or(gap.end, |moment| moment.1);
    }
}
