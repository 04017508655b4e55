"""The `auto` backend, on simulated problems whose best predictions are known."""

import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import minimize

from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.geometry import Grid, Quantity
from uq_core.data.layout import Histories, Layout, Step
from uq_core.data.scaling import FieldScaling
from uq_core.data.series import windows
from uq_core.errors import InputError
from uq_core.models.auto import blending, networks, selection
from uq_core.models.auto.backend import AutoBackend
from uq_core.models.auto.calendar import cycles_in
from uq_core.models.auto.options import AutoOptions
from uq_core.models.auto.selection import cross_validate
from uq_core.models.pod import PodBackend, PodOptions
from uq_core.plugins.registry import discover
from uq_core.plugins.specs import CaseSpec
from uq_core.protocols import DatedPredictor, Fit, FitContext, ModelState
from uq_core.runtime.files import load_arrays, save_arrays
from uq_core.runtime.progress import Progress
from uq_core.workflows.settings import Settings, resolve

X = np.linspace(0, 1, 12)
SHAPES = np.stack([np.ones_like(X), np.cos(np.pi * X)])
NO_NETWORK = AutoOptions(network="none")


class Heard(Progress):
    def __init__(self):
        self.lines = []

    def say(self, message):
        self.lines.append(message)


def samples_of(inputs, amplitudes, **more):
    sensors = Histories(tuple(map(Quantity, "abcdef"[: inputs.shape[2]])), inputs.shape[1])
    layout = Layout(sensors, Grid((Quantity("x"),), (X,)), (Quantity("u"),))
    return Samples(layout, inputs, Fields.from_array((amplitudes @ SHAPES)[..., None]), **more)


def fit(samples, options=NO_NETWORK, backend=None, progress=None):
    context = FitContext(FieldScaling.fit(samples.targets), progress=progress or Progress())
    return (backend or AutoBackend()).fit(samples, options, context)


def error(predicted, samples):
    return np.sqrt(np.mean((predicted.mean - samples.targets.read()) ** 2))


def curved(count, seed):
    inputs = np.random.default_rng(seed).uniform(-2, 2, (count, 1, 2))
    a, b = inputs[:, 0].T
    return samples_of(inputs, np.column_stack([np.sin(2 * a), a * b]))


def hourly(daily_wave):
    """The second amplitude follows the hour, which the sensor does not see."""
    rng, hours = np.random.default_rng(0), np.arange(480)
    record = rng.standard_normal((len(hours) + 1, 1))
    amplitudes = np.column_stack([record[1:, 0], daily_wave * np.sin(2 * np.pi * hours / 24)])
    amplitudes += 0.1 * rng.standard_normal(amplitudes.shape)
    times = np.datetime64("2024-03-01", "ns") + hours * np.timedelta64(1, "h")
    samples = samples_of(windows(record, 2), amplitudes, times=times)
    return samples.take(hours[:250]), samples.take(hours[250:])


def saved_and_restored(model, layout, folder):
    state = model.state()
    save_arrays(folder / "model.safetensors", state.arrays, dict(state.config))
    arrays, config = load_arrays(folder / "model.safetensors")
    return AutoBackend().restore(ModelState(config, arrays), layout, "cpu")


def test_it_learns_what_a_line_cannot_and_says_so_once():
    heard, training, test = Heard(), curved(200, 0), curved(200, 1)
    ours, plain = fit(training, progress=heard), fit(training, PodOptions(), PodBackend())
    errors = [error(each.model.predict(test.inputs), test) for each in (ours, plain)]
    assert errors[0] < 0.1 * errors[1]
    again = fit(training.take(np.arange(160)), ours.block_options, progress=heard)
    assert error(again.model.predict(test.inputs), test) < 0.15 * errors[1]
    assert heard.lines == [f"auto chose {ours.details['chose']}."]
    assert "kernel" in heard.lines[0]


def test_a_linear_law_holds_far_outside_the_training_range():
    inputs = np.random.default_rng(0).standard_normal((300, 3, 2))
    inputs[200:] += 10
    samples = samples_of(inputs, inputs[:, -1] - 0.5 * inputs[:, 0])
    test = samples.take(np.arange(200, 300))
    assert error(fit(samples.take(np.arange(200))).model.predict(test.inputs), test) < 1e-3


