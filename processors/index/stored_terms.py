"""The terms that job rows name."""

import sqlalchemy as sa

from processors.index import tables
from schemas.job import Terms
from schemas.rows import load_terms


class StoredTerms(dict[str, Terms]):
    """By id, read as they are asked for. An id names its content, so `known` never goes stale."""

    def __init__(self, connection: sa.Connection, known: dict[str, Terms]) -> None:
        self._connection = connection
        self._known = known

    def __missing__(self, terms_id: str) -> Terms:
        if terms_id not in self._known:
            wanted = sa.select(tables.terms.c.record).where(tables.terms.c.terms_id == terms_id)
            record = self._connection.scalar(wanted)
            if record is None:
                raise ValueError("names terms that have not been recorded")
            self._known[terms_id] = load_terms(record)
        self[terms_id] = self._known[terms_id]
        return self[terms_id]
