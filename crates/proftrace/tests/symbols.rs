//! Names come from the file that ran, wherever it and its debug information are, and never from another.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod common;
mod steps;

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Command, Stdio};

use common::{PROFTRACE, Scratch, eventually, fixture, problem_count, share};
use proftrace_model::{Arch, BuildId, Module, ModuleKind, Modules, Placement, Recording};
use proftrace_symbols::{Binaries, SearchOptions};
use steps::{RECORDING, plain_below, record, stacks, stacks_from};

fn assert_named(scratch: &Scratch, options: &[&str], with_inlined: bool) {
    assert_eq!(stacks_from(scratch, "main", options), plain_below("main", with_inlined));
}

fn build_id(scratch: &Scratch, file: &str) -> String {
    let notes = scratch.tool("readelf", &["-n", file]);
    notes.split_once("Build ID: ").unwrap().1.lines().next().unwrap().to_owned()
}

fn move_file(scratch: &Scratch, from: &str, to: &str) {
    scratch.write(to, fs::read(scratch.path(from)).unwrap());
    fs::remove_file(scratch.path(from)).unwrap();
}

/// A process that ends with the test.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn every_form_of_dwarf_gives_the_inlined_frame() {
    for flags in
        [&["-gdwarf-4"][..], &["-gdwarf-5", "-gz"], &["-flto", "-gz"], &["-Wl,--compress-debug-sections=zlib-gnu"]]
    {
        assert_named(&record(flags, &[]), &[], true);
    }
    let scratch = record(&[], &[]);
    scratch.tool("objcopy", &["--remove-section=.debug_aranges", "calls"]);
    assert_named(&scratch, &[], true);
}

#[test]
fn lines_are_those_of_the_source() {
    let source = fs::read_to_string(fixture("programs/calls.c")).unwrap();
    let report = record(&[], &[]).run(&["report", RECORDING, "--by", "line", "--limit", "0"]);
    for text in ["sink *= 7;", "    inlined();", "    realigned();"] {
        let line = source.lines().position(|line| line.contains(text)).unwrap() + 1;
        assert!(report.contains(&format!("calls.c:{line}")), "no line {line} in {report}");
    }
}

#[test]
fn a_sympath_is_searched_by_path_name_and_build_id() {
    let scratch = record(&["-Wl,--build-id=md5"], &[]);
    let full = format!("root{}", scratch.path("calls").display());
    for step in ["calls", &full, "root/calls", "root/deep/down/renamed.bin"].windows(2) {
        move_file(&scratch, step[0], step[1]);
        assert_named(&scratch, &["--sympath", "root"], true);
    }
    let id = build_id(&scratch, "root/deep/down/renamed.bin");
    move_file(&scratch, "root/deep/down/renamed.bin", &format!(".debug/.build-id/{}/{}/elf", &id[..2], &id[2..]));
    assert_named(&scratch, &[], true);
}

#[test]
fn a_rebuilt_binary_is_refused_with_both_ids() {
    let scratch = record(&[], &[]);
    let recorded = build_id(&scratch, "calls");
    scratch.compile("calls.c", "calls", &["-O1", "-Wl,--build-id"]);
    assert_eq!(Vec::from_iter(stacks(&scratch, &["--sympath", "."])), ["steps;[cut stack];[calls]"]);
    assert_eq!(problem_count(&scratch.json(&["info", RECORDING]), "mismatched_binaries"), 1);
    let report = scratch.run(&["report", RECORDING]);
    assert!(report.contains(&recorded) && report.contains(&build_id(&scratch, "calls")), "{report}");
}

#[test]
fn a_foreign_recording_without_build_ids_needs_a_sympath() {
    let scratch = record(&["-Wl,--build-id=none"], &[]);
    assert_eq!(Vec::from_iter(stacks(&scratch, &[])), ["steps;[cut stack];[calls]"]);
    assert!(scratch.run(&["info", RECORDING]).contains("made elsewhere"));
    assert_named(&scratch, &["--sympath", "."], true);
}

