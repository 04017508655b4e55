"""SOAP (Vyas et al. 2024): Adam in the eigenbasis of each weight matrix's gradients.

On smooth regressions it reaches Adam's error in a small share of the steps.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOMENTUM = 0.95
_VARIANCE_DECAY = 0.99
_COVARIANCE_DECAY = 0.96
_STEPS_A_COVARIANCE = 3
_STEPS_A_BASIS = 60
_EARLY_BASES = (1, 8, 24)
_LARGEST_STEP = 3.0  # a new basis finds some variances out of date


class _Moments:
    """Of one weight's gradients. A matrix keeps them in its eigenbasis."""

    def __init__(self, weight: Tensor) -> None:
        self.mean = torch.zeros_like(weight)
        self.variance = torch.zeros_like(weight)
        sides = weight.shape if weight.ndim == 2 else ()
        self.covariances = [weight.new_zeros(size, size) for size in sides]
        self.bases = [torch.diag(weight.new_ones(size)) for size in sides]

    def direction(self, gradient: Tensor, step: int) -> Tensor:
        """Take in a gradient, and return the change for a learning rate of 1."""
        if not self.bases:
            return self._adam(gradient, step)
        if step <= _STEPS_A_BASIS or step % _STEPS_A_COVARIANCE == 0:
            self.covariances[0].addmm_(gradient, gradient.T, beta=_COVARIANCE_DECAY)
            self.covariances[1].addmm_(gradient.T, gradient, beta=_COVARIANCE_DECAY)
        if step in _EARLY_BASES or step % _STEPS_A_BASIS == 0:
            self._turn()
        left, right = self.bases
        return left @ self._adam(left.T @ gradient @ right, step) @ right.T

    def _adam(self, gradient: Tensor, step: int) -> Tensor:
        self.mean.lerp_(gradient, 1 - _MOMENTUM)
        self.variance.lerp_(gradient.square(), 1 - _VARIANCE_DECAY)
        unbiasing = (1 - _VARIANCE_DECAY**step) ** 0.5 / (1 - _MOMENTUM**step)
        direction = (self.mean * unbiasing).div_(self.variance.sqrt().add_(1e-12))
        return direction.clamp_(-_LARGEST_STEP, _LARGEST_STEP)

    def _turn(self) -> None:
        bases = list(map(_eigenvectors, self.covariances))
        left, right = (new.T @ old for new, old in zip(bases, self.bases, strict=True))
        self.mean = left @ self.mean @ right.T
        self.variance = left.square() @ self.variance @ right.T.square()
        self.bases = bases


class Soap:
    """Minimises one loss after another. Only matrices decay."""

    def __init__(self, weights: Iterable[Tensor], weight_decay: float) -> None:
        self.weights = list(weights)
        self.moments = list(map(_Moments, self.weights))
        self.weight_decay = weight_decay
        self.steps = 0

    def step(self, loss: Tensor, rate: float) -> None:
        """Move the weights down the gradient of this loss."""
        gradients = torch.autograd.grad(loss, self.weights)
        self.steps += 1
        with torch.no_grad():
            for weight, moments, gradient in zip(
                self.weights, self.moments, gradients, strict=True
            ):
                if weight.ndim == 2:
                    weight.mul_(1 - rate * self.weight_decay)
                weight.sub_(moments.direction(gradient, self.steps), alpha=rate)


def _eigenvectors(covariance: Tensor) -> Tensor:
    """A little is added to the diagonal, since a constant feature leaves the solver a zero row."""
    scaled = covariance / covariance.trace().clamp_min(1e-30)
    scaled.diagonal().add_(1e-9)
    return torch.linalg.eigh(scaled)[1]
