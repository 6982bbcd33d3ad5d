import pytest
from graph_kit import FORMS


@pytest.fixture(params=FORMS)
def nest(request):
    """Turns a compiled graph into a node, in each way that there is."""
    return FORMS[request.param]


@pytest.fixture(params=["unsaved", "saved"])
def maybe_saver(request, reopen):
    return reopen() if request.param == "saved" else None
