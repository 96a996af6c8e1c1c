"""The anchoring study: a small transformer learns colour ops, one of them anchored to an axis."""
