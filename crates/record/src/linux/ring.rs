//! The ring buffer through which the kernel hands over one CPU's records.

use std::io;
use std::mem::offset_of;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;
use proftrace_formats::perf::Record;

use super::counter::Counter;
use super::host;

pub struct Ring {
    /// A page of control fields, and then the data.
    map: MmapRaw,
    data_bytes: usize,
    pub owner: RawFd,
    pub cpu: u32,
    /// Both count bytes since the start and never wrap. The kernel leaves what lies between them alone.
    tail: u64,
    head: u64,
    /// The record at the tail, if it wraps around the end.
    joined: Vec<u8>,
    /// The tail at the last refresh.
    refreshed_tail: u64,
    /// False if there has always been room for the largest record.
    pub may_have_filled: bool,
}

impl Ring {
    pub fn map(counter: &Counter, pages: usize) -> io::Result<Self> {
        let data_bytes = pages * host::page_bytes();
        let map = MmapOptions::new().len(data_bytes + host::page_bytes()).map_raw(&counter.file)?;
        Ok(Self {
            map,
            data_bytes,
            owner: counter.descriptor(),
            cpu: counter.cpu,
            tail: 0,
            head: 0,
            joined: Vec::new(),
            refreshed_tail: 0,
            may_have_filled: false,
        })
    }

    fn control(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the offset is that of an aligned u64 in the control page, which lives as long as `self`, and both
        // sides access it atomically.
        unsafe { AtomicU64::from_ptr(self.map.as_mut_ptr().add(offset).cast()) }
    }

    /// Makes visible what the kernel has written until now.
    pub fn refresh(&mut self) {
        self.head = self.control(offset_of!(perf_event_mmap_page, data_head)).load(Ordering::Acquire);
        let most_in_use = self.head - std::mem::replace(&mut self.refreshed_tail, self.tail);
        self.may_have_filled |= most_in_use + u64::from(u16::MAX) >= self.data_bytes as u64;
        self.join_wrapped();
    }

    /// The unread bytes up to the end of the buffer, and those that continue at its start.
    fn unread(&self) -> (&[u8], &[u8]) {
        let start = self.tail as usize & (self.data_bytes - 1);
        let length = ((self.head - self.tail) as usize).min(self.data_bytes);
        let before_end = length.min(self.data_bytes - start);
        // SAFETY: both ranges lie in the data pages and between tail and head, where the kernel does not write until
        // `advance` moves the tail, which needs `&mut self`.
        unsafe {
            let data = self.map.as_ptr().add(self.map.len() - self.data_bytes);
            (
                std::slice::from_raw_parts(data.add(start), before_end),
                std::slice::from_raw_parts(data, length - before_end),
            )
        }
    }

    fn join_wrapped(&mut self) {
        let mut joined = std::mem::take(&mut self.joined);
        joined.clear();
        let (front, back) = self.unread();
        if !back.is_empty() && Record::first_of(front).is_none() {
            joined.extend_from_slice(front);
            joined.extend_from_slice(&back[..back.len().min(u16::MAX.into())]);
        }
        self.joined = joined;
    }

    /// The oldest unread record.
    pub fn peek(&self) -> Option<Record<'_>> {
        Record::first_of(if self.joined.is_empty() { self.unread().0 } else { &self.joined })
    }

    /// Gives the oldest record's room back to the kernel.
    pub fn advance(&mut self) {
        self.tail += self.peek().map_or(0, |record| record.bytes.len()) as u64;
        self.control(offset_of!(perf_event_mmap_page, data_tail)).store(self.tail, Ordering::Release);
        self.join_wrapped();
    }
}
