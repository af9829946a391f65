"""A learner's folder of lessons, and how their work gets into a new edition."""
