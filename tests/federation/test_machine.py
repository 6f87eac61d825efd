"""The state machine, with today's code on every node."""

from hypothesis import Phase, settings
from state_machine import Cortexes

TestCortexes = Cortexes.TestCase
TestCortexes.settings = settings(
    # Shrinking a run of real cortexes takes longer than reading it.
    phases=[Phase.generate],
    max_examples=settings.default.max_examples // 8,
    stateful_step_count=40,
)
