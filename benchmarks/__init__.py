"""Benchmarks. `make bench` runs them all; `make bench ARGS=drain` runs one."""
