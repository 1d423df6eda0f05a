//! Loop optimizations for LLVM IR.
