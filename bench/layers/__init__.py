"""The benchmarks of the layer ops, and of a whole token. docs/layers.md has the method."""
