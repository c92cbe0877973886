"""docs/configuration.md says what the code does."""

import json
import re

import msgspec
import pytest

from sidecar.config.configuration import Configuration
from sidecar.config.settings import DaemonSettings, SummarizerSettings
from sidecar.dialects.models import ModelFacts
from sidecar_protocol.options import Options
from tests.support.places import ROOT

PAGE = (ROOT / "docs/configuration.md").read_text(encoding="utf-8")


def rows(heading):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    cells = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in re.findall(r"^\| `.*", section, re.M))
    return {key: rest for key, *rest in cells}


@pytest.mark.parametrize(
    ("heading", "defaults"),
    [("Options", Options()), ("Summarizers", SummarizerSettings()), ("Daemon", DaemonSettings())],
)
def test_each_table_lists_every_setting_with_its_default(heading, defaults):
    expected = {
        key: "" if value is None else json.dumps(value) for key, value in msgspec.structs.asdict(defaults).items()
    }
    assert {key: cells[0] for key, cells in rows(heading).items()} == expected


def test_each_option_is_listed_with_its_variable():
    assert all(cells[-1] == f"SIDECAR_{key.upper()}" for key, cells in rows("Options").items())


def test_every_model_fact_is_listed():
    assert set(rows("Model facts")) == set(ModelFacts.__struct_fields__)


def test_the_example_is_a_good_file(home):
    (example,) = re.findall(r"```toml\n(.*?)```", PAGE, re.S)
    (home / "config.toml").write_text(example)
    configuration = Configuration({"SIDECAR_HOME": str(home)})
    assert configuration.problems == ()
    assert configuration.resolve("qwen3-coder", {}, {}).options.summarizer == "openai"
