"""npm's AG-UI client, unchanged, against the server."""

import subprocess

import pytest
from server_kit import Shop, served

CLIENT = "@ag-ui/client@1.0.5"
SCRIPT = """
import assert from "node:assert/strict";
import { HttpAgent } from "@ag-ui/client";

const base = process.argv[2];
const as = (who) => ({ Authorization: `Bearer ${who}` });
const open = () => new HttpAgent({ url: `${base}agent`, threadId: "t", headers: as("ann") });
const shown = (agent) => agent.messages.map((message) => message.content);

// The client also resolves on a cut stream, so the last event is checked.
async function run(agent, text, options = {}, subscriber = {}) {
  let last;
  if (text) agent.addMessage({ id: `id-${text}`, role: "user", content: text });
  await agent.runAgent(options, { ...subscriber, onEvent: ({ event }) => void (last = event) });
  assert.equal(last.type, "RUN_FINISHED");
  return last.outcome;
}

const agent = open();
await run(agent, "hi");
assert.deepEqual(shown(agent), ["hi", "You said hi"]);

const streamed = [];
await run(agent, "flaky", {}, {
  onTextMessageEndEvent: ({ messages }) => void streamed.push(messages.at(-1).content),
});
assert.deepEqual(streamed, ["Wro", "Right"]);

const [pause] = (await run(agent, "confirm")).interrupts;
assert.equal(pause.message, "Are you sure?");
const resume = [{ interruptId: pause.id, status: "resolved", payload: { approved: true } }];
assert.equal((await run(agent, null, { resume })).type, "success");

await run(agent, "refund");
assert.equal(shown(agent).at(-1), "A colleague is checking.");
assert.deepEqual(agent.pendingInterrupts, []);
const answer = await fetch(`${base}api/answer`, {
  method: "POST",
  headers: { ...as("ops"), "Content-Type": "application/json" },
  body: JSON.stringify({ thread: "t", id: agent.messages.at(-1).id, decision: "approve" }),
});
assert.equal(answer.status, 200);

for (const each of [agent, open()]) {
  await run(each);
  assert.deepEqual(shown(each), [
    "hi", "You said hi", "flaky", "Right", "confirm", "All done.", "refund", "All done.",
  ]);
}
"""


@pytest.mark.service
def test_the_stock_client_runs_pauses_resumes_and_catches_up(tmp_path):
    install = ["npm", "install", "--prefix", ".", "--ignore-scripts", "--no-audit", "--no-fund"]
    subprocess.run([*install, CLIENT], cwd=tmp_path, check=True)
    (tmp_path / "client.mjs").write_text(SCRIPT)
    with served(shop := Shop()) as desk:
        subprocess.run(["node", "client.mjs", str(desk.base_url)], cwd=tmp_path, check=True)
    assert shop.ran == [900, (900, "context of ann", "ops")]
