//! How V8 names its code, and where it departs from the jitdump specification.

/// What V8 puts in the header's padding.
const HEADER_PADDING: u32 = 0xdead_beef;
const EM_386: u32 = 3;
const EM_ARM: u32 = 40;
const ELF32_HEADER_BYTES: u64 = 52;
const ELF64_HEADER_BYTES: u64 = 64;

/// Interpreter, Sparkplug, Maglev and TurboFan.
const TIER_MARKS: [char; 4] = ['~', '^', '+', '*'];
const WASM_TIERS: [&str; 2] = ["-liftoff", "-turbofan"];

/// V8 adds the size of an ELF header to the address of each line, to suit the files that `perf inject` makes.
pub fn line_bias(machine: u32, padding: u32) -> Option<u64> {
    let bias = if matches!(machine, EM_386 | EM_ARM) { ELF32_HEADER_BYTES } else { ELF64_HEADER_BYTES };
    (padding == HEADER_PADDING).then_some(bias)
}

pub fn is_builtin(name: &str) -> bool {
    name.starts_with("Builtin:") || name.starts_with("BytecodeHandler:")
}

/// One tier of a function, such as `JS:*draw file:///app.js:12:5`.
pub struct Function<'a> {
    is_top_level: bool,
    mark: Option<char>,
    /// The function's own name, which may be empty, then a blank and its position.
    rest: &'a str,
}

impl<'a> Function<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let (kind, rest) = name.split_once(':').filter(|(_, rest)| !rest.starts_with(':'))?;
        let is_top_level = match kind {
            "Script" | "Eval" => true,
            "JS" | "Function" | "LazyCompile" | "InterpretedFunction" => false,
            _ => return None,
        };
        // `o` before the mark is code entered in the middle of a loop, and `'` after it is code for one closure.
        let marked = rest.strip_prefix('o').unwrap_or(rest);
        Some(match marked.strip_prefix(TIER_MARKS) {
            Some(rest) => Self { is_top_level, mark: marked.chars().next(), rest: rest.trim_start_matches('\'') },
            None => Self { is_top_level, mark: None, rest },
        })
    }

    /// The name that all tiers share.
    pub fn name(&self) -> String {
        let name = WASM_TIERS.iter().find_map(|tier| self.rest.strip_suffix(tier)).unwrap_or(self.rest);
        match (name.is_empty() || name.starts_with(' '), self.is_top_level) {
            (true, true) => format!("(top level){name}"),
            (true, false) => format!("(anonymous){name}"),
            (false, _) => name.to_owned(),
        }
    }

    /// The path or URL of its source. Both that and a name such as `get size` can hold blanks.
    pub fn script(&self) -> Option<&'a str> {
        let mut name_and_script = self.rest;
        for _column_and_line in 0..2 {
            name_and_script = name_and_script.rsplit_once(':').filter(|(_, number)| number.parse::<u32>().is_ok())?.0;
        }
        let mut suffixes = name_and_script.match_indices(' ').map(|(blank, _)| &name_and_script[blank + 1..]);
        let is_path = |suffix: &&str| suffix.split(' ').next().is_some_and(|word| word.contains(['/', ':']));
        suffixes.clone().find(is_path).or_else(|| suffixes.next_back())
    }

    /// The line table of Sparkplug code is that of its bytecode, whose offsets say nothing about machine code.
    pub fn has_bytecode_lines(&self) -> bool {
        self.mark == Some('^')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_tier_and_keep_their_script() {
        for (raw, name, script) in [
            ("JS:*'hot file:///a.js:1:17", "hot file:///a.js:1:17", Some("file:///a.js")),
            ("JS:o+open /my app/a.js:1:2", "open /my app/a.js:1:2", Some("/my app/a.js")),
            ("LazyCompile:open a.js:1:2", "open a.js:1:2", Some("a.js")),
            ("JS:~get size node:fs:7:16", "get size node:fs:7:16", Some("node:fs")),
            ("JS:^ /a.js:11:62", "(anonymous) /a.js:11:62", Some("/a.js")),
            ("Script:~ /a.js:1:1", "(top level) /a.js:1:1", Some("/a.js")),
            ("JS:add-3-liftoff", "add-3", None),
        ] {
            let function = Function::parse(raw).unwrap();
            assert_eq!((&*function.name(), function.script()), (name, script));
        }
        assert!(["RegExp:a+b", "JS::Call", "long H.hot(long)"].iter().all(|raw| Function::parse(raw).is_none()));
    }
}