#[test]
fn a_fifo_in_place_of_the_binary_does_not_block() {
    let scratch = record(&[], &[]);
    fs::remove_file(scratch.path("calls")).unwrap();
    scratch.tool("mkfifo", &["calls"]);
    assert!(scratch.run(&["info", RECORDING, "--sympath", "."]).contains("calls: not a regular file"));
}

#[test]
fn a_debug_link_is_followed_and_checked() {
    let scratch = record(&["-Wl,--build-id=none"], &[]);
    scratch.tool("objcopy", &["--only-keep-debug", "calls", "calls.debug"]);
    scratch.tool("objcopy", &["--strip-debug", "--add-gnu-debuglink=calls.debug", "calls"]);
    move_file(&scratch, "calls.debug", ".debug/calls.debug");
    assert_named(&scratch, &["--sympath", "."], true);
    scratch.tool("objcopy", &["--remove-section=.comment", ".debug/calls.debug"]);
    assert_named(&scratch, &["--sympath", "."], false);
}

#[test]
fn a_debug_file_is_found_by_build_id_and_names_leaves_by_itself() {
    let scratch = record(&[], &[]);
    fs::create_dir(scratch.path("symbols")).unwrap();
    scratch.tool("objcopy", &["--only-keep-debug", "calls", "symbols/anything"]);
    scratch.tool("strip", &["calls"]);
    assert_named(&scratch, &["--sympath", "symbols"], true);
    fs::remove_file(scratch.path("calls")).unwrap();
    let leaves = ["leaf", "leaf;inlined", "local_leaf", "outer", "plain", "realigned"];
    assert_eq!(
        stacks(&scratch, &["--sympath", "symbols"]),
        leaves.map(|leaf| format!("steps;[cut stack];{leaf}")).into()
    );
}

fn split_file(scratch: &Scratch) -> String {
    let mut names =
        fs::read_dir(scratch.path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.find(|name| name.ends_with(".dwo")).unwrap()
}

#[test]
fn split_dwarf_is_used_or_its_file_is_named() {
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        let scratch = record(&[version, "-gsplit-dwarf"], &[]);
        assert_named(&scratch, &[], true);
        let name = split_file(&scratch);
        move_file(&scratch, &name, &format!("elsewhere/{name}"));
        assert_named(&scratch, &["--sympath", "elsewhere"], true);
        assert_named(&scratch, &[], false);
        assert!(scratch.run(&["report", RECORDING]).contains(&name));
    }
}

#[test]
#[ignore = "needs dwp and llvm-dwp"]
fn a_package_of_split_dwarf_is_used() {
    for (version, packer) in [("-gdwarf-4", "dwp"), ("-gdwarf-5", "llvm-dwp")] {
        let scratch = record(&[version, "-gsplit-dwarf"], &[]);
        scratch.tool(packer, &[&split_file(&scratch), "-o", "calls.dwp"]);
        fs::remove_file(scratch.path(&split_file(&scratch))).unwrap();
        assert_named(&scratch, &[], true);
    }
}

#[test]
#[ignore = "needs dwz"]
fn a_supplementary_file_is_used_or_named() {
    let scratch = record(&[], &[]);
    scratch.compile("calls.c", "twin", &["-no-pie"]);
    scratch.tool("dwz", &["-m", "common.debug", "calls", "twin"]);
    assert_named(&scratch, &[], true);
    fs::remove_file(scratch.path("common.debug")).unwrap();
    assert_named(&scratch, &[], false);
    assert!(scratch.run(&["report", RECORDING]).contains("common.debug"));
}

#[test]
fn an_address_in_no_symbol_stays_unnamed() {
    let scratch = record(&["-rdynamic"], &[]);
    scratch.tool("strip", &["calls"]);
    let expected = plain_below("main", false).into_iter().map(|stack| stack.replace("local_leaf", "[calls]"));
    assert_eq!(stacks_from(&scratch, "main", &[]), expected.collect());
}

