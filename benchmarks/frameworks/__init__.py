"""What goes wrong in each agent framework, with and without turnlog. Run it as `python -m benchmarks.frameworks`."""
