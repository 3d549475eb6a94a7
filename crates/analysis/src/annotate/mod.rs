//! The cost of one function by source line and by instruction.

mod code;
mod disassemble;
mod lines;
mod source;

pub use self::code::{Code, Instruction, MissingCode, code_of};
pub use self::lines::{Line, SourceFile, SourceListing};
pub use self::source::SourceSearch;
