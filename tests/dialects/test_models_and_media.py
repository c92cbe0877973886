import base64
import io

import pytest
from PIL import Image

from sidecar.dialects.media import image_limit, media_of, media_tokens
from sidecar.dialects.models import facts_for
from sidecar.errors import Refusal
from sidecar.history.items import Media


def facts(model, **overrides):
    return facts_for(model, "openai-chat", overrides)


@pytest.mark.parametrize(
    ("model", "field", "expected"),
    [
        ("claude-opus-5-5", "reasoning", "bound"),
        ("anthropic/claude-fable-5.1", "reasoning", "bound"),
        ("us.anthropic.claude-sonnet-6-20270101-v1:0", "reasoning", "bound"),
        ("claude-opus-4-20250514", "reasoning", "turn"),
        ("claude-opus-5-20260601", "reasoning", "turn"),
        ("claude-3-7-sonnet-20250219", "reasoning", "turn"),
        ("claude-fable-5", "reasoning", "turn"),
        ("gpt-5.4", "reasoning", "free"),
        ("claude-sonnet-4-5", "provider_body_bytes", 32_000_000),
        ("us.anthropic.claude-sonnet-4-5-v1:0", "provider_body_bytes", 20_000_000),
        ("claude-sonnet-4-5@20250929", "provider_body_bytes", 30_000_000),
        ("mistralai/Devstral-Small", "strict_roles", True),
        ("gemma3:27b", "strict_roles", True),
        ("qwen3-coder", "strict_roles", False),
    ],
)
def test_facts_follow_the_name(model, field, expected):
    assert getattr(facts(model), field) == expected


def test_configuration_overrides_a_fact_and_a_wrong_one_is_named():
    assert facts("claude-opus-5-5", reasoning="free").reasoning == "free"
    with pytest.raises(Refusal, match="strict_rules"):
        facts("x", strict_rules=True)


@pytest.mark.parametrize(
    ("model", "media", "expected"),
    [
        ("gpt-4o", Media("image", 0, 1024, 1024), 765),
        ("gpt-4o", Media("image", 0, 2048, 4096), 1105),
        ("gpt-4o", Media("image", 0, 4096, 4096, detail="low"), 85),
        ("claude-sonnet-4-5", Media("image", 0, 1000, 1000), 36 * 36),
        ("claude-sonnet-4-5", Media("image", 0, 8000, 8000), 1568),
        ("claude-opus-4-7", Media("image", 0, 8000, 8000), 4784),
        ("claude-sonnet-4-5", Media("image", 3_000_000), 1568),
        ("claude-sonnet-4-5", Media("document", 0, pages=2), 7600),
    ],
)
def test_media_cost_what_the_provider_documents(model, media, expected):
    assert media_tokens(media, facts(model)) == expected


def test_one_large_image_lowers_the_limit():
    small, large = Media("image", 0, 2000, 900), Media("image", 0, 2001, 900)
    assert [image_limit(facts("claude"), media) for media in ([small], [small, large])] == [100, 20]
    assert image_limit(facts("qwen"), [large]) is None


def saved(kind, mode="RGB", **options):
    file = io.BytesIO()
    Image.new(mode, (301, 77)).save(file, kind, **options)
    return base64.b64encode(file.getvalue()).decode()


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("PNG", {}),
        ("GIF", {}),
        ("JPEG", {"icc_profile": bytes(200_000)}),
        ("JPEG", {"progressive": True}),
        ("WEBP", {}),
        ("WEBP", {"lossless": True}),
        ("WEBP", {"mode": "RGBA"}),
    ],
)
def test_an_images_size_is_read_from_its_header(kind, options):
    media = media_of({"type": "image_url", "image_url": {"url": f"data:image/x;base64,{saved(kind, **options)}"}})
    assert (media.width, media.height) == (301, 77)


@pytest.mark.parametrize("url", ["https://example.com/a.png", "data:image/png;base64,iVBORw0K", "data:,é", ""])
def test_an_unreadable_image_has_no_size(url):
    assert media_of({"type": "input_image", "image_url": url}).width == 0


def test_a_pdfs_pages_are_counted():
    data = saved("PDF", save_all=True, append_images=[Image.new("RGB", (9, 9))] * 6)
    assert media_of({"type": "document", "source": {"type": "base64", "data": data}}).pages == 7
