//! Names without the parts that change from one build or run to the next.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use proftrace_model::{ModuleId, Profile, Table};
use regex_lite::Regex;
use rustc_hash::FxHashMap;

use super::Side;

/// Text that a name must contain, which spares most names the pattern; the pattern; and what replaces it.
#[rustfmt::skip]
const RULES: [(&str, &str, &str); 19] = [
    // Copies and pieces that GCC and LLVM make of a function, as demanglers and as symbol tables spell them.
    (" [clone .", r" \[clone \.[^\]]*\]", ""),
    (" (.", r" \(\.[a-z_][\w.]*\)$", ""),
    (".", r"(\.(llvm|part|isra|constprop|lto_priv|__uniq|specialized|_omp_fn)\.[0-9A-F]+|\.(cold|localalias)(\.\d+)?)+$", ""),
    // Rust's hashes of a symbol and of a crate.
    ("::h", r"::h[0-9a-f]{16}$", ""),
    ("]::", r"(\w)\[[0-9a-f]{8,16}\]::", "$1::"),
    // Closures in Rust, GCC, Clang, Go, Java and Android's D8.
    ("{{closure}}", r"\{\{closure\}\}", "{closure}"),
    ("#", r"#\d+\}", "}"),
    ("$_", r"(^|::|[<( ])\$_\d+", "${1}$$_"),
    ("'lambda", r"'lambda\d+'", "'lambda'"),
    (".func", r"\.func\d+(\.\d+)*", ".func"),
    ("wrap", r"\.(gowrap|deferwrap)\d+", ".$1"),
    ("$$Lambda", r"\$\$Lambda(\$\d+)?([/.]0x[0-9a-f]+|[/.]\d+)*", "$$$$Lambda"),
    ("lambda$", r"(lambda\$\w+)\$\d+", "$1"),
    ("SyntheticLambda", r"SyntheticLambda\d+", "SyntheticLambda"),
    // The tier of JIT code in V8, async-profiler and .NET, and the position of a named JavaScript function.
    (":", r"^(JS|LazyCompile|Function|InterpretedFunction|Script|Eval):[*~^+]'?", "JS:"),
    (":", r"^(LazyCompile|InterpretedFunction):", "JS:"),
    ("JS:", r"^(JS:\S+ .*?)(:\d+){1,2}$", "$1"),
    ("_[", r"_\[[ij01]\]$", ""),
    ("]", r"\[(QuickJitted|PreJIT|MinOptJitted|Optimized|OptimizedTier1(OSR)?|Tier[01]|Instrumented\w*)\]$", ""),
];

/// The name under which a function is compared.
pub fn stable_name(name: &str) -> Cow<'_, str> {
    static PATTERNS: LazyLock<[Regex; RULES.len()]> =
        LazyLock::new(|| RULES.map(|rule| Regex::new(rule.1).expect("the tests compile every pattern")));
    let mut name = Cow::from(name);
    for (index, (needle, _, replacement)) in RULES.into_iter().enumerate() {
        if name.contains(needle)
            && let Cow::Owned(changed) = PATTERNS[index].replace_all(&name, replacement)
            && !changed.is_empty()
        {
            name = changed.into();
        }
    }
    name
}

/// Replaces each number that stands apart from letters, as in `doFrame 8231` or `Binder:512_2`.
fn without_numbers(name: &str) -> Cow<'_, str> {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(^|[^A-Za-z0-9])(0x[0-9a-f]+|\d+)").expect("the tests compile the pattern"));
    if name.contains(|letter: char| letter.is_ascii_digit()) { NUMBER.replace_all(name, "${1}N") } else { name.into() }
}

/// Names that differ only in numbers, such as a frame's or a process's, count as one unless both sides have just the
/// same ones.
pub struct Families(FxHashMap<String, String>);

impl Families {
    pub fn new<'a>(names: impl Iterator<Item = (Side, &'a str)>) -> Self {
        let mut presence: BTreeMap<&str, [bool; 2]> = BTreeMap::new();
        names.for_each(|(side, name)| presence.entry(name).or_default()[side as usize] = true);
        let mut families: BTreeMap<_, Vec<_>> = BTreeMap::new();
        presence.keys().for_each(|&name| families.entry(without_numbers(name)).or_default().push(name));
        families.retain(|_, names| names.len() > 1 && names.iter().any(|name| presence[name] != [true; 2]));
        let members = families.iter().flat_map(|(family, names)| names.iter().map(move |&name| (name, family)));
        Self(members.map(|(name, family)| (name.to_owned(), family.to_string())).collect())
    }

    /// The name under which it is compared.
    pub fn name<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.get(name).map_or(name, String::as_str)
    }
}

/// The file name of a shared library without its version, or `None` for any other module.
pub fn library_name(module: &str) -> Option<&str> {
    let end = module.find(".so.").map(|at| at + ".so".len());
    end.map(|end| &module[..end]).or(module.ends_with(".so").then_some(module))
}

/// The one program that a profile's addresses lie in, apart from libraries and the kernel. Its code without names
/// is the same code on the other side, whatever the program is called there.
pub fn only_program(profile: &Profile) -> Option<ModuleId> {
    let mut is_used: Table<_, bool> = vec![false; profile.modules.len()].into();
    profile.locations.iter().for_each(|location| is_used[location.module] = true);
    let mut programs = profile.modules.entries().filter(|&(id, module)| {
        is_used[id] && !module.is_kernel() && !module.name().starts_with('[') && library_name(module.name()).is_none()
    });
    programs.next().filter(|_| programs.next().is_none()).map(|(id, _)| id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_function_agree() {
        let groups: [&[&str]; 12] = [
            &["work", "work.llvm.8812", "work.part.0", "work.isra.1.cold", "work.constprop.0.isra.0", "work.cold.2"],
            &["f(int)", "f(int) [clone .isra.0] [clone .cold]", "f(int) (.llvm.123)"],
            &["app::run", "app::run::h0123456789abcdef", "app[1a2b3c4d5e]::run", "app::run::hfedcba9876543210.llvm.7"],
            &["app::run::{closure}", "app::run::{closure#2}", "app::run::{{closure}}"],
            &["main::{lambda(int)}::operator()", "main::{lambda(int)#3}::operator()"],
            &["main::$_::operator()", "main::$_12::operator()"],
            &["main.serve.func", "main.serve.func1", "main.serve.func2.1"],
            &["App$$Lambda.run", "App$$Lambda$14/0x0000000800c01000.run", "App$$Lambda.0x00007f12.run_[j]"],
            &["App.lambda$main", "App.lambda$main$3_[i]"],
            &["JS:sort /a.js", "JS:*sort /a.js:10:3", "JS:~sort /a.js:12:3", "LazyCompile:^sort /a.js:9"],
            &["JS: /a.js:4:1", "JS:* /a.js:4:1"],
            &["void App::Run()", "void App::Run()[QuickJitted]", "void App::Run()[OptimizedTier1]"],
        ];
        for group in groups {
            group.iter().for_each(|name| assert_eq!(stable_name(name), group[0]));
        }
    }

    #[test]
    fn different_functions_stay_apart() {
        for name in
            ["sha256", "step1", "mime.part", "f<3>(int)", "a::b[4]::c", "main.function2", ".cold", "[libc.so.6]"]
        {
            assert_eq!(stable_name(name), name);
        }
    }

    #[test]
    fn only_free_standing_numbers_are_replaced() {
        assert_eq!(["Binder:512_2", "frame 7", "h264"].map(without_numbers), ["Binder:N_N", "frame N", "h264"]);
    }
}
