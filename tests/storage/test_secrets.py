import json

import pytest
from msgspec import Raw

from sidecar.storage import secrets
from sidecar.storage.secrets import SecretFilter, secret_of


@pytest.mark.parametrize("text", ["sk-Xq7pL2vT9z", 'pa"ss\\wörd 1', "@@@@@", "two\nlines", "数据库密码", "-abc"])
@pytest.mark.parametrize("around", ["{}", "x{}y", "a {} and {}."])
@pytest.mark.parametrize("nested", [False, True])
def test_a_secret_is_found_by_its_hash_wherever_it_stands(text, around, nested):
    def message(secret):
        content = around.replace("{}", secret)
        return {"role": "user", "content": json.dumps([content]) if nested else content}

    secret = secret_of(text)
    scrubbed = SecretFilter((secret,)).message(Raw(json.dumps(message(text)).encode()))
    assert json.loads(bytes(scrubbed)) == message("[redacted]")
    assert text not in repr(secret)


def test_other_text_keeps_its_bytes():
    raw = Raw(b'{"role": "user",  "content": "sk-Xq7pL2vT9y"}')
    assert SecretFilter((secret_of("sk-Xq7pL2vT9z"),)).message(raw) == raw


@pytest.mark.parametrize("text", ["abc", "redact"])
def test_a_text_that_is_part_of_too_much_else_is_not_remembered(text):
    assert secret_of(text) is None


def test_an_image_is_not_hashed_at_every_offset(monkeypatch):
    secrets_filter, hashed = SecretFilter((secret_of("sk-Xq7pL2vT9z"),)), []
    digest = secrets._digest
    monkeypatch.setattr(secrets, "_digest", lambda key, text: hashed.append(text) or digest(key, text))
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "iVBORw0KGgo" * 20_000}}
    message = {"role": "user", "content": [image, {"type": "text", "text": "sk-Xq7pL2vT9z"}]}
    scrubbed = json.loads(bytes(secrets_filter.message(Raw(json.dumps(message).encode()))))
    assert scrubbed["content"] == [image, {"type": "text", "text": "[redacted]"}]
    assert len(hashed) < 10
