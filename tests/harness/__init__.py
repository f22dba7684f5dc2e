"""What the Python tests share. A story is `def story(compile)`: a program that uses the `compile` it is given."""

from harness.backends import CountingBackend, OperatorLog
from harness.observation import describe, first_difference
from harness.stories import case, fresh_state, same_as_eager

__all__ = ["CountingBackend", "OperatorLog", "case", "describe", "first_difference", "fresh_state", "same_as_eager"]
