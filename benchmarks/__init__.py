"""Benchmarks. `make bench` runs the usual ones; `make bench ARGS=drain` runs one."""
