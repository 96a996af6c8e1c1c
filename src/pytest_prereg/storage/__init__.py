"""The ledger and the runs on disk, and what git knows of them."""
