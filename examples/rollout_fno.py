"""Bands for rollouts of an FNO from the `neuraloperator` package, on simulated data.

Writes report.html, with coverage and width against the step, to the current folder.
"""

import torch
from neuralop.models import FNO  # type: ignore[import-untyped, import-not-found]

import uq_core as uq

torch.manual_seed(0)
STEPS = 20

# Viscous Burgers' equation on a periodic line, from random smooth states, by a spectral method.
waves = torch.arange(17)
spectrum = 16 * torch.randn(1400, 17, dtype=torch.cfloat) / (1 + waves**2) * (waves < 6)
states = [torch.fft.irfft(spectrum)]
for _ in range(STEPS):
    for _ in range(10):
        flux = torch.fft.rfft(torch.fft.irfft(spectrum) ** 2 / 2)
        spectrum = (spectrum - 0.005j * waves * flux) * torch.exp(-0.005 * 0.1 * waves**2)
    states.append(torch.fft.irfft(spectrum))
train, held, test = torch.stack(states, dim=1).split([400, 500, 500])  # (trajectories, steps, x)

# The FNO learns the change over one step.
before, after = (part.reshape(-1, 1, 32) for part in (train[:, :-1], train[:, 1:]))
model = FNO((12,), 1, 1, hidden_channels=12, n_layers=2)
optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 200)
for batch in torch.randint(len(before), (200, 32)):
    optimiser.zero_grad()
    torch.nn.functional.mse_loss(before[batch] + model(before[batch]), after[batch]).backward()
    optimiser.step()
    schedule.step()


@torch.no_grad()
def rollout(trajectories: torch.Tensor) -> torch.Tensor:
    """Feed the model its own outputs, from each trajectory's first state."""
    path = [trajectories[:, :1]]
    for _ in range(STEPS):
        path.append(path[-1] + model(path[-1]))
    return torch.cat(path[1:], dim=1)


# Calibrate on whole rollouts from states that the model has not seen, as it will be used.
predicted, new, truth = rollout(held), rollout(test), test[:, 1:]
each_step = uq.calibrate(predicted, held[:, 1:], step_axis=1, alpha=0.1)
whole_path = uq.calibrate(predicted, held[:, 1:], step_axis=1, alpha=0.1, whole_path=True)
coverage = each_step.report("report.html", new, truth, simulated=True)["steps"]["coverage"]
paths = whole_path.band(new).covers(truth).all(axis=(1, 2))
print(each_step.guarantee)
print(f"Coverage of simulated rollouts, by step: {min(coverage):.1%} to {max(coverage):.1%}")
print(whole_path.guarantee)
print(f"Whole paths inside: {paths.mean():.1%}")

# Errors add up, so a band for one step does not hold for later ones.
one_step = uq.calibrate(predicted[:, 0], held[:, 1], alpha=0.1).band(new[:, -1])
print(f"A band for one step covers {one_step.covers(truth[:, -1]).mean():.1%} at step {STEPS}")
