import json
from contextlib import contextmanager
from dataclasses import replace

import jax
import numpy as np
import pytest

from uq_core.data.dataset import Samples
from uq_core.data.fields import Fields
from uq_core.data.geometry import Grid, Mesh, Quantity
from uq_core.data.layout import Histories, InputFields, Layout
from uq_core.data.scaling import FieldScaling, InputScaling
from uq_core.errors import InputError
from uq_core.protocols import FitContext, ModelState
from uq_core.runtime.checkpoint import Checkpoint
from uq_core.runtime.files import load_arrays, save_arrays
from uq_core.runtime.progress import Progress
from uq_jax import network, stages, steps, training
from uq_jax.backend import JaxBackend
from uq_jax.encoding import NORM_FLOOR, Encoding, global_scalings
from uq_jax.options import JaxOptions
from uq_jax.plugin import uq_backends
from uq_jax.working_grid import WorkingGrid

PRESETS = uq_backends()[0].presets
GRID = (9, 12)


def samples(inputs, fields, logarithmic=False):
    """Wrap (samples, ...) inputs and (samples, *grid, channels) fields."""
    grid, channels = fields.shape[1:-1], fields.shape[-1]

    def names(count):
        return tuple(Quantity(f"q{index}") for index in range(count))

    if inputs.shape[1:-1] == grid:
        kind = InputFields(names(inputs.shape[-1]), grid, logarithmic)
    else:
        kind = Histories(names(inputs.shape[-1]), inputs.shape[1])
    geometry = Grid(names(len(grid)), tuple(np.linspace(0, 1, size) for size in grid))
    targets = Fields.from_array(fields.reshape(len(fields), -1, channels))
    return Samples(Layout(kind, geometry, names(channels)), inputs, targets)


def smoothing(count, grid=GRID, seed=0):
    """Two smooth float64 input channels, and two outputs of which one is not local."""
    rng = np.random.default_rng(seed)
    places = np.stack(np.meshgrid(*(np.linspace(0, 1, n) for n in grid), indexing="ij"), axis=-1)
    waves = np.cos(places @ np.linspace(-4, 5, 4 * len(grid)).reshape(len(grid), 4) + np.arange(4))
    inputs = np.einsum("...w,nwc->n...c", waves, rng.standard_normal((count, 4, 2)))
    first, second = np.moveaxis(inputs, -1, 0)
    return inputs, np.stack([first.cumsum(axis=1) / grid[0], 1000 * (first - second)], axis=-1)


def fit(data, options=None, **context):
    settings = JaxOptions(**{**PRESETS["quick"], **(options or {})})
    return JaxBackend().fit(data, settings, FitContext(FieldScaling.fit(data.targets), **context))


def error_share(model, inputs, fields):
    """For each channel, the error over that of the best constant field."""
    truth = fields.reshape(len(fields), -1, fields.shape[-1])
    squares = np.nansum((model.predict(inputs).mean - truth) ** 2, axis=(0, 1))
    return np.sqrt(squares / np.nansum((truth - truth.mean(axis=0)) ** 2, axis=(0, 1)))


def assert_same_predictions(first, second):
    np.testing.assert_array_equal(first.mean, second.mean)
    np.testing.assert_array_equal(first.scale, second.scale)


@pytest.fixture(scope="module")
def trained():
    return fit(samples(*smoothing(200)))


@pytest.mark.parametrize("grid", [(25,), GRID, (5, 6, 4)])
def test_an_operator_with_two_channels_is_learned_in_each_dimension(grid):
    model = fit(samples(*smoothing(200, grid))).model
    assert (error_share(model, *smoothing(50, grid, seed=1)) < 0.2).all()


def test_each_stage_reports_its_losses_and_keeps_its_best_epoch(trained):
    for curve, stage in zip(trained.curves, ("base", "residual"), strict=True):
        assert len(curve.train) == len(curve.validation) > 1
        assert curve.train[-1] < curve.train[0]
        assert trained.details[f"{stage}_epoch"] == np.argmin(curve.validation) + 1


def test_a_prediction_ignores_batch_and_order_and_compiles_nothing(trained):
    inputs, _ = smoothing(13, seed=1)
    whole = trained.model.predict(inputs)
    assert whole.mean.dtype == whole.scale.dtype == np.float64
    assert (whole.scale > 0).all()
    with jax.no_tracing():
        for chosen in ([4], [12, 0, 7], list(range(13))[::-1], []):
            part = trained.model.predict(inputs[chosen])
            np.testing.assert_array_equal(part.mean, whole.mean[chosen])
            np.testing.assert_array_equal(part.scale, whole.scale[chosen])


