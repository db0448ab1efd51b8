"""A run from its data to its folder: the task, checkpoints, the verdict and the model file."""
