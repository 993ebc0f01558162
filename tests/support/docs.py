"""The examples in the docs, so that tests run what readers copy."""

import re

from tests.support.machine import REPOSITORY


def code_blocks(page, language):
    fenced = rf"^```{language}\n(.*?)^```$"
    return re.findall(fenced, (REPOSITORY / page).read_text(), re.DOTALL | re.MULTILINE)
