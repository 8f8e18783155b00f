"""Timings and simulation studies. docs/speed.md and docs/coverage.md give the commands."""
