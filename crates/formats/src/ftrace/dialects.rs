//! The events whose text is not `name: key=value`, read into the names and fields that their binary form has.

use proftrace_model::trace::Value;

use super::body::{Fields, name_length};
use super::line::skip_blanks;
use super::numbers::{self, hexadecimal};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Pairs,
    /// Pairs, or the short forms of trace-cmd's plugin for switches and wake-ups.
    Scheduler,
    /// `B|1|name`
    Marker,
    /// `function: message`
    Message,
    /// `NR 1 (2, 3)` or `NR 1 = 2`
    RawSyscall,
    /// `fd: 3, count: 0x10`
    SyscallEnter,
    /// `0x10`
    SyscallExit,
    /// `callee <-caller`
    Function,
    /// Its frames follow on lines of their own.
    Stack,
}

/// Splits a line's event into the part that tells its kind, which includes the punctuation, and its body.
#[inline(always)]
pub fn split_event(event: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = name_length(event);
    match &event[length..] {
        [b':', body @ ..] if length > 0 => Some((&event[..=length], skip_blanks(body))),
        [b'(', body @ ..] if event.starts_with(b"sys_") => Some((&event[..=length], body.strip_suffix(b")")?)),
        [b' ', b'-', b'>', b' ', body @ ..] if event.starts_with(b"sys_") => Some((&event[..=length], body)),
        [b' ', b'<', b'-', ..] => Some((b"<-", event)),
        _ if event.starts_with(b"<stack trace>") || event.starts_with(b"<user stack trace>") => Some((event, b"")),
        [] => None,
        // Probes and drivers can have any character in a name, or none.
        _ => Some(match memchr::memmem::find(event, b": ").filter(|&colon| !event[..colon].contains(&b' ')) {
            Some(colon) => (&event[..=colon], skip_blanks(&event[colon + 1..])),
            None => (b"unnamed:", event),
        }),
    }
}

/// The kernel's name for a kind that [`split_event`] gave, and how to read its body.
pub fn classify(kind: &[u8]) -> (String, Dialect) {
    let kind = String::from_utf8_lossy(kind);
    if let Some(call) = kind.strip_prefix("sys_") {
        if let Some(call) = call.strip_suffix('(') {
            return (format!("sys_enter_{call}"), Dialect::SyscallEnter);
        }
        if let Some(call) = call.strip_suffix(' ') {
            return (format!("sys_exit_{call}"), Dialect::SyscallExit);
        }
    }
    let (name, dialect) = match kind.strip_suffix(':').unwrap_or(&kind) {
        "0" | "tracing_mark_write" => ("print", Dialect::Marker),
        name if name.starts_with("tracing_mark_write.") => ("print", Dialect::Marker),
        "<-" => ("function", Dialect::Function),
        name if name == "kernel_stack" || name.starts_with("<stack") => ("kernel_stack", Dialect::Stack),
        name if name == "user_stack" || name.starts_with("<user") => ("user_stack", Dialect::Stack),
        name @ ("print" | "bprint" | "bputs") => (name, Dialect::Message),
        name @ ("sys_enter" | "sys_exit") => (name, Dialect::RawSyscall),
        name if name.starts_with("sys_enter_") => (name, Dialect::SyscallEnter),
        name if name.starts_with("sys_exit_") => (name, Dialect::SyscallExit),
        name @ ("sched_switch" | "sched_migrate_task") => (name, Dialect::Scheduler),
        name if ["sched_wak", "sched_process_", "sched_stat_"].iter().any(|start| name.starts_with(start)) => {
            (name, Dialect::Scheduler)
        }
        name => (name, Dialect::Pairs),
    };
    (name.to_owned(), dialect)
}

pub fn split_once<'a>(text: &'a [u8], separator: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let start = memchr::memchr_iter(separator[0], text).find(|&start| text[start..].starts_with(separator))?;
    Some((&text[..start], &text[start + separator.len()..]))
}

pub fn whole_number(text: &[u8]) -> Option<Value> {
    numbers::value(text).filter(|&(_, length)| length == text.len()).map(|(value, _)| value)
}

impl Fields<'_> {
    #[inline]
    pub fn read(&mut self, dialect: Dialect, body: &[u8]) {
        let read = match dialect {
            Dialect::Pairs => None,
            Dialect::Scheduler => return self.read_scheduler_event(body),
            Dialect::Marker => return self.set_text(b"buf", body),
            Dialect::Message => {
                let (function, message) = split_once(body, b": ").unwrap_or((b"", body));
                self.set_text(b"ip", function);
                return self.set_text(b"buf", message);
            }
            Dialect::RawSyscall => self.read_raw_syscall(body),
            Dialect::SyscallEnter => self.read_arguments(body),
            Dialect::SyscallExit => {
                let (result, length) = hexadecimal(body);
                (length == body.len()).then(|| self.set(b"ret", Value::Int(result as i64)))
            }
            Dialect::Function => split_once(body, b" <-").map(|(callee, caller)| {
                self.set_text(b"ip", callee);
                self.set_text(b"parent_ip", caller);
            }),
            Dialect::Stack => return self.set_text(b"caller", b""),
        };
        if read.is_none() {
            self.read_pairs(body, false);
        }
    }

    #[inline]
    fn read_raw_syscall(&mut self, body: &[u8]) -> Option<()> {
        let body = body.strip_prefix(b"NR ")?;
        let (id, length) = numbers::value(body)?;
        self.set(b"id", id);
        if let Some(result) = body[length..].strip_prefix(b" = ") {
            return whole_number(result).map(|result| self.set(b"ret", result));
        }
        let mut rest = &body[length..];
        for name in [b"args0", b"args1", b"args2", b"args3", b"args4", b"args5"] {
            // Each argument follows ` (` or `, `.
            rest = rest.get(2..)?;
            let (argument, length @ 1..) = hexadecimal(rest) else { return None };
            self.set(name, Value::unsigned(argument));
            rest = &rest[length..];
        }
        Some(())
    }

    #[inline]
    fn read_arguments(&mut self, mut body: &[u8]) -> Option<()> {
        while !body.is_empty() {
            let (name, rest) = body.split_at(name_length(body));
            let text = rest.strip_prefix(b": ")?;
            let (number, length) = hexadecimal(text);
            body = match &text[length..] {
                rest @ ([] | [b',', b' ', ..]) if length > 0 => {
                    self.set(name, Value::unsigned(number));
                    rest.get(2..).unwrap_or_default()
                }
                _ => self.read_decorated_argument(name, text),
            };
        }
        Some(())
    }

    /// Newer kernels spell out flags, and follow a pointer with the data that it points at. Returns the rest.
    fn read_decorated_argument<'a>(&mut self, name: &[u8], text: &'a [u8]) -> &'a [u8] {
        let mut quoted = false;
        let is_end = |&at: &usize| {
            quoted ^= text[at] == b'"';
            let next = || text[at..].strip_prefix(b", ");
            !quoted && next().is_some_and(|next| next[name_length(next)..].starts_with(b": "))
        };
        let end = (0..text.len()).find(is_end).unwrap_or(text.len());
        match hexadecimal(&text[..end]) {
            (number, length @ 1..) if text.get(length) == Some(&b' ') => {
                self.set(name, Value::unsigned(number));
                self.set_text(&[name, b"_data"].concat(), skip_blanks(&text[length..end]));
            }
            _ => self.set_text(name, &text[..end]),
        }
        text.get(end + 2..).unwrap_or_default()
    }
}
