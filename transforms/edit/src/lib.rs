//! What LLVM IR passes share: rewrite rules, cloning, SSA repair and control-flow surgery.
