//! An x86-64 back end for LLVM IR that writes GNU assembly and ELF objects.
