"""Calibrated bands for an FNO from the `neuraloperator` package, on simulated data."""

import torch
from neuralop.models import FNO  # type: ignore[import-untyped, import-not-found]

import uq_core as uq
from uq_torch import MonteCarloDropout

torch.manual_seed(0)

# Viscous Burgers' equation on a periodic line, from random smooth states, by a spectral method.
waves = torch.arange(33)
spectrum = 32 * torch.randn(1000, 33, dtype=torch.cfloat) / (1 + waves**2) * (waves < 8)
x = torch.fft.irfft(spectrum)[:, None]
for _ in range(200):
    flux = torch.fft.rfft(torch.fft.irfft(spectrum) ** 2 / 2)
    spectrum = (spectrum - 0.005j * waves * flux) * torch.exp(-0.005 * 0.1 * waves**2)
y = torch.fft.irfft(spectrum)[:, None]
(x_train, x_held, x_test), (y_train, y_held, y_test) = (v.split([600, 200, 200]) for v in (x, y))

model = FNO((12,), 1, 1, hidden_channels=16, n_layers=2, channel_mlp_dropout=0.05)
optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 250)
for batch in torch.randint(600, (250, 32)):
    optimiser.zero_grad()
    torch.nn.functional.mse_loss(model(x_train[batch]), y_train[batch]).backward()
    optimiser.step()
    schedule.step()

# With its two imports, this is all that uq needs.
predictor = MonteCarloDropout(model, passes=16)
held, new = predictor.predict(x_held), predictor.predict(x_test)
calibration = uq.calibrate(held.mean, y_held, held.scale, alpha=0.1)
band = calibration.band(new.mean, new.scale)
print(band.guarantee)
print(f"Coverage of simulated test fields: {band.covers(y_test.numpy()).mean():.1%}")
print(f"Mean width: {band.width.mean():.3f}, for fields with a spread of {y_test.std():.3f}")
