import pytest

from sidecar.dialects.provider_errors import Diagnosis, complaint_in, diagnose, path_in

OVERFLOWS = [
    (
        "This model's maximum context length is 128000 tokens. However, your messages resulted in 130,500 tokens.",
        128000,
        130500,
    ),
    ("Your input exceeds the context window of this model.", None, None),
    (
        "Input tokens exceed the configured limit of 272000 tokens. Your messages resulted in 280000 tokens.",
        272000,
        280000,
    ),
    ("prompt is too long: 213462 tokens > 200000 maximum", 200000, 213462),
    ("The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)", 1048575, 1196265),
    ("Input length 9000 exceeds the maximum allowed input length of 8192 tokens.", 8192, 9000),
    ("request (3031 tokens) exceeds the available context size (2048 tokens), try increasing it", 2048, 3031),
    ("Input is too long for requested model.", None, None),
    ("Too many input tokens", None, None),
    ("Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32768, 40000),
    ("Please reduce the length of the messages or completion.", None, None),
    ("This model's maximum prompt length is 131072 but the request contains 537812 tokens.", 131072, 537812),
    ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192, 9000),
    ("prompt token count of 70000 exceeds the limit of 64000", 64000, 70000),
    ("Your request exceeded model token limit: 262144 (requested: 270000)", 262144, 270000),
    ("The number of tokens to keep from the initial prompt is greater than the context length", None, None),
    ("prompt too long; exceeded max context length by 312 tokens", None, None),
    ("Message exceeds token limit.", None, None),
    ("The decoder prompt (length 9000) is longer than the maximum model length of 8192.", 8192, 9000),
    ("InternalError.Algo.InvalidParameter: Range of input length should be [1, 9000]", 9000, None),
    ("Prompt exceeds max length", None, None),
    ("too many tokens", None, None),
    ("token limit exceeded", None, None),
    ("Prompt has 9,000 tokens, but the configured context size is 8,192 tokens", 8192, 9000),
    ("`inputs` tokens + `max_new_tokens` must be <= 4096.", 4096, None),
    ("Input length 140000 exceeds the maximum length 131072", 131072, 140000),
    ("Unable to submit request: the input token count is 40000 but model only supports up to 32768.", 32768, 40000),
    ("The number of input tokens 9000 cannot exceed the total tokens limit 8192 for this model", 8192, None),
    ("Total tokens of image and text exceed max message tokens.", None, None),
    ("Prompt length exceeds maximum allowed", None, None),
    ("This model does not support prompts longer than 8192 tokens", None, None),
]
WITH_OUTPUT = [
    ("input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000", 200000, 209573),
    (
        "maximum context length is 4096 tokens. However, you requested 5000 tokens "
        "(4000 in the messages, 1000 in the completion).",
        4096,
        5000,
    ),
    (
        "You passed 4000 input tokens and requested 1000 output tokens. "
        "However, the model's context length is only 4096 tokens",
        4096,
        5000,
    ),
]
OTHERS = [
    (
        429,
        "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 41000.",
        Diagnosis("rate_limit", 30000, 41000),
    ),
    (
        413,
        "Request too large for model on tokens per minute (TPM): Limit 6000, Requested 9000",
        Diagnosis("rate_limit", 6000, 9000),
    ),
    (None, "Too many tokens, please wait before trying again.", Diagnosis("rate_limit")),
    (400, "The maximum tokens you requested exceed the model limit of 4096", Diagnosis("other")),
    (400, "string_above_max_length", Diagnosis("other")),
    (413, "request_too_large: Request exceeds the maximum size of 32 MB", Diagnosis("bytes", 32_000_000)),
    (None, "Request Entity Too Large", Diagnosis("bytes")),
    (400, "Request payload size exceeds the limit: 20971520 bytes.", Diagnosis("bytes", 20971520)),
    (400, "image dimensions exceed max allowed size for many-image requests: 2000 pixels", Diagnosis("images", 20)),
    (400, "At most 5 image(s) may be provided in one request.", Diagnosis("images", 5)),
    (400, "Too many images in request. Max is 20.", Diagnosis("images", 20)),
    (400, "Too much media: 0 document pages + 101 images > 100", Diagnosis("images", 100, 101)),
    (
        400,
        "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
        Diagnosis("reasoning"),
    ),
    (413, "The input tokens (9000) exceeded this model context window limit (8192).", Diagnosis("overflow", 8192)),
    (400, "Invalid input: the length of a function name exceeds 64", Diagnosis("other")),
    (400, "The input audio is longer than 30 seconds. It has 900 tokens.", Diagnosis("other")),
    (400, "The cost of the tokens in this prompt exceeds your credit balance", Diagnosis("other")),
    (400, "Output tokens exceed what the model can write", Diagnosis("other")),
    (529, "Overloaded", Diagnosis("other")),
    (400, "messages: roles must alternate", Diagnosis("other")),
]


