//! A bottom-up inliner for LLVM IR.
