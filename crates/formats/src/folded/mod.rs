//! Folded stacks: on each line, frames from the root to the leaf between semicolons, then a space and a value.

use proftrace_model::{Event, Format, LocationId, ModuleId, Recording, Sample, StackEnd, StringId, Unit};
use proftrace_symbols::demangle;
use rustc_hash::FxHashMap;

use crate::text::{MAX_CHATTER_LINES, Unreadable, whole_lines};
use crate::{Input, ReadOptions, Result, decode_text};

/// Weights are integers, so a file with fractions is read in these parts of its unit.
const MILLIONTHS: i128 = 1_000_000;

pub fn sniff(head: &str) -> bool {
    let lines: Vec<_> = content_lines(whole_lines(head)).map(parse_line).collect();
    let chatter = lines.iter().take_while(|line| line.is_none()).count();
    let stacks: Vec<&str> = lines.iter().flatten().map(|&(stack, _)| stack).collect();
    if chatter > MAX_CHATTER_LINES.min(3 * stacks.len()) || stacks.iter().any(|stack| stack.contains('\0')) {
        return false;
    }
    // Unlike prose and source code, stacks have no space after a semicolon. One line may be a cut one.
    let is_deep = |stack: &&str| stack.split_once(';').is_some_and(|(_, rest)| rest.starts_with(|c| c != ' '));
    let strays = lines.len() - chatter - stacks.len();
    if stacks.iter().any(is_deep) {
        return strays <= 1 + stacks.len() / 4;
    }
    // Without a semicolon it could be any list of numbers, unless the names are plainly those of functions.
    let is_code = |stack: &&str| stack.contains("::") || stack.starts_with('[') && stack.ends_with(']');
    let is_one_name = |stack: &&str| !stack.split(['(', '<']).next().is_some_and(|name| name.contains(' '));
    chatter + strays == 0 && stacks.iter().any(is_code) && stacks.iter().all(is_one_name)
}

pub fn read(input: &Input, _options: &ReadOptions) -> Result<Recording> {
    let text = decode_text(input);
    let mut recording = Recording::new(Format::Folded);
    let Recording { profile, strings, problems, .. } = &mut recording;
    let mut locations: FxHashMap<&str, LocationId> = FxHashMap::default();
    let (mut rows, mut unreadable, mut with_two_values) = (Vec::new(), Unreadable::default(), 0);
    for line in content_lines(&text) {
        let Some((frames, value)) = parse_line(line) else {
            unreadable.add(line);
            continue;
        };
        with_two_values += usize::from(parse_line(frames).is_some());
        let stack = frames.rsplit(';').map(|frame| {
            *locations.entry(frame).or_insert_with(|| {
                if matches!(frame, "" | "[unknown]") {
                    return profile.location_at(ModuleId::UNKNOWN, 0);
                }
                let function = profile.function(strings.intern(&demangle(frame)), StringId::EMPTY, ModuleId::UNKNOWN);
                profile.add_location(ModuleId::UNKNOWN, 0, [function.into()])
            })
        });
        let stack: Vec<_> = stack.collect();
        rows.push((profile.stacks.push(stack, StackEnd::Given), value));
    }

    let has_fractions = rows.iter().any(|(_, value)| value % MILLIONTHS != 0);
    let clamp = |value: i128| value.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
    let samples = rows.iter().map(|&(stack, value)| {
        let count = clamp((value + value.signum() * MILLIONTHS / 2) / MILLIONTHS);
        Sample { stack, weight: if has_fractions { clamp(value) } else { count }, count, ..Sample::default() }
    });
    let unit = if has_fractions { Unit::Other("millionths".to_owned()) } else { Unit::Count };
    profile.events.push(Event { name: "samples".to_owned(), unit, samples: samples.collect(), ..Event::default() });
    profile.sample_records = clamp(rows.iter().map(|(_, value)| value).sum::<i128>() / MILLIONTHS);

    unreadable.report("frames, a space and a number", problems);
    if rows.len() > 1 && with_two_values == rows.len() {
        problems.warn("two_values", rows.len() as u64, || {
            "every line ends in two numbers, and the first was taken as part of a name; if this is the output of \
             difffolded.pl, give its two inputs to `proftrace diff`"
                .to_owned()
        });
    }
    Ok(recording)
}

fn content_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim_ascii).filter(|line| !line.is_empty() && !line.starts_with("# ") && *line != "#")
}

/// Splits a line into its frames and its value in millionths.
fn parse_line(line: &str) -> Option<(&str, i128)> {
    let (frames, value) = line.rsplit_once([' ', '\t'])?;
    let value = match value.parse::<i64>() {
        Ok(whole) => i128::from(whole) * MILLIONTHS,
        Err(_) => (value.parse::<f64>().ok().filter(|value| value.abs() < 1e20)? * MILLIONTHS as f64).round() as i128,
    };
    Some((frames.trim_ascii_end(), value))
}
