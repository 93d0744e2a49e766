import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.chat import answer, calls, output, user
from turnlog.doctor.files.diagnosis import Diagnosis
from turnlog.doctor.files.histories import read_document
from turnlog.doctor.files.rewrite import rewrite
from turnlog.doctor.files.source import Source
from turnlog.domain.errors import InvalidRequest

MESSAGES = [user("Grüße 🌱\u2028second\x85line"), calls("a"), output("a", "\x00"), answer()]


def read(data):
    return read_document(Source(data.encode() if isinstance(data, str) else data))


def messages_of(data):
    return [history.messages for history in read(data).histories]


def dump(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


def lines(values, end="\n"):
    return "".join(dump(value) + end for value in values)


SHAPES = {
    "array": (dump(MESSAGES), 1),
    "indented array": (dump(MESSAGES, indent=2) + "\n", 1),
    "tight array": (dump(MESSAGES, separators=(",", ":")), 1),
    "request body": (dump({"model": "m", "messages": MESSAGES, "tools": []}, indent="\t"), 1),
    "lines of messages": (lines(MESSAGES), 1),
    "lines with blank lines": ("\n" + lines(MESSAGES, "\n  \n"), 1),
    "lines without a last break": (lines(MESSAGES).rstrip(), 1),
    "lines of arrays": (lines([MESSAGES] * 2), 2),
    "lines of bodies": (lines([{"messages": MESSAGES}] * 2), 2),
    "a batch file": (lines([{"custom_id": "r", "body": {"messages": MESSAGES}}] * 2), 2),
    "an array of bodies": (dump([{"id": 1, "messages": MESSAGES}] * 2, indent=2), 2),
    "an array of arrays": (dump([MESSAGES] * 2), 2),
    "joined files": ("\ufeff".join([lines(MESSAGES[:2]), lines(MESSAGES[2:])]), 1),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_is_read_in_every_encoding_and_with_every_line_ending(shape):
    text, conversations = SHAPES[shape]
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        for mark in ("", "\ufeff"):
            for newline in ("\n", "\r\n", "\r"):
                data = (mark + text.replace("\n", newline)).encode(encoding)
                assert messages_of(data) == [MESSAGES] * conversations, (encoding, mark, newline)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_new_message_is_written_as_the_file_would_have_had_it(shape, newline):
    whole = SHAPES[shape][0].replace("\n", newline).encode()
    document = read(whole)
    # Each history loses its output and gets an equal one back, which has to be written anew.
    repaired = [Diagnosis(history, "", list(history.messages), history.system, []) for history in document.histories]
    for history in document.histories:
        history.messages[2] = None
    written = b"".join(rewrite(document, repaired))
    assert messages_of(written) == messages_of(whole)
    if shape not in ("lines with blank lines", "joined files"):
        assert written == whole


def test_what_a_repair_leaves_alone_keeps_its_spelling():
    kept = r'{ "role":"user","content":"caf\u00e9 \/","n":1.10,"e":1E999 }'
    document = read(f'{{"seed": 0.10, "messages": [{kept}, {{"role": "tool"}}], "x": "\\u00e9"}}')
    (history,) = document.histories
    written = b"".join(rewrite(document, [Diagnosis(history, "", [{"a": "\ud800"}, history.messages[0]], None, [])]))
    assert written.decode() == f'{{"seed": 0.10, "messages": [{{"a":"\\ud800"}}, {kept}], "x": "\\u00e9"}}'


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**30), 10**30)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(st.characters() | st.sampled_from('"\\[]{},:\ud800')),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(JSON, min_size=1, max_size=3), st.booleans(), st.sampled_from([None, 1]))
def test_the_reader_agrees_with_the_standard_library(contents, escaped, indent):
    text = json.dumps({"messages": [user(content) for content in contents]}, ensure_ascii=escaped, indent=indent)
    assert repr(messages_of(text.encode("utf-8", "surrogatepass"))) == repr([json.loads(text)["messages"]])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("escaped", [False, True])
