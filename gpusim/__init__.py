"""A GPU on a CPU."""
