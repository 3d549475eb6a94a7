//! Names for the kernel and its modules from lists of symbols, and the correction for where the kernel was loaded.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use proftrace_model::Module;

use super::symbol_table::{KallsymsLine, SymbolTable, kallsyms_lines};
use crate::elf::symbols::Symbols;
use crate::elf::{Bytes, Image};
use crate::running_kernel_build_id;
use crate::search::{Finder, Log};

const RUNNING_SYMBOLS: &str = "/proc/kallsyms";
const READ_SIZE: u64 = 32 << 10;
const UNKNOWN_PLACE: &str = "refused, because the recording does not say where the kernel was loaded";

/// The symbol by which a recording says where the kernel was loaded, and its address then.
fn reference(kernel: &Module) -> Option<(&[u8], u64)> {
    let name = kernel.path.split_once(']').map(|(_, name)| name).filter(|name| !name.is_empty());
    let address = if name.is_some() && kernel.placement.file_offset != 0 {
        kernel.placement.file_offset
    } else {
        kernel.placement.start
    };
    (address != 0).then_some((name.unwrap_or("_text").as_bytes(), address))
}

/// What to add to a recorded address to get the linked one in a vmlinux file.
pub fn bias_of_image(kernel: &Module, image: &Image, log: &mut Log) -> Option<u64> {
    let bias = reference(kernel).and_then(|(name, recorded)| {
        let symbol = Symbols::of(image).flat_map(Symbols::iter).find(|symbol| symbol.name() == name)?;
        Some(symbol.value.wrapping_sub(recorded))
    });
    if bias.is_none() {
        log.add(image.path.as_deref().unwrap_or(Path::new("vmlinux")), UNKNOWN_PLACE);
    }
    bias
}

fn bias_of_list(kernel: &Module, text: &[u8]) -> Option<u64> {
    let (name, recorded) = reference(kernel)?;
    Some(kallsyms_lines(text).find(|line| line.name == name)?.address.wrapping_sub(recorded))
}

/// The symbols of the recorded kernel, at least as far as the recorded address `last`.
pub fn kernel_symbols(finder: &Finder, kernel: &Module, last: u64, log: &mut Log) -> Option<SymbolTable> {
    let cached = kernel.build_id.as_ref().and_then(|id| finder.places.in_perf_cache(id, "kallsyms"));
    let mut saved = finder.places.in_sympaths("kallsyms").chain(cached);
    let from_file = saved.find_map(|path| {
        let (bytes, _) = Bytes::map(&path).map_err(|error| log.failed(&path, &error)).ok()?;
        // `adb shell cat /proc/kallsyms > kallsyms` gives UTF-16 in PowerShell.
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        relocated(&path, text.as_bytes(), bias_of_list(kernel, text.as_bytes()), log)
    });
    from_file.or_else(|| {
        let path = Path::new(RUNNING_SYMBOLS);
        check_running(finder, kernel).map_err(|reason| log.add(path, reason)).ok()?;
        let unmoved = finder.is_same_boot().then_some(0);
        let mut bias = None;
        let text = read_running_symbols(|text, line| {
            bias = bias.or_else(|| bias_of_list(kernel, text));
            bias.is_some_and(|bias| line.address > last.wrapping_add(bias))
        });
        let text = text.map_err(|error| log.failed(path, &error)).ok()?;
        relocated(path, &text, bias.or_else(|| bias_of_list(kernel, &text)).or(unmoved), log)
    })
}

/// The symbols of the running kernel's modules. They move with every start, so they suit no earlier recording.
pub fn module_symbols(finder: &Finder, kernel: Option<&Module>) -> (Option<SymbolTable>, Log) {
    let (path, mut log) = (Path::new(RUNNING_SYMBOLS), Log::default());
    if !finder.is_same_boot() || kernel.is_some_and(|kernel| check_running(finder, kernel).is_err()) {
        log.add(path, "refused, because the recording was not made since this machine last started");
        return (None, log);
    }
    let text = read_running_symbols(|_, _| false).map_err(|error| log.failed(path, &error)).ok();
    // A kernel that lies elsewhere than it did shows a restart, whatever the times say.
    let is_unmoved = |text: &Vec<u8>| kernel.and_then(|kernel| bias_of_list(kernel, text)).is_none_or(|bias| bias == 0);
    (text.filter(is_unmoved).and_then(|text| relocated(path, &text, Some(0), &mut log)), log)
}

fn check_running(finder: &Finder, kernel: &Module) -> Result<(), String> {
    match (&kernel.build_id, running_kernel_build_id()) {
        (Some(wanted), Some(running)) if wanted.matches(&running) => Ok(()),
        (Some(wanted), Some(running)) => {
            Err(format!("refused, because this kernel has build id {running} and the one that ran had {wanted}"))
        }
        _ if finder.is_same_boot() => Ok(()),
        _ => Err("refused, because nothing shows that the recorded kernel is the one running here".to_owned()),
    }
}

fn relocated(path: &Path, text: &[u8], bias: Option<u64>, log: &mut Log) -> Option<SymbolTable> {
    let table = SymbolTable::from_kallsyms(text);
    let outcome = match bias {
        _ if table.is_empty() => {
            "its addresses are hidden; run as root, or set kernel.kptr_restrict to 0 and kernel.perf_event_paranoid to 1"
        }
        Some(_) => "used",
        None => UNKNOWN_PLACE,
    };
    log.add(path, outcome);
    bias.filter(|_| !table.is_empty()).map(|bias| table.with_bias(bias))
}

/// Reads until `is_enough` accepts the latest lines and the last one. The kernel takes many milliseconds to write the
/// list, and gives its own symbols first, in the order of their addresses.
fn read_running_symbols(mut is_enough: impl FnMut(&[u8], &KallsymsLine<'_>) -> bool) -> io::Result<Vec<u8>> {
    let (file, mut text) = (File::open(RUNNING_SYMBOLS)?, Vec::new());
    let mut checked = 0;
    while (&file).take(READ_SIZE).read_to_end(&mut text)? > 0 {
        let Some(end) = memchr::memrchr(b'\n', &text) else { continue };
        let start = memchr::memrchr(b'\n', &text[..end]).map_or(0, |previous| previous + 1);
        let Some(line) = KallsymsLine::parse(&text[start..end]).filter(|line| !line.in_module) else { continue };
        let are_hidden = line.is_code() && line.address == 0;
        if are_hidden || is_enough(&text[std::mem::replace(&mut checked, end)..end], &line) {
            text.truncate(end);
            break;
        }
    }
    Ok(text)
}
