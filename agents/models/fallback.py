"""A model that turns to others when the first one fails."""

from __future__ import annotations

from ...core import AIMessage
from .errors import (
    ContentFilterError,
    ContextLengthError,
    ModelConfigError,
    ModelError,
    RefusalError,
)
from .protocol import Model, ModelListener, ModelRequest, model_name

# A wrong key must be seen, and a refusal is an answer: neither is hidden by asking elsewhere.
_FINAL = (ModelConfigError, RefusalError, ContentFilterError)


class FallbackModel:
    """Asks each model in turn until one answers. Every call starts again with the first."""

    def __init__(self, *models: Model) -> None:
        if not models or not all(isinstance(m, Model) and not isinstance(m, type) for m in models):
            raise ModelConfigError(
                "FallbackModel takes models: FallbackModel(OpenAIModel(a), OpenAIModel(b))."
            )
        self.models = models
        self.name = model_name(models[0])

    def __repr__(self) -> str:
        return f"FallbackModel({', '.join(map(repr, self.models))})"

    async def complete(self, request: ModelRequest, listener: ModelListener) -> AIMessage:
        errors: list[ModelError] = []
        for model in self.models:
            if errors:
                listener.fallback(errors[-1], model_name(model))
            try:
                return await model.complete(request, listener)
            except _FINAL:
                raise
            except ModelError as error:
                errors.append(error)
        # An agent can mend a request that is too long, so that error goes first.
        raise next((e for e in errors if isinstance(e, ContextLengthError)), errors[-1])
