"""A stacked LSTM in float64, written from the textbook and sharing no code with the kernels."""

import numpy as np
from scipy.special import expit

from evocast.networks.stack import Architecture, Stack


def random_stack(text, inputs, outputs, head="linear", seed=0):
    architecture = Architecture.parse(text)
    parameters = np.random.default_rng(seed).normal(0, 0.4, architecture.weights(inputs, outputs)).astype(np.float32)
    return Stack(inputs, outputs, architecture.look_back, architecture.layers, head, parameters)


def plain_outputs(stack, features, masks=None):
    """[row, step of the window, output] for one series. `masks` has [row, unit] for each layer."""
    padded = np.vstack([np.zeros((stack.look_back - 1, stack.inputs)), features])
    steps = [padded[t : t + len(features)] for t in range(stack.look_back)]
    *layers, dense = (matrix.astype(float) for matrix in stack.matrices())
    for index, (matrix, width) in enumerate(zip(layers, stack.layers, strict=True)):
        h = c = np.zeros((len(features), width))
        for t, x in enumerate(steps):
            i, f, g, o = np.split(np.hstack([x, h]) @ matrix[:-1] + matrix[-1], 4, axis=1)
            c = expit(f) * c + expit(i) * np.tanh(g)
            h = expit(o) * np.tanh(c)
            steps[t] = h if masks is None else h * masks[index]
    sums = np.stack(steps, axis=1) @ dense[:-1] + dense[-1]
    return {"linear": sums, "tanh": np.tanh(sums), "sigmoid": expit(sums)}[stack.head]
