"""Each check catches a plugin that is broken in its way, and passes the same plugin unbroken."""

import itertools
import sys
from dataclasses import replace
from math import ceil
from types import ModuleType

import numpy as np
import pytest

from uq_core.conformal.level import Level
from uq_core.conformal.pointwise import Pointwise
from uq_core.data.dataset import Dataset, Samples, Source
from uq_core.data.fields import Fields
from uq_core.data.geometry import Grid, Quantity
from uq_core.data.layout import Histories, Layout, Step
from uq_core.data.series import windowed
from uq_core.data.splits import Split, split_in_order
from uq_core.models.pod import PodBackend
from uq_core.plugins.specs import BackendSpec, CalibratorSpec, CaseSpec
from uq_core.protocols import Fit, PredictiveDistribution
from uq_core.runtime.files import cache_folder
from uq_core.testing import CheckFailure, check_plugin, checks

TARGET = "plugin_under_test:implementation"
OPTIONS = "uq_core.models.pod:PodOptions"
BACKEND = BackendSpec(name="b", summary="", implementation=TARGET, options=OPTIONS)
CASE = CaseSpec(
    name="c", summary="", implementation=TARGET, options=OPTIONS, inputs="history", geometry="grid"
)
CALIBRATOR = CalibratorSpec(name="r", summary="", implementation=TARGET, takes_confidence=True)
COUNTER = itertools.count()


@pytest.fixture
def install(monkeypatch):
    module = ModuleType("plugin_under_test")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return lambda implementation: setattr(module, "implementation", implementation)


def named(spec, name):
    return next(check for check in checks(spec, points=[]) if check.name == name)


def backend(answer=None, before=None, restore=None):
    """`pod`, with its answers or its training samples changed."""

    class Model:
        def __init__(self, inner, training):
            self.inner, self.training, self.number = inner, training, next(COUNTER)
            self.parameters, self.state = inner.parameters, inner.state

        def predict(self, inputs):
            right = self.inner.predict(inputs)
            changes = answer(self, inputs, right) if answer else {}
            return replace(right, **changes)

    class Backend(PodBackend):
        def fit(self, training, options, context):
            training = before(training) if before else training
            return Fit(Model(super().fit(training, options, context).model, training))

        def restore(self, state, layout, device):
            model = super().restore(state, layout, device)
            return restore(model) if restore else model

    return Backend


def centre_in_place(training):
    training.inputs[:] -= training.inputs.mean()
    return training


def only_grids(model, inputs, right):
    return {"mean": right.mean * (model.training.layout.geometry.kind == "grid")}


def only_float32(training):
    if training.inputs.dtype != np.float32:
        raise TypeError("expected Float but found Double")
    return training


def redrawing():
    class Model:
        parameters = 1

        def predict(self, inputs):
            return PredictiveDistribution(*np.ones((2, len(inputs), 108, 1)))

        def draws(self, inputs):
            yield np.random.default_rng(0).random((2, len(inputs), 108, 1))

    class Backend(PodBackend):
        def fit(self, *_):
            return Fit(Model())

    return Backend


def answering(**changes):
    return backend(lambda m, x, p: {name: change(m, x, p) for name, change in changes.items()})