#[test]
#[ignore = "needs xz"]
fn mini_debug_info_adds_the_local_symbols() {
    let scratch = record(&["-rdynamic"], &[]);
    scratch.tool("objcopy", &["--only-keep-debug", "calls", "mini"]);
    scratch.tool("objcopy", &["--strip-all", "--keep-symbol=local_leaf", "mini"]);
    scratch.tool("xz", &["mini"]);
    scratch.tool("objcopy", &["--strip-all", "--add-section", ".gnu_debugdata=mini.xz", "calls"]);
    assert_named(&scratch, &[], false);
}

#[test]
#[ignore = "needs zip"]
fn a_library_mapped_from_an_archive_has_its_own_name() {
    const PAGE: usize = 4096;
    const ENTRY_HEADER: usize = 30;
    let (scratch, mut offset, mut calls) = (Scratch::new(), 0, Vec::new());
    for name in ["first", "second"] {
        let (library, padding) = (format!("lib{name}.so"), format!("{name}.pad"));
        scratch.write("library.c", format!("void in_{name}(void) {{}}"));
        scratch.tool("cc", &["-shared", "-fPIC", "library.c", "-o", &library]);
        let headers = offset + 2 * ENTRY_HEADER + padding.len() + library.len();
        let start = headers.next_multiple_of(PAGE);
        scratch.write(&padding, vec![0; start - headers]);
        scratch.tool("zip", &["-0", "-X", "app.apk", &padding, &library]);
        offset = start + fs::read(scratch.path(&library)).unwrap().len();
        calls.push((name, start as u64 + address_of(&scratch, &library, &format!("in_{name}"))));
    }
    scratch.compile("calls.c", "calls", &["-Wl,--build-id"]);
    for (name, offset) in calls {
        steps::run(&scratch, &["archive", "app.apk", &offset.to_string()]);
        let expected = ["main;archived".to_owned(), format!("main;archived;in_{name}")];
        assert_eq!(stacks_from(&scratch, "main", &["--sympath", "."]), expected.into());
        let modules = scratch.run(&["report", RECORDING, "--by", "module", "--sympath", "."]);
        assert!(modules.contains(&format!("lib{name}.so")) && !modules.contains("app.apk "), "{modules}");
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn cpp_names_are_demangled_also_when_inlined() {
    let (scratch, source) = (Scratch::new(), fixture("programs/templates.cpp"));
    scratch.tool("c++", &["-O2", "-g", "-Wl,--build-id", source.to_str().unwrap(), "-o", "calls"]);
    steps::run(&scratch, &[]);
    let found = stacks_from(&scratch, "main", &[]);
    let draw = "main;shapes::Polygon<int, 3>::draw(char const*)";
    assert!(found.contains(&format!("{draw};shapes::Polygon<int, 3>::grow(int)")), "{found:#?}");
    assert!(found.contains(&format!("{draw};shapes::(anonymous namespace)::Pen::lift")), "{found:#?}");
    let in_lambda =
        |stack: &String| stack.contains("{lambda()#1}") && stack.ends_with(";shapes::Polygon<long, 4>::grow(long)");
    assert!(found.iter().any(in_lambda), "{found:#?}");
}

#[test]
fn long_rust_names_are_demangled_also_when_inlined() {
    let (scratch, source) = (Scratch::new(), fixture("programs/generics.rs"));
    // rustup finds its toolchains through the user's home.
    let mut rustc = Command::new("rustc");
    rustc.args(["-O", "-g", "-Clto", "-Cpanic=abort", "-Csymbol-mangling-version=v0", "--crate-type=staticlib", "-o"]);
    assert!(rustc.arg(scratch.path("generics.a")).arg(source).status().unwrap().success());
    let stepper = fixture("programs/stepper.h");
    scratch.write("main.c", format!("#include {stepper:?}\nvoid entry(void);\nint main(void) {{ STEP(entry()); }}"));
    scratch.tool("cc", &["-Wl,--build-id", "main.c", "generics.a", "-o", "calls"]);
    steps::run(&scratch, &[]);
    let argument = (0..8).fold("u8".to_owned(), |inner, _| format!("generics::Pair<{inner}, {inner}>"));
    let found = stacks_from(&scratch, "main", &[]);
    let expected = format!(";generics::outlined::<{argument}>;generics::inlined::<{argument}>");
    assert!(found.iter().any(|stack| stack.contains(&expected)), "{found:#?}");
}

/// Names one address of a module through the library, with the scratch folder as the sympath.
fn kernel_name(scratch: &Scratch, module: Module, address: u64) -> Option<String> {
    let mut recording = Recording::default();
    let module = recording.profile.modules.intern(module);
    let location = recording.profile.location_at(module, address);
    let options = SearchOptions { sympaths: vec![scratch.path("")], ..SearchOptions::default() };
    Binaries::new(options).name_locations(&mut recording);
    let function = recording.profile.frames(location).last()?.function;
    Some(recording.strings[recording.profile.functions[function].name].to_owned())
}

fn address_of(scratch: &Scratch, file: &str, symbol: &str) -> u64 {
    let symbols = scratch.tool("nm", &[file]);
    let line = symbols.lines().find(|line| line.ends_with(&format!(" {symbol}"))).unwrap();
    u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap()
}

#[test]
fn a_function_has_the_extent_and_code_of_its_source() {
    let scratch = Scratch::new();
    scratch.write("code.s", "sized: nop; ret; .size sized, 2; int3; label: nop; nop; ret; next: ret\n");
    scratch.tool("cc", &["-shared", "-nostdlib", "code.s", "-o", "code.so"]);
    let mut modules = Modules::default();
    let module = modules.intern(Module { path: "/code.so".into(), kind: ModuleKind::Linked, ..Module::default() });
    let mut binaries = Binaries::new(SearchOptions { sympaths: vec![scratch.path("")], ..SearchOptions::default() });
    binaries.track(&modules);
    let start = address_of(&scratch, "code.so", "sized");
    let extents = binaries.extents(module, &[start + 4, start + 1, start + 2]);
    let functions: Vec<_> = extents.into_iter().map(|extent| Some(extent?.function)).collect();
    assert_eq!(functions, [Some(start + 3..start + 6), Some(start..start + 2), None]);
    assert_eq!(binaries.code(module, start..start + 2), Ok((Arch::X86_64, &[0x90, 0xc3][..])));
}

#[test]
fn a_kernel_and_its_modules_are_named_wherever_they_were_loaded() {
    const LOADED: u64 = 0xffff_ffff_9a20_0000;
    let scratch = Scratch::new();
    scratch.write("kernel.c", "int counter; void _text(void) { counter++; } void schedule(void) { counter--; }");
    let at = |path: &str, kind, id: &str| Module {
        path: path.to_owned(),
        kind,
        build_id: BuildId::from_hex(id),
        placement: Placement { start: LOADED, end: u64::MAX, file_offset: LOADED },
        ..Module::default()
    };
    let kernel = |id: &str| at("[kernel.kallsyms]_text", ModuleKind::Kernel, id);
    assert_eq!(kernel_name(&scratch, kernel(""), LOADED + 0x1000), None, "a foreign kernel took this one's names");

    scratch.tool("cc", &["-g", "-static", "-nostdlib", "-Wl,--build-id,-e,_text", "kernel.c", "-o", "image"]);
    let inside = LOADED + address_of(&scratch, "image", "schedule") - address_of(&scratch, "image", "_text");
    assert_eq!(kernel_name(&scratch, kernel(&build_id(&scratch, "image")), inside).unwrap(), "schedule");
    assert_eq!(kernel_name(&scratch, kernel(&build_id(&scratch, "image")), inside - 1).unwrap(), "_text");
    assert_eq!(kernel_name(&scratch, kernel("0123456789abcdef"), inside), None);

    let list = "ffffffff81000000 T _text\nffffffff81000100 T listed\nffffffff81000200 T _etext\n";
    let from_powershell = format!("\u{feff}{}", list.replace('\n', "\r\n"));
    for saved in [list.into(), from_powershell.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()] {
        scratch.write("kallsyms", saved);
        assert_eq!(kernel_name(&scratch, kernel(""), LOADED + 0x180).unwrap(), "listed");
    }

    scratch.tool("cc", &["-r", "-nostdlib", "-Wl,--build-id", "kernel.c", "-o", "driver.ko"]);
    let driver = at("[driver]", ModuleKind::KernelModule, &build_id(&scratch, "driver.ko"));
    let inside = LOADED + address_of(&scratch, "driver.ko", "schedule");
    scratch.tool("gzip", &["driver.ko"]);
    assert_eq!(kernel_name(&scratch, driver, inside).unwrap(), "schedule");
}

#[test]
fn no_damage_to_a_binary_causes_a_panic() {
    let scratch = record(&["-Wl,--build-id=none"], &[]);
    let intact = fs::read(scratch.path("calls")).unwrap();
    let mut results = BTreeSet::new();
    for stride in (53..3000).step_by(47) {
        let mut damaged = intact.clone();
        damaged.iter_mut().skip(stride).step_by(stride).for_each(|byte| *byte = !*byte | 0x80);
        scratch.write("damaged/calls", damaged);
        results.insert(stacks(&scratch, &["--sympath", "damaged"]));
    }
    assert!(results.len() > 2, "the damage reached too few tables");
}

#[test]
#[ignore = "needs root and debuginfod"]
fn debuginfod_is_asked_only_when_the_user_names_it() {
    // The server listens on every interface, so the test runs again where loopback is the only one.
    if std::env::var_os("ONLY_LOOPBACK").is_none() {
        let script = "ip link set lo up && ONLY_LOOPBACK=1 exec \"$0\" --ignored debuginfod_is_asked";
        let this_test = std::env::current_exe().unwrap();
        let output = Scratch::new().tool("unshare", &["--net", "sh", "-c", script, this_test.to_str().unwrap()]);
        return assert!(output.contains("1 passed"), "{output}");
    }
    let scratch = record(&[], &[]);
    let id = build_id(&scratch, "calls");
    fs::create_dir(scratch.path("served")).unwrap();
    scratch.tool("objcopy", &["--only-keep-debug", "calls", "served/calls.debug"]);
    scratch.tool("strip", &["calls", "-o", "served/calls"]);
    fs::remove_file(scratch.path("calls")).unwrap();

    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut command = scratch.command("debuginfod");
    command.args(["-vvv", "-F", "-d", "index.sqlite", "-p", &port, "served"]).stderr(Stdio::null());
    let server = Running(command.spawn().unwrap());
    let url = format!("http://127.0.0.1:{port}");
    let is_served = |kind: &&str| {
        let mut find = scratch.command("debuginfod-find");
        let cache = tempfile::tempdir().unwrap();
        find.env("DEBUGINFOD_URLS", &url).env("DEBUGINFOD_CACHE_PATH", cache.path());
        find.args([kind, id.as_str()]).output().unwrap().status.success()
    };
    assert!((0..10_000).any(|_| ["executable", "debuginfo"].iter().all(is_served)), "the server did not start");

    let run = |arguments: &[&str]| {
        let url = url.replace("//", "//user:secret@");
        let output = scratch.command(PROFTRACE).env("DEBUGINFOD_URLS", url).args(arguments).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let is_named =
        || run(&["export", RECORDING, "--to", "folded"]).contains(";main;plain;outer;realigned;leaf;inlined ");
    assert!(is_named());
    assert_eq!(Vec::from_iter(stacks(&scratch, &[])), ["steps;[cut stack];[calls]"]);
    drop(server);
    assert!(is_named(), "the cache was not used");
    fs::remove_dir_all(scratch.path(".cache")).unwrap();
    let info = run(&["info", RECORDING]);
    assert!(info.contains(&format!("{url}/buildid/{id}/executable: ")) && !info.contains("secret"), "{info}");
}

#[test]
fn a_download_that_is_stopped_or_wrong_leaves_nothing_in_the_cache() {
    let scratch = record(&[], &[]);
    let folder = scratch.path("cache").join(build_id(&scratch, "calls"));
    fs::remove_file(scratch.path("calls")).unwrap();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let other_program = fs::read("/bin/sh").unwrap();
    let ask = || {
        let mut command = scratch.command(PROFTRACE);
        command.env("DEBUGINFOD_URLS", format!("http://{}", server.local_addr().unwrap()));
        command.env("DEBUGINFOD_CACHE_PATH", "cache").args(["info", RECORDING]);
        command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    };
    let answer = |length: usize| {
        let mut client = server.accept().unwrap().0;
        BufReader::new(&client).lines().map(Result::unwrap).find(String::is_empty);
        write!(client, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n").unwrap();
        client.write_all(&other_program).unwrap();
        client
    };

    let stopped = Running(ask());
    let _unfinished = answer(2 * other_program.len());
    let open_files = format!("/proc/{}/fd", stopped.0.id());
    let is_draft = |file: fs::DirEntry| fs::read_link(file.path()).is_ok_and(|path| path.starts_with(&folder));
    assert!(eventually(|| fs::read_dir(&open_files).unwrap().flatten().any(is_draft)));
    drop(stopped);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);

    let misled = ask();
    answer(other_program.len());
    drop(server);
    let info = String::from_utf8(misled.wait_with_output().unwrap().stdout).unwrap();
    assert!(info.contains("has another build id"), "{info}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    assert_eq!(folder.metadata().unwrap().mode() & 0o077, 0);
}

/// Starts a command that prints a line once it runs, and records it for a moment.
fn attach(scratch: &Scratch, command: &[&str], meanwhile: impl FnOnce()) -> f64 {
    let mut program = Running(scratch.command(command[0]).args(&command[1..]).stdout(Stdio::piped()).spawn().unwrap());
    BufReader::new(program.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    meanwhile();
    scratch.run(&["record", "-o", "live.data", "-p", &program.0.id().to_string(), "--duration", "0.5"]);
    drop(program);
    share(&scratch.folded("live.data", &[]), ";main;the_one_that_ran")
}

fn compile_spinner(scratch: &Scratch, function: &str, output: &str) {
    let (spin, announce) = ("for (volatile int i = 0;; i = 1) {}", "puts(\"ready\"); fflush(stdout);");
    let source = format!(
        "#include <stdio.h>\nvoid {function}(void) {{ {spin} }}\nint main(void) {{ {announce} {function}(); }}"
    );
    scratch.write("spinner.c", source);
    scratch.tool("cc", &["spinner.c", "-o", output]);
}

#[test]
#[ignore = "needs perf events"]
fn a_deleted_program_is_read_through_its_process() {
    let scratch = Scratch::new();
    compile_spinner(&scratch, "the_one_that_ran", "spinner");
    let path = scratch.path("spinner");
    assert!(attach(&scratch, &[path.to_str().unwrap()], || fs::remove_file(&path).unwrap()) > 0.9);
}

#[test]
#[ignore = "needs root"]
fn a_program_in_a_container_is_not_named_from_the_host() {
    let scratch = Scratch::new();
    compile_spinner(&scratch, "the_one_that_ran", "inside");
    compile_spinner(&scratch, "the_lookalike", "spinner");
    let command = ["unshare", "--mount", "sh", "-c", "mount --bind inside spinner && exec ./spinner"];
    assert!(attach(&scratch, &command, || ()) > 0.9);
}

#[test]
#[ignore = "needs root"]
fn kernel_frames_are_named() {
    let scratch = Scratch::new();
    scratch.run(&["record", "-o", "dd.data", "--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=10000"]);
    assert!(share(&scratch.folded("dd.data", &[]), ";vfs_read") > 0.5);
}
