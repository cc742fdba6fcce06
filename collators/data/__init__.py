"""Rows from disk: manifests as people save them, Arrow datasets, the feature store, and mixes."""

from collators.data.arrow_rows import ArrowRows
from collators.data.manifest import Manifest
from collators.data.mixing import mix
from collators.data.reading import read
from collators.data.store.store import FeatureStore

__all__ = ["ArrowRows", "FeatureStore", "Manifest", "mix", "read"]
