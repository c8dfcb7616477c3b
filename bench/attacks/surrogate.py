"""Metattack's inner training and its exact reverse, in the span of the training rows.

The surrogate's logits are N² X W₁ W₂, and its training sees the graph only through B = (N² X)[train].
Gradient descent keeps W₁ = W₁⁰ + Bᵀ Cᵀ, so it runs on C, [h, m], with K = B Bᵀ. The arrays are so small
that NumPy by hand is several times faster than autograd.
"""

from collections.abc import Callable

import numpy as np

HIDDEN, STEPS, RATE, MOMENTUM = 16, 100, 0.1, 0.9


def xavier_weights(features: int, classes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Drawn once and reused for every flip, as the authors do; fresh weights make a weaker attack."""
    rng = np.random.default_rng(seed)
    first, second = (
        rng.uniform(-1, 1, shape).astype(np.float32) * np.float32(np.sqrt(6 / sum(shape)))
        for shape in ((features, HIDDEN), (HIDDEN, classes))
    )
    return first, second


class Surrogate:
    """Trains on Bᵀ, [d, m]. `weights` is then W₁ W₂, [d, c]."""

    def __init__(self, inputs: np.ndarray, labels: np.ndarray, w1: np.ndarray, w2: np.ndarray) -> None:
        features, m = inputs.shape
        self._inputs, self._w1 = inputs, w1
        self._times_gram: Callable[[np.ndarray], np.ndarray]
        if m <= features:
            gram = inputs.T @ inputs
            self._times_gram = lambda rows: rows @ gram
        else:
            self._times_gram = lambda rows: rows @ inputs.T @ inputs

        # The state is [C | W₂], so that one update serves both.
        self._states = np.zeros((STEPS + 1, len(w2), m + w2.shape[1]), inputs.dtype)
        self._states[0, :, m:] = w2
        self._tape = []
        targets = np.eye(w2.shape[1], dtype=inputs.dtype)[:, labels]
        start, velocity, gradient = (
            w1.T @ inputs,
            np.zeros_like(self._states[0]),
            np.empty_like(self._states[0]),
        )
        for state, following in zip(self._states, self._states[1:], strict=False):
            w2 = state[:, m:]
            hidden = start + self._times_gram(state[:, :m])
            logits = w2.T @ hidden
            probabilities = np.exp(logits - logits.max(axis=0))
            probabilities /= probabilities.sum(axis=0)
            errors = probabilities - targets
            np.matmul(w2, errors, out=gradient[:, :m])
            np.matmul(hidden, errors.T, out=gradient[:, m:])
            velocity *= MOMENTUM
            velocity += gradient
            np.subtract(state, RATE / m * velocity, out=following)
            self._tape.append((w2, hidden, probabilities, errors))
        self._c, self._w2 = self._states[-1, :, :m], self._states[-1, :, m:]
        self._trained_w1 = w1 + inputs @ self._c.T
        self.weights = self._trained_w1 @ self._w2

    def reverse(self, to_weights: np.ndarray) -> np.ndarray:
        """∂loss/∂Bᵀ, [d, m], from ∂loss/∂weights, [d, c]."""
        inputs, m = self._inputs, self._inputs.shape[1]
        to_state = np.hstack([self._w2 @ (to_weights.T @ inputs), self._trained_w1.T @ to_weights])
        to_gradient, to_hiddens = np.zeros_like(to_state), np.empty((STEPS, *self._c.shape), inputs.dtype)
        to_c_step, to_w2_step = to_gradient[:, :m], to_gradient[:, m:]
        for (w2, hidden, probabilities, errors), to_hidden in zip(
            self._tape[::-1], to_hiddens[::-1], strict=True
        ):
            to_gradient *= MOMENTUM
            to_gradient -= RATE / m * to_state
            to_logits = (w2.T @ to_c_step + to_w2_step.T @ hidden) * probabilities
            to_logits -= probabilities * to_logits.sum(axis=0)
            np.add(to_w2_step @ errors, w2 @ to_logits, out=to_hidden)
            to_state[:, :m] += self._times_gram(to_hidden)
            to_state[:, m:] += to_c_step @ errors.T + hidden @ to_logits.T

        left, right = (
            self._states[:-1, :, :m].reshape(-1, m),
            to_hiddens.reshape(-1, m),
        )  # ∂loss/∂K = leftᵀ right
        if m <= len(inputs):
            to_gram = left.T @ right
            through_gram = inputs @ (to_gram + to_gram.T)
        else:
            through_gram = (inputs @ left.T) @ right + (inputs @ right.T) @ left
        return through_gram + np.hstack([self._w1, to_weights]) @ np.vstack(
            [to_hiddens.sum(axis=0), self._w2.T @ self._c]
        )
