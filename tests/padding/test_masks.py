import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention

from collators import lengths_to_mask, mask_to_lengths, pad, sdpa_mask
from tests.strategies import sides
from tests.support import refused

some_lengths = st.lists(st.integers(0, 9), min_size=1, max_size=6)


@given(some_lengths, sides)
def test_masks_and_lengths_convert_both_ways(lengths, side):
    mask = lengths_to_mask(torch.tensor(lengths), 9, side=side)
    assert mask_to_lengths(mask).tolist() == lengths
    assert mask[:, 0 if side == "right" else -1].tolist() == [n > 0 for n in lengths]


def test_lengths_and_masks_are_checked_on_the_host():
    assert refused(lengths_to_mask, [5], 4)[0][0] == "bad-option"
    assert refused(lengths_to_mask, torch.tensor([-1]))[0][0] == "bad-option"
    assert refused(mask_to_lengths, torch.tensor([[1, 2]]))[0][0] == "bad-mask"
    assert refused(sdpa_mask, torch.ones(2, 3, 3))[0][0] == "bad-mask"


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("width", [5, None])
def test_they_compile_into_one_graph(side, width):
    def convert(lengths):
        mask = lengths_to_mask(lengths, width, side=side)
        return mask, mask_to_lengths(mask), sdpa_mask(mask, causal=True)

    torch.compiler.reset()
    compiled = torch.compile(convert, fullgraph=True, backend="aot_eager")
    with torch._dynamo.config.patch(capture_scalar_outputs=width is None):
        for lengths in (torch.tensor([3, 0, 1]), torch.tensor([2, 5])):
            torch.testing.assert_close(compiled(lengths), convert(lengths))


def test_with_a_width_no_value_is_read():
    # A meta tensor has no values, so anything that would wait for a GPU fails on it.
    mask = lengths_to_mask(torch.empty(3, dtype=torch.int64, device="meta"), 7, side="left")
    assert (mask.shape, mask.dtype, mask.is_meta) == ((3, 7), torch.bool, True)
    assert mask_to_lengths(mask).shape == (3,)
    assert sdpa_mask(mask, causal=True).shape == (3, 1, 7, 7)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_is_not_synchronised():
    lengths = torch.tensor([3, 1], device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        again = mask_to_lengths(lengths_to_mask(lengths, 4))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert again.tolist() == [3, 1]


@given(some_lengths.filter(any), sides, st.booleans())
def test_attention_gives_each_row_what_it_has_alone(lengths, side, causal):
    torch.manual_seed(0)
    rows = [torch.randn(length, 4) for length in lengths]
    values, mask, _ = pad(rows, 50.0, side=side, axis=0)
    allowed = sdpa_mask(mask, causal=causal)
    assert allowed.any(-1).all()  # A query with no key is what gives NaN.
    heads = values[:, None]
    together = scaled_dot_product_attention(heads, heads, heads, attn_mask=allowed)[:, 0]
    for row, output, real in zip(rows, together, mask, strict=True):
        if len(row):
            alone = scaled_dot_product_attention(*[row[None]] * 3, is_causal=causal)[0]
            torch.testing.assert_close(output[real], alone)
