"""Windows whose limits are worked out together get what each would get alone."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from toy_worlds import pipe, record, trained_on

from uq_core.sensor.selecting import stretches


@pytest.fixture(scope="module")
def sensor(tmp_path_factory):
    return trained_on(record(*pipe(900, seed=0)), tmp_path_factory.mktemp("pipe") / "run")


@pytest.mark.filterwarnings("ignore::uq_core.errors.NoBandWarning")
@pytest.mark.parametrize("wanted", [{}, {"at": [[0.11], [0.5]]}, {"quantities": ["peak"]}])
def test_gaps_and_faults_among_sound_windows_change_no_other_band(sensor, wanted, monkeypatch):
    monkeypatch.setattr(stretches, "_VALUES", 3 * 40)
    log = pipe(19, seed=1)[0].to_numpy()
    windows = sliding_window_view(log, 3, axis=0).transpose(0, 2, 1).copy()
    windows[[5, 6], :, 2] = np.nan
    windows[9] = np.nan
    windows[12, :, 4] += 30
    together = sensor.predict(windows, **wanted)
    assert together.has_band.sum() == 16 and together.faulty_sensors[12] == ("g5",)
    for at, window in enumerate(windows):
        alone = sensor.predict(window[None], **wanted)
        assert (alone.status[0], alone.reasons[0]) == (together.status[at], together.reasons[at])
        for part in ("mean", "lower", "upper"):
            np.testing.assert_allclose(getattr(together, part)[at], getattr(alone, part)[0], 1e-6)
