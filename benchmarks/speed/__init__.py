"""Speed beside the peers. `python -m benchmarks.speed` runs it all."""
