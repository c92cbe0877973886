"""The rules that one session's decisions follow, from its profile, its environment and the configuration."""

import time
from functools import partial

from msgspec.structs import replace

from sidecar.config.settings import Settings, SummarizerName
from sidecar.dialects.models import facts_for
from sidecar.dialects.registry import dialect_named
from sidecar.draft import Draft, Rules
from sidecar.engine.preparing import Fallback
from sidecar.history.state import Profile
from sidecar.sessions.stored import Stored
from sidecar.sessions.surroundings import Surroundings
from sidecar.sessions.windows import Windows
from sidecar.summarizers.choice import summarizer_for
from sidecar.summarizers.interface import Summarizer


class Drafting:
    def __init__(self, surroundings: Surroundings, windows: Windows) -> None:
        self._surroundings, self._windows = surroundings, windows
        self._settings: tuple[object, Settings] | None = None

    def settings(self, profile: Profile) -> Settings:
        """Refuses a bad variable or option."""
        configuration, environment = self._surroundings.configuration, self._windows.environment
        key = configuration.generation, profile, environment
        if self._settings is None or self._settings[0] != key:
            self._settings = key, configuration.resolve(profile.model.name, profile.options, environment)
        return self._settings[1]

    def draft(self, stored: Stored, profile: Profile | None = None) -> Draft:
        """`profile` is one that is about to be stored."""
        session, folder = stored.session, stored.store.folder
        profile = profile or session.profile
        settings = self.settings(profile)
        rules = Rules(
            dialect_named(session.dialect),
            settings.options,
            facts_for(profile.model.name, session.dialect, settings.facts),
            self._surroundings.vocabulary.counter,
            stored.store.restore,
            str(folder.log),
            str(folder.segment_index),
        )
        return Draft(session, rules, time.time())

    def without_model(self, profile: Profile) -> Fallback | None:
        """Why there is no `summarizer` to ask, if there is none."""
        options = self.settings(profile).options
        if options.summarizer == "extractive":
            return Fallback("the summarizer is extractive")
        has_model = options.summarizer != "auto" or self._windows.offering_model(options.passthrough)
        return None if has_model else Fallback("no model is offered")

    def summarizer(self, profile: Profile) -> Summarizer:
        settings = self.settings(profile)
        chosen = settings.options.summarizer
        name: SummarizerName = "client" if chosen in ("auto", "extractive") else chosen
        ask_host = partial(self._windows.complete, settings.options.passthrough)
        return summarizer_for(name, settings.summarizers[name], self._windows.environment, ask_host)


def without_segments(failed: Draft) -> Draft:
    """A fresh draft, whose compactions write no segment and point at the log instead."""
    rules = replace(failed.rules, options=replace(failed.options, compaction_mode="transcript"))
    return Draft(failed.base, rules, failed.now)
