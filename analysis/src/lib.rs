//! Dominators, loops, scalar evolution, ranges and aliasing for LLVM IR.
