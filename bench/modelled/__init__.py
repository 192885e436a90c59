"""What the benchmarks that run in the timing model share."""
