"""The same answers from a model in any state, or else an honest doubt."""

import peft
import pytest
import torch
import transformers

from collators import CausalLMCollator
from tests import toys
from tests.support import python


def fresh(model):
    return type(model)(model.config)


def with_lora(model):
    return peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj"]))


def quantised(model):
    return torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})


def never_compiled(graph, inputs):
    raise AssertionError("a probe has compiled the model")


STATES = {
    "plain": lambda model: model,
    "fresh": fresh,
    "bfloat16": lambda model: model.bfloat16(),
    "fresh, in float16": lambda model: fresh(model).half(),
    "training": lambda model: model.train(),
    "LoRA": with_lora,
    "compiled": lambda model: torch.compile(model, backend=never_compiled),
    "quantised": quantised,
    "meta": lambda model: model.to("meta"),
    "only its config": lambda model: model.config,
}


@pytest.mark.filterwarnings("ignore:.*quantiz")
@pytest.mark.parametrize("state", STATES)
def test_the_answers_do_not_depend_on_the_models_state(state):
    def given(kind, **changes):
        return STATES[state](toys.model(kind, **changes))

    llama, hybrid = given("llama", **toys.SHALLOW), given("lfm2", **toys.HYBRID)
    assert toys.codes("causal-lm", llama, padding_free=True) == []
    assert toys.codes("causal-lm", llama, padding_side="left") == []
    assert toys.codes("causal-lm", hybrid, padding_free=True) == ["packed-rows-leak"]
    for model, labels in ((llama, [5, 6, 2]), (given("bart"), [6, 2, -100])):
        assert CausalLMCollator(toys.tokenizer(), model)(["5 6"])["labels"].tolist() == [labels]


def test_virtual_tokens_join_packed_rows():
    tuning = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=4)
    model = peft.get_peft_model(toys.model("llama", **toys.SHALLOW), tuning)
    assert toys.codes("causal-lm", model) == []
    assert toys.codes("causal-lm", model, padding_free=True) == ["packed-rows-leak"]
    assert toys.codes("causal-lm", model.to("meta"), padding_free=True) == ["unverified"]


@pytest.mark.parametrize("option", [{"padding_free": True}, {"padding_side": "left"}])
def test_only_a_risky_option_is_called_unverified(option):
    model = toys.unknown(toys.model("llama", **toys.SHALLOW))
    assert toys.codes("causal-lm", model, **option) == []
    model = toys.unknown(toys.model("llama", **toys.SHALLOW)).to("meta")
    assert toys.codes("causal-lm", model) == []
    assert toys.codes("causal-lm", model, **option) == ["unverified"]


def test_a_config_of_a_huge_model_is_enough():
    huge = transformers.LlamaConfig(hidden_size=16384, num_attention_heads=128, vocab_size=200)
    assert toys.codes("causal-lm", huge, padding_free=True) == []


def test_one_rank_can_ask_a_sharded_model_alone(tmp_path):
    script = tmp_path / "sharded.py"
    script.write_text("""
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from tests import toys

mesh = init_device_mesh("cpu", (2,))
sharded = fully_shard(toys.model("lfm2", **toys.HYBRID), mesh=mesh)
parallel = DistributedDataParallel(toys.model("llama", **toys.SHALLOW))
if dist.get_rank() == 0:
    print([toys.codes("causal-lm", each, padding_free=True) for each in (sharded, parallel)])
dist.barrier()
dist.destroy_process_group()
""")
    done = python(script, ranks=2)
    assert done.stdout.strip() == "[['packed-rows-leak'], []]", done.stderr


def test_a_miniature_that_amplifies_rounding_is_not_believed():
    config = toys.settings("dory")
    assert toys.codes("causal-lm", transformers.DoryForCausalLM(config), padding_free=True) == []


def test_a_slow_model_is_run_only_if_its_miniature_cannot_answer(monkeypatch):
    monkeypatch.setattr("collators.probes.witness._QUICK_ON_A_CPU", 0)
    model, runs = toys.model("llama", **toys.SHALLOW), []
    model.register_forward_hook(lambda *_: runs.append(1))
    assert toys.codes("causal-lm", model, padding_free=True) == runs == []
    assert toys.codes("causal-lm", toys.unknown(model), padding_side="left") == []
    assert runs


def test_dropout_that_stays_on_is_not_taken_for_a_leak():
    model = toys.model("llama", **toys.SHALLOW)
    model.lm_head.register_forward_hook(lambda _, __, output: torch.dropout(output, 0.5, True))
    assert toys.codes("causal-lm", model, padding_free=True) == []
