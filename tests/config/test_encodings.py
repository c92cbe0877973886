import gzip
import io

import pytest

from sidecar.config.encodings import open_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "utf-32-le"])
def test_a_compressed_stream_is_decoded_as_it_is_read(encoding):
    line = '{"text": "é\u2028😀"}'
    packed = gzip.compress((f"{line}\r\n" * 20_000).encode(encoding))
    with gzip.open(io.BytesIO(packed)) as stream, open_text(stream) as text:
        assert next(text) == f"{line}\n"
        assert stream.tell() < 300_000
        assert list(text) == [f"{line}\n"] * 19_999


@pytest.mark.parametrize("content", ["", "1", "{}"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-32-be"])
def test_a_file_shorter_than_four_bytes_is_read(content, encoding):
    assert open_text(io.BytesIO(content.encode(encoding))).read() == content


def test_damage_is_an_error_unless_asked_otherwise():
    with pytest.raises(UnicodeDecodeError):
        open_text(io.BytesIO(b"caf\xe9!")).read()
