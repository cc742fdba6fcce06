import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from collators import CollationError
from collators.audio import samples
from tests.support import noise

levels = st.sampled_from(
    [0, 1e-8, 3e-7, 0.5, -1, 1.999, -2, 4.5, 101, 3e9, np.inf, -np.inf, np.nan]
)


def verdict(clip, any_scale):
    notes = []
    try:
        samples.check_level(clip, notes, any_scale)
    except CollationError as error:
        return error.diagnostics
    return notes


@given(
    st.lists(levels, min_size=1, max_size=5).map(np.float32)
    | st.lists(st.sampled_from([0, 1, -32768, 32767]), min_size=1, max_size=5).map(np.int16),
    st.booleans(),
)
def test_the_quick_look_at_a_clip_passes_only_what_the_exact_one_does(clip, any_scale):
    quick = verdict(clip, any_scale)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(samples, "_is_plainly_sound", lambda clip: False)
        assert quick == verdict(clip, any_scale)


@given(
    st.sampled_from([1, 2, 400, 2**15 + 1, 200_000]),
    st.sampled_from([1e-3, 0.1, 1]),
    st.sampled_from([0, 0.05, 0.1, -0.3, 3]),
)
def test_a_clip_is_normalised_exactly_whatever_its_offset(size, gain, offset):
    clip = (noise(size) + np.float32(offset)) * np.float32(gain)
    target, exact = np.empty_like(clip), clip.astype(np.float64)
    samples.normalise(target, clip)
    expected = (exact - exact.mean()) / np.sqrt(exact.var() + 1e-7)
    np.testing.assert_allclose(target, expected, atol=2e-5)
