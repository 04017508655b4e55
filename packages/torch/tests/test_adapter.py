import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import uq_core as uq
from uq_torch import MonteCarloDropout


class Wrapped(nn.Module):
    """A module whose forward is `function(self, x)`."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, x):
        return self.function(self, x)


def network():
    torch.manual_seed(0)
    layers = nn.Linear(3, 16), nn.BatchNorm1d(16), nn.Tanh(), nn.Dropout(0.3), nn.Linear(16, 5)
    return nn.Sequential(*layers)


def inputs(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def all_draws(predictor, x):
    return np.concatenate(list(predictor.draws(x)))


def recurrent(kind):
    return Wrapped(lambda m, x: m.rnn(x)[0], rnn=kind(4, 4, 2, dropout=0.5, batch_first=True))


def packed(module, x):
    sequence = nn.utils.rnn.pack_padded_sequence(x, [x.shape[1]] * len(x), batch_first=True)
    return nn.utils.rnn.pad_packed_sequence(module.rnn(sequence)[0], batch_first=True)[0]


def encoder():
    layer = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.5, batch_first=True)
    return nn.TransformerEncoder(layer, 1)


KINDS = {
    "plain": lambda: nn.Dropout(0.5),
    "in place": lambda: nn.Dropout(0.5, inplace=True),
    "1d": lambda: nn.Dropout1d(0.5),
    "2d": lambda: nn.Sequential(nn.Unflatten(2, (2, 2)), nn.Dropout2d(0.5)),
    "3d": lambda: nn.Sequential(nn.Unflatten(2, (2, 2, 1)), nn.Dropout3d(0.5)),
    "alpha": lambda: nn.AlphaDropout(0.5),
    "feature alpha": lambda: nn.FeatureAlphaDropout(0.5),
    "functional": lambda: Wrapped(lambda m, x: functional.dropout(x, 0.5, m.training)),
    "always on": lambda: Wrapped(lambda m, x: functional.dropout(x)),
    "behind an if": lambda: Wrapped(lambda m, x: torch.dropout(x, 0.5, True) if m.training else x),
    "dot product attention": lambda: Wrapped(
        lambda m, x: functional.scaled_dot_product_attention(x, x, x, dropout_p=0.5 * m.training)
    ),
    "multi-head attention": lambda: Wrapped(
        lambda m, x: m.heads(x, x, x, need_weights=False)[0],
        heads=nn.MultiheadAttention(4, 2, dropout=0.5, batch_first=True),
    ),
    "transformer": encoder,
    "lstm": lambda: recurrent(nn.LSTM),
    "gru": lambda: recurrent(nn.GRU),
    "rnn": lambda: recurrent(nn.RNN),
    "packed": lambda: Wrapped(packed, rnn=nn.GRU(4, 4, 2, dropout=0.5)),
}


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_dropout_varies_between_draws_but_not_with_the_batch(kind, frozen):
    torch.manual_seed(0)
    module, x = nn.Sequential(KINDS[kind]()).eval(), inputs(4, 6, 4)
    predictor = MonteCarloDropout(module, 12, frozen=frozen, batch=5)
    draws = all_draws(predictor, x)
    assert draws.shape[:2] == (12, 4)
    assert (draws.std(axis=0) > 1e-6).mean() > 0.9
    np.testing.assert_array_equal(all_draws(predictor, x[[3, 1]]), draws[:, [3, 1]])
    np.testing.assert_array_equal(x, inputs(4, 6, 4))


def test_the_scale_of_a_transformer_is_that_of_its_own_training_mode():
    torch.manual_seed(0)
    module, x = encoder(), torch.randn(1, 3, 4)
    expected = module.train()(x.expand(4000, -1, -1)).detach().std(dim=0)
    predicted = MonteCarloDropout(module.eval(), 4000, batch=4000).predict(x)
    np.testing.assert_allclose(predicted.scale[0], expected, rtol=0.1)


def test_the_moments_match_the_closed_form_of_dropout():
    x, p = inputs(2, 3), 0.2
    predicted = MonteCarloDropout(nn.Dropout(p), 10_000, batch=5000).predict(x)
    np.testing.assert_allclose(predicted.mean, x, rtol=0.02)
    np.testing.assert_allclose(predicted.scale, abs(x) * (p / (1 - p)) ** 0.5, rtol=0.03)


def test_it_is_a_stochastic_predictor_whose_draws_give_its_prediction():
    predictor, x = MonteCarloDropout(network(), 10, batch=4), inputs(6, 3)
    assert isinstance(predictor, uq.StochasticPredictor)
    direct, reduced = predictor.predict(torch.tensor(x)), uq.MonteCarlo(predictor).predict(x)
    np.testing.assert_allclose(direct.mean, reduced.mean)
    np.testing.assert_allclose(direct.scale, all_draws(predictor, x).std(axis=0))


def test_masks_are_shared_when_frozen_and_otherwise_independent():
    def masks(**settings):
        return all_draws(MonteCarloDropout(nn.Dropout(0.5), **settings), inputs(2, 100)) != 0

    frozen, free = masks(frozen=True), masks()
    np.testing.assert_array_equal(frozen[:, 0], frozen[:, 1])
    assert (free[:, 0] == free[:, 1]).mean() == pytest.approx(0.5, abs=0.04)
    assert (free == masks(seed=1)).mean() == pytest.approx(0.5, abs=0.04)


def test_a_trunk_that_runs_once_a_batch_gets_a_new_mask_for_each_draw():
    trunk = nn.Dropout(0.5)
    predictor = MonteCarloDropout(trunk, 400, call=lambda x: x * trunk(torch.ones(8)))
    np.testing.assert_allclose(predictor.predict(np.ones((1, 1))).scale, 1, rtol=0.05)


def test_batch_normalisation_uses_its_running_statistics():
    norm = nn.BatchNorm1d(3)
    norm.running_mean += 2
    norm.running_var *= 4
    x = inputs(5, 3)
    draws = all_draws(MonteCarloDropout(nn.Sequential(norm, nn.Dropout(0.5)).train()), x)
    np.testing.assert_allclose(abs(draws).max(axis=0), abs(x - 2), rtol=1e-4)


def test_other_training_behaviour_stays_off():
    shift = Wrapped(lambda m, x: x + 100 * m.training)
    draws = all_draws(MonteCarloDropout(nn.Sequential(shift, nn.Dropout(0.5))), np.ones((1, 4)))
    assert set(draws.flat) == {0, 2}


def snapshot(module):
    parts = list(module.modules())
    return (
        [part.training for part in parts],
        [(list(part._forward_hooks), list(part._forward_pre_hooks)) for part in parts],
        {name: (value.data_ptr(), value.tolist()) for name, value in module.state_dict().items()},
        torch.get_rng_state().tolist(),
        torch.is_grad_enabled(),
    )


@pytest.mark.parametrize("fail_at", [None, 1, 2, 5])
def test_the_module_and_the_random_state_are_left_as_found(fail_at):
    calls = []

    def count(module, x):
        calls.append(1)
        module.seen = module.seen + 1
        if len(calls) == fail_at:
            raise KeyboardInterrupt
        return x

    counter = Wrapped(count)
    counter.register_buffer("seen", torch.zeros(()))
    module = nn.Sequential(network(), nn.utils.parametrizations.spectral_norm(nn.Linear(5, 5)))
    module.append(counter).register_forward_hook(lambda *_: None)
    module[0][3].eval()
    before, predictor = snapshot(module), MonteCarloDropout(module, 4, batch=2)
    if fail_at:
        with pytest.raises(KeyboardInterrupt):
            predictor.predict(inputs(3, 3))
    else:
        predictor.predict(inputs(3, 3))
        unfinished = predictor.draws(inputs(3, 3))
        next(unfinished)
    assert snapshot(module) == before


def test_integer_inputs_and_double_modules_keep_their_types():
    embedded = nn.Sequential(nn.Embedding(4, 3), nn.Dropout(0.5))
    assert MonteCarloDropout(embedded).predict([[0, 3]]).mean.shape == (1, 2, 3)
    double = MonteCarloDropout(network().double())
    assert double.predict(inputs(2, 3).astype("f4")).scale.all()


def scripted():
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.trace(nn.Dropout().eval(), torch.ones(3))


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (lambda: nn.Linear(3, 3), "applies no dropout"),
        (lambda: nn.Dropout(0.0), "applies no dropout"),
        (lambda: Wrapped(lambda m, x: x, unused=nn.Dropout()), "applies no dropout"),
        (lambda: Wrapped(lambda m, x: functional.dropout(x, training=False)), "applies no dropout"),
        (lambda: Wrapped(lambda m, x: x + 0 * functional.dropout(x)), "does not change its output"),
        (
            lambda: nn.Sequential(nn.BatchNorm1d(3, track_running_stats=False), nn.Dropout()),
            "statistics of its batch",
        ),
        (lambda: Wrapped(lambda m, x: (functional.dropout(x), 1)), "returned a tuple"),
        (lambda: Wrapped(lambda m, x: functional.dropout(x).T), "samples first"),
        (scripted, "scripted, traced or compiled"),
        (lambda: functional.dropout, "not a torch.nn.Module"),
    ],
)
def test_a_module_that_cannot_give_draws_is_a_clear_error(module, message):
    with pytest.raises(uq.InputError, match=message):
        MonteCarloDropout(module()).predict(inputs(2, 3))


def test_bad_settings_and_inputs_are_clear_errors():
    with pytest.raises(uq.InputError, match="passes is 1"):
        MonteCarloDropout(network(), passes=1)
    with pytest.raises(uq.InputError, match="no sample"):
        MonteCarloDropout(network()).predict(np.empty((0, 3)))
    with pytest.raises(uq.InputError, match="array of numbers"):
        MonteCarloDropout(network()).predict([["a"]])


@pytest.mark.parametrize("frozen", [False, True])
def test_calibrated_bands_keep_their_level(frozen):
    x = inputs(800, 3)
    truth = np.sin(x @ inputs(3, 5))
    predicted = MonteCarloDropout(network(), 10, frozen=frozen).predict(x)
    mean, scale = predicted.mean, predicted.scale
    calibration = uq.calibrate(mean[:400], truth[:400], scale[:400], alpha=0.1)
    covered = calibration.band(mean[400:], scale[400:]).covers(truth[400:])
    assert covered.mean() == pytest.approx(0.9, abs=0.04)


def test_importing_the_package_does_not_import_torch():
    code = "import sys, uq_torch; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("kind", ["plain", "lstm", "transformer"])
def test_on_a_gpu_draws_repeat_and_the_random_state_is_kept(kind):
    module, x = nn.Sequential(nn.Linear(4, 4), KINDS[kind]()).cuda(), inputs(4, 6, 4)
    predictor, state = MonteCarloDropout(module), torch.cuda.get_rng_state()
    draws = all_draws(predictor, x)
    assert draws.std(axis=0).any()
    np.testing.assert_allclose(all_draws(predictor, x[2:]), draws[:, 2:], atol=1e-5)
    assert torch.equal(torch.cuda.get_rng_state(), state)
