"""Makes runs: through `prereg run`, or in the researcher's own loop."""