def test_inputs_of_another_shape_are_refused(trained):
    with pytest.raises(InputError, match=r"takes \(samples, 9, 12, 2\)"):
        trained.model.predict(np.zeros((3, 12, 9, 2)))


def saved_and_restored(model, layout, folder, device="cpu"):
    state = model.state()
    save_arrays(folder / "model", state.arrays, state.config)
    arrays, config = load_arrays(folder / "model")
    return JaxBackend().restore(ModelState(config, arrays), layout, device)


def test_a_saved_model_predicts_the_same(trained, tmp_path):
    data = samples(*smoothing(5, seed=1))
    restored = saved_and_restored(trained.model, data.layout, tmp_path)
    assert_same_predictions(restored.predict(data.inputs), trained.model.predict(data.inputs))
    assert json.loads(json.dumps(trained.details)) == trained.details


def test_a_change_of_units_only_rescales_the_prediction(trained):
    inputs, fields = smoothing(200)
    factor, offset = np.array([0.1, 1e-12]), np.array([101325, 0])
    model = fit(samples(inputs * factor + offset, fields * factor + offset)).model
    expected, found = trained.model.predict(inputs), model.predict(inputs * factor + offset)
    difference = (found.mean - offset) / factor - expected.mean
    assert (np.abs(difference) < 1e-3 * fields.std(axis=(0, 1, 2))).all()
    np.testing.assert_allclose(found.scale / factor, expected.scale, rtol=0.02)


@pytest.mark.parametrize("recipe", ["tuned", "published"])
def test_constant_channels_constant_points_and_absent_points_are_carried_through(recipe):
    inputs, fields = smoothing(200)
    inputs[..., 1], fields[..., 1] = 0.1, 101325.1
    fields[:, 0, 0], fields[:, 1, 1, 0] = np.nan, 0.5
    prediction = fit(samples(inputs, fields), {"recipe": recipe}).model.predict(inputs[:9])
    assert np.isnan(prediction.mean[:, 0]).all()
    assert np.isfinite(prediction.mean[:, 1:]).all()
    assert np.isfinite(prediction.scale).all()
    np.testing.assert_allclose(prediction.mean[:, 1:, 1], 101325.1, rtol=1e-12)
    truth = fields[:9, 2:, :, 0].reshape(9, -1)
    assert np.std(prediction.mean[:, 24:, 0] - truth) < 0.3 * truth.std()
    if recipe == "tuned":
        assert (prediction.mean[:, 13, 0] == 0.5).all()


def test_the_scale_learns_the_quantile_of_noise_that_depends_on_the_input():
    def noisy(count, seed):
        inputs, fields = smoothing(count, seed=seed)
        deviation = 0.3 + 1 / (1 + np.exp(-2 * inputs))
        noise = deviation * np.random.default_rng(seed + 9).standard_normal(fields.shape)
        return inputs, inputs + noise, deviation.reshape(count, -1, 2)

    options = {"residual_share": 0.4, "residual_steps": 400}
    model = fit(samples(*noisy(600, 0)[:2]), options, alpha=0.2).model
    inputs, fields, deviation = noisy(200, 1)
    prediction = model.predict(inputs)
    covered = np.abs(fields.reshape(deviation.shape) - prediction.mean) <= prediction.scale
    assert covered.mean() == pytest.approx(0.8, abs=0.03)
    assert np.corrcoef(prediction.scale.ravel(), deviation.ravel())[0, 1] > 0.9


def sensed(count, seed):
    """Histories that drive a 41 x 61 field, whose mean and spread change from point to point."""
    detail = np.random.default_rng(7).uniform(1, 3, (2, 41, 61))
    detail[1, 0], detail[0, 10:20, 10:20] = 0, np.nan
    histories = np.random.default_rng(seed).standard_normal((count, 5, 2))
    latest, total = histories[:, -1, 0, None, None], histories[:, :, 1].mean(axis=1)[:, None, None]
    smooth = latest * np.linspace(1, 2, 41)[:, None] + 2 * total * np.linspace(-1, 1, 61)
    return histories, (detail[0] + detail[1] * smooth)[..., None]


