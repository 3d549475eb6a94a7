//! Stacks are right at every instruction, or are marked as cut.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod common;
mod steps;

use std::collections::BTreeSet;

use common::{Scratch, fixture, share};
use steps::{RECORDING, plain_below, record, shared, stacks, stacks_from};

fn assert_plain(flags: &[&str]) {
    assert_eq!(stacks_from(&record(flags, &[]), "main", &[]), plain_below("main", true), "{flags:?}");
}

#[test]
fn every_kind_of_table_gives_the_same_stacks() {
    assert_plain(&[]);
    assert_plain(&["-no-pie", "-fno-omit-frame-pointer"]);
    assert_plain(&["-Wl,--no-eh-frame-hdr"]);
    assert_plain(&["-fno-asynchronous-unwind-tables", "-gz"]);
}

#[test]
fn debug_frame_is_read_from_a_separate_file() {
    let scratch = record(&["-fno-asynchronous-unwind-tables"], &[]);
    scratch.tool("objcopy", &["--only-keep-debug", "calls", "calls.debug"]);
    scratch.tool("objcopy", &["--strip-all", "--add-gnu-debuglink=calls.debug", "calls"]);
    assert_eq!(stacks_from(&scratch, "main", &[]), plain_below("main", true));
}

#[test]
#[ignore = "needs gold, lld, mold and a static C library"]
fn every_linker_gives_the_same_stacks_and_stubs() {
    for linker in ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=mold"] {
        for placement in ["-pie", "-no-pie"] {
            let scratch = record(&[linker, placement, "-Wl,-z,now"], &[]);
            assert_eq!(stacks_from(&scratch, "main", &[]), plain_below("main", true), "{linker} {placement}");
            steps::run(&scratch, &["library"]);
            assert!(stacks_from(&scratch, "main", &[]).contains("main;library;malloc@plt"), "{linker} {placement}");
        }
    }
    assert_plain(&["-static"]);
}

#[test]
fn stubs_the_loader_and_the_vdso_lead_to_their_caller() {
    let found = stacks_from(&record(&["-Wl,-z,lazy"], &["library"]), "main", &[]);
    assert!(found.iter().all(|stack| stack.starts_with("main;library")), "{found:#?}");
    for callee in ["malloc@plt", "malloc", "free", "clock_gettime;__vdso_clock_gettime"] {
        assert!(found.contains(&format!("main;library;{callee}")), "no {callee} in {found:#?}");
    }
    assert!(!found.iter().any(|stack| stack.contains("[vdso]")), "{found:#?}");
}

fn assert_through_signal(scratch: &Scratch, options: &[&str]) {
    for stack in stacks_from(scratch, "main", options) {
        assert!(stack.starts_with("main;interrupted;raise;") && stack.contains(";handler;plain"), "{stack}");
    }
}

#[test]
fn a_signal_handler_leads_to_the_interrupted_code() {
    assert_through_signal(&record(&[], &["signal"]), &[]);
}

#[test]
fn a_thread_is_whole_at_its_start() {
    assert_eq!(stacks_from(&record(&[], &["thread"]), "thread", &[]), plain_below("thread", true));
}

#[test]
fn a_stack_longer_than_the_copy_is_marked() {
    let scratch = record(&[], &["large_frame"]);
    assert_eq!(stacks(&scratch, &[]), plain_below("steps;[cut stack];large_frame", true));
    assert!(scratch.run(&["info", RECORDING]).contains("ran out of copied stack"));
}

#[test]
fn a_missing_binary_is_told_from_a_missing_rule() {
    let scratch = record(&[], &[]);
    std::fs::remove_file(scratch.path("calls")).unwrap();
    assert_eq!(Vec::from_iter(stacks(&scratch, &[])), ["steps;[cut stack];[calls]"]);
    let info = scratch.run(&["info", RECORDING]);
    assert!(info.contains("calls: not found") && !info.contains("without unwind rules"), "{info}");
}

#[test]
fn frame_pointers_lead_through_generated_code() {
    let found = stacks_from(&record(&[], &["generated"]), "main", &[]);
    assert_eq!(found, plain_below("main;generated;[anon]", true));
}

#[test]
fn a_false_frame_record_invents_no_frame() {
    let scratch = record(&[], &["decoy"]);
    assert_eq!(stacks(&scratch, &[]), plain_below("steps;[cut stack];[anon]", true));
    assert!(scratch.run(&["info", RECORDING]).contains("without unwind rules"));
}

#[test]
fn frame_pointers_lead_through_a_program_without_tables() {
    let scratch = record(&["-g0", "-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer", "-DALIGNMENT=8"], &[]);
    assert_eq!(stacks_from(&scratch, "main", &[]), plain_below("main", false));
}

#[test]
fn a_frame_pointer_that_the_sample_lacks_is_recovered() {
    for level in ["-O0", "-O2"] {
        let scratch = record(&[level, "-fno-omit-frame-pointer", "-DALIGNMENT=8", "-DONLY_SP_AND_PC"], &[]);
        assert_eq!(stacks_from(&scratch, "main", &[]), plain_below("main", true), "{level}");
    }
}

#[test]
#[ignore = "needs gcc-multilib"]
fn a_32_bit_process_is_unwound() {
    let scratch = record(&["-m32", "-fno-pie", "-no-pie"], &[]);
    assert_eq!(stacks_from(&scratch, "main", &[]), plain_below("main", true));
    // The program saves its vDSO, which differs from that of a 64-bit process.
    let with_vdso = ["--sympath", "."];
    for placement in ["-pie", "-no-pie"] {
        let scratch = record(&["-m32", placement], &["library"]);
        assert!(stacks_from(&scratch, "main", &with_vdso).contains("main;library;malloc@plt"));
        steps::run(&scratch, &["signal"]);
        assert_through_signal(&scratch, &with_vdso);
    }
}

