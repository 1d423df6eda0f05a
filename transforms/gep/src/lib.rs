//! Address transforms for LLVM IR: sinking, splitting, reassociation and load combining.
