"""Every operator, by name."""

from promptforge.pipeline.operators import inspect, transform, world

OPERATORS = inspect.OPERATORS | transform.OPERATORS | world.OPERATORS