def test_histories_on_a_coarser_grid_recover_the_detail_of_the_full_one(tmp_path):
    data = samples(*sensed(300, 0))
    result = fit(data, {"working_points": 100, "start": "random"})
    assert result.details["working_grid"] == "8 x 11"
    assert 0 < result.details["interpolation_loss"] < 0.02
    histories, fields = sensed(40, 1)
    assert error_share(result.model, histories, fields) < 0.1
    restored = saved_and_restored(result.model, data.layout, tmp_path)
    assert_same_predictions(restored.predict(histories), result.model.predict(histories))


def test_errors_are_relative_to_the_physical_field_or_to_the_sources_standardised_one():
    fields = np.array([[0.0, 3, 4], [0, 6, 8], [0, 9, 12], [0, 30, 40]])[..., None]
    data, grid = samples(fields, fields), WorkingGrid((3,), (3,))
    tuned = Encoding(data.layout, InputScaling.fit(data), FieldScaling.fit(data.targets), grid)
    lengths = np.array([5, 10, 15, 50])
    expected = np.hypot(lengths / np.sqrt(np.mean(lengths**2)), NORM_FLOOR)
    np.testing.assert_allclose(tuned.norms(tuned.targets(data.targets), False), expected, 1e-6)
    source = Encoding(data.layout, *global_scalings(data), grid)
    expected = np.sqrt(np.mean(((fields - fields.mean()) / fields.std()) ** 2, axis=(1, 2)))
    np.testing.assert_allclose(source.norms(source.targets(data.targets), True), expected, 1e-6)


def test_the_parts_of_a_record_share_no_reading():
    times = np.arange(2000).astype("datetime64[D]")
    data = replace(samples(np.zeros((2000, 7, 1)), np.zeros((2000, 3, 1))), times=times)
    parts = stages.divide(data, JaxOptions())
    days = [set((part[:, None] - np.arange(7)).ravel()) for part in parts]
    assert all(days)
    assert len(set.union(*days)) == sum(map(len, days))


@pytest.mark.parametrize("count", [10, 100])
def test_each_simulation_stays_in_one_part(count):
    groups = np.tile(np.arange(count), 5)
    parts = stages.divide(replace(samples(*smoothing(5 * count)), groups=groups), JaxOptions())
    assert sum(len(set(groups[part])) for part in parts) == count
    assert len(parts.residual) > 0


def test_the_paper_preset_has_the_published_size_split_and_schedule():
    options = JaxOptions(**PRESETS["paper"])
    data = samples(*np.zeros((2, 1500, 64, 64, 1), dtype=np.float32))
    parts = stages.divide(data, options)
    assert [len(part) for part in parts] == [1000, 500, 0]
    assert stages.epoch_counts(parts, options) == (120, 80)
    inputs, fields = (array[..., :1] for array in smoothing(6, (64, 64)))
    small = samples(np.exp(inputs), fields, logarithmic=True)
    result = fit(small, {**PRESETS["paper"], "epochs": 2})
    assert result.model.parameters == 2_368_001
    assert result.details["base_epoch"] == result.details["residual_epoch"] == 2
    arrays = result.model.state().arrays
    for name, values in [("input", small.inputs[:4]), ("field", fields[:4])]:
        np.testing.assert_allclose(arrays[f"{name}.centre"], values.mean())
        np.testing.assert_allclose(arrays[f"{name}.spread"], values.std())


def test_four_samples_train_with_one_trace_a_stage_despite_a_short_last_batch(monkeypatch):
    traces = []

    def counted(*arguments):
        traces.append(arguments[2].shape)
        return network.apply(*arguments)

    monkeypatch.setattr(steps, "apply", counted)
    monkeypatch.setattr(training, "CALL_VALUES", 1)
    inputs, fields = smoothing(4, (7,))
    result = fit(samples(inputs, fields), {"epochs": 3, "layers": 1, "batch_size": 2})
    assert result.details["base_samples"] == 3
    assert traces == [(2, 7, 2), (1, 7, 2)]
    assert (result.model.predict(inputs).scale > 0).all()


class Watcher(Progress):
    """Counts steps, and interrupts one stage half-way."""

    def __init__(self, interrupted=None):
        self.interrupted, self.messages, self.left = interrupted, [], {}

    def say(self, message):
        self.messages.append(message)

    @contextmanager
    def task(self, name, total):
        self.left[name] = total

        def done(count):
            self.left[name] -= count
            if self.interrupted and self.interrupted in name and self.left[name] < total / 2:
                raise KeyboardInterrupt

        yield done


