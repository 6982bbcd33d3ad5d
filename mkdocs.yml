# The manual's site, which `make docs` builds with Zensical.
site_name: handoffgraph
use_directory_urls: false

theme:
  font: false # so that the site loads nothing from elsewhere
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

validation:
  invalid_links: true
  invalid_link_anchors: true

markdown_extensions:
  - tables
  - toc: { permalink: true }
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            filters: ["!^_"]
            inherited_members: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false

nav:
  - index.md
  - Tutorial:
      - tutorial/1-an-agent.md
      - tutorial/2-tools.md
      - tutorial/3-a-team.md
      - tutorial/4-approvals.md
      - tutorial/5-a-real-model.md
      - tutorial/6-people-and-time.md
  - Concepts:
      - concepts/graphs-and-writes.md
      - concepts/journal.md
      - concepts/effects-and-approvals.md
      - concepts/who-sees-what.md
  - How-to:
      - how-to/agents.md
      - how-to/tools.md
      - how-to/files.md
      - how-to/approvals.md
      - how-to/waiting.md
      - how-to/open-calls.md
      - how-to/inbox.md
      - how-to/teams.md
      - how-to/staff.md
      - how-to/tenants.md
      - how-to/guardrails-and-limits.md
      - how-to/redaction.md
      - how-to/streaming.md
      - how-to/receipts.md
      - how-to/testing.md
      - how-to/simulation.md
      - how-to/types.md
      - how-to/models.md
      - how-to/costs.md
      - how-to/long-chats.md
      - how-to/memory.md
      - how-to/mcp.md
      - how-to/tracing.md
      - how-to/graphs.md
      - how-to/nodes.md
      - how-to/subgraphs.md
      - how-to/porting.md
      - how-to/langchain.md
      - how-to/stores.md
      - how-to/audit.md
      - how-to/serving.md
      - how-to/customer-chat.md
      - how-to/console.md
      - how-to/deployment.md
      - how-to/front-ends.md
  - guarantees.md
  - performance.md
  - Reference:
      - API:
          - reference/api.md
          - reference/api/agents.md
          - reference/api/chats.md
          - reference/api/tools.md
          - reference/api/messages.md
          - reference/api/models.md
          - reference/api/graphs.md
          - reference/api/journal.md
          - reference/api/errors.md
          - reference/api/langchain.md
          - reference/api/testing.md
          - reference/api/server.md
          - reference/api/temporal.md
          - reference/api/hosting.md
      - reference/cli.md
      - reference/http.md
      - reference/providers.md
      - reference/langgraph.md
      - reference/journal-format.md
  - architecture.md
