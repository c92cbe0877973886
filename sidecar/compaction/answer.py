"""Whether a model's answer is a summary at all."""

import re
from collections.abc import Callable

from msgspec import Struct

from sidecar_protocol.context import CompleteResult

# A refusal is a line or two. A longer text that opens like one goes on to say something.
_LONGEST_REFUSAL = 500
_THOUGHT = re.compile(r"(?<!`)<(think|thinking)>.*?(?:(?P<end></\1>)|\Z)", re.DOTALL | re.IGNORECASE)
# Some chat templates put the opening tag in the prompt.
_THOUGHT_END = re.compile(r"^</think>$", re.MULTILINE)
_OUR_WRAPPER = re.compile(r"<summary[^<>]*+>(.*)</summary>", re.DOTALL)
_TOOL_MARKUP = re.compile(
    r"""
      <[|｜\w:▁]{0,24}?(?:tool[_▁-]?(?:call|use|code)|function|invoke|python_tag|channel\|)
    | \[(?:tool[_ ]?calls?\]|calls\ \S+\])
    | ```tool
    | (?:```\w*+\s*+)?\[?\s*+\{\s*+"(?:name|tool\w*|function\w*|arguments|type|id|action|command)"\s*+:
    | (?:assistant\ )?(?:to=)?functions\.\w
    """,
    re.VERBOSE | re.IGNORECASE,
)
# What a model says before it calls a tool is a sentence or so.
_LONGEST_LEAD_IN = 200
_INLINE_CODE = re.compile(r"(?<!`)`[^`\n]++`")
_REFUSAL = re.compile(
    r"""
      ^\W*+(?:
        (?:i(?:'m|\ am)\ )?(?:so\ |very\ |really\ )?sorry | i\ apologi[sz]e | (?:my\ )?apologies | as\ an\ ai
      | i\ (?:must\ |have\ to\ )?(?:respectfully\ )?(?:refuse|decline) | i(?:\ can't|\ cannot|\ won't)\W*+$
      | (?:cannot|can't|unable\ to)\ (?:help|assist|comply|summari[sz]e)
      | (?:there\ is\ |there's\ )?(?:nothing|no\ conversation)\ to\ summari[sz]e
      | lo\ siento | lo\ lamento | desculp[ea] | sinto\ muito | (?:je\ suis\ )?désolée? | mi\ dispiace
      | (?:es\ )?tut\ mir\ leid | entschuldigung | извините | простите
      )\b
    | ^\W*+(?:(?:很|非常)?抱歉|对不起|對不起|申し訳|すみません|죄송)
    | \bi(?:\ can't|\ can\ ?not|\ won't(?:\ be\ able\ to)?|\ will\ not|(?:'m|\ am)\ (?:un|not\ )able\ to)
      \ (?:help|assist|comply|summari[sz]e|provide|fulfill?|do\ (?:that|this)|(?:continue|proceed)\ with\ (?:that|this)
        |(?:write|create|produce|generate|complete|process)\ (?:that|this|(?:a|the)\ summary))\b
    | \b(?:no\ puedo|não\ posso|non\ posso|je\ ne\ peux\ pas)\ (?:\w+\W)?(?:ayud|ajud|aiut|aider|resum|résum|riassum)
    | \bich\ kann\ [^.]{0,60}nicht\ (?:helfen|weiterhelfen|zusammenfassen) | \bне\ могу\ (?:\w+\ ){0,3}помочь
    | 我(?:无法|無法|不能)(?:为你|为您)?(?:帮|幫|协助|協助|提供|总结|總結|满足|滿足)
    | (?:お手伝い|要約|お応え)(?:することは)?できません | (?:도와\ ?드릴|요약할)\ 수\ 없
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ERROR = re.compile(
    r"""
      \W*+(?:
        (?:api\ |http\ |\w{1,30}(?=error))?error(?:\ code)?(?:\ \d{3})?\s*+(?:[:\]"]|$)
      | an?\ (?:\w+\ )?error\ (?:has\ )?occurred\s*+(?:[.:]|$)
      | (?:http\S*+\ )?[45]\d\d\W++(?:too\ many|bad\ |unauthorized|forbidden|not\ found|internal|service|gateway|rate)
      | (?:rate\ limit\ (?:exceeded|reached)|too\ many\ requests|internal\ server\ error|service\ unavailable
        |bad\ gateway|overloaded|request\ timed\ out|something\ went\ wrong)\s*+(?:[.:,!]|$)
      | (?:null|none|undefined|n/a|no\ content)\W*+$ | (?:erro|erreur|fehler|ошибка|错误|錯誤|エラー|오류)\s*+[:：]
      )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ERROR_BODY = re.compile(r'\{\s*+"(?:error"|type"\s*+:\s*+"error")|<!doctype html|<html', re.IGNORECASE)


class Rejection(Struct, frozen=True):
    """Why an answer is no summary. `reason` is logged and holds none of its words; `advice` is for the model."""

    reason: str
    advice: str


EMPTY = Rejection("the answer was empty", "It was empty.")
CUT_OFF = Rejection("the answer was cut off", "It was cut off: write half as much.")
TOO_LONG = Rejection("the answer was too long", "It was too long: write half as much.")
NOT_FINISHED = Rejection("the answer ended in a tool call, a refusal or a filter", "Write prose, and call no tool.")
TOOL_CALL = Rejection("the answer was a tool call", NOT_FINISHED.advice)
REFUSAL = Rejection("the answer was a refusal", "Only a record of the conversation is needed, not more work on it.")
ERROR_TEXT = Rejection("the answer was an error message", "It was not a summary.")


def prose_of(answer: CompleteResult, max_tokens: int, count: Callable[[str], int]) -> str | Rejection:
    if answer.stop_reason != "stop":
        return CUT_OFF if answer.stop_reason == "length" else NOT_FINISHED
    text = without_thoughts(answer.text)
    if inner := _OUR_WRAPPER.fullmatch(text):
        text = inner[1].strip()
    if not any(map(str.isalpha, text)):
        return EMPTY
    plain = text.replace("’", "'") if len(text) <= _LONGEST_REFUSAL else ""
    if _ERROR_BODY.match(text) or _ERROR.match(plain):
        return ERROR_TEXT
    if _is_tool_call(text):
        return TOOL_CALL
    if _REFUSAL.search(_first_sentences(plain)):
        return REFUSAL
    return TOO_LONG if count(text) > max_tokens else text


def without_thoughts(text: str) -> str:
    """Removes thinking tags and their text. An unclosed tag counts only at the start: elsewhere it is quoted."""
    text = _THOUGHT.sub(lambda found: "" if found["end"] or not found.start() else found[0], text.strip())
    return _THOUGHT_END.split(text, maxsplit=1)[-1].strip()


def _is_tool_call(text: str) -> bool:
    opening = _INLINE_CODE.sub("", text[: 2 * _LONGEST_LEAD_IN])
    found = _TOOL_MARKUP.search(opening)
    if not found or found.start() > _LONGEST_LEAD_IN:
        return False
    # After some prose, JSON is more likely a quotation, and a tag with more prose after it a mention.
    return found.start() == 0 or (found[0].startswith("<") and text.endswith((">", "}")))


def _first_sentences(text: str) -> str:
    """Returns the text up to the first quotation, where a summary may report somebody's refusal."""
    return re.split(r'(?<=.)["“«「]', text, maxsplit=1)[0]
