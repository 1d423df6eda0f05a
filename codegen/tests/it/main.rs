//! Tests that compile modules, link them with `cc`, and run or inspect the result.

mod abi;
mod allocation;
mod arithmetic;
mod assembly;
mod attributes;
mod boundary;
mod conventions;
mod debug;
mod faults;
mod frames;
mod instrumentation;
mod linking;
mod native;
mod output;
mod probes;
mod protection;
mod protector;
mod saved_registers;
mod selection;
mod shuffles;
mod sibling_calls;
mod strict;
mod targets;
mod variables;
mod vectors;
