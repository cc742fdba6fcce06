"""neural_compressor's `bert_dataset`, under its own names and arguments."""

from collators.compat.bert.datasets import ONNXRTBertDataset, PytorchBertDataset
from collators.compat.bert.features import (
    InputFeatures,
    convert_examples_to_features,
    load_and_cache_examples,
)
from collators.compat.bert.records import (
    ParseDecodeBert,
    TensorflowBertDataset,
    TensorflowModelZooBertDataset,
)

__all__ = [
    "InputFeatures",
    "ONNXRTBertDataset",
    "ParseDecodeBert",
    "PytorchBertDataset",
    "TensorflowBertDataset",
    "TensorflowModelZooBertDataset",
    "convert_examples_to_features",
    "load_and_cache_examples",
]
