"""An endless coding session. Its text is Python's standard library, so words and escapes have natural frequencies."""

import random
import sysconfig
from functools import cache
from itertools import chain, count, islice
from pathlib import Path

from tests.support.checkers.builders import BUILDERS

CHINESE = "的一是不了在有我这中数据库连接失败测试文件配置错误修改函数运行结果需要检查问题服务请求返回用户"
CHAT = BUILDERS["openai-chat"]


@cache
def corpus():
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(path.read_text(errors="replace") for path in sources)


def chinese(rng, length):
    return "".join(rng.choices(CHINESE, k=length))


def rounds(seed=1):
    """The messages of each round: about 3 KB, with a long tail. Every tenth starts a turn."""
    rng, text = random.Random(seed), corpus()

    def stretch(length):
        start = rng.randrange(len(text) - length)
        return text[start : start + length]

    for number in count():
        task = [] if number % 10 else [CHAT.user(f"Please look at INC-{number}. {stretch(200)} {chinese(rng, 40)}")]
        call = f"call_{number}", "read", {"path": f"src/pkg_{number % 97}/module_{number}.py"}
        output = stretch(min(40_000, int(rng.lognormvariate(7.2, 1.1))))
        yield [*task, *CHAT.reply(stretch(200), [call]), CHAT.result(call[0], output)]


def messages_of(source, how_many):
    """Of the next rounds."""
    return list(chain.from_iterable(islice(source, how_many)))
