"""Whole reads by a store that has nothing cached: `python -m benchmarks.cold_reads --help`."""
