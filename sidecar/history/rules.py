"""Recognising a rule by its wording."""

import re

from sidecar.history.memo import remembering_short

_RULE = re.compile(
    r"""
      \b(?:
        never | always | must(?:n['’]?t)? | do\ not | don['’]?t | should(?:n['’]?t|\ not) | may\ not | avoid
      | forbid\w* | prohibit\w* | make\ sure | not\ allowed | off.limits | hands\ off | under\ no | no\ changes
      | constraints? | remember | from\ now\ on | (?:important|note|rules?|requirements?)(?=:)
      | unchanged | untouched | read.only | leave(?:\ \S+){1,5}\ (?:alone|as\ is) | (?:stay|keep)\ (?:out|away)
      | without\ (?:touch|chang|modify)ing | only\ (?:use|edit|change|touch|modify) | use\ only
      | nunca | não | sempre | siempre | no\ (?:toques|cambies|modifiques|uses|edites|borres)
      | jamais | toujours | ne(?:\ \w+)?\ pas | niemals | nicht | non\ (?:toccare|modificare|usare)
      | нельзя | никогда | всегда | не\ \w+(?:й|йте|ть)
      )\b
    | 不要|不能|不可|不得|不准|禁止|必須|必须|務必|务必|請勿|请勿|[别別][动動改碰删刪用]|ないで|必ず|지\ 마
    """,
    re.VERBOSE | re.IGNORECASE,
)
# The pattern is slow, and each rewrite asks again about the same quotes.
_find_rule = remembering_short(_RULE.search, longest=2000, most=1024)


def states_a_rule(text: str) -> bool:
    """A hint for ranking only: a rule in other words is kept like any other line."""
    return _find_rule(text) is not None
