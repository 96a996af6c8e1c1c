"""The tuned path: the same training step as `train.Trainer`, as Triton kernels in a CUDA graph."""
