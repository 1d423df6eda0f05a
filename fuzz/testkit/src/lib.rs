//! Generated LLVM IR and a refinement check, for testing compiler passes.
