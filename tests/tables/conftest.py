import pytest

from covary_tables import ReadOptions, read


@pytest.fixture
def load(tmp_path):
    """Reads the given texts, each as a file."""

    def load(*texts, sparse=(), **options):
        paths = [tmp_path / f"file{i}.csv" for i in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(paths, ReadOptions(**options), sparse=sparse)

    return load
