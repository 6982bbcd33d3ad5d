"""Random sequences on a desk with staff, several approvers, deadlines and signals.

| File | Job |
|---|---|
| `agent` | The desk under test, whose model does what the customer's message says |
| `reference` | What the design says must happen. It imports nothing of handoffgraph |
| `machine` | The operations, each of which may crash, and what is compared after each |
"""

import pytest

pytest.register_assert_rewrite(f"{__name__}.machine")
