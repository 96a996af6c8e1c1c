"""Studies that may stop early: taking their looks, and making their runs look by look."""
