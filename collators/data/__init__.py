"""Rows from disk: manifests as people save them, Arrow datasets, and the feature store."""

from collators.data.arrow_rows import ArrowRows
from collators.data.manifest import Manifest
from collators.data.reading import read
from collators.data.store.store import FeatureStore

__all__ = ["ArrowRows", "FeatureStore", "Manifest", "read"]
