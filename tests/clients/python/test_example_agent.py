"""The example agent, with a scripted model that calls its tools."""

from tests.clients.python.example import run_agent
from tests.clients.python.provider import Provider

CALLS = [
    ("list_files", {"path": "."}, "link\nnotes.txt\nsub/"),
    ("read_file", {"path": "notes.txt", "first_line": 2}, "2 The port is 8443."),
    ("recall_search", {"query": "8443"}, "The port is 8443."),
    ("read_file", {"path": "../outside.txt"}, "outside the folder"),
    ("read_file", {"path": "link"}, "outside the folder"),
    ("list_files", {"path": "sub/../.."}, "outside the folder"),
    ("read_file", {"path": "sub"}, "not a file"),
    ("read_file", {}, "KeyError"),
    ("write_file", {"path": "notes.txt"}, "no tool named write_file"),
]


def test_it_reads_only_its_folder_and_goes_on_with_a_session(home, tmp_path):
    folder, outside = tmp_path / "project", tmp_path / "outside.txt"
    (folder / "sub").mkdir(parents=True)
    (folder / "notes.txt").write_text("Notes\nThe port is 8443.\n")
    outside.write_text("private")
    (folder / "link").symlink_to(outside)
    calls = [*CALLS, ("read_file", {"path": str(outside)}, "outside the folder")]
    with Provider([*(call[:2] for call in calls), "It is \x1b8443.", "As I said."]) as provider:
        runs = [
            run_agent(home, folder, provider.url + "/v1", [question], "--context-window", 30_000)
            for question in ("Which port?", "Again?")
        ]
    assert [(run.returncode, run.stdout) for run in runs] == [(0, "It is 8443.\n"), (0, "As I said.\n")], runs
    results = [message["content"] for message in provider.requests[-1]["messages"] if message["role"] == "tool"]
    for (*_, expected), result in zip(calls, results, strict=True):
        assert expected in result
    assert "private" not in str(provider.requests)