def test_calendar_terms_reach_the_noise_and_undated_readings_still_get_their_best(tmp_path):
    training, test = hourly(daily_wave=1)
    first = fit(training)
    model = saved_and_restored(first.model, training.layout, tmp_path)
    noise, wave = (
        0.1 * np.sqrt((SHAPES**2).sum(axis=0).mean()),
        np.sqrt(np.mean(SHAPES[1] ** 2) / 2),
    )
    dated = model.predict_dated(test.inputs, test.times.astype("datetime64[h]"))
    assert error(dated, test) < 1.15 * noise
    undated = model.predict(test.inputs)
    assert error(undated, test) < 1.05 * np.hypot(noise, wave)
    for predicted in (dated, undated):
        assert np.sqrt(np.mean(predicted.scale**2)) == pytest.approx(error(predicted, test), 0.2)
    with_hole = training.take(np.r_[0:100, 150:250])
    assert isinstance(fit(with_hole, first.block_options).model, DatedPredictor)


def test_calendar_terms_that_do_not_help_are_left_out():
    assert not isinstance(fit(hourly(daily_wave=0)[0]).model, DatedPredictor)


@pytest.mark.parametrize(
    ("unit", "count", "cycles"),
    [("h", 48, ()), ("h", 100, ("day",)), ("D", 400, ("week",)), ("M", 40, ("year",))],
)
def test_only_cycles_that_a_record_resolves_and_repeats_are_tried(unit, count, cycles):
    assert cycles_in(np.datetime64("2020-01", unit) + np.arange(count)) == cycles
    assert cycles_in(np.arange(count) * 3600.0) == ()


