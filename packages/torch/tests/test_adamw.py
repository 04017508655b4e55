from copy import deepcopy

import torch

from uq_torch.adamw import AdamW


def test_steps_are_those_of_the_optimiser_in_torch():
    torch.manual_seed(0)
    ours = torch.nn.ModuleList([torch.nn.Linear(4, 3), torch.nn.Linear(2, 2)])  # one is never used
    theirs = deepcopy(ours)
    optimiser = AdamW(ours.parameters(), weight_decay=0.1)
    reference = torch.optim.AdamW(theirs.parameters(), weight_decay=0.1)

    for rate in (0.1, 0.03, 0.2, 0.01):
        inputs = torch.randn(8, 4)
        for network, own in ((ours, optimiser), (theirs, reference)):
            own.zero_grad()
            network[0](inputs).square().mean().backward()
        optimiser.step(rate)
        reference.param_groups[0]["lr"] = rate
        reference.step()

    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
