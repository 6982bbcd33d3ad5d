"""Random sequences of operations on one conversation, checked against a reference model.

| File | Job |
|---|---|
| `scripts` | What the agents' models will say, and how each tool call will go |
| `agents` | The agents under test |
| `world` | Follows the scripts for their tools and their model, and reports what those see |
| `forms` | The places in which an agent runs: a chat, a team, a node, a child, a `Send` |
| `store` | A store that crashes at a chosen commit |
| `observations` | What the world reports, and what the public API shows between operations |
| `reference` | What the design says must happen. It imports nothing of handoffgraph |
| `oracle` | Holds the observations against the reference |
| `safety` | Two promises about money, checked without the reference |
| `strategies`, `machine` | What Hypothesis draws, and the operations that it chooses among |
| `desk` | A second machine, for staff, several approvers, deadlines and signals |
"""
