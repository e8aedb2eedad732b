"""Lua expressions over named JSON values, for the layers that may not know the engine."""

from promptforge.engine.expression import Comparison, Expression

__all__ = ["Comparison", "Expression"]
