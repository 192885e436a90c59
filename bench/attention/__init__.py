"""The attention benchmark. README.md has the method."""
