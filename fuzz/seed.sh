#!/bin/bash
# Fills corpus/ from the project's own fixtures, after `cargo test --test properties`.
set -euo pipefail
cd "$(dirname "$0")"
tests=../crates/proftrace/tests
mkdir -p corpus/{perf_data,perf_dump,ftrace_text,perfetto,jit,proguard,elf,device_config}
cp -r ../target/tmp/samples/* corpus/
find ../examples -name "*.data" -exec cp {} corpus/perf_data/ \;
cp corpus/perf_data/* corpus/perf_dump/
cp ../crates/python/tests/trace.txt corpus/ftrace_text/
for text in "$tests"/perfetto/*.textproto; do
    python3 "$tests/perfetto/encode.py" "$text" "corpus/perfetto/$(basename "$text" .textproto)"
done

python3 - > corpus/jit/dump-and-map <<'PYTHON'
import struct, sys
def record(kind: int, body: bytes) -> bytes:
    return struct.pack("<IIQ", kind, 16 + len(body), 5) + body
header = b"DTiJ" + struct.pack("<5I2Q", 1, 40, 62, 0xDEADBEEF, 7, 1, 0)
lines = record(2, struct.pack("<3Q2I", 0x1000, 1, 0x1044, 3, 0) + b"app.js\0")
load = record(0, struct.pack("<2I4Q", 7, 7, 0x1000, 0x1000, 32, 1) + b"JS:*draw app.js:1:2\0" + bytes(32))
move = record(1, struct.pack("<2I5Q", 7, 7, 0x1100, 0x1000, 0x1100, 32, 1))
sys.stdout.buffer.write(header + lines + load + move + b"\f1040 80 JS:~parse app.js:9:1\n0x1200 0x10 Stub\n")
PYTHON
printf '%s\n' 'com.shop.Cart -> a:' '    int size -> c' '    1:3:void com.shop.Item.price():10:12 -> b' \
    '    1:3:void total(int):20 -> b' > corpus/proguard/map
printf '%s\n' 'buffers { size_kb: 64 } # "a" {' 'data_sources { config { name: "a\"b" } }' 'duration_ms: 9' \
    > corpus/device_config/text
printf '\x0a\x02\x08\x40\x12\x05\x0a\x03\x0a\x01x\x18\x07' > corpus/device_config/binary

# Small libraries, so that most changes hit a table.
compile() { cc -O2 -w -shared -fPIC -nostdlib -Wl,-z,noseparate-code "$tests/programs/split.c" -o "corpus/elf/$1" "${@:2}"; }
compile dwarf5 -gdwarf-5
compile dwarf4 -gdwarf-4 -fno-asynchronous-unwind-tables
compile compressed -g -gz
compile stripped -s
compile 32-bit -g -m32
cc -O2 -g -c "$tests/programs/split.c" -o corpus/elf/relocatable
# A real Go program is too large, so this is a table with one function that covers all the code.
compile go -s -fno-asynchronous-unwind-tables -x assembler - <<'ASSEMBLY'
.section .note.GNU-stack, ""
.section .gopclntab, "a"
table: .long 0xfffffff1; .byte 0, 0, 1, 8
.quad 1, 1, 16, names - table, units - table, files - table, values - table, functions - table
names: .asciz "main.f"
units: .long 0
files: .asciz "f.go"
values: .byte 0, 2, 0xff, 5, 16, 0xff, 0x7f, 0
functions: .long 0, 16, 0x4000, 0
.long 0, 0, 0, 0, 1, 1, 1, 3, 0, 1; .byte 0, 0, 0, 4; .long 1, 1, 1, -1, -1, -1, 0
ASSEMBLY
