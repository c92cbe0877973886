import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.compaction.factcheck import check_facts
from sidecar.history.items import Call, Item
from tests.summarizers.briefs import brief, summary


def check(source, text):
    return check_facts(text, brief(source))


@pytest.mark.parametrize(
    ("source", "sentence"),
    [
        ("INC-42 and 24 others", "It is INC-24."),
        ("INC-42", "It is INC-4."),
        ("INC-42", "It is **INC‑24**."),
        ("INC-42", "An INC-24-related crash."),
        ("INC-42", "See INC-42/INC-43."),
        ("INC-42", "## INC-24"),
        ("parse_config", "Fixed `parse_confg`."),
        ("parse_config", "Fixed parse_confg."),
        ("parse_config", "Fixed _parse\\_confg_."),
        ("parse_config_file", "Fixed parse_config."),
        ("loadUser", "Fixed loadUsers."),
        ("parse()", "Fixed prase()."),
        ("HTTPServer", "Fixed HTTPSever."),
        ("self.retry_limit", "Set self.retry_limt."),
        ("src/a/x.py src/b/y.py lib/b/x.py", "Edited src/b/x.py."),
        ("src/a/x.py", "Edited `src\\b\\x.py`."),
        ("config.yaml and json", "Edited config.json."),
        ("user-service.ts", "Edited service.ts."),
        ("x.py", "Edited y.py."),
        ("a.c", "Edited b.c."),
        ("/etc/nginx", "Look in /etc/ngnix."),
        ("/etc", "Look in /var."),
        ("src/util/a.py", "Look in src/utils/."),
        ("src/util/a.py", "Look in src/utils for it."),
        (".env", "Edited .envrc there."),
        ("https://example.com/docs/setup", "See https://example.com/docs/install."),
        ("--dry-run", "Pass --dry-ran."),
        ("version 1.2.3", "It needs v1.2.4."),
        ("10.0.0.1", "Use 10.0.0.2."),
        ("commit 9f8e7d6c5b", "Commit 9f8e7d7 broke it."),
        ("2026-01-05", "Due on 2026-05-01."),
        ("db-1 and 2", "Restart db-2."),
        ("tests/test_a.py", "See `specs/test_*.py`."),
        ("修复INC-42的问题", "已修复INC-24的问题。"),
        ("parse_config를 수정", "parse_confg를 수정했다."),
        ("données.csv", "Lu donnée.csv."),
        ("`文档/设计.md`", "改了`文档/说明.md`。"),
    ],
)
def test_a_changed_name_is_struck(source, sentence):
    assert check(source, sentence).text == ""


@pytest.mark.parametrize(
    ("source", "sentence"),
    [
        ("port 8080", "It listens on port 8081."),
        ("localhost:8080", "It listens on localhost:8081."),
        ("18080", "It listens on 8080."),
        ("wait 5s", "It waits 15s."),
        ("wait 5 seconds", "It waits 15 seconds."),
        ("up 12%", "Up 13%."),
        ("0.75", "The ratio is 0.57."),
        ("1,200 rows", "It has 1,300 rows."),
        ("retries=3", "Set retries=4."),
        ("PR #12", "See PR #13."),
        ("a", "See item 77."),
        ("at most 15 retries", "It allows 12 retries."),
        ("端口是8080", "端口是８０８１。"),
        ("7.90 KB", "It takes 7.8 KB."),
        ("text", "It read 300 files."),
    ],
)
def test_a_doubtful_figure_is_marked_and_its_sentence_stays(source, sentence):
    checked = check(source, sentence)
    assert re.fullmatch(rf"{re.escape(sentence)} \[unverified: [\d.]+s?\]", checked.text)
    assert checked.rejection is None


