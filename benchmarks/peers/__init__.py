"""turnlog beside its peers: `python -m benchmarks.peers --help`. docs/reference/performance.md gives the method."""
