"""The reader of files that other programs wrote: `run_sets` imports them, and `one_run` serves `from`."""
