// Lets an x86 program record itself at every instruction of a call, with no help from perf events.
// STEP(call) writes one sample for each instruction, with registers and stack, to steps.data in perf's pipe format.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <link.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define STACK_COPY 16384

// In the kernel's numbering. /proc gives only the two of a blocked thread.
#ifdef ONLY_SP_AND_PC
enum { REGISTER_MASK = 0x180, FIRST_REGISTER = 7, REGISTER_COUNT = 2 };
#else
enum { REGISTER_MASK = 0xff01ff, FIRST_REGISTER = 0, REGISTER_COUNT = 17 };
#endif

#ifdef __x86_64__
#define R(name) REG_R##name
#else
#define R(name) REG_E##name
#endif

enum { TRAP_FLAG = 0x100, RECORD_ATTR = 64, RECORD_FEATURE = 80, FEATURE_ARCH = 6, MISC_BUILD_ID = 1 << 14 };

static int steps_file;
static volatile sig_atomic_t stepping;

static void write_record(uint32_t type, uint16_t misc, const void *body, size_t size) {
    struct perf_event_header header = {type, misc, (uint16_t)(sizeof header + size)};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)body, size}};
    if (writev(steps_file, parts, 2) < 0) abort();
}

static void write_mapping(uintptr_t start, size_t size, size_t offset, const char *path, const void *id, int id_size) {
    struct {
        uint32_t pid, tid;
        uint64_t start, size, offset;
        uint8_t id_size, padding[3], id[20];
        uint32_t protection, flags;
        char path[512];
    } body = {1, 1, start, size, offset, (uint8_t)id_size, {0}, {0}, 5, 2, {0}};
    if (id) memcpy(body.id, id, id_size);
    strncpy(body.path, path, sizeof body.path - 1);
    write_record(PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER | (id ? MISC_BUILD_ID : 0), &body, sizeof body);
}

static int write_object(struct dl_phdr_info *object, size_t size, void *unused) {
    const ElfW(Phdr) *first = object->dlpi_phdr, *end = first + object->dlpi_phnum;
    const ElfW(Nhdr) *id = NULL;
    for (const ElfW(Phdr) *notes = first; notes < end; notes++) {
        for (size_t at = 0; notes->p_type == PT_NOTE && at < notes->p_memsz;) {
            const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(object->dlpi_addr + notes->p_vaddr + at);
            if (note->n_type == NT_GNU_BUILD_ID) id = note;
            at += sizeof *note + (note->n_namesz + 3) / 4 * 4 + (note->n_descsz + 3) / 4 * 4;
        }
    }
    int is_vdso = !strncmp(object->dlpi_name, "linux-", 6);
    const char *path = is_vdso ? "[vdso]" : realpath(*object->dlpi_name ? object->dlpi_name : "/proc/self/exe", NULL);
    for (const ElfW(Phdr) *code = first; code < end; code++) {
        if (code->p_type != PT_LOAD || !(code->p_flags & PF_X)) continue;
        size_t skew = code->p_vaddr % 4096;
        uintptr_t start = object->dlpi_addr + code->p_vaddr - skew;
        write_mapping(start, code->p_memsz + skew, code->p_offset - skew, path, id ? (char *)(id + 1) + 4 : NULL,
                      id ? id->n_descsz : 0);
        // The image runs on past its segment, to the end of its section headers.
        const ElfW(Ehdr) *image = (const ElfW(Ehdr) *)start;
        if (is_vdso && write(creat("vdso.so", 0600), image, image->e_shoff + image->e_shnum * image->e_shentsize) < 0) abort();
    }
    return 0;
}

static void on_trap(int signal, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    registers[REG_EFL] = stepping ? registers[REG_EFL] | TRAP_FLAG : registers[REG_EFL] & ~TRAP_FLAG;
    static struct {
        uint64_t address;
        uint32_t pid, tid;
        uint64_t period, abi, registers[REGISTER_COUNT], size;
        char stack[STACK_COPY];
        uint64_t valid_size;
    } body = {0, 1, 1, 1, sizeof(void *) / 4, {0}, STACK_COPY, {0}, 0};
    static const int order[17] = {R(AX), R(BX), R(CX), R(DX), R(SI), R(DI), R(BP), R(SP), R(IP),
#ifdef __x86_64__
                                R(8),  R(9),  R(10), R(11), R(12), R(13), R(14), R(15)
#endif
    };
    for (int i = 0; i < REGISTER_COUNT; i++) body.registers[i] = (uintptr_t)registers[order[FIRST_REGISTER + i]];
    body.address = (uintptr_t)registers[R(IP)];
    // Going through a pipe ends the copy at the first page that is not mapped, where reading would crash.
    static int pipe_ends[2];
    if (!pipe_ends[0] && pipe(pipe_ends)) abort();
    for (body.valid_size = 0; body.valid_size < STACK_COPY;) {
        char *next = (char *)registers[R(SP)] + body.valid_size;
        size_t size = 4096 - (uintptr_t)next % 4096, left = STACK_COPY - body.valid_size;
        if (write(pipe_ends[1], next, size < left ? size : left) < 0) break;
        body.valid_size += read(pipe_ends[0], body.stack + body.valid_size, left);
    }
    write_record(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, &body, sizeof body);
}

__attribute__((constructor)) static void start_steps(void) {
    steps_file = creat("steps.data", 0600);
    if (write(steps_file, "PERFILE2\x10\0\0\0\0\0\0", 16) < 0) abort();
    struct perf_event_attr event;
    memset(&event, 0, sizeof event);
    event.size = sizeof event;
    event.config = PERF_COUNT_HW_INSTRUCTIONS;
    event.sample_period = 1;
    event.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_PERIOD | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    event.sample_regs_user = REGISTER_MASK;
    event.sample_stack_user = STACK_COPY;
    write_record(RECORD_ATTR, 0, &event, sizeof event);
    struct { uint64_t feature; uint32_t size; char text[12]; } arch = {FEATURE_ARCH, 12, "x86_64"};
    write_record(RECORD_FEATURE, 0, &arch, sizeof arch);
    struct { uint32_t pid, tid; char name[8]; } thread = {1, 1, "steps"};
    write_record(PERF_RECORD_COMM, 0, &thread, sizeof thread);
    dl_iterate_phdr(write_object, NULL);
    struct sigaction action;
    memset(&action, 0, sizeof action);
    action.sa_sigaction = on_trap;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGTRAP, &action, NULL);
}

#define STEP(call) do { stepping = 1; __asm__ volatile("int3" ::: "memory"); call; stepping = 0; } while (0)
