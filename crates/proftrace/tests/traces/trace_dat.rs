//! Writes a small trace.dat with switches, markers, a `trace_printk` and a loss, in either byte order.

use super::MS;

pub struct TraceDat {
    pub big_endian: bool,
}

impl TraceDat {
    const PAGE: usize = 4096;

    fn number(&self, value: u64, size: usize) -> Vec<u8> {
        if self.big_endian { value.to_be_bytes()[8 - size..].to_vec() } else { value.to_le_bytes()[..size].to_vec() }
    }

    fn sized(&self, text: &str, size: usize) -> Vec<u8> {
        [self.number(text.len() as u64, size), text.into()].concat()
    }

    fn format(&self, name: &str, id: u32, own_fields: &[(&str, usize)], print: &str) -> Vec<u8> {
        let common = [
            ("unsigned short common_type", 2),
            ("unsigned char common_flags", 1),
            ("unsigned char common_preempt_count", 1),
            ("int common_pid", 4),
        ];
        let (mut text, mut offset) = (format!("name: {name}\nID: {id}\nformat:\n"), 0);
        for fields in [&common, own_fields] {
            for (field, size) in fields {
                let signed = u8::from(!field.starts_with('u'));
                text += &format!("\tfield:{field};\toffset:{offset};\tsize:{size};\tsigned:{signed};\n");
                offset += size;
            }
            text += "\n";
        }
        self.sized(&format!("{text}print fmt: {print}\n"), 8)
    }

    fn word(&self, kind: u64, delta: u64) -> Vec<u8> {
        self.number(if self.big_endian { kind << 27 | delta } else { delta << 5 | kind }, 4)
    }

    fn event(&self, delta: u64, id: u64, tid: u64, fields: &[Vec<u8>]) -> Vec<u8> {
        let mut body = [self.number(id, 2), vec![0, 0], self.number(tid, 4), fields.concat()].concat();
        body.resize(body.len().next_multiple_of(4), 0);
        let (extension, delta) = match delta >> 27 {
            0 => (Vec::new(), delta),
            high => ([self.word(30, delta & 0x7ff_ffff), self.number(high, 4)].concat(), 0),
        };
        match body.len() as u64 {
            length @ ..=112 => [extension, self.word(length / 4, delta), body].concat(),
            length => [extension, self.word(0, delta), self.number(length + 4, 4), body].concat(),
        }
    }

    fn switch(&self, delta: u64, from: u64, state: u64, to: u64) -> Vec<u8> {
        let task = |tid| {
            [format!("{:\0<16}", format!("task {tid}")).into(), self.number(tid, 4), self.number(120, 4)].concat()
        };
        self.event(delta, 300, from, &[task(from), self.number(state, 8), task(to)])
    }

    fn mark(&self, delta: u64, tid: u64, text: &str) -> Vec<u8> {
        self.event(delta, 5, tid, &[self.number(0x1010, 8), format!("{text}\n\0").into()])
    }

    fn page(&self, time: u64, lost: Option<u64>, events: &[Vec<u8>]) -> Vec<u8> {
        let (events, flags) = (events.concat(), if lost.is_some() { 3 << 30 } else { 0 });
        let commit = self.number(events.len() as u64 | flags, 8);
        let mut page = [self.number(time, 8), commit, events, self.number(lost.unwrap_or(0), 8)].concat();
        page.resize(Self::PAGE, 0);
        page
    }

    /// The pages of two CPUs.
    fn cpus(&self) -> [Vec<u8>; 2] {
        let ms = MS as u64;
        let printk = [self.number(0x1010, 8), self.number(0x5000, 8), self.number(-11_i64 as u64, 4), b"disk\0".into()];
        let long_name = format!("B|1|{}", "long ".repeat(30) + "name");
        let first = [self.switch(0, 0, 0, 1), self.mark(ms, 1, &long_name), self.mark(300 * ms, 1, "E|1")];
        let first = self.page(
            1000 * ms,
            None,
            &[&first[..], &[self.switch(ms, 1, 2, 2), self.event(ms, 6, 2, &printk)]].concat(),
        );
        let after_loss = self.page(2000 * ms, Some(9), &[self.switch(0, 2, 0x80, 0), self.switch(5 * ms, 0, 0, 1)]);
        [
            [first, after_loss].concat(),
            self.page(1100 * ms, None, &[self.switch(0, 0, 0, 3), self.switch(7 * ms, 3, 1, 0)]),
        ]
    }

    fn preamble(&self, version: &str) -> Vec<u8> {
        let start = format!("\x17\x08\x44tracing{version}\0");
        [start.into(), vec![self.big_endian.into(), 8], self.number(Self::PAGE as u64, 4)].concat()
    }

