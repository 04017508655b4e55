"""One dose band of the default network's size, from inputs on the device to limits on it."""

import sys

import torch
from measuring import timed
from prediction import model

from uq_torch.switches import exact_inference

device = sys.argv[1]
predictor, inputs = model("default", device)
window = inputs[:1].to(device)
thresholds = torch.ones(predictor.sampler.network.points, 1, device=device)


def band():
    mean, scale = predictor.sampler.moments(window, *predictor.units)
    half = thresholds * scale
    limits = mean - half, mean + half
    if device == "cuda":
        torch.cuda.synchronize()
    return limits


with exact_inference(torch.device(device)):
    print(f"One band on {device}: {1e3 * timed(band, 200).seconds:.2f} ms at the median.")
many = inputs.numpy().repeat(5, axis=0)[:300]
print(
    f"300 means and scales: {timed(lambda: predictor.predict(many)).seconds:.2f} s at the median."
)