BACKENDS = [
    ("predicts_a_finite_mean_and_scale", "shape", answering(mean=lambda m, x, p: p.mean[..., 0])),
    ("predicts_a_finite_mean_and_scale", "negative", answering(scale=lambda m, x, p: -p.scale)),
    ("predicts_a_finite_mean_and_scale", "zero", answering(scale=lambda m, x, p: 0 * p.scale)),
    (
        "beats_the_training_mean",
        "is 1 times",
        answering(mean=lambda m, x, p: 0 * p.mean + m.inner.fields.centre),
    ),
    ("leaves_its_data_unchanged", "training inputs", backend(before=centre_in_place)),
    (
        "batch_and_order_do_not_matter",
        "five samples",
        answering(scale=lambda m, x, p: p.scale + x.std()),
    ),
    ("batch_and_order_do_not_matter", "Reversing .* draws", redrawing()),
    (
        "same_seed_gives_the_same_model",
        "same seed",
        answering(mean=lambda m, x, p: p.mean + 0.01 * m.number),
    ),
    (
        "state_survives_saving",
        "restoring changes the scale",
        backend(restore=lambda model: replace(model, scale=model.scale + 1)),
    ),
    ("learns_every_declared_layout", "on a mesh", backend(only_grids)),
    (
        "learns_several_channels",
        "channel 1",
        answering(mean=lambda m, x, p: 0 * p.mean + p.mean[..., :1]),
    ),
    (
        "handles_constant_and_nan_points",
        "not finite",
        answering(mean=lambda m, x, p: p.mean + 0 * p.mean.sum()),
    ),
    (
        "handles_constant_and_nan_points",
        "where the field is constant",
        answering(mean=lambda m, x, p: p.mean + 0.01),
    ),
    ("takes_float64", "found Double", backend(before=only_float32)),
    (
        "resolves_small_changes_of_large_values",
        "101325",
        answering(mean=lambda m, x, p: p.mean * (1 + 1e-6)),
    ),
    (
        "change_of_units_only_rescales",
        "changes the scale",
        answering(scale=lambda m, x, p: p.scale + 1e-8),
    ),
]

LAYOUT = Layout(
    Histories((Quantity("sensor"),), 4, Step()),
    Grid((Quantity("x"),), (np.arange(6.0),)),
    (Quantity("u"),),
)


def record(seed=0):
    """Windows of a record with a gap, and fields with a point outside the domain."""
    rng = np.random.default_rng(seed)
    readings, fields = rng.random((60, 1)), rng.random((60, 6, 1))
    readings[9] = fields[:, 0] = np.nan
    steps = np.arange(60)
    samples, split = windowed(LAYOUT, steps, readings, Fields.from_array(fields), steps, (1, 1, 1))
    return Dataset(samples, split, Source("Random numbers.", simulated=True))


def case(split=None, **changes):
    def load(options, context):
        dataset = record()
        samples = replace(dataset.samples, **{k: f(dataset.samples) for k, f in changes.items()})
        return replace(dataset, samples=samples, split=split or dataset.split)

    return load


def with_empty_field(samples):
    fields = samples.targets.read()
    fields[5] = np.nan
    return Fields.from_array(fields)


def ignoring_order(samples):
    source = samples.targets.source
    return replace(samples.targets, source=lambda rows, at: source(np.sort(rows), at))


def repeated(options, context):
    samples = record().samples.take(np.arange(30) % 20)
    return replace(
        record(),
        samples=Samples(LAYOUT, samples.inputs, samples.targets),
        split=split_in_order(30, (1, 1, 1)),
    )


def unseeded_but_cached(options, context):
    seed = cache_folder() / "seed"
    if not seed.exists():
        seed.write_text(str(next(COUNTER)))
    return record(int(seed.read_text()))


SHUFFLED = Split(*np.random.default_rng(0).permutation(51).reshape(3, -1))
CASES = [
    (
        "spec_agrees_with_the_data",
        "no description",
        lambda options, context: replace(record(), source=Source("", True)),
    ),
    ("arrays_agree_with_the_layout", "inputs have shape", case(inputs=lambda s: s.inputs.mT)),
    ("values_are_usable", "NaN everywhere", case(targets=with_empty_field)),
    ("values_are_usable", "infinity", case(inputs=lambda s: s.inputs + np.inf)),
    ("splits_are_disjoint", "more than once", case(Split(*np.array([[0, 1], [1, 2], [3, 4]])))),
    ("splits_do_not_leak", "in time order", case(SHUFFLED)),
    ("splits_do_not_leak", "share readings", case(split_in_order(51, (2, 1, 1)))),
    ("splits_do_not_leak", "2 groups are in both", case(groups=lambda s: np.arange(len(s)) % 2)),
    ("splits_do_not_leak", "10 samples are in both train and test", repeated),
    ("lazy_reads_agree", "out of order", case(targets=ignoring_order)),
    ("loads_the_same_data_twice", "other samples", unseeded_but_cached),
]


def rule(**methods):
    return type("Rule", (Pointwise,), methods)


