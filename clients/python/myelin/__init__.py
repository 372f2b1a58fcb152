"""A client of Myelin's /v1 API. `myelin.types` has the shapes of its requests and replies."""

from .client import Myelin
from .runner import ToolRunner
from .stream import Stream
from .transport import MyelinError

__all__ = ["Myelin", "MyelinError", "Stream", "ToolRunner"]
