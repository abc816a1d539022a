"""The two ways of attaching the classifier, as a test's parameters."""

import pytest

ATTACHMENTS = [pytest.param("tcx", marks=pytest.mark.since_linux(6, 6)), "clsact"]
both_attachments = pytest.mark.parametrize("attach", ATTACHMENTS)
