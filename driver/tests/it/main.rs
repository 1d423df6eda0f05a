//! Tests of the library and of the command line.

mod command_line;
mod debug_information;
mod documentation;
mod repository;
