"""Verdicts, firmness and status as lines for a terminal."""
