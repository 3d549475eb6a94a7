//! Undoes the renaming of Java methods by ProGuard and R8.

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::art;
use crate::perfetto::message::{Field, each, field, pick};
use crate::perfetto::schema::{class, deobfuscation, member, packet, trace};
use crate::protobuf::Writer;
use crate::{Error, Result};

/// Turns the text of a ProGuard or R8 map into a packet that can be appended to a trace of that package.
pub fn deobfuscation_packets(package: &str, map: &str) -> Result<Vec<u8>> {
    let mut classes: Vec<Writer> = Vec::new();
    for (index, line) in map.lines().enumerate() {
        if line.trim().is_empty() || line.trim_start().starts_with('#') {
            continue;
        }
        let parsed = line.trim().split_once(" -> ").and_then(|(original, obfuscated)| {
            if line.starts_with([' ', '\t']) {
                return write_member(classes.last_mut()?, original, obfuscated);
            }
            let mut out = Writer::default();
            out.bytes(class::OBFUSCATED, obfuscated.strip_suffix(':')?).bytes(class::ORIGINAL, original);
            classes.push(out);
            Some(())
        });
        parsed.ok_or_else(|| Error::malformed(format!("line {} is not part of a ProGuard map", index + 1)))?;
    }
    let mut out = Writer::default();
    out.message(trace::PACKET, |out| {
        out.message(packet::DEOBFUSCATION, |out| {
            out.bytes(deobfuscation::PACKAGE, package);
            classes.iter().for_each(|class| _ = out.bytes(deobfuscation::CLASSES, &class.bytes));
        });
    });
    Ok(out.bytes)
}

/// Takes `TYPE name` or `[FIRST:LAST:]TYPE name(ARGUMENTS)[:FIRST[:LAST]]`.
fn write_member(out: &mut Writer, original: &str, obfuscated: &str) -> Option<()> {
    let (lines_and_type, signature) = original.split_once(' ')?;
    let (table, name, source_lines) = match signature.split_once('(') {
        Some((name, rest)) => (class::METHODS, name, rest.split_once(')')?.1),
        None => (class::FIELDS, signature, ""),
    };
    out.message(table, |out| {
        out.bytes(member::OBFUSCATED, obfuscated).bytes(member::ORIGINAL, name);
        for (text, fields) in [
            (lines_and_type, [member::FIRST_LINE, member::LAST_LINE]),
            (source_lines, [member::FIRST_SOURCE_LINE, member::LAST_SOURCE_LINE]),
        ] {
            let numbers = text.split(':').filter_map(|number| number.parse::<u32>().ok());
            fields.into_iter().zip(numbers).for_each(|(field, number)| _ = out.uint(field, number.into()));
        }
    });
    Some(())
}

/// One line of a map. Neighbours with the same lines are a chain of inlined methods, innermost first.
struct Method {
    name: String,
    lines: Option<RangeInclusive<u32>>,
    source_lines: Option<RangeInclusive<u32>>,
}

/// The methods that each `class.method` of one package stands for.
struct Map {
    package: String,
    methods: FxHashMap<String, Vec<Method>>,
}

pub struct Maps(Vec<Map>);

impl Maps {
    pub fn from_packets(packets: &[&[u8]]) -> Self {
        Self(packets.iter().map(|message| read_map(message)).collect())
    }

    /// The original methods and lines of a frame, innermost first. A frame without a line may stand for several
    /// methods, which are then all named.
    pub fn original(&self, name: &str, line: u32, module_path: &str, process: &str) -> Option<Vec<(String, u32)>> {
        let mut maps = self.0.iter().filter(|map| belongs_to(&map.package, module_path, process));
        let methods = maps.find_map(|map| map.methods.get(name))?;
        let at_line = methods.iter().filter_map(|method| {
            let into = line - method.lines.as_ref().filter(|lines| line != 0 && lines.contains(&line))?.start();
            let source_line = |lines: &RangeInclusive<u32>| lines.start().saturating_add(into).min(*lines.end());
            Some((method.name.clone(), method.source_lines.as_ref().map_or(line, source_line)))
        });
        let chain: Vec<_> = at_line.collect();
        if !chain.is_empty() {
            return Some(chain);
        }
        let chains = methods.chunk_by(|inner, outer| inner.lines.is_some() && inner.lines == outer.lines);
        let mut names: Vec<_> = chains.filter_map(|chain| Some(chain.last()?.name.as_str())).collect();
        names.sort_unstable();
        names.dedup();
        Some(vec![(names.join(" | "), 0)])
    }
}

