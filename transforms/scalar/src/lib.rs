//! Scalar optimizations for LLVM IR: SROA and the simplifier.
