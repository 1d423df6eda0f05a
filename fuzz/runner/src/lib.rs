//! Gepard's fuzzer and test-case reducer.
