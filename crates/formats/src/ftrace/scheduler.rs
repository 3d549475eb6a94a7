//! Switches and wake-ups, as the kernel prints them and in the short forms of trace-cmd's plugin.

use proftrace_model::trace::Value;

use super::body::Fields;
use super::dialects::{split_once, whole_number};
use super::line::skip_blanks;
use super::numbers;

fn split_last(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    memchr::memrchr(separator, text).map(|at| (&text[..at], &text[at + 1..]))
}

/// Takes a key and the text up to the next blank.
#[inline(always)]
fn word_after<'a>(text: &mut &'a [u8], key: &[u8]) -> Option<&'a [u8]> {
    *text = text.strip_prefix(key)?;
    text.split_off(..text.iter().position(|&byte| byte == b' ')?)
}

#[inline(always)]
fn number_after(text: &mut &[u8], key: &[u8]) -> Option<Value> {
    let (value, length) = numbers::value(text.strip_prefix(key)?)?;
    text.split_off(..key.len() + length).map(|_| value)
}

/// A name, a number and a priority.
type Task<'a> = (&'a [u8], Value, Value);

/// Reads `comm:pid [priority]` and returns those with the text after them.
fn short_task(text: &[u8]) -> Option<(Task<'_>, &[u8])> {
    let (task, rest) = split_last(text, b'[')?;
    let (comm, pid) = split_last(task.strip_suffix(b" ")?, b':')?;
    let (priority, rest) = split_once(rest, b"]")?;
    Some(((comm, whole_number(pid)?, whole_number(priority)?), skip_blanks(rest)))
}

/// The plugin names the low bits of the state with letters of its own, whatever they mean to the traced kernel.
fn plugin_state(letters: &[u8]) -> i64 {
    let bit = |letter: &u8| match letter {
        b'S' => 0x1,
        b'D' => 0x2,
        b'T' => 0x4,
        b't' => 0x8,
        b'Z' => 0x10,
        b'X' => 0x20,
        b'x' | b'P' => 0x40,
        b'W' | b'I' | b'K' => 0x80,
        b'+' => 0x100,
        b'N' => 0x400,
        _ => 0,
    };
    letters.iter().map(bit).fold(0, |bits, bit| bits | bit)
}

impl Fields<'_> {
    #[inline]
    pub fn read_scheduler_event(&mut self, body: &[u8]) {
        let starts_with_name = body.starts_with(b"prev_comm=") || body.starts_with(b"comm=");
        let read = match starts_with_name {
            true => self.read_usual_switch(body).or_else(|| self.read_usual_wakeup(body)),
            false => self.read_short_switch(body).or_else(|| self.read_short_wakeup(body)),
        };
        if read.is_none() {
            self.read_pairs(body, starts_with_name);
        }
    }

    /// Most of a trace is this event and the next. Expecting their keys is faster than finding them.
    #[inline]
    fn read_usual_switch(&mut self, mut body: &[u8]) -> Option<()> {
        let rest = &mut body;
        let (comm, pid) = (word_after(rest, b"prev_comm=")?, number_after(rest, b" prev_pid=")?);
        let (priority, state) = (number_after(rest, b" prev_prio=")?, word_after(rest, b" prev_state=")?);
        let (next_comm, next_pid) = (word_after(rest, b" ==> next_comm=")?, number_after(rest, b" next_pid=")?);
        let next_priority = number_after(rest, b" next_prio=")?;
        (rest.is_empty() && matches!(state, [b'A'..=b'Z'] | b"R+")).then_some(())?;
        let state = self.text(state);
        self.set_switch((comm, pid, priority), state, (next_comm, next_pid, next_priority));
        Some(())
    }

    #[inline]
    fn read_usual_wakeup(&mut self, mut body: &[u8]) -> Option<()> {
        let rest = &mut body;
        let (comm, pid) = (word_after(rest, b"comm=")?, number_after(rest, b" pid=")?);
        let (priority, cpu) = (number_after(rest, b" prio=")?, number_after(rest, b" target_cpu=")?);
        rest.is_empty().then(|| {
            self.set_woken((comm, pid, priority));
            self.set(b"target_cpu", cpu);
        })
    }

    #[inline(always)]
    fn set_switch(&mut self, previous: Task<'_>, state: Value, next: Task<'_>) {
        self.set_text(b"prev_comm", previous.0);
        self.set(b"prev_pid", previous.1);
        self.set(b"prev_prio", previous.2);
        self.set(b"prev_state", state);
        self.set_text(b"next_comm", next.0);
        self.set(b"next_pid", next.1);
        self.set(b"next_prio", next.2);
    }

    #[inline(always)]
    fn set_woken(&mut self, (comm, pid, priority): Task<'_>) {
        self.set_text(b"comm", comm);
        self.set(b"pid", pid);
        self.set(b"prio", priority);
    }

    /// `bash:10 [120] S ==> cat:11 [120]`
    fn read_short_switch(&mut self, body: &[u8]) -> Option<()> {
        let (previous, next) = split_once(body, b" ==> ")?;
        let ((previous, state), (next, _)) = (short_task(previous)?, short_task(next)?);
        self.set_switch(previous, Value::Int(plugin_state(state)), next);
        Some(())
    }

    /// `cat:11 [120] success=1 CPU:002`
    fn read_short_wakeup(&mut self, body: &[u8]) -> Option<()> {
        let (task, rest) = short_task(body)?;
        let (pairs, cpu) = split_once(rest, b"CPU:")?;
        let cpu = whole_number(cpu)?;
        self.set_woken(task);
        if pairs.contains(&b'=') {
            self.read_pairs(pairs.trim_ascii_end(), false);
        }
        self.set(b"target_cpu", cpu);
        Some(())
    }
}
