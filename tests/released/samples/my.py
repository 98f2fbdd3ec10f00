import numpy as np


def swapped(x, y):
    return np.kron(y, x)
