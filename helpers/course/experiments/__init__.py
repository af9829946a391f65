"""Code that needs a GPU: its recordings, and whether one still matches the code."""
