"""The runners of the studies in hypotheses.yaml, and their committed outputs."""
