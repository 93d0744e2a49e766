"""Each stored field that could hold text is listed as content, as a digest or as structure."""

import re
from dataclasses import fields

import pytest

from turnlog.domain import content
from turnlog.domain.events import EVENT_TYPES
from turnlog.projections.transcript.saved import RENDERINGS
from turnlog.storage.tables import ANSWERS, ATTACHMENTS, CHUNKS, EVENTS, projected_tables

NUMBERS = {"int", "float", "bool", "None", "tuple"}
ADVICE = "Say in turnlog/domain/content.py what each of these fields holds."


@pytest.mark.parametrize("name", EVENT_TYPES)
def test_each_field_of_an_event_is_listed_once(name):
    declared = [field.name for field in fields(EVENT_TYPES[name]) if set(re.findall(r"\w+", field.type)) - NUMBERS]
    assert sorted(sum(content.fields_of(EVENT_TYPES[name]), ())) == sorted(declared), ADVICE


def test_each_column_of_a_table_is_listed_once(db):
    db.connect().close()
    if db.is_postgres:
        columns = db.sql(
            "SELECT table_name, column_name FROM information_schema.columns"
            f" WHERE table_schema = '{db.schema}' AND data_type NOT IN ('bigint', 'integer', 'smallint', 'boolean')"
        )
    else:
        columns = db.sql(
            "SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c"
            " WHERE t.type = 'table' AND c.type NOT IN ('INTEGER', 'REAL')"
        )
    listed = [(table, column) for table, kinds in content.TABLES.items() for column in sum(kinds, ())]
    assert sorted(listed) == sorted(pair for pair in columns if pair[1] not in ("tenant", "conversation")), ADVICE


def test_a_redaction_reaches_each_table_that_has_content_or_digests():
    rebuilt = {table.name for table in projected_tables()}
    overwritten = {EVENTS.name, ATTACHMENTS.name, ANSWERS.name, CHUNKS.name, "turnlog_search_entries"}
    overwritten.add(RENDERINGS.name)  # whose rows are deleted
    holding = {table for table, kinds in content.TABLES.items() if kinds.content or kinds.digests}
    assert holding - rebuilt == overwritten, "Have storage/overwrite.py rewrite the table, and then name it here."
