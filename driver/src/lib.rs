//! An optimizer and x86-64 back end for LLVM IR: -O2 code in -O0 time.
