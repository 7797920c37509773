"""A stored model with its arrays loaded and its photos named, as the file writers take it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import NDArray

from slackwater.kinds.builtin.mapping.results import SPARSE_MODEL_ARRAYS, StoredModel
from slackwater.vision.mapping.sparse_model import SparseModel


@dataclass(frozen=True, kw_only=True)
class LoadedModel(SparseModel):
    names: list[str]
    """The image file name of each photo."""

    @classmethod
    def of(cls, model: StoredModel, arrays: Mapping[str, NDArray[Any]], names: list[str]) -> Self:
        return cls(
            names=names,
            cameras=model.cameras,
            reprojection_px=model.reprojection_px,
            **{name: arrays[name] for name in SPARSE_MODEL_ARRAYS},
        )
