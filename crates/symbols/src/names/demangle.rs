//! Turning linker symbols into the names of the source.

use std::borrow::Cow;
use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// How deep the types in a C++ name may nest. The library's default refuses names that templates really produce.
const DEEPEST_NESTING: u32 = 400;
/// A few hundred bytes of back references can expand to any size. A name that passes this one stays mangled.
const LONGEST_NAME: usize = 1 << 20;

/// Turns a Rust or C++ symbol into its source form. Other names come back as they are.
pub fn demangle(name: &str) -> Cow<'_, str> {
    // ThinLTO appends a number to the local functions that it exports, in any language.
    let name = match name.rsplit_once(".llvm.") {
        Some((stem, number)) if !stem.is_empty() && number.bytes().all(|byte| byte.is_ascii_hexdigit()) => stem,
        _ => name,
    };
    if !name.starts_with("_Z") && !name.starts_with("_R") {
        return name.into();
    }
    let (symbol, stub) = name.strip_suffix("@plt").map_or((name, ""), |symbol| (symbol, "@plt"));
    rust(symbol).or_else(|| cpp(symbol)).map_or(name.into(), |source| (source + stub).into())
}

fn rust(symbol: &str) -> Option<String> {
    let mut name = Bounded::default();
    write!(name, "{:#}", rustc_demangle::try_demangle(symbol).ok()?).ok()?;
    Some(name.0)
}

fn cpp(symbol: &str) -> Option<String> {
    let parsed = Symbol::new_with_options(symbol, &ParseOptions::default().recursion_limit(DEEPEST_NESTING)).ok()?;
    let mut name = Bounded::default();
    parsed
        .structured_demangle(&mut name, &DemangleOptions::new().no_return_type().recursion_limit(DEEPEST_NESTING))
        .ok()?;
    Some(name.0)
}

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_NAME { Err(fmt::Error) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scheme_gives_the_source_name() {
        let cases = [
            ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.1234567", "core::fmt::write"),
            ("_RINvCs1234_7mycrate3sumAhj20_EB2_.llvm.99", "mycrate::sum::<[u8; 32]>"),
            ("_ZN5outer5innerIiEEvT_", "outer::inner<int>(int)"),
            ("_Z4workv.cold", "work() [clone .cold]"),
            ("_Znwm@plt", "operator new(unsigned long)@plt"),
            ("helper.llvm.42", "helper"),
            ("_Znot_mangled", "_Znot_mangled"),
            ("i", "i"),
        ];
        for (symbol, name) in cases {
            assert_eq!(demangle(symbol), name);
        }
    }

    #[test]
    fn long_and_deep_names_come_out_whole() {
        let part = "x".repeat(20_000);
        assert_eq!(demangle(&format!("_RNvC1a20000{part}")), format!("a::{part}"));
        let nested = demangle(&format!("_Z1f{}i{}", "1WI".repeat(60), "E".repeat(60))).replace(' ', "");
        assert_eq!(nested, format!("f({}int{})", "W<".repeat(60), ">".repeat(60)));
    }

    #[test]
    fn endless_nesting_stays_mangled() {
        let symbol = format!("_Z1f{}", "1WI".repeat(100_000));
        assert_eq!(demangle(&symbol), symbol);
    }
}