@pytest.mark.parametrize("stage", ["base", "residual"])
def test_an_interrupted_training_resumes_to_the_same_model(trained, stage, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "SECONDS_BETWEEN_SAVES", 0)
    data, checkpoint = samples(*smoothing(200)), Checkpoint(tmp_path / "place")
    with pytest.raises(KeyboardInterrupt):
        fit(data, checkpoint=checkpoint, progress=Watcher(stage))
    watcher = Watcher()
    resumed = fit(data, checkpoint=checkpoint, progress=watcher)
    assert watcher.messages[-1].startswith(f"Resuming the {stage} network after epoch")
    assert list(watcher.left.values()) == [0] * (2 if stage == "base" else 1)
    assert resumed.curves == trained.curves
    assert_same_predictions(resumed.model.predict(data.inputs), trained.model.predict(data.inputs))


def test_another_seed_gives_another_model(trained):
    assert fit(samples(*smoothing(200)), seed=1).curves != trained.curves


def test_divergence_is_an_error_that_names_the_learning_rate():
    with pytest.raises(InputError, match=r"diverged in epoch \d+.*learning_rate below 10"):
        fit(samples(*smoothing(200)), {"learning_rate": 10})


def test_data_that_the_operator_cannot_take_is_refused():
    inputs, fields = smoothing(8)
    data = samples(inputs, fields)
    mesh = Mesh(data.layout.geometry.axes, data.layout.geometry.coordinates)
    with pytest.raises(InputError, match="needs a grid"):
        fit(replace(data, layout=replace(data.layout, geometry=mesh)))
    with pytest.raises(InputError, match="holds at most 4,7"):
        fit(data, {"modes": 5})
    with pytest.raises(InputError, match="must be positive"):
        fit(samples(inputs, fields, logarithmic=True))
    inputs[3, 0, 0, 0] = np.nan
    with pytest.raises(InputError, match="NaN or infinity"):
        fit(data)


@pytest.mark.gpu
@pytest.mark.parametrize("make", [smoothing, sensed])
@pytest.mark.parametrize(("trainer", "other"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_model_predicts_the_same_on_the_other_device(make, trainer, other, tmp_path):
    if JaxBackend().choose_device("auto") != "cuda":
        pytest.skip("no CUDA GPU")
    data = samples(*make(200, seed=0))
    model = fit(data, device=trainer).model
    moved = saved_and_restored(model, data.layout, tmp_path, other)
    assert {model.device.platform, moved.device.platform} == {"cpu", "gpu"}
    inputs, fields = make(20, seed=1)
    assert (error_share(model, inputs, fields) < 0.2).all()
    here, there = model.predict(inputs), moved.predict(inputs)
    assert (np.nan_to_num(np.abs(here.mean - there.mean)) <= 1e-2 * here.scale).all()
    np.testing.assert_allclose(there.scale, here.scale, rtol=1e-4)


def test_the_hosts_64_bit_mode_changes_nothing(trained):
    inputs, fields = smoothing(200)
    expected = trained.model.predict(inputs[:5])
    with jax.enable_x64():
        predicted = fit(samples(inputs, fields)).model.predict(inputs[:5])
    np.testing.assert_allclose(predicted.mean, expected.mean, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(predicted.scale, expected.scale, rtol=1e-3)


def test_the_samples_offered_for_validation_did_not_train_the_mean(trained):
    parts = stages.divide(samples(*smoothing(200)), JaxOptions(**PRESETS["quick"]))
    assert sorted([*trained.validation[0], *parts.base]) == list(range(200))


@pytest.mark.parametrize("learning_rate", [1e-9, 0.02])
def test_a_model_of_histories_starts_at_a_linear_law_and_ends_no_worse(learning_rate, tmp_path):
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((150, 4, 2))
    fields = (inputs.reshape(150, -1) @ rng.standard_normal((8, 10)))[..., None]
    data = samples(inputs[:100], fields[:100])
    model = fit(data, {"learning_rate": learning_rate, "epochs": 2}).model
    restored = saved_and_restored(model, data.layout, tmp_path, "cpu")
    assert error_share(restored, inputs[100:], fields[100:]) < 1e-4


def test_a_full_device_names_the_setting_to_lower(monkeypatch):
    def exhausted(*_):
        jax.numpy.zeros(2**58, "uint8").block_until_ready()

    monkeypatch.setattr(training.Trainer, "train", exhausted)
    with pytest.raises(MemoryError, match="Lower batch_size"):
        fit(samples(*smoothing(40, seed=0)))