def test_cross_validation_equals_separate_least_squares_fits():
    samples, rng = curved(40, 0), np.random.default_rng(1)
    features = rng.standard_normal((40, 6))
    targets = features[:, :2] + rng.standard_normal((40, 2))
    folds = samples.folds()
    penalty, predicted = cross_validate(features, targets, folds)
    design = np.column_stack([np.ones(40), features])
    for fold in folds:
        prior = np.sqrt(penalty * fold.fitted.sum()) * np.eye(7)[1:]
        wanted = np.vstack([targets[fold.fitted], np.zeros((6, 2))])
        weights = np.linalg.lstsq(np.vstack([design[fold.fitted], prior]), wanted)[0]
        np.testing.assert_allclose(predicted[fold.held], design[fold.held] @ weights, atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_shares_agree_with_a_general_optimiser(seed):
    errors = np.random.default_rng(seed).standard_normal((5, 8)) + 1
    products = errors @ errors.T
    cost = products / np.diag(products).min() + selection._PULL * np.eye(5)
    adds_up = {"type": "eq", "fun": lambda w: w.sum() - 1}
    best = minimize(
        lambda w: w @ cost @ w, np.full(5, 0.2), bounds=[(0, 1)] * 5, constraints=adds_up, tol=1e-12
    )
    np.testing.assert_allclose(selection._shares(products), best.x, atol=1e-4)


def test_no_fold_is_fitted_on_a_window_that_overlaps_it():
    samples = samples_of(np.zeros((100, 6, 1)), np.zeros((100, 2)), times=np.arange(100.0))
    rows = np.arange(0, 100, 2)
    record = replace(samples.layout.inputs, step=Step(length=1))
    samples = replace(samples, layout=replace(samples.layout, inputs=record))
    folds = [fold.take(rows) for fold in samples.folds()]
    assert (np.sum([fold.held for fold in folds], axis=0) == 1).all()
    for fold in folds:
        assert np.abs(rows[fold.held][:, None] - rows[fold.fitted]).min() >= 6


def test_groups_stay_together_so_that_noise_is_not_taken_for_skill():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    inputs, noise = rng.standard_normal((40, 1, 3))[groups], rng.standard_normal((40, 2))[groups]
    samples = samples_of(inputs, noise, groups=groups)
    fitted = fit(samples)
    held, model = fitted.validation
    assert not set(groups[held]) & set(np.delete(groups, held))
    spread = samples.targets.read().std()
    assert error(model.predict(inputs[held]), samples.take(held)) > 0.6 * spread
    assert fitted.model.predict(inputs).scale.mean() > 0.8 * spread


def test_all_samples_are_learnt_from_where_only_some_are_compared(monkeypatch):
    monkeypatch.setattr(blending, "_MOST_COMPARED", 60)
    training, test = curved(600, 0), curved(200, 1)
    many, few = (fit(part).model for part in (training, training.take(np.arange(60))))
    assert error(many.predict(test.inputs), test) < 0.7 * error(few.predict(test.inputs), test)


def test_a_worse_network_is_dropped():
    fitted = fit(curved(100, 0), AutoOptions(network="pod"))
    assert "the pod network had" in fitted.details["chose"]
    assert not isinstance(fitted.model, networks.NetworkModel)


def test_a_better_network_is_kept_saved_and_trained_again_for_blocks(tmp_path):
    inputs = np.random.default_rng(0).standard_normal((100, 1, 2))
    samples = samples_of(inputs, inputs[:, 0])
    # With one mode the blend cannot hold this field, and the stand-in for a network can.
    fitted = fit(samples, AutoOptions(rank=1, network="pod", network_tuning={"pod": {"rank": 2}}))
    assert fitted.details["chose"].startswith("the pod network")
    restored = saved_and_restored(fitted.model, samples.layout, tmp_path)
    for model in (restored, fit(samples, fitted.block_options).model, fitted.validation[1]):
        assert error(model.predict(inputs), samples) < 1e-4


class WithGpu(PodBackend):
    def choose_device(self, request):
        return request

    def fit(self, training, options, context):
        return replace(super().fit(training, options, context), details={"on": context.device})


def test_the_network_that_is_used_is_the_one_that_is_asked_for_a_gpu(monkeypatch):
    backends = {"blind": PodBackend(), "seeing": WithGpu()}
    monkeypatch.setattr(networks, "NETWORKS", tuple(backends))
    monkeypatch.setattr(networks, "backend_named", backends.get)
    monkeypatch.setattr(networks, "discover", lambda: SimpleNamespace(backends=backends))
    samples = curved(20, 0)
    context = FitContext(FieldScaling.fit(samples.targets), device="cuda")
    assert AutoBackend().choose_device("cuda") == "cuda"
    fitted = networks.fit_network("seeing", samples, PodOptions(), context)
    assert fitted.details == {"on": "cuda"}
    with pytest.raises(InputError, match="CPU only"):
        networks.fit_network("blind", samples, PodOptions(), context)
    with pytest.raises(InputError, match="CPU only"):
        AutoBackend().restore(replace(fitted.model, backend="blind").state(), None, "cuda")


def test_a_network_is_tried_only_where_it_is_likely_to_gain(monkeypatch):
    tried = []

    def record(name, training, options, context):
        tried.append(len(training))
        return Fit(PodBackend().fit(training, options, context).model)

    monkeypatch.setattr(networks, "network_for", lambda layout: "pod")
    monkeypatch.setattr(networks, "fit_network", record)
    rng = np.random.default_rng(0)
    inputs, noise = rng.standard_normal((500, 1, 2)), 0.3 * rng.standard_normal((500, 2))
    rough = samples_of(inputs, np.abs(inputs[:, 0]) + noise)
    linear = samples_of(inputs, inputs[:, 0] + noise)
    for samples in (linear, rough.take(np.arange(200)), replace(rough, times=np.arange(500.0))):
        fit(samples, AutoOptions())
    assert not tried
    fit(rough, AutoOptions())
    assert tried == [450]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": "pdo"}, "no backend `pdo`"),
        ({"network_tuning": {"pod": {"rank": 0}}}, "network_tuning.pod.rank"),
    ],
)
def test_a_wrong_network_is_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        fit(curved(20, 0), AutoOptions(**{"network": "pod"} | options))


def test_it_is_the_default_and_a_network_gets_the_tuning_of_the_case():
    registry, tuning = discover(), {"pod": {"default": {"rank": 3}}}
    options = "uq_core.options:Options"
    registry.cases["mine"] = CaseSpec(
        name="mine",
        summary="",
        implementation="",
        options=options,
        inputs=None,
        geometry=None,
        tuning=tuning,
    )
    plan = resolve(Settings(case="mine"), registry)
    assert plan.backend.name == "auto"
    assert plan.backend_options.network_tuning["pod"] == {"rank": 3}


def test_prediction_imports_neither_scipy_nor_a_framework():
    heavy = "{'scipy', 'torch', 'jax'} & set(sys.modules)"
    code = f"import sys, uq_core.models.auto.backend; sys.exit(str({heavy}) if {heavy} else 0)"
    subprocess.run([sys.executable, "-c", code], check=True)
