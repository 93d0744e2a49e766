"""turnlog beside its peers: `python -m benchmarks.peers --help`. docs/performance.md gives the method."""
