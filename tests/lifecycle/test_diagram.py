from processors.lifecycle.diagram import PAGE, with_diagram
from tests.support import REPOSITORY


def test_the_state_diagram_is_current():
    page = (REPOSITORY / PAGE).read_text()
    assert "queued --> running" in page
    assert with_diagram(page) == page, "run `make generate`"
