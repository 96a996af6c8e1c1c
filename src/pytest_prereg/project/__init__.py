"""A project and its studies as they stand on disk, and whether they can be trusted."""
