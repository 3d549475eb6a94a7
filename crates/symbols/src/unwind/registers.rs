//! The registers of each architecture, numbered as in DWARF.

use proftrace_model::Arch;

use super::Snapshot;

/// The most registers of any architecture.
pub const REGISTER_COUNT: usize = 33;
const UNUSED: u8 = u8::MAX;

/// The roles of an architecture's registers.
pub struct Abi {
    pub arch: Arch,
    pub word_size: usize,
    pub stack_pointer: u8,
    pub program_counter: u8,
    /// The register in which a call leaves the return address, unless it pushes it.
    pub link: Option<u8>,
    /// The frame pointer, and the one other register by which compilers find a frame across a call.
    pub frame_registers: [u8; 2],
}

impl Abi {
    pub fn of(arch: Arch) -> &'static Self {
        const fn abi(arch: Arch, word_size: usize, [sp, pc]: [u8; 2], link: Option<u8>, frame: [u8; 2]) -> Abi {
            Abi { arch, word_size, stack_pointer: sp, program_counter: pc, link, frame_registers: frame }
        }
        match arch {
            // rsp, rip; rbp, rbx
            Arch::X86_64 => const { &abi(Arch::X86_64, 8, [7, 16], None, [6, 3]) },
            // esp, eip; ebp, ebx
            Arch::X86 => const { &abi(Arch::X86, 4, [4, 8], None, [5, 3]) },
            Arch::Aarch64 => const { &abi(Arch::Aarch64, 8, [31, 32], Some(30), [29, 19]) },
            // ARM code keeps its frame pointer in r11, and Thumb code in r7.
            Arch::Arm => const { &abi(Arch::Arm, 4, [13, 15], Some(14), [11, 7]) },
        }
    }

    pub fn frame_pointer(&self) -> u8 {
        self.frame_registers[0]
    }

    /// The column of an unwind table that holds the return address.
    pub fn return_column(&self) -> u8 {
        self.link.unwrap_or(self.program_counter)
    }

    /// The bits that an address has.
    pub fn address_mask(&self) -> u64 {
        u64::MAX >> (64 - 8 * self.word_size)
    }
}

/// The DWARF number of a register in the kernel's `perf_regs.h`.
pub fn from_perf_number(arch: Arch, kernel_arch: Arch, number: u32) -> Option<u8> {
    // The kernel's order on x86 is ax, bx, cx, dx, si, di, bp, sp, ip, the flags, six segments, and r8 to r15.
    let number = match (arch, number as u8) {
        (Arch::X86_64, number @ 0..=8) => [0, 3, 2, 1, 4, 5, 6, 7, 16][usize::from(number)],
        (Arch::X86_64, number @ 16..=23) => number - 8,
        (Arch::X86, number @ 0..=8) => [0, 3, 1, 2, 6, 7, 5, 4, 8][usize::from(number)],
        (Arch::Aarch64, number @ 0..=32) | (Arch::Arm, number @ 0..=15) => number,
        // A 64-bit kernel reports lr, sp and pc of a 32-bit process in the places of its own.
        (Arch::Arm, number @ 30..=32) if kernel_arch == Arch::Aarch64 => [14, 13, 15][usize::from(number - 30)],
        _ => UNUSED,
    };
    (number != UNUSED).then_some(number)
}

#[derive(Clone)]
pub struct Registers {
    values: [u64; REGISTER_COUNT],
    /// One bit for each register whose value is known.
    known: u64,
}

impl Registers {
    pub fn of(snapshot: &Snapshot<'_>, abi: &Abi) -> Self {
        let mut registers = Self { values: [0; REGISTER_COUNT], known: 0 };
        let mut mask = snapshot.register_mask;
        for value in snapshot.registers.as_chunks().0.iter().take(mask.count_ones() as usize) {
            if let Some(register) = from_perf_number(snapshot.arch, snapshot.kernel_arch, mask.trailing_zeros()) {
                registers.set(register, Some(u64::from_le_bytes(*value) & abi.address_mask()));
            }
            mask &= mask - 1;
        }
        registers
    }

    #[inline]
    pub fn get(&self, register: u8) -> Option<u64> {
        self.values.get(usize::from(register)).copied().filter(|_| self.known >> register & 1 != 0)
    }

    #[inline]
    pub fn set(&mut self, register: u8, value: Option<u64>) {
        self.values[usize::from(register)] = value.unwrap_or(0);
        self.known = self.known & !(1 << register) | u64::from(value.is_some()) << register;
    }

    /// Forgets all but the frame registers.
    #[inline]
    pub fn keep_frame_registers(&mut self, abi: &Abi) {
        self.known &= 1 << abi.frame_registers[0] | 1 << abi.frame_registers[1];
    }
}