def sorting_in_place(self, scores, weights, level):
    scores.sort(axis=0)
    return Pointwise().thresholds(scores, weights, level)


def one_rank_low(self, scores, weights, level):
    return np.sort(scores, axis=0)[ceil((1 - level.alpha) * (len(scores) + 1)) - 2]


def largest(self, scores, weights, level):
    return scores.max(axis=0)


CALIBRATORS = [
    ("thresholds_are_finite_and_in_shape", "shape", rule(thresholds=lambda *_: np.ones(2))),
    ("states_its_loss_and_promise", "all missed", rule(loss=lambda *_: 0.0)),
    ("leaves_its_arguments_unchanged", "changed the scores", rule(thresholds=sorting_in_place)),
    (
        "order_of_fields_does_not_matter",
        "Shuffling",
        rule(thresholds=lambda self, scores, *_: scores[-9:].max(axis=0)),
    ),
    ("reads_scores_from_disk", "on disk", rule(thresholds=lambda _, scores, *__: scores.max(0))),
    ("keeps_its_promise", "0.2 is promised", rule(thresholds=one_rank_low)),
    (
        "samples_needed_is_right",
        "With 1 calibration fields",
        rule(thresholds=largest, samples_needed=lambda *_: 1),
    ),
    ("samples_needed_is_right", "promise with 29", rule(samples_needed=lambda *_: 30)),
    (
        "keeps_its_promise_with_confidence",
        "of calibration sets",
        rule(thresholds=lambda _, s, w, level: Pointwise().thresholds(s, w, Level(level.alpha))),
    ),
]

BROKEN = [
    *((BACKEND, *broken) for broken in BACKENDS),
    *((CASE, *broken) for broken in CASES),
    *((CALIBRATOR, *broken) for broken in CALIBRATORS),
    (replace(CASE, geometry="mesh"), "spec_agrees_with_the_data", "the data 'grid'", case()),
    (replace(BACKEND, presets={"quick": {"rank": 0}}), "presets_are_valid", "rank=0", backend()),
    (replace(CASE, presets={"fast": {}}), "presets_are_valid", "`fast` is not one of", case()),
]


@pytest.mark.parametrize(
    ("spec", "name", "message", "broken"), BROKEN, ids=[f"{b[1]}: {b[2]}" for b in BROKEN]
)
def test_a_broken_plugin_fails_the_check_for_its_fault(install, spec, name, message, broken):
    install(broken)
    with pytest.raises((CheckFailure, TypeError), match=message):
        named(spec, name)()


@pytest.mark.parametrize(
    ("spec", "sound"), [(BACKEND, backend()), (CASE, case()), (CALIBRATOR, rule())]
)
def test_the_same_plugins_pass_when_unbroken(install, spec, sound):
    install(sound)
    found = checks(spec)
    assert [check.problem() for check in found] == [None] * len(found)


def test_every_check_has_a_broken_plugin():
    names = {check.name for spec in (BACKEND, CASE, CALIBRATOR) for check in checks(spec)}
    # What a plugin imports is tested with real modules, beside the command.
    assert names - {name for _, name, _, _ in BROKEN} == {"options_import_no_framework"}


def test_a_case_may_not_tune_a_backend_with_options_that_it_lacks():
    (presets, *_) = checks(replace(CASE, tuning={"pod": {"paper": {"depth": 3}}}))
    assert "`paper` for `pod` is not valid" in presets.problem()


def test_one_call_lists_every_failure(install):
    install(rule(thresholds=sorting_in_place, promise=lambda *_: ""))
    with pytest.raises(CheckFailure, match=r"(?s)states_its_loss.*leaves_its_arguments"):
        check_plugin(replace(CALIBRATOR, takes_confidence=False))


def test_checks_share_their_fits_and_listing_them_fits_nothing(install):
    fits = []
    install(backend(before=lambda training: fits.append(1) or training))
    found = {check.name: check for check in checks(BACKEND)}
    assert not fits
    for name in ("beats_the_training_mean", "state_survives_saving", "leaves_its_data_unchanged"):
        found[name]()
    assert len(fits) == 1
