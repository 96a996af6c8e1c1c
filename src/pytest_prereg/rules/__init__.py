"""Loads the frozen rules, calls them, and notes what they compare."""
