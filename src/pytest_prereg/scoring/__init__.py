"""Each entry's verdict and standing, from the rules, the runs and the ledger."""
