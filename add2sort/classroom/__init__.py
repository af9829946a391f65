"""Set work and mark it. See docs/grading.md."""
