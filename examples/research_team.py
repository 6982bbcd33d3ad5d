"""An editor asks two researchers at once, and then a nested team that drafts and checks."""

from pydantic import BaseModel

from handoffgraph import Agent, Limits, Supervisor, ToolContext, tool
from handoffgraph.testing import FunctionModel, ScriptedModel, call, say

LIBRARY = {"churn": "Churn fell to 2% in March.", "refunds": "Refunds took 3 days on average."}


class Question(BaseModel):
    topic: str


class Researcher(Agent):
    """Finds the facts on one topic."""

    input = Question
    sees = "task"
    limits = Limits(model_calls=5)

    @tool(read_only=True)
    def look_up(self, ctx: ToolContext) -> str:
        """Read the library's entry on your topic."""
        ctx.progress(f"Reading about {ctx.input.topic}")
        return LIBRARY.get(ctx.input.topic, "Nothing is known.")


class FactChecker(Agent):
    """Checks a draft against its facts."""

    progress = "Checking the draft"


class Writers(Supervisor):
    """Turns facts into a checked summary."""

    progress = "Writing"
    agents = (FactChecker,)
    forward = True


class Editor(Supervisor):
    instructions = "Ask the researcher about each topic at once, then give the facts to writers."
    agents = (Researcher, Writers)


def read_then_report(request):
    """Stands in for the researchers' model."""
    last = request.messages[-1]
    return say(last.text) if last.role == "tool" else call("look_up")


def team() -> Editor:
    facts = " ".join(LIBRARY.values())
    script = ScriptedModel(
        editor=[
            [call("ask_researcher", topic=topic) for topic in LIBRARY],
            call("ask_writers", task=facts),
        ],
        writers=[call("ask_fact_checker", task=facts), say(f"In short: {facts}")],
        fact_checker=[say("Both claims hold.")],
    )
    return Editor(model=script, agents=(Researcher(model=FunctionModel(read_then_report)), Writers))


if __name__ == "__main__":
    for event in team().chat().stream("How was the quarter?", depth=2):
        if event.type in ("progress", "done"):
            print(f"{event.agent}: {event.text}")
