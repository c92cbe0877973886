import base64
import json
import random
import string
import uuid
from statistics import median

import pytest
from tiktoken import get_encoding

from sidecar.dialects.registry import dialect_named
from sidecar.history.items import Call, Item, Media
from sidecar.tokens.counter import COUNTED_IN_FULL, ESTIMATE, PIECE, Counter, items_tokens
from tests.support.places import shared, shared_json

WINDOW = 32_000
RNG = random.Random(7)


@pytest.fixture(scope="module")
def exact():
    return Counter.exact(get_encoding("o200k_base").encode_ordinary)


def drawn(alphabet, length=6000):
    return "".join(RNG.choices(alphabet, k=length))


ODD_TEXTS = {
    "base64": base64.b64encode(RNG.randbytes(6000)).decode(),
    "hashes": "\n".join(RNG.randbytes(32).hex() for _ in range(100)),
    "uuids": " ".join(str(uuid.UUID(bytes=RNG.randbytes(16))) for _ in range(200)),
    "digits": drawn(string.digits),
    "table": ",".join(drawn(string.digits)),
    "letters": drawn(string.ascii_lowercase),
    "punctuation": drawn(string.punctuation),
    "whitespace": drawn(" \t\n"),
    "spaces": " " * 100_000,
    "emoji": drawn([chr(code) for code in range(0x1F300, 0x1F650)]),
    "rare han": drawn([chr(code) for code in range(0x4E00, 0x9FA5)]),
    "chinese": "请先阅读配置文件，然后修改数据库连接的超时时间，最后运行全部测试。" * 50,
    "japanese": "設定ファイルを読んでから、すべてのテストを実行してください。" * 50,
    "korean": "설정 파일을 읽은 다음 모든 테스트를 실행해 주세요. " * 50,
    "russian": "Прочитайте файл настроек, а затем запустите все тесты. " * 50,
    "english": "Read the configuration first, and then run all of the tests again. " * 50,
}


@pytest.mark.parametrize("kind", ODD_TEXTS)
def test_the_estimate_errs_high_on_odd_text(exact, kind):
    assert 1 <= ESTIMATE(ODD_TEXTS[kind]) / exact(ODD_TEXTS[kind]) < 2.2


def test_the_tokenizer_never_sees_more_than_a_piece():
    pieces = []
    count = Counter.exact(lambda piece: pieces.append(piece) or piece)
    assert count(" " * 50_000) == 50_000
    assert (max(map(len, pieces)), count.estimated, ESTIMATE.estimated) == (PIECE, False, True)


def test_a_huge_text_is_sampled_and_errs_high():
    pieces, words = [], COUNTED_IN_FULL
    count = Counter.exact(lambda piece: pieces.append(piece) or piece.split())
    assert words <= count("word " * words) < 1.15 * words
    assert sum(map(len, pieces)) < COUNTED_IN_FULL


def test_every_part_of_a_message_costs():
    items = [
        Item("reasoning", "ab", opaque_size=40),
        Item("assistant", "c", (Call("1", "ls", "{}"),), media=(Media("image", 9),)),
    ]
    assert items_tokens(items, len, lambda media: 100) == 4 + (2 + 10) + 1 + (4 + 2 + 2) + 100


def strings_in(value):
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return [value] if isinstance(value, str) else [text for child in children for text in strings_in(child)]


def plain_tokens(item):
    """A second opinion: the text and the decoded arguments, cut elsewhere."""
    text = "\n".join([item.text, *(text for call in item.calls for text in strings_in(json.loads(call.arguments)))])
    encode = get_encoding("o200k_base").encode_ordinary
    return 4 + sum(len(encode(text[at : at + 16_000])) for at in range(0, len(text), 16_000))


def test_on_real_transcripts_no_count_is_low_and_none_far_too_high(exact):
    ratios, ours, plain = [], 0, 0
    for path in sorted(shared("transcripts/openai-chat").iterdir()):
        counted = estimated = 0
        for message in shared_json(f"transcripts/openai-chat/{path.name}"):
            items = dialect_named("openai-chat").parse(message)
            tokens, floor = items_tokens(items, exact, lambda media: 0), plain_tokens(items[-1])
            assert tokens >= floor
            ours, plain, counted = ours + tokens, plain + floor, counted + tokens
            estimated += items_tokens(items, ESTIMATE, lambda media: 0)
            if counted >= WINDOW:
                ratios.append(estimated / counted)
                counted = estimated = 0
    print(f"{len(ratios)} windows: {min(ratios):.3f} to {max(ratios):.3f}, median {median(ratios):.3f}")
    print(f"cost over plain text: {ours / plain:.3f}")
    assert min(ratios) >= 1
    assert median(ratios) < 1.3
    assert ours / plain < 1.1
