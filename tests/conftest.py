import captures
import pytest

from conrf import ConRF


@pytest.fixture(scope="session")
def model():
    return ConRF.from_pretrained(device="cpu")


@pytest.fixture(scope="session")
def tiny_capture(tmp_path_factory):
    cameras = captures.arc(10, 48, 36)
    return captures.write_nerfstudio(
        tmp_path_factory.mktemp("tiny"), cameras, [captures.photograph(c) for c in cameras]
    )
