//! Turns a pulled profile into the files that Perfetto's `cpu_profile` leaves.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use proftrace_formats::{Input, perfetto, pprof};
use proftrace_model::{Format, Pid, Problems, ProcessId, Recording, Samples};

use super::Naming;
use crate::device::{Error, Result};

/// The name of the file as it came from the device.
pub const RAW_TRACE: &str = "raw-trace";

#[derive(Clone, Debug)]
pub struct ProfileFiles {
    /// One for each process that has stacks.
    pub profiles: Vec<ProcessProfile>,
    /// The file with all processes and the best names.
    pub fullest: PathBuf,
    /// What is wrong with the raw trace, where `fullest` is a conversion that does not tell.
    pub untold_problems: Problems,
}

/// An uncompressed pprof file, with a sample type for each event.
#[derive(Clone, Debug)]
pub struct ProcessProfile {
    pub path: PathBuf,
    pub pid: Pid,
    pub name: String,
    pub samples: usize,
}

impl ProfileFiles {
    /// Reads [`RAW_TRACE`] in a folder, and writes the other files beside it.
    pub fn write(folder: &Path, naming: &Naming) -> Result<Self> {
        let raw_path = folder.join(RAW_TRACE);
        let unreadable = |error| Error::Failed(format!("{}: {error}", raw_path.display()));
        let raw = Input::open(&raw_path).map_err(unreadable)?;
        let mut recording = proftrace_formats::read(&raw, &naming.plain_options()).map_err(unreadable)?;
        let (is_perfetto, has_roots) = (recording.format == Format::Perfetto, !naming.roots.is_empty());
        let searching = naming.searching_options(&recording);
        let (mut fullest, mut untold_problems) = (raw_path.clone(), Problems::default());

        let mut trace = Vec::new();
        if is_perfetto {
            trace.extend_from_slice(&raw);
            if has_roots {
                let symbols = perfetto::symbol_packets(&raw, &searching).map_err(unreadable)?;
                save(&folder.join("symbols"), |out| out.write_all(&symbols))?;
                trace.extend(symbols);
            }
        } else {
            // ART's annotations and ProGuard maps apply to Perfetto traces, so simpleperf's file becomes one.
            if has_roots {
                recording = proftrace_formats::read(&raw, &searching).map_err(unreadable)?;
            }
            perfetto::write(&recording, &mut trace).map_err(Error::io("convert the profile"))?;
        }
        let steps = [
            (has_roots, "symbolized-trace", &[][..]),
            (!naming.deobfuscation.is_empty(), "deobfuscated-trace", &naming.deobfuscation),
        ];
        for (_, name, packets) in steps.into_iter().filter(|&(is_wanted, ..)| is_wanted) {
            trace.extend(packets);
            fullest = folder.join(name);
            save(&fullest, |out| out.write_all(&trace))?;
        }
        if has_stacks(&recording) && (!is_perfetto || fullest != raw_path) {
            let named = Input::from_bytes(trace).and_then(|it| proftrace_formats::read(&it, &naming.plain_options()));
            let original = std::mem::replace(&mut recording, named.map_err(unreadable)?);
            if !is_perfetto && fullest != raw_path {
                for problem in original.problems.iter().filter(|it| recording.problems.count(&it.kind) == 0) {
                    untold_problems.add(problem.severity, &problem.kind, problem.count, || problem.message.clone());
                }
            }
        }
        Ok(Self { profiles: write_profiles(folder, recording)?, fullest, untold_problems })
    }
}

fn has_stacks(Recording { profile, .. }: &Recording) -> bool {
    profile.events.iter().flat_map(|event| &event.samples.stack).any(|&stack| !profile.stacks[stack].is_empty())
}

fn write_profiles(folder: &Path, mut recording: Recording) -> Result<Vec<ProcessProfile>> {
    // Dealing the samples out once keeps the work linear when a whole system was sampled.
    let mut by_process: BTreeMap<(Pid, ProcessId), Vec<Samples>> = BTreeMap::new();
    let Recording { profile, tasks, .. } = &recording;
    for (index, event) in profile.events.iter().enumerate() {
        for sample in event.samples.iter() {
            let process = tasks.threads[sample.thread].process;
            let own = by_process.entry((tasks.processes[process].pid, process));
            own.or_insert_with(|| vec![Samples::default(); profile.events.len()])[index].push(sample);
        }
    }
    let mut profiles = Vec::new();
    for ((pid, process), own) in by_process {
        let samples = own.iter().map(Samples::len).sum();
        recording.profile.events.iter_mut().zip(own).for_each(|(event, own)| event.samples = own);
        if has_stacks(&recording) {
            let path = folder.join(format!("profile.{}.pid.{pid}.pb", profiles.len() + 1));
            save(&path, |out| pprof::write_uncompressed(&recording, out))?;
            profiles.push(ProcessProfile { path, pid, name: recording.process_name(process).into_owned(), samples });
        }
    }
    Ok(profiles)
}

fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let saved = proftrace_draft::replace(path, |file| {
        #[cfg(unix)]
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        let mut out = BufWriter::new(file);
        write(&mut out)?;
        out.flush()
    });
    saved.map_err(Error::io(format!("write {}", path.display())))
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_file_has_no_name_until_it_is_whole_and_is_then_private() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("symbols");
        save(&path, |out| write!(out, "{} files", folder.path().read_dir()?.count())).unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "0 files");
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}