@pytest.mark.parametrize(
    ("status", "text", "expected"),
    [
        *((400, text, Diagnosis("overflow", *figures)) for text, *figures in OVERFLOWS),
        *((400, text, Diagnosis("overflow", *figures, includes_output=True)) for text, *figures in WITH_OUTPUT),
        *OTHERS,
    ],
)
def test_an_error_is_read_as_text_and_inside_a_body(status, text, expected):
    assert diagnose(status, text) == diagnose(status, {"error": {"message": text}}) == expected


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (None, {"error": {"code": "context_length_exceeded"}}, Diagnosis("overflow")),
        (400, {"type": "exceed_context_size_error", "n_prompt_tokens": 31, "n_ctx": 20}, Diagnosis("overflow", 20, 31)),
        (400, '{"message":"prompt is too long: 9 tokens \\u003e 8 maximum"}', Diagnosis("overflow", 8, 9)),
        (400, None, Diagnosis("overflow")),
        (413, "", Diagnosis("bytes")),
        (500, None, Diagnosis("other")),
        pytest.param(400, "9" * 1_000_000 + " prompt is too long", Diagnosis("overflow"), id="huge"),
    ],
)
def test_codes_fields_and_empty_bodies_are_read(status, body, expected):
    assert diagnose(status, body) == expected


@pytest.mark.parametrize(
    ("text", "field", "path"),
    [
        ("messages.3.content.0.image.source: too large", "messages", (3, "content", 0, "image", "source")),
        ("Invalid 'input[12].name': empty string.", "input", (12, "name")),
        ('{"loc":["body","messages",2,"assistant","x"],"msg":"no"}', "messages", (2, "assistant", "x")),
        ("{'loc': ('body', 'messages', 2, 'x')}", "messages", (2, "x")),
        ("reasoning_content is missing in assistant tool call message at index 4", "messages", (4,)),
        ("Too many messages. 3 would do.", "messages", ()),
    ],
)
def test_the_place_that_an_error_names_is_read(text, field, path):
    assert path_in(text, field) == path


@pytest.mark.parametrize(
    ("status", "text", "suspect"),
    [
        (400, "messages.1.content.0.image.source.base64: image exceeds 5 MB maximum: 6 bytes > 5 bytes", "media"),
        (400, "Image does not match the provided media type image/jpeg", "media"),
        (400, "The model does not support image format bmp", "media"),
        (400, "invalid_image_url: Timeout while downloading the file", "media"),
        (400, "The PDF specified is password protected.", "media"),
        (400, "A maximum of 100 PDF pages may be provided.", "media"),
        (400, "Image is too large, the limit is 20 MB", "media"),
        (400, "Invalid content type. image_url is only supported by certain models.", "vision"),
        (400, "Failed to deserialize: messages[2]: unknown variant `image_url`, expected `text`", "vision"),
        (404, "No endpoints found that support image input", "vision"),
        (500, "image input is not supported - hint: you may need to provide the mmproj", "vision"),
        (400, "The encrypted content for item rs_1 could not be verified. Its organization differs.", "reasoning"),
        (400, "Function call is missing a thought_signature in functionCall parts.", "reasoning"),
        (400, "`thinking` blocks in the latest assistant message cannot be modified.", "reasoning"),
        (404, "Item with id 'rs_0a1' not found. Items are not persisted when `store` is set to false.", "reasoning"),
        (400, "Unknown parameter: 'input[4].status'.", "fields"),
        (422, "extra_forbidden: Extra inputs are not permitted", "fields"),
        (400, "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9.", "calls"),
        (400, "Invalid 'input[7].call_id': string too long. string_above_max_length", "calls"),
        (500, "Failed to parse tool call arguments as JSON", "calls"),
        (400, "Expected last role User or Tool (or Assistant with prefix True) for serving", "roles"),
        (400, "The response was filtered due to the prompt triggering the content management policy.", "text"),
        (400, "Invalid 'messages[5].content': string too long. Expected a string with maximum length 10", "text"),
    ],
)
def test_a_refusal_names_its_likeliest_suspect(status, text, suspect):
    assert complaint_in(status, {"error": {"message": text, "type": "invalid_request_error"}}).suspects[0] == suspect


@pytest.mark.parametrize("word", ["account", "temperature", "get_balance", "quota", "image", "model_not_found"])
@pytest.mark.parametrize(
    "text",
    [
        "Function call is missing a thought_signature. Additional data, function call `default_api:{}` , position 6.",
        'The arguments for tool "{}" are no valid JSON.',
        "Error while downloading https://cdn.example.test/{}/a.png.",
        "Timeout while downloading https://cdn.example.test/{}.",
        "The file {}.pdf is password protected.",
    ],
)
def test_what_an_error_quotes_does_not_change_its_meaning(text, word):
    quoting, plain = (complaint_in(400, {"error": {"message": text.format(each)}}) for each in (word, "x"))
    assert quoting.suspects == plain.suspects != ()


def test_a_message_that_a_validator_quotes_is_no_rate_limit():
    error = {"type": "extra_forbidden", "loc": ["body", "messages", 2, "x"], "input": "Raise the quota."}
    assert complaint_in(422, {"detail": [error]}).suspects == ("fields",)


@pytest.mark.parametrize(
    "text",
    [
        "Unsupported value: 'temperature' does not support 0.2 with this model.",
        "Invalid schema for function 'read_file': 'x' is not of type 'object'.",
        "Your credit balance is too low. See https://example.test/plans.",
    ],
)
def test_an_error_about_a_setting_or_an_account_is_no_complaint(text):
    assert complaint_in(400, {"error": {"message": text}}) is None
