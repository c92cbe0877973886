"""Times search and segments on a generated session: `python -m tests.recall.benchmark [ROUNDS]`.

Tool results are stretches of Python's standard library, so words and identifiers have natural frequencies.
"""

import random
import re
import statistics
import sys
import sysconfig
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

from tests.recall.rig import NOW, Rig, call, result, user

CHINESE = "的一是不了在有我这中数据库连接失败测试文件配置错误修改函数运行结果需要检查问题服务请求返回用户"
COMMON = ["self", "return", "the", "import", "error", "value", "file", "None", "if", "e", "="]
QUERIES = 100


def chinese(rng, length):
    return "".join(rng.choices(CHINESE, k=length))


def timed(job, *arguments):
    start = perf_counter()
    job(*arguments)
    return 1000 * (perf_counter() - start)


def fill(rig, rng, corpus, rounds):
    """Returns the time of each segment's write. Sixty rounds are about 40,000 tokens."""

    def stretch(length):
        start = rng.randrange(len(corpus) - length)
        return corpus[start : start + length]

    writes = []
    for first in range(0, rounds, 60):
        messages = []
        for n in range(first, min(first + 60, rounds)):
            if n % 10 == 0:
                messages.append(user(f"Please look at INC-{n}. {stretch(200)} {chinese(rng, 40)}"))
            messages.append(call("read", {"path": f"src/pkg_{n % 97}/module_{n}.py"}, f"call_{n}", stretch(200)))
            messages.append(result(stretch(min(40_000, int(rng.lognormvariate(7.2, 1.1)))), f"call_{n}"))
        rig.append(*messages)
        event = rig.compaction(summary=stretch(4000))
        writes.append(timed(rig.archive.write_segment, rig.session, event, NOW))
        rig.commit(event)
    return writes


def report(name, times):
    cuts = statistics.quantiles(times, n=20, method="inclusive")
    print(f"{name:24} p50 {cuts[9]:6.1f} ms   p95 {cuts[18]:6.1f} ms   max {max(times):6.1f} ms")


def main(rounds):
    rng = random.Random(1)
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    corpus = "".join(path.read_text(errors="replace") for path in sources)
    names = sorted(set(re.findall(r"\b[a-z]+_[a-z_]+\b", corpus)))
    kinds = {
        "common word": lambda: rng.choice(COMMON),
        "three common words": lambda: " ".join(rng.sample(COMMON, 3)),
        "identifier": lambda: rng.choice(names),
        "identifier and word": lambda: f"{rng.choice(names)} {rng.choice(COMMON)}",
        "path or ticket": lambda: rng.choice(["module_{}.py", "INC-{}"]).format(rng.randrange(rounds)),
        "1-2 Chinese characters": lambda: chinese(rng, rng.randint(1, 2)),
        "miss": lambda: f"{rng.choice(names)}_{rng.choice(COMMON)}_x",
        "common word and miss": lambda: f"{rng.choice(COMMON)} {rng.choice(['qzx', '鲸'])}",
    }
    with TemporaryDirectory() as home, closing(Rig(Path(home))) as rig:
        report("write a segment", fill(rig, rng, corpus, rounds))
        slices = []
        while rig.archive.lag(rig.session):
            slices.append(timed(rig.archive.catch_up, rig.session, 50))
        report("index 50 items", slices)
        text = sum(len(original.event.message) for original in rig.store.originals(rig.session.history.branch))
        size = rig.folder.search.stat().st_size
        print(f"{text / 1e6:.1f} MB of messages, {size / 1e6:.1f} MB of index, built in {sum(slices) / 1000:.1f} s")
        everything = []
        for name, query in kinds.items():
            times = [timed(rig.hits, query()) for _ in range(QUERIES)]
            report(name, times)
            everything += times
        report("all searches", everything)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