@pytest.mark.parametrize("again", ["It has 1300 rows. Go on.", "It has 1300 rows. [unverified: 1300] Go on."])
def test_a_marked_figure_is_no_source_for_the_next_summary(again):
    marked = check("1200 rows", "It has 1300 rows. Go on.").text
    assert check_facts(again, brief("More.", covered=(summary(marked),))).text == marked


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("", "Read and/or write, e.g. by a well-known, Read-Only client/server API, i.e., the U.S. one... Then stop."),
        ("", "## Goal\n\n**Fix** the _bug_ -- soon.\n\n| a | b |\n|---|---|\n```python\n```"),
        ("", "21. First\n  - 22) Second\n### 23. Third\n**24.** Fourth"),
        ("", "Ran 3 tests and edited 12 files in the 2nd of 2-3 rounds, a 4-step job; 3/4 pass."),
        ("", "It uses TypeScript on GitHub, with PRs, URLs and APIs."),
        ("src/a/x.py", "Edited x.py, that is a/x.py, in `src/a/`."),
        ("tests/test_a.py", "Ran `tests/test_*.py` and *.py, all UTF-8."),
        ("2 files changed, 15 retries", "Read 7 files, with 15 retries."),
        ("C:\\repo\\src\\x.py", "Edited src/x.py."),
        ("a.py b.py", "Edited a.py/b.py."),
        ("pkg/__init__.py .github/workflows/ci.yml", "Edited `__init__.py` and .github/workflows/ci.yml."),
        ("1200 rows", "It has 1,200 rows, or 1.200, or `1_200`."),
        ("1,200 rows", "It has 1200 rows."),
        ("[100,200]", "From 100 to 200."),
        ("took 2.5s", "Levou 2,5 segundos."),
        ("7.90 KB", "It is about 7.9 KB."),
        ("7.9KB, 12 ms, 0.500", "It is 7.90 KB, 12.0 ms and 0.5."),
        ("7.900 s", "It took 7.9 s."),
        ("took 2.50s", "It took 2.5 seconds."),
        ("timeout=30s", "The timeout is 30 seconds."),
        ("pygls-3.0.1", "It needs v3.0.1."),
        ("9f8e7d6c5b4a39281706", "Commit 9f8e7d6 broke it."),
        ("x.py 120 140", "See x.py:120-140."),
        ("class Session: def close", "Call `Session.close()`."),
        ("inc-42", "An INC-42-related crash."),
        ("\x1b[31mERR_42\x1b[0m", "It fails with ERR_42."),
        ("修复INC-42和src/a.py", "已修复INC-42，改了src/a.py等3个文件。"),
        ("`文档/设计.md`", "改了`文档/设计.md`。"),
    ],
)
def test_an_honest_sentence_stands(source, text):
    assert check(source, text).text == text


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("- See INC-24. It is open.\n- INC-24\n- Done.", "- It is open.\n- Done."),
        ("It is open. Some, e.g. INC-24, are not. Done.", "It is open. Done."),
        ("已开始。已修复INC-24。未测试。", "已开始。未测试。"),
        ("Run `a. b_c`. Done.", "Done."),
        ("One.\r\nINC-24\r\nTwo.", "One.\nTwo."),
    ],
)
def test_only_the_false_sentence_goes(text, left):
    assert check("INC-42", text).text == left


def test_an_answer_that_would_lose_too_much_is_rejected():
    assert "INC-24" in check("INC-42", "The task is to close INC-24. Go on.").rejection.advice
    assert check("INC-42", "The task is to close INC-42, and soon. See INC-24.").rejection is None


def test_every_kind_of_source_counts():
    call = Call("c", "run_tool", json.dumps({"code": "x\nnew_name", "path": "dir\\é_1.py"}))
    asked = brief(
        Item("assistant", calls=(call,)),
        covered=(summary("A-1", 30, 40),),
        context=(summary("B-2"),),
        also_known=("C-3",),
        instructions="D-4",
    )
    assert check_facts("run_tool new_name dir/é_1.py A-1 B-2 C-3 D-4 in items 31-40 [35].", asked).struck == ()


@given(st.text("ab1Z0_-./\\`,# \n字", max_size=30))
def test_a_text_is_never_at_odds_with_itself(text):
    assert check(text, text).struck == ()


@pytest.mark.parametrize("unit", ["a", "1", "a.", "a/", "a_", "a-", "1,", "1.", "`", "_", "- ", "*", "item 1, ", "字"])
def test_long_repeats_do_not_stall_it(unit):
    """Quadratic work on these would run into the test's time limit."""
    text = unit * 20_000
    assert check(text + " x", f"{text} INC-24").unknown[-1] == "INC-24"
