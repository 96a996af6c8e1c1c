"""What prereg/ and tests/ share. It imports nothing, so that `pytest prereg/` starts fast."""

pytest_plugins = ["pytester"]
