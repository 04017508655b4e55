import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from uq_core.errors import InputError
from uq_plasticity.loading import increments, random_history, strokes
from uq_plasticity.simulation import final_stress


def drawn(index):
    """The history of this sample of the default data set."""
    return random_history(np.random.default_rng([0, index])).astype(np.float32)


def relative_l2(field, reference):
    return np.linalg.norm(field - reference) / np.linalg.norm(reference)


def change_on_halving(history, elements=4756):
    return relative_l2(final_stress(history, elements), final_stress(history, elements, 2))


@given(st.integers(0, 10**6))
def test_a_history_starts_from_rest_and_stays_under_five_percent_strain(index):
    history = drawn(index)
    assert history.shape == (101,)
    assert history[0] == 0
    assert 0 < np.abs(history).max() <= 0.05 * 110


def test_strokes_join_the_moves_between_reversals_and_ignore_pauses():
    np.testing.assert_array_equal(strokes([0, 1, 1, 3, 3, 2, -1, -1, 0]), [3, -4, 1])


@given(st.lists(st.integers(-550, 550), max_size=12), st.integers(1, 3))
def test_increments_make_the_same_strokes_as_the_history(hundredths, substeps):
    history = np.array(hundredths) / 100
    steps = increments(history, substeps)
    np.testing.assert_allclose(strokes(np.cumsum(steps)), strokes(history), atol=1e-9)
    assert (np.abs(steps) <= 0.6 / substeps + 1e-9).all()


def test_a_specimen_that_is_never_loaded_has_no_stress():
    assert not final_stress(np.zeros(101), elements=100).any()


def test_pushing_gives_the_same_von_mises_stress_as_pulling():
    np.testing.assert_allclose(final_stress(-drawn(0), 100), final_stress(drawn(0), 100), 1e-9)


def test_two_histories_that_end_alike_give_clearly_different_fields():
    direct = final_stress([2.0])
    cycled = relative_l2(final_stress([5.0, -5.0, 2.0]), direct)
    unloaded = relative_l2(final_stress([2.15, 2.0]), direct)
    print(f"\nagainst a direct pull: cycled {cycled:.1%}, unloaded {unloaded:.1%}")
    assert min(cycled, unloaded) > 0.3


@pytest.mark.parametrize("index", [0, 4, 518], ids=["flowing", "just-reversed", "unloaded"])
def test_halving_the_increments_changes_the_stress_by_under_one_percent(index):
    assert change_on_halving(drawn(index)) < 0.01


@pytest.mark.slow
def test_halving_the_increments_changes_neither_typical_nor_hard_histories_by_one_percent():
    histories = [drawn(index) for index in range(5000)]
    typical = [change_on_halving(history) for history in histories[:100]]
    # The hard ones end soon after a reversal. A coarse mesh picks out the worst of them.
    short = [history for history in histories if abs(strokes(history)[-1]) < 0.8]
    short.sort(key=lambda history: change_on_halving(history, elements=300))
    hard = [change_on_halving(history) for history in short[-20:]]
    print(f"\ntypical: median {np.median(typical):.3%}, worst {max(typical):.3%}")
    print(f"hardest 20 of {len(short)}: worst {max(hard):.3%}")
    assert max(typical + hard) < 0.01


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"history": [0, np.nan]}, "holds nan"),
        ({"history": [0, 3000]}, "in mm"),
        ({"history": np.zeros((101, 2))}, r"shape \(101, 2\)"),
        ({"history": [1], "substeps": 0}, "substeps is 0"),
    ],
)
def test_a_bad_history_is_refused_with_the_reason(arguments, message):
    with pytest.raises(InputError, match=message):
        final_stress(**arguments)
