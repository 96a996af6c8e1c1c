"""What leaves a project: the numbers for a paper, and the bundle for its reviewer."""
