"""`make fuzz`: coverage-guided fuzzing of our own parsers. The Rust targets are in backend/dummynet/fuzz/."""
