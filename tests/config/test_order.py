"""Which source wins, and what the environment and a session may say."""

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.config.configuration import Configuration
from sidecar.config.layers import merged_options
from sidecar.config.settings import DaemonSettings, Settings, SummarizerSettings
from sidecar.errors import Refusal
from sidecar_protocol.options import Options

DEFAULT = Options()
PROPORTION = DEFAULT.target_percent / DEFAULT.trigger_percent


def load(home, user="", managed=""):
    (home / "config.toml").write_text(user)
    (home / "managed_config.toml").write_text(managed)
    configuration = Configuration({"SIDECAR_HOME": str(home)})
    assert configuration.problems == ()
    return configuration


def refusal(call, *arguments):
    with pytest.raises(Refusal) as caught:
        call(*arguments)
    assert caught.value.data.reason == "invalidParams"
    return str(caught.value)


def test_without_files_everything_is_at_its_default(home):
    configuration = Configuration({"SIDECAR_HOME": str(home / "absent")})
    assert configuration.resolve("m", {}, {}) == Settings()
    assert (configuration.daemon, configuration.problems) == (DaemonSettings(), ())


@pytest.mark.parametrize("first", range(7))
def test_the_first_source_that_has_a_setting_wins_and_is_named(home, first):
    def file(section, top):
        return f"keep_recent = {100 + top}\n" * (first <= top) + (
            f"[models.m]\nkeep_recent = {100 + section}" * (first <= section)
        )

    environment = {"SIDECAR_KEEP_RECENT": "100" if first == 0 else " "}
    session = {"keepRecent": 101} if first <= 1 else {}
    configuration = load(home, file(2, 3), file(4, 5))
    origins = [
        "environment variable SIDECAR_KEEP_RECENT",
        "session option",
        f"{home}/config.toml [models.m]",
        f"{home}/config.toml",
        f"{home}/managed_config.toml [models.m]",
        f"{home}/managed_config.toml",
        "default",
    ]
    value = 100 + first if first < 6 else DEFAULT.keep_recent
    explained = {s.key: (s.value, s.origin) for s in configuration.explain("m", session, environment)}
    assert explained["keep_recent"] == (value, origins[first])
    assert configuration.resolve("m", session, environment).options.keep_recent == value


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("model", "section"),
    [
        ("gpt-5", "gpt-5"),
        ("GPT-5.1", "gpt-5*"),
        ("gpt-5-mini", "gpt-5*-mini"),
        ("gpt-4o", "gpt-*"),
        ("claude[1m]", "claude[1m]"),
        ("org/llama", "*"),
    ],
)
def test_the_more_specific_section_wins_in_any_order(home, model, section, order):
    patterns = ["*", "gpt-*", "gpt-5*", "gpt-5*-mini", "gpt-5", "claude[1m]"]
    text = "".join(f'[models."{pattern}"]\nkeep_recent = {patterns.index(pattern)}\n' for pattern in patterns[::order])
    assert patterns[load(home, text).resolve(model, {}, {}).options.keep_recent] == section


def test_tables_combine_key_by_key(home):
    user = """
        daemon.idle_exit_s = 0.5
        summarizers.openai = { model = "small", base_url = "http://localhost:1/v1" }
        [models."gpt*"]
        summarizers.openai.model = "large"
        facts.max_images = 3
        [models.gpt-5.facts]
        strict_roles = true
    """
    configuration = load(home, user, "summarizers.openai.timeout_s = 9\ndaemon.max_summary_calls = 1")
    settings = configuration.resolve("gpt-5", {}, {})
    assert settings.summarizers == {
        "client": SummarizerSettings(),
        "openai": SummarizerSettings(model="large", base_url="http://localhost:1/v1", timeout_s=9),
        "anthropic": SummarizerSettings(),
    }
    assert settings.facts == {"max_images": 3, "strict_roles": True}
    assert configuration.resolve("other", {}, {}).facts == {}
    assert configuration.daemon == DaemonSettings(idle_exit_s=0.5, max_summary_calls=1)


@pytest.mark.parametrize("field", msgspec.structs.fields(Options), ids=lambda field: field.name)
def test_every_option_has_a_variable(home, field):
    value = getattr(DEFAULT, field.name)
    variable = f"SIDECAR_{field.name.upper()}"
    explained = {s.key: s for s in load(home).explain("m", {}, {variable: str(value)})}
    assert (explained[field.name].value, explained[field.name].origin) == (value, f"environment variable {variable}")


@pytest.mark.parametrize(
    ("option", "text", "value"),
    [
        ("compaction_mode", "  Transcript\n", "transcript"),
        ("compaction_detail", "NONE", "none"),
        ("tail_percent", "12.5", 12.5),
        ("max_body_bytes", "1_000_000", 1_000_000),
        ("tool_kinds", "Peek = READ, sh=run,", {"Peek": "read", "sh": "run"}),
        ("tool_kinds", '{"edit": ["Patch"]}', {"Patch": "edit"}),
    ],
)
def test_a_variable_is_read_as_people_type_it(home, option, text, value):
    assert getattr(load(home).resolve("m", {}, {f"SIDECAR_{option.upper()}": text}).options, option) == value


