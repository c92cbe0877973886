"""Which files a shell command reads."""

import json

import pytest

from sidecar.history.items import Call
from sidecar.recall.inspection.paths import one_name_each, used_by

CASES = {
    "cat a.py 'my notes.md'": ["a.py", "my notes.md"],
    "sed -n '1,220p' src/a.py": ["src/a.py"],
    "sed -n -e 1p -e '/a|b/p' a.py": ["a.py"],
    "nl -ba a.py | sed -n '10,20p'": ["a.py"],
    "nl -b a a.py | head -n 40": ["a.py"],
    "tail -n +5 ./a.log 2>/dev/null; echo ---\nhead -20 b.log": ["a.log", "b.log"],
    "cd /srv/shop && cat ../a.py": ["/srv/a.py"],
    "/bin/zsh -lc 'cat a.py'": ["a.py"],
    "cat a.py && make": [],
    "git log | head -5": [],
    "cat a.py > b.py": [],
    "cat <<EOF\na.py\nEOF": [],
    "cat src/*.py": [],
    "cat $(ls)": [],
    "sed -i s/a/b/ a.py": [],
    "cat 'a.py": [],
    "": [],
}


def read_by(**arguments):
    return used_by(Call("c", "shell", json.dumps(arguments)), "run")


@pytest.mark.parametrize("command", CASES)
def test_a_command_reads_files_if_it_only_prints_them(command):
    assert read_by(cmd=command) == CASES[command]


def test_a_path_starts_at_the_commands_folder():
    assert read_by(command=["bash", "-lc", "sed -n '1,9p' a.py"], workdir="/srv") == ["/srv/a.py"]
    assert read_by(command="cat src/a.py", workdir="C:\\shop") == ["C:\\shop\\src\\a.py"]


def test_a_file_that_is_named_in_two_ways_gets_one_name():
    names = one_name_each(["a.py", "/srv/a.py", "b.py"], "/srv")
    assert names == {"a.py": "/srv/a.py", "/srv/a.py": "/srv/a.py", "b.py": "b.py"}
