"""The test gate: a JUnit report, held against an independent collection of the suite."""
