"""Coverage-guided fuzzing of the parsers. docs/testing.md says how to run it."""