@pytest.mark.parametrize(
    ("variable", "text", "says"),
    [
        ("SIDECAR_COMPACTION_MODE", "segment", "one of segments, summary, transcript"),
        ("SIDECAR_COMPACTION_MODE", "\udcff", "one of segments, summary, transcript"),
        ("SIDECAR_TRIGGER_PERCENT", "nan", "a number, above 0 and at most 100"),
        ("SIDECAR_KEEP_RECENT", "1.5", "a whole number, at least 0"),
        ("SIDECAR_TOOL_KINDS", "peek", "one of ask, edit, other, plan, read, run, skill"),
        ("SIDECAR_TARGET_PERCENT", "100", "below SIDECAR_TRIGGER_PERCENT, which is at most 100"),
    ],
)
def test_a_bad_variable_is_refused_with_the_allowed_values(home, variable, text, says):
    message = refusal(load(home).resolve, "m", {}, {variable: text})
    assert variable in message
    assert says in message


@pytest.mark.parametrize(
    ("stored", "sent", "merged"),
    [
        ({"pruning": "off"}, {"keepRecent": 4.0}, {"pruning": "off", "keepRecent": 4}),
        ({"pruning": "off"}, {"pruning": None, "twoPass": None}, {}),
        ({"fromTheFuture": 1}, {}, {"fromTheFuture": 1}),
        ({"fromTheFuture": 1}, {"fromTheFuture": None}, {}),
        ({}, {"toolKinds": []}, {"toolKinds": {}}),
        ({}, {"toolKinds": {"read": "read"}}, {"toolKinds": {"read": "read"}}),
        (
            {},
            {"toolKinds": {"read": ["a", "b"], "plan": {}, "sh": "run"}},
            {"toolKinds": {"a": "read", "b": "read", "sh": "run"}},
        ),
    ],
)
def test_options_are_merged_into_the_stored_ones(stored, sent, merged):
    before = dict(stored)
    assert merged_options(stored, sent) == merged
    assert stored == before


@pytest.mark.parametrize(
    ("sent", "says"),
    [
        ({"compactionMod": "summary"}, "compactionMod is not known; did you mean compactionMode?"),
        ({"keep_recent": None}, "did you mean keepRecent?"),
        ({"zzz": 1}, "the choices are compactionMode, "),
        ({"pruning": "fast"}, "pruning must be one of classic, off, stable."),
        ({"keepRecent": True}, "keepRecent must be a whole number"),
        ({"triggerPercent": 10**400}, "triggerPercent must be a number"),
        ({"toolKinds": {"read": ["a"], "edit": ["a"]}}, "toolKinds gives the tool a two kinds"),
        ({"toolKinds": {"write": ["a"]}}, "one of ask, edit, other, plan, read, run, skill"),
        ({"targetPercent": 60}, "targetPercent must be below triggerPercent, which is 60"),
        ({"baseUrl": "hunter2"}, "set in config.toml"),
        ({"summarizer": {"baseUrl": "hunter2"}}, "set in config.toml"),
        ({"apiKey": "hunter2"}, "api_key_env"),
    ],
)
def test_a_bad_option_is_refused_by_name(sent, says):
    message = refusal(merged_options, {"triggerPercent": 60}, sent)
    assert says in message
    assert "hunter2" not in message


def test_options_stored_by_another_release_are_passed_over(home):
    stored = {"fromTheFuture": 1, "pruning": "psychic", "keepRecent": 9}
    assert load(home).resolve("m", stored, {}).options == Options(keep_recent=9)


@pytest.mark.parametrize(
    ("session", "user", "trigger", "target"),
    [
        ({"triggerPercent": 50}, "", 50, 50 * PROPORTION),
        ({"triggerPercent": DEFAULT.target_percent + 1}, "", None, (DEFAULT.target_percent + 1) * PROPORTION),
        ({"triggerPercent": 95}, "", 95, DEFAULT.target_percent),
        ({"targetPercent": 95}, "", 100, 95),
        ({"targetPercent": 10}, "", DEFAULT.trigger_percent, 10),
        ({"triggerPercent": 40}, "target_percent = 40", 40, 40 * PROPORTION),
        ({"targetPercent": 40}, "trigger_percent = 30", 40 / PROPORTION, 40),
        ({"triggerPercent": 41}, "target_percent = 40", 41, 40),
    ],
)
def test_the_weaker_of_trigger_and_target_gives_way(home, session, user, trigger, target):
    options = load(home, user).resolve("m", session, {}).options
    assert (options.trigger_percent, options.target_percent) == (trigger or session["triggerPercent"], target)


SCALARS = st.none() | st.booleans() | st.integers(-1, 101) | st.floats() | st.sampled_from(["off", "read", ""])
NAMES = st.sampled_from(["triggerPercent", "targetPercent"]) | st.sampled_from(Options.__struct_encode_fields__)
VALUES = SCALARS | st.lists(SCALARS, max_size=2) | st.dictionaries(st.sampled_from(["read", "x"]), SCALARS)


def test_whatever_is_accepted_resolves_to_valid_options(home):
    configuration = load(home, "trigger_percent = 30", "target_percent = 60")

    @given(st.lists(st.dictionaries(NAMES, VALUES, max_size=2), max_size=4))
    def check(opens):
        stored = {}
        for sent in opens:
            try:
                stored = merged_options(stored, sent)
            except Refusal:
                continue
            options = configuration.resolve("m", stored, {}).options
            assert msgspec.convert(msgspec.to_builtins(options), Options) == options
            assert options.target_percent < options.trigger_percent

    check()
