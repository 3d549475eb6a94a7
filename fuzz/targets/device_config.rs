#![no_main]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| proftrace_fuzz::run(proftrace_fuzz::device_config, bytes));
