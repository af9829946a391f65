"""`add2sort bench` and `add2sort compare`."""
