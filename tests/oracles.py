"""Truth from outside glassgrad: finite differences of plain NumPy."""

import numpy as np


def directional(f, x, v, step=1e-4):
    """f's slope along v, by a fourth-order central difference. f never sees x itself."""
    at = [np.asarray(f(x + k * step * v), float) for k in (-2, -1, 1, 2)]
    return (at[0] - 8 * at[1] + 8 * at[2] - at[3]) / (12 * step)


def numerical_jacobian(f, x, step=1e-4):
    x = np.asarray(x, float)
    columns = [directional(f, x, e.reshape(x.shape), step) for e in np.eye(x.size)]
    return np.stack(columns, axis=-1).reshape(columns[0].shape + x.shape)
