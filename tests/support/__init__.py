"""What several tests share."""

from pathlib import Path

TESTS = Path(__file__).parents[1]
DATA = TESTS / "data"  # recordings, and files as earlier releases wrote them
