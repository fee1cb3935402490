"""The IMDB archive: fetched once, verified and kept."""

import hashlib
import http.client
import urllib.request
from pathlib import Path

from perceptron_tutorial.files import cache_folder, replacing
from perceptron_tutorial.terminal import progress

URL = "https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz"
SHA256 = "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe"
MAX_BYTES = 200_000_000


def imdb_archive() -> Path:
    path = cache_folder() / "aclImdb_v1.tar.gz"
    if path.is_file():
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == SHA256:
                return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _fetch(path)
    except (OSError, http.client.HTTPException) as error:
        raise ValueError(
            f"Could not download {URL}: {error}. "
            "Try again, or fetch it another way and pass its path in place of `imdb`."
        ) from None
    return path


def _fetch(path: Path) -> None:
    digest = hashlib.sha256()
    with urllib.request.urlopen(URL, timeout=30) as response, replacing(path) as file:
        with progress("Downloading IMDB", response.length) as advance:
            while chunk := response.read(2**18):
                if file.tell() + len(chunk) > MAX_BYTES:
                    raise OSError("the server sends far more than the archive")
                digest.update(chunk)
                file.write(chunk)
                advance(len(chunk), f"{file.tell() / 1e6:.0f} MB")
        if digest.hexdigest() != SHA256:
            raise OSError("what arrived does not have the archive's SHA-256 checksum")