    /// Headers, ftrace's events, other events, symbols, texts and names.
    fn descriptions(&self) -> [Vec<u8>; 6] {
        let page_header = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n\
                           \tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n\
                           \tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n\
                           \tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n";
        let switch_fields = [
            ("char prev_comm[16]", 16),
            ("pid_t prev_pid", 4),
            ("int prev_prio", 4),
            ("long prev_state", 8),
            ("char next_comm[16]", 16),
            ("pid_t next_pid", 4),
            ("int next_prio", 4),
        ];
        let ip = ("unsigned long ip", 8);
        let print = self.format("print", 5, &[ip, ("char buf[]", 0)], r#""%ps: %s", (void *)REC->ip, REC->buf"#);
        let bprint_fields = [ip, ("const char * fmt", 8), ("u32 buf[]", 0)];
        let bprint = self.format("bprint", 6, &bprint_fields, r#""%ps: %s", (void *)REC->ip, REC->fmt"#);
        let switch = self.format("sched_switch", 300, &switch_fields, r#""%d", REC->next_pid"#);
        [
            [b"header_page\0".into(), self.sized(page_header, 8), b"header_event\0".into(), self.sized("", 8)].concat(),
            [self.number(2, 4), print, bprint].concat(),
            [self.number(1, 4), b"sched\0".into(), self.number(1, 4), switch].concat(),
            self.sized("0000000000001000 t tracing_mark_write\n0000000000002000 t last\n", 4),
            self.sized("0x5000 : \"error %d on %s\\n\"\n", 4),
            self.sized("1 task 1\n", 8),
        ]
    }

    /// Version 7 as trace-cmd lays it out. The two CPUs are 0 and 2, and CPU 1 has no events. With `latency_text`, that
    /// takes the place of their pages.
    pub fn version_7(&self, compressed: bool, latency_text: Option<&str>) -> Vec<u8> {
        let section = |id: u64, compressed: bool, content: &[u8]| {
            let header = [(id, 2), (compressed.into(), 2), (0, 4), (content.len() as u64, 8)];
            [header.map(|(value, size)| self.number(value, size)).concat(), content.to_vec()].concat()
        };
        let option =
            |id: u64, value: &[u8]| [self.number(id, 2), self.number(value.len() as u64, 4), value.to_vec()].concat();
        let offset = |offset: usize| self.number(offset as u64, 8);
        let stored = |bytes: &[u8]| {
            let blocks = bytes.chunks(Self::PAGE).map(|plain| {
                let block = zstd::encode_all(plain, 1).unwrap();
                [self.number(block.len() as u64, 4), self.number(plain.len() as u64, 4), block].concat()
            });
            let count = self.number(blocks.len() as u64, 4);
            if compressed { [count, blocks.flatten().collect()].concat() } else { bytes.to_vec() }
        };

        let mut file = [self.preamble("7"), if compressed { b"zstd\0\0" } else { b"none\0\0" }.into()].concat();
        let (first_options, mut options) = (file.len(), option(8, &self.number(3, 4)));
        file.extend(offset(0));
        for (description, id) in self.descriptions().iter().zip(16..) {
            options.extend(option(id, &offset(file.len())));
            file.extend(section(id, false, description));
        }
        for (cpu, count) in [7, 0, 2].iter().enumerate() {
            options.extend(option(2, format!("CPU: {cpu}\nentries: 0\nread events: {count}\n\0").as_bytes()));
        }
        file.splice(first_options..first_options + 8, offset(file.len()));
        let (header_size, done_size) = (16, 14);
        if let Some(text) = latency_text {
            let text_at = file.len() + header_size + options.len() + 21 + done_size;
            options
                .extend([option(22, &[offset(text_at), b"\0local\0".into()].concat()), option(0, &offset(0))].concat());
            return [file, section(0, false, &options), section(22, compressed, &stored(text.as_bytes()))].concat();
        }
        let buffer_at = file.len() + header_size + options.len() + done_size;
        let mut list =
            [offset(buffer_at), b"\0local\0".into(), self.number(Self::PAGE as u64, 4), self.number(2, 4)].concat();
        let (start, mut buffer) = (buffer_at + header_size, Vec::new());
        for (pages, cpu) in self.cpus().iter().zip([0, 2]) {
            buffer.resize((start + buffer.len()).next_multiple_of(Self::PAGE) - start, 0);
            let bytes = stored(pages);
            let size = bytes.len() - if compressed { 4 } else { 0 };
            list.extend([self.number(cpu, 4), offset(start + buffer.len()), offset(size)].concat());
            buffer.extend(bytes);
        }
        options.extend(option(0, &offset(start + buffer.len())));
        let last_options = [option(3, &list), option(0, &offset(0))].concat();
        [file, section(0, false, &options), section(3, compressed, &buffer), section(0, false, &last_options)].concat()
    }

    /// Version 6.
    pub fn bytes(&self) -> Vec<u8> {
        let cpus = self.cpus();
        let mut file =
            [self.preamble("6"), self.descriptions().concat(), self.number(2, 4), b"flyrecord\0".into()].concat();
        let mut offset = Self::PAGE;
        for pages in &cpus {
            file.extend([offset, pages.len()].map(|value| self.number(value as u64, 8)).concat());
            offset += pages.len();
        }
        file.resize(Self::PAGE, 0);
        [file, cpus.concat()].concat()
    }
}
