"""Calibrated bands for your own torch module with dropout, on simulated data.

Writes calibration.safetensors and report.html to the current folder.
"""

import torch
from torch import nn

import uq_core as uq
from uq_torch import MonteCarloDropout

torch.manual_seed(0)

# A damped oscillation at 64 times, from its amplitude, frequency and damping, with some noise.
inputs = torch.rand(1400, 3)
amplitude, frequency, damping = inputs.T[..., None]
time = torch.linspace(0, 1, 64)
fields = (1 + amplitude) * torch.cos((4 + 6 * frequency) * time) * torch.exp(-2 * damping * time)
fields += 0.02 * torch.randn_like(fields)
train, held_out, test = slice(0, 800), slice(800, 1100), slice(1100, None)

model = nn.Sequential(
    *(nn.Linear(3, 64), nn.BatchNorm1d(64), nn.GELU()),
    *(nn.Linear(64, 64), nn.GELU(), nn.Dropout(0.05)),
    nn.Linear(64, 64),
)
optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(300):
    optimiser.zero_grad()
    nn.functional.mse_loss(model(inputs[train]), fields[train]).backward()
    optimiser.step()

# Calibrate on samples that the model has not seen.
predictor = MonteCarloDropout(model, passes=30)
predicted = predictor.predict(inputs[held_out])
calibration = uq.calibrate(predicted.mean, fields[held_out], predicted.scale, alpha=0.1)
calibration.save("calibration.safetensors")

# Later, or elsewhere: put bands on new predictions, and test them.
calibration = uq.load_calibration("calibration.safetensors")
new = predictor.predict(inputs[test])
band = calibration.band(new.mean, new.scale)
metrics = calibration.report("report.html", new.mean, fields[test], new.scale, simulated=True)

print(band.guarantee)
print(f"Coverage of simulated test fields: {metrics['coverage']:.1%}")
print(f"Before calibration: {metrics['raw_coverage']:.1%}. Mean width: {band.width.mean():.3f}")
