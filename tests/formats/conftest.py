import pytest

import jaxnb


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "t").write_bytes(content.encode() if isinstance(content, str) else content)
        return jaxnb.read_table(tmp_path / "t", **options)

    return read
