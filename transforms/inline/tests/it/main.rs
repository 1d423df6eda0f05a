//! Each pass on small modules, verified and interpreted before and after.

mod attributes;
mod copying;
mod dead_globals;
mod decisions;
