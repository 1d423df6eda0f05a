//! LLVM IR in pure Rust: data model, reader, printer, verifier, constant folding and interpreter.
