"""Files as people save them, and files with mistakes."""

import os

import pytest

from sidecar.config.configuration import LARGEST_FILE_BYTES, Configuration

SAMPLE = '# réglages\npruning = "classic"\n\n[models."modèle*"]\nkeep_recent = 7\n'


def load(home, content):
    (home / "config.toml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Configuration({"SIDECAR_HOME": str(home)})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_is_saved(home, encoding, mark, newline):
    folder = home / "données é"
    folder.mkdir()
    configuration = load(folder, (mark + SAMPLE.rstrip().replace("\n", newline)).encode(encoding))
    options = configuration.resolve("modèle-1", {}, {}).options
    assert (configuration.problems, options.pruning, options.keep_recent) == ((), "classic", 7)


def test_a_legacy_accent_in_a_comment_does_no_harm(home):
    configuration = load(home, '# réglages\npruning = "off"'.encode("cp1252"))
    assert configuration.resolve("m", {}, {}).options.pruning == "off"


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("\ntriger_percent = 5", "toml: triger_percent is not known; did you mean trigger_percent?"),
        ("keepRecent = 5", "toml: keepRecent is not known; did you mean keep_recent?"),
        ('# pruning = 1\n\npruning = "x"', "toml: pruning must be one of classic, off, stable"),
        ("keep_recent = 1\n[models.a]\nkeep_recent = -1", "toml: models.a.keep_recent must be a whole number"),
        ('tool_kinds.read = [\n"a",\n]\nlead_percent = 101', "toml: lead_percent must be a number, at least 0 and"),
        ("\n[summarizers.opnai]\nmodel = 'm'", "toml: summarizers.opnai is not known; did you mean openai?"),
        ("[model.a]", "toml: model is not known; did you mean models?"),
        ("[daemon]\npruning = 'off'", "toml: daemon.pruning belongs at the top of the file"),
        ("[daemon]\nidle_exit_s = inf", "toml: daemon.idle_exit_s must be a number, above 0"),
        ("[models.'a*'.facts]\nstrict_role = true", 'toml: models."a*".facts.strict_role is not known; did you mean'),
        ("[models.a.facts]\nstrict_roles = 1", "toml: models.a.facts.strict_roles must be true or false"),
        ("[models.gpt-4.1]", 'toml: models.gpt-4.1 is not known; a name with a dot needs quotes: [models."gpt-4.1"]'),
        ("[[models]]", "toml: models must be a section"),
        ("trigger_percent = 50\ntarget_percent = 50", "toml: target_percent must be below trigger_percent"),
        ("\npruning = off", "line 2: pruning is not valid TOML (Invalid value); text goes in quotes"),
        ("keep_recent =\u00a05", "column 14 holds a no-break space"),
        ("pruning = “off”", "column 11 holds a left double quotation mark"),
        ("\nkeep_recent =", "line 2: keep_recent is not valid TOML"),
        ("keep_recent = 1\nkeep_recent = 2", "line 2: keep_recent is not valid TOML"),
        ('"\\u001b[2J" = 1', 'toml: "\\x1b[2J" is not known'),
        (SAMPLE.encode("cp1252"), 'toml: models."mod\ufffdle*" holds a character that is not valid Unicode'),
        ("[summarizers.openai]\napi_key = 'hunter2'", "toml: summarizers.openai.api_key is refused: keep the key"),
        ("OPENAI_API_KEY = 'hunter2'", "with api_key_env"),
        ("api_key = hunter2", "line 1: api_key is not valid TOML"),
        ("summarizers.openai.api_key_env = 'sk-hunter2'", "must be the name of an environment variable, not the key"),
        ("summarizers.openai.base_url = 'hunter2:80'", "must be an address that starts with http(s)://"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("#" * (LARGEST_FILE_BYTES + 1), "is larger than 256 KiB", id="large"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_key(home, content, says):
    (problem,) = load(home, content).problems
    assert problem.startswith(str(home / "config.toml"))
    assert says in problem
    assert "hunter2" not in problem


def test_several_mistakes_are_reported_in_order(home):
    problems = load(home, "[models.a]\nx = 1\n[daemon]\ny = 1").problems
    assert [problem.split(": ")[1].split(" is ")[0] for problem in problems] == ["models.a.x", "daemon.y"]


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: path.symlink_to(path)])
def test_something_that_is_no_file_is_a_problem(home, make):
    make(home / "config.toml")
    (problem,) = Configuration({"SIDECAR_HOME": str(home)}).problems
    assert problem.startswith(f"{home}/config.toml: ")


def test_the_last_good_settings_stay_until_the_file_is_mended(home):
    configuration = load(home, "keep_recent = 5")
    start = configuration.generation

    def save(text, name="config.toml"):
        (home / name).write_text(text)
        changed = configuration.reload()
        keep_recent = configuration.resolve("m", {}, {}).options.keep_recent
        return changed, keep_recent, len(configuration.problems), configuration.generation - start

    assert save("keep_recent = 5 # the same") == (False, 5, 0, 0)
    assert save("keep_recent = 6\noops = 1") == (True, 5, 1, 0)
    assert save("keep_recent = 9", "managed_config.toml") == (True, 5, 1, 1)
    assert save("keep_recent = 6") == (True, 6, 0, 2)
    assert save("") == (True, 9, 0, 3)
