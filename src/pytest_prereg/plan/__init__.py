"""Reads and checks hypotheses.yaml."""