def test_a_last_line_that_is_torn_at_any_byte_is_reported_and_the_rest_is_read(encoding, escaped):
    last = json.dumps(user([True, False, None, -1.5e-9, 'é🌱"\n', {}]), ensure_ascii=escaped)
    start, data = len(lines(MESSAGES).encode(encoding)), (lines(MESSAGES) + last).encode(encoding)
    for cut in range(start + 2, len(data)):
        for padding in [b"", b"\n", b"\0\0\0"] if encoding == "utf-8" and data[cut - 1] < 128 else [b""]:
            document = read(data[:cut] + padding)
            assert document.histories[0].messages == MESSAGES
            assert document.torn.line == 5
            assert b"".join(rewrite(document, [])) == lines(MESSAGES).encode()


@pytest.mark.parametrize(
    ("body", "format", "system"),
    [
        ({"system": "Be brief.", "messages": []}, None, "Be brief."),
        ({"instructions": "Be brief.", "input": []}, "openai-responses", "Be brief."),
        ({"systemInstruction": {"parts": []}, "contents": []}, "gemini", {"parts": []}),
        ({"config": {"system_instruction": "Be brief."}, "contents": []}, "gemini", "Be brief."),
        ({"custom_id": "r", "params": {"system": "Be brief.", "messages": []}}, None, "Be brief."),
        ({"format": "bedrock", "history": []}, "bedrock", None),
        ({"format": "json", "messages": []}, None, None),
    ],
)
def test_a_body_gives_away_its_format_and_its_system_text(body, format, system):
    (history,) = read(dump(body)).histories
    assert (history.format, history.system) == (format, system)


def test_an_item_with_an_input_of_its_own_is_a_message_and_a_text_input_is_a_history():
    item = {"type": "custom_tool_call", "call_id": "c", "name": "sh", "input": "ls"}
    assert messages_of(lines([item, item])) == [[item, item]]
    assert messages_of(dump({"model": "m", "input": "Hello."})) == [[user("Hello.")]]


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (" \n", "The file is empty"),
        (b"\0" * 8, "The file is empty"),
        (lines([user()]) + '{"role": \n' + lines([user()] * 2), "line 4, column 1: not JSON"),
        (lines([user()]) + '{"role": "us\n' + lines([user()]), "line 2, column 13: .* inside a string"),
        (lines([user()]) + '{"role": "user",}\n', "line 2, column 17: .*no comma before"),
        ('[\n{"role": "é"},\n]', "line 3, column 1: .*no comma before"),
        ('[\n{"role": "é"} {}]', "line 2, column 15: .*delimiter"),
        ("[{'role': 'user'}]", "line 1, column 3: .*double quotes"),
        ("// saved\n[]", "line 1, column 1: .*no comments"),
        ('[\n{"role": "NaN",\n "n": NaN}]', "line 3, column 7: NaN is not a JSON number"),
        (dump(MESSAGES, indent=2)[:-40], r"line \d\d, .*cut off"),
        (dump(MESSAGES)[:-1], "line 1, .*cut off"),
        ('[\n{"content": "café"}]'.encode("cp1252"), "line 2, column 17: the byte 0xe9 is not UTF-8"),
        ("[" * 100_000, "line 1, .*nested too deeply"),
        ('[{"n": ' + "9" * 5000 + "}]", "line 1, .*digits"),
        ("\n42", "line 2, .*expected a message or a conversation"),
        (lines([user(), MESSAGES]), "line 2, .*mixes single messages with whole conversations"),
        (dump([user(), MESSAGES]), "line 1, .*mixes single messages with whole conversations"),
        (lines([user() | {"session_id": id} for id in "aab"]), "line 3, .*session_id changes from 'a' to 'b'"),
        (dump([user() | {"thread_id": id} for id in (1, 2)]), "line 1, .*several conversations"),
        ('{"messages": [], "history": []}', "both messages and history"),
        ('{\n"messages": "[]"}', "line 2, .*must be an array"),
        ('{"previous_response_id": "resp_1", "input": []}', "only a part of the history"),
        ('{"turnlog_export": 1}', "export of events"),
        (gzip.compress(b"[]", mtime=0), "gzip"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_an_unreadable_file_is_refused_with_its_line_and_its_cause(data, complaint):
    with pytest.raises(InvalidRequest, match=complaint):
        read(data)


def test_rows_are_one_conversation_if_they_share_an_id_or_a_body_holds_them():
    same, differing = ([user() | {"session_id": id} for id in ids] for ids in ("aa", "ab"))
    assert messages_of(lines(same)) == [same]
    assert messages_of(dump({"messages": differing})) == [differing]
