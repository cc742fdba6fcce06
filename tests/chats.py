"""The chat templates that trl ships, on a tokenizer that has a token for each byte."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

FOLDER = Path(find_spec("trl").origin).parent / "chat_templates"
TEMPLATES = sorted(path.stem for path in FOLDER.glob("*.jinja"))
_PLACE = {"type": "object", "properties": {"place": {"type": "string", "description": "Where."}}}
TIDE = {"name": "tide", "description": "Tells the tide.", "parameters": _PLACE | {"required": []}}
TOOLS = [{"type": "function", "function": TIDE}]


def tokenizer_with(source, eos="<end>"):
    spelling = pre_tokenizers.ByteLevel(add_prefix_space=False)
    vocabulary = {byte: at for at, byte in enumerate(sorted(spelling.alphabet()))}
    backend = Tokenizer(models.BPE(vocabulary, merges=[]))
    backend.pre_tokenizer, backend.decoder = spelling, decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, chat_template=source, bos_token="<start>", eos_token=eos
    )


@cache
def shipped(name, eos="<end>"):
    if not TEMPLATES:
        pytest.skip("this release of trl ships no templates")
    return tokenizer_with((FOLDER / f"{name}.jinja").read_text("utf-8"), eos)


def qwen(name="qwen3"):
    return shipped(name, "<|im_end|>")


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def call(arguments, content=""):
    function = {"name": "tide", "arguments": arguments}
    calls = [{"id": "123456789", "type": "function", "function": function}]
    return assistant(content, tool_calls=calls)


def result(content):
    return {"role": "tool", "name": "tide", "tool_call_id": "123456789", "content": content}


def learnt(batch, tokenizer, row=0):
    """Each run of tokens that is in the loss, decoded."""
    ids = batch["input_ids"][row].tolist()
    counts = batch["labels"][row] != -100 if "labels" in batch else batch["completion_mask"][row]
    runs, was_counted = [], False
    for id_, is_counted in zip(ids, counts.tolist(), strict=True):
        if is_counted and not was_counted:
            runs.append([])
        if is_counted:
            runs[-1].append(id_)
        was_counted = is_counted
    return [tokenizer.decode(run) for run in runs]
