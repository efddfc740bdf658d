import json

import pytest

from fairwatch import saved_json
from fairwatch.errors import FairwatchError
from tests.support import data


def split(path):
    with path.open("rb") as file:
        return [(line, json.loads(text)) for line, text in saved_json.split_records(file, path)]


@pytest.mark.parametrize("between", ["\n", "\r\n", "\n\n"])
def test_json_lines_that_begin_with_an_array_have_no_limit(tmp_path, monkeypatch, between):
    monkeypatch.setattr(saved_json, "MAX_DOCUMENT_BYTES", 100)
    first, second, *others = data.history()[:80]
    values, path = [others, first, [second], []], tmp_path / "batches.jsonl"
    path.write_bytes(between.join(map(json.dumps, values)).encode())
    assert [value for _, value in split(path)] == values


def test_an_array_over_several_lines_is_still_one_document(tmp_path, monkeypatch):
    (path := tmp_path / "a.json").write_text('[{"a": [1]},\n{"b": [2]}]\n')
    assert split(path) == [(1, {"a": [1]}), (2, {"b": [2]})]
    monkeypatch.setattr(saved_json, "MAX_DOCUMENT_BYTES", 10)
    with pytest.raises(FairwatchError, match="one JSON document"):
        split(path)
