"""`add2sort bench` and `add2sort compare`. The timing itself is in helpers.bench."""
