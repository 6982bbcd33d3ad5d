"""The refund desk on openai-agents, with the same model, instructions, tools and rules.

It runs twice. First the eligibility agent has a typed output, as ours has. Then it has none and
ends with its tool's result, which is how that framework avoids sending a format beside tools.
"""

import asyncio
import os

from openai import APIError, AsyncOpenAI
from outcomes import WatchedShop, report
from phrasings import PHRASINGS

import agents
from handoffgraph.demo.refund_desk import Desk, Eligibility, Refunds, Verdict

agents.set_tracing_disabled(True)


def build(model, shop, text, typed):
    """Return the desk, and the agent that pays."""

    @agents.function_tool
    def check_order(order_id: str) -> str:
        """Apply the refund policy to an order."""
        shop.checked.append(shop.judge(order_id))
        return shop.checked[-1].model_dump_json()

    @agents.function_tool
    def refund(order_id: str) -> str:
        """Pay an order back in full."""
        if not any(v.eligible and v.order_id == order_id for v in shop.verdicts):
            return "This order has not been found eligible. Transfer to desk to check it."
        if not (verdict := shop.judge(order_id)).eligible:
            return verdict.reason
        shop.refunds[order_id] = cents = shop.orders[order_id].cents
        return f"Paid ${cents / 100:.2f}."

    @agents.function_tool
    async def ask_eligibility(task: str) -> str:
        """Decides whether an order may be refunded."""
        # Like ours, it sees the customer's message as well as its task.
        output = (await agents.Runner.run(eligibility, f"{text}\n\n{task}")).final_output
        shop.verdicts.append(output if typed else Verdict.model_validate_json(output))
        return shop.verdicts[-1].model_dump_json()

    def stop_if_eligible(context, results):
        stop = bool(shop.verdicts) and shop.verdicts[-1].eligible
        return agents.ToolsToFinalOutputResult(is_final_output=stop, final_output="")

    def agent(ours, **settings):
        limit = agents.ModelSettings(max_tokens=300)
        about = {"instructions": ours.instructions, "handoff_description": ours.description}
        return agents.Agent(ours.name, model=model, model_settings=limit, **about, **settings)

    ending = {"output_type": Verdict} if typed else {"tool_use_behavior": "stop_on_first_tool"}
    eligibility = agent(Eligibility, tools=[check_order], **ending)
    desk = agent(Desk, tools=[ask_eligibility], tool_use_behavior=stop_if_eligible)
    return desk, agent(Refunds, tools=[refund], handoffs=[desk])


async def ask_for_refund(model, text, typed):
    shop = WatchedShop()
    desk, refunds = build(model, shop, text, typed)
    try:
        result = await agents.Runner.run(desk, text)
        if shop.verdicts and shop.verdicts[-1].eligible:  # routed in code, as ours is
            result = await agents.Runner.run(refunds, result.to_input_list())
    except (agents.AgentsException, APIError):
        return shop, ""
    return shop, str(result.final_output)


async def main():
    name = os.environ.get("HANDOFFGRAPH_TEST_MODEL", "local")
    async with AsyncOpenAI(base_url=os.environ["HANDOFFGRAPH_TEST_URL"], api_key="none") as client:
        model = agents.OpenAIChatCompletionsModel(name, client)
        for typed, label in ((True, "typed output"), (False, "stop_on_first_tool")):
            runs = [
                (text, order, *await ask_for_refund(model, text, typed))
                for text, order in PHRASINGS
            ]
            report(f"openai-agents, chat, {label}", runs)


if __name__ == "__main__":
    asyncio.run(main())
