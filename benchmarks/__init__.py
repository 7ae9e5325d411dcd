"""Speed and memory measurements. `python -m benchmarks.main --help` lists them."""