/// Every app has classes named `a.a`, so a map applies only to the code of its own package.
fn belongs_to(package: &str, module_path: &str, process: &str) -> bool {
    let in_its_folder = module_path.split('/').any(|part| part.split('-').next() == Some(package));
    let in_its_process = process.split(':').next() == Some(package);
    package.is_empty() || in_its_folder || in_its_process || process.is_empty() && art::is_jit_cache(module_path)
}

fn read_map(message: &[u8]) -> Map {
    let mut methods: FxHashMap<String, Vec<Method>> = FxHashMap::default();
    for class in each(message, deobfuscation::CLASSES) {
        let [short_class, original_class] = pick(class, [class::OBFUSCATED, class::ORIGINAL]).map(Field::text);
        let original_class = if original_class.is_empty() { &short_class } else { &original_class };
        for method in each(class, class::METHODS) {
            use member::*;
            let [short, original, first, last, first_source, last_source] =
                pick(method, [OBFUSCATED, ORIGINAL, FIRST_LINE, LAST_LINE, FIRST_SOURCE_LINE, LAST_SOURCE_LINE]);
            // A method that was moved or inlined from another class has its full name.
            let original = original.text();
            let name = if original.contains('.') { original.into() } else { format!("{original_class}.{original}") };
            let range = |first: Field<'_>, last: Field<'_>| first.get(|first| first.uint32()..=last.or(first).uint32());
            let method = Method { name, lines: range(first, last), source_lines: range(first_source, last_source) };
            methods.entry(format!("{short_class}.{}", short.text())).or_default().push(method);
        }
    }
    Map { package: field(message, deobfuscation::PACKAGE).text().into_owned(), methods }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAP: &str = "# compiler: R8\r\ncom.shop.Cart -> a.b:\r\n    int total -> a\r\n\
        \x20   1:3:int com.shop.Price.round(int):20:22 -> a\r\n    1:3:int sum():7 -> a\r\n\
        \x20   # {\"id\":\"note\"}\r\n    4:9:void clear(int,long) -> a\r\n    void add(Item) -> b\r\n";

    fn original(name: &str, line: u32, path: &str) -> Option<Vec<(String, u32)>> {
        let packets = deobfuscation_packets("com.shop", MAP).unwrap();
        let message = field(field(&packets, trace::PACKET).bytes(), packet::DEOBFUSCATION).bytes();
        Maps::from_packets(&[message]).original(name, line, path, "other")
    }

    #[test]
    fn a_map_names_the_methods_of_its_own_package() {
        let apk = "/data/app/~~x==/com.shop-y==/base.apk";
        let named = |name: &str, line| (name.to_owned(), line);
        assert_eq!(original("a.b.b", 0, apk).unwrap(), [named("com.shop.Cart.add", 0)]);
        assert_eq!(original("a.b.a", 0, apk).unwrap(), [named("com.shop.Cart.clear | com.shop.Cart.sum", 0)]);
        assert_eq!(
            original("a.b.a", 2, apk).unwrap(),
            [named("com.shop.Price.round", 21), named("com.shop.Cart.sum", 7)]
        );
        assert_eq!(original("a.b.b", 0, "/data/app/com.shopping-y/base.apk"), None);
    }

    #[test]
    fn other_text_is_refused_with_its_line() {
        let error = deobfuscation_packets("com.shop", "a -> b:\n<html>").unwrap_err();
        assert_eq!(error.to_string(), "line 2 is not part of a ProGuard map");
    }
}