#[test]
#[ignore = "needs gcc-multilib"]
fn frame_pointers_lead_through_32_bit_code_that_is_built_like_the_vdso() {
    let without_tables = ["-g0", "-fno-asynchronous-unwind-tables", "-fno-omit-frame-pointer", "-DALIGNMENT=4"];
    let flags = [&["-m32", "-pie", "-fzero-call-used-regs=used-gpr"], &without_tables[..]].concat();
    // Not below `main`, which realigns its stack in a way that only a rule can tell.
    let scratch = record(&flags, &["thread"]);
    let (thunks, others): (BTreeSet<_>, _) =
        stacks_from(&scratch, "thread", &[]).into_iter().partition(|stack| stack.contains("get_pc_thunk"));
    assert_eq!(others, plain_below("thread", false));
    let callers: BTreeSet<_> = thunks.iter().map(|stack| stack.rsplit_once(';').unwrap().0.to_owned()).collect();
    assert!(callers.is_subset(&others) && callers.len() >= 4, "{thunks:#?}");
}

#[test]
#[ignore = "needs go and perf events"]
fn go_stacks_are_whole_and_named_even_when_stripped() {
    let (scratch, source) = (Scratch::new(), fixture("programs/workers.go"));
    for flags in ["-ldflags=", "-ldflags=-s -w", "-buildmode=pie"] {
        scratch.tool("go", &["build", flags, "-o", "workers", source.to_str().unwrap()]);
        scratch.run(&["record", "-o", "go.data", "--", "./workers"]);
        let folded = scratch.folded("go.data", &[]);
        let whole = "workers;runtime.goexit;main.main.gowrap1;main.work;main.spin";
        assert!(share(&folded, whole) > 0.5, "{flags}: {folded:#?}");
    }
}

#[test]
#[ignore = "needs go and perf events"]
fn go_stacks_cross_to_the_system_stack_unless_a_high_rate_meets_an_unnamed_program() {
    let (scratch, source) = (Scratch::new(), fixture("programs/tracebacks.go"));
    scratch.tool("go", &["build", "-o", "tracebacks", source.to_str().unwrap()]);
    scratch.write_program("launch", "#!/bin/sh\nexec ./tracebacks");
    let shares = |rate: &str, command: &[&str]| {
        scratch.run(&[&["record", "-F", rate, "-o", "go.data", "--"], command].concat());
        let mut folded = scratch.folded("go.data", &[]);
        // The runtime's start takes a traceback of its own, without leaving the system stack.
        folded.retain(|stack, _| stack.contains("runtime.callers.func1") && !stack.contains("runtime.schedinit"));
        (share(&folded, "main.main;main.trace"), share(&folded, "[cut stack]"))
    };
    let unnamed = ["sh", "-c", "exec ./tracebacks"];
    assert!(shares("4000", &unnamed).0 > 0.9);
    for named in [&["./tracebacks"][..], &["env", "./tracebacks"], &["./launch"]] {
        assert!(shares("10000", named).0 > 0.9, "{named:?}");
    }
    assert_eq!(shares("10000", &unnamed), (0.0, 1.0));
}

#[test]
#[ignore = "needs a static C library"]
fn a_static_program_keeps_the_walk_along_frame_pointers() {
    let scratch = Scratch::new();
    let leaves_it_out = |flag| proftrace_symbols::starts_threads_in_libc(&scratch.compile("deep.c", "deep", &[flag]));
    assert_eq!(["-pie", "-no-pie", "-static", "-static-pie"].map(leaves_it_out), [true, true, false, false]);
}

/// How many samples of an ARM recording have the whole chain of its program.
fn arm_chains(scratch: &Scratch, recording: &str, sympath: &str) -> i64 {
    let folded = scratch.folded(recording, &["--sympath", sympath, "--weight", "samples"]);
    folded.iter().filter(|(stack, _)| stack.contains(";main;outer;middle;leaf")).map(|(_, count)| count).sum()
}

#[test]
#[ignore = "needs shared/arm"]
fn public_aarch64_is_unwound_as_by_perf_also_with_signed_addresses() {
    let scratch = Scratch::new();
    assert_eq!(arm_chains(&scratch, &shared("arm/w64.data"), &shared("arm")), 174);

    let mut signed = std::fs::read(shared("arm/w64.data")).unwrap();
    let in_program = |word: &&mut [u8; 8]| word[4..] == [0xaa, 0xaa, 0, 0] && word[0] != 0;
    assert!(signed.as_chunks_mut().0.iter_mut().filter(in_program).map(|word| word[6] = 0x5b).count() > 3 * 174);
    scratch.write("signed.data", signed);
    assert_eq!(arm_chains(&scratch, "signed.data", &shared("arm")), 174);
}

#[test]
#[ignore = "needs shared/arm"]
fn public_thumb_is_unwound_as_by_perf_also_from_exception_tables_alone() {
    let scratch = Scratch::new();
    assert_eq!(arm_chains(&scratch, &shared("arm/w32.data"), &shared("arm")), 170);

    let mut program = std::fs::read(shared("arm/w32")).unwrap();
    let name = program.windows(12).position(|bytes| bytes == b".debug_frame").unwrap();
    program[name + 1] = b'x';
    scratch.write("w32", program);
    assert_eq!(arm_chains(&scratch, &shared("arm/w32.data"), "."), 170);
}
