"""Feed a GLUE batch to an ONNX Runtime session. Needs onnx and onnxruntime.

The model is a tiny random BERT, and the data two made-up rows.
"""

import io
import os
import tempfile
import warnings
from pathlib import Path

import onnxruntime
import torch
from transformers import BertConfig, BertForSequenceClassification

from collators import Collator
from collators.compat.bert import ONNXRTBertDataset

NAMES = ["input_ids", "attention_mask", "token_type_ids"]

with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)  # The cache is written to the working folder.
    Path("dev.tsv").write_text(
        "index\tsentence1\tsentence2\tlabel\n"
        "0\tThe river froze in January.\tIt was cold.\tentailment\n"
        "1\tShe left.\tShe stayed.\tnot_entailment\n"
    )
    dataset = ONNXRTBertDataset(".", "bert-base-cased", task="rte", dynamic_length=True)
    os.chdir(Path(__file__).anchor)

*inputs, lengths, labels = Collator()([dataset[0], dataset[1]])

size = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
config = BertConfig(num_hidden_layers=1, attn_implementation="eager", **size)
model = BertForSequenceClassification(config).eval()
exported = io.BytesIO()
with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Tracing warns of every branch in the model.
    torch.onnx.export(model, tuple(inputs), exported, input_names=NAMES, dynamo=False)

session = onnxruntime.InferenceSession(exported.getvalue())
(logits,) = session.run(None, {name: t.numpy() for name, t in zip(NAMES, inputs, strict=True)})
torch.testing.assert_close(torch.from_numpy(logits), model(*inputs).logits)
print(f"Lengths {lengths.tolist()}; ONNX Runtime and PyTorch agree on {logits.shape} logits")
