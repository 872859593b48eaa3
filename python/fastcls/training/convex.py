"""Solvers for convex problems. Their large products are our own, so threads change no bit."""

from collections.abc import Callable

import numpy as np

from fastcls import _core
from fastcls.ops.op import Array

_DIRECT = 32  # LAPACK inverts a matrix of this size on one thread.
_BLOCK = 256
_MEMORY = 8  # The steps that L-BFGS remembers.
_OVERSHOOT = 0.4  # A step is too long if the slope at its end is this share of the first, upward.
_TRIALS = 5


def inverse(matrix: Array) -> Array:
    """Invert a positive definite float64 matrix by halves, through the Schur complement."""
    if len(matrix) <= _DIRECT:
        return np.linalg.inv(matrix)
    half, result = len(matrix) // 2, np.empty_like(matrix)
    top = inverse(matrix[:half, :half])
    solved = _core.matmul(top, matrix[:half, half:])
    bottom = inverse(matrix[half:, half:] - _core.matmul(matrix[half:, :half], solved))
    corner = -_core.matmul(solved, bottom)
    result[:half, :half], result[:half, half:] = top - _core.matmul(corner, solved.T), corner
    result[half:, :half], result[half:, half:] = corner.T, bottom
    return result


class BlockGram:
    """The diagonal blocks of `x.T @ x`, whose cost grows only in step with the columns of `x`."""

    def __init__(self, x: Array) -> None:
        parts = np.array_split(x, -(-x.shape[1] // _BLOCK), 1)
        self.blocks = [_core.matmul(part.T, part).astype(float) for part in parts]

    def solver(self, ridge: float) -> Callable[[Array], Array]:
        """Return the function that solves `(blocks + ridge * I) @ w = b` for a float32 matrix b."""
        # Rounding in float32 must not leave a block indefinite.
        ridge = max(ridge, 1e-5 * max(block.max() for block in self.blocks))
        inverses = [inverse(b + ridge * np.eye(len(b))).astype(np.float32) for b in self.blocks]
        ends = np.cumsum([len(own) for own in inverses]).tolist()
        return lambda b: np.concatenate(
            [
                _core.matmul(own, b[end - len(own) : end])
                for own, end in zip(inverses, ends, strict=True)
            ]
        )


def lbfgs(
    gradient_at: Callable[[Array], Array],
    start: Array,
    precondition: Callable[[Array], Array],
    steps: int,
    tolerance: float,
) -> Array:
    """Lower a convex function by L-BFGS, until a step is expected to gain under `tolerance`.

    `precondition` multiplies by a guess at the inverse Hessian. The line search needs only slopes.
    """
    point, gradient, scale = start, gradient_at(start), 1.0
    memory: list[tuple[Array, Array, float]] = []
    for _ in range(steps):
        direction, factors = -gradient, []
        for move, change, curvature in reversed(memory):
            factors.append(_dot(move, direction) / curvature)
            direction -= factors[-1] * change
        direction = scale * precondition(direction)
        for (move, change, curvature), factor in zip(memory, reversed(factors), strict=True):
            direction += (factor - _dot(change, direction) / curvature) * move
        descent = -_dot(gradient, direction)
        if not descent > 2 * tolerance:
            break
        for _ in range(_TRIALS):
            reached = gradient_at(point + direction)
            if (slope := _dot(reached, direction)) <= _OVERSHOOT * descent:
                break
            shrink = descent / (descent + slope)  # Where the slope would be 0, were it linear.
            direction, descent = shrink * direction, shrink * descent
        else:
            break
        point, change, gradient = point + direction, reached - gradient, reached
        if (curvature := slope + descent) > 1e-4 * descent:
            memory = [*memory[1 - _MEMORY :], (direction, change, curvature)]
            scale = curvature / _dot(change, precondition(change))
    return point


def _dot(a: Array, b: Array) -> float:
    return float(np.einsum("ij,ij", a, b))
