"""The latch study's exhibits and runs. Its runner is that of the anchoring study."""
