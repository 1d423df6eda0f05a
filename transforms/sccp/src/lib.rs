//! Sparse conditional constant propagation for LLVM IR, generic over its lattice.
