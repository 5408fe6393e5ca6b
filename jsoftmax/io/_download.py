"""Named data sets: where they are published, and fetching them into the user's cache."""

import logging
import os
import sys
from dataclasses import dataclass
from pathlib import Path

TIMEOUT_SECONDS = 15.0
_KINDS = "images-idx3", "labels-idx1"
FILES = tuple(f"{split}-{kind}-ubyte.gz" for split in ("train", "t10k") for kind in _KINDS)


@dataclass(frozen=True)
class Published:
    mirrors: tuple[str, ...]
    sha256: tuple[str, ...]  # in the order of FILES


PUBLISHED = {
    "mnist": Published(
        mirrors=(
            "https://ossci-datasets.s3.amazonaws.com/mnist/",
            "https://storage.googleapis.com/cvdf-datasets/mnist/",
        ),
        sha256=(
            "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        ),
    ),
    "fashion-mnist": Published(
        mirrors=(
            "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
            "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        ),
        sha256=(
            "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
            "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
            "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
            "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
        ),
    ),
    "kmnist": Published(
        mirrors=(
            "https://codh.rois.ac.jp/kmnist/dataset/kmnist/",
            "http://codh.rois.ac.jp/kmnist/dataset/kmnist/",
        ),
        sha256=(
            "51467d22d8cc72929e2a028a0428f2086b092bb31cfb79c69cc0a90ce135fde4",
            "e38f9ebcd0f3ebcdec7fc8eabdcdaef93bb0df8ea12bee65224341c8183d8e17",
            "edd7a857845ad6bb1d0ba43fe7e794d164fe2dce499a1694695a792adfac43c5",
            "20bb9a0ef54c7db3efc55a92eef5582c109615df22683c380526788f98e42a1c",
        ),
    ),
}


def fetch(name: str) -> Path:
    """The folder of a named data set: under `$JSOFTMAX_DATA` if it is there, else in the cache."""
    if (root := os.environ.get("JSOFTMAX_DATA")) and (Path(root) / name).is_dir():
        return Path(root) / name

    import platformdirs
    import pooch

    folder = platformdirs.user_cache_path("jsoftmax") / "datasets" / name
    folder.mkdir(parents=True, exist_ok=True)
    mirrors = list(PUBLISHED[name].mirrors)
    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        for file, sha256 in zip(FILES, PUBLISHED[name].sha256, strict=True):
            _fetch_file(folder / file, sha256, mirrors)
    finally:
        logger.setLevel(level)
    return folder


def _fetch_file(target: Path, sha256: str, mirrors: list[str]) -> None:
    """Try each mirror in turn. One that fails moves to the end of the list, for the next file."""
    import pooch
    import requests

    downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=TIMEOUT_SECONDS)
    failures = []
    for mirror in tuple(mirrors):
        try:
            url, name = mirror + target.name, target.name
            pooch.retrieve(url, f"sha256:{sha256}", name, target.parent, downloader=downloader)
            return
        except requests.HTTPError as error:
            reason = str(error).partition(" for url")[0]
        except requests.Timeout:
            reason = "timed out"
        except requests.RequestException:
            reason = "no connection"
        except ValueError:
            reason = "wrong checksum"
        failures.append(f"{mirror}: {reason}")
        mirrors.append(mirrors.pop(0))
    raise OSError(
        f"could not download {target.name} for {target.parent.name} ({'; '.join(failures)}); "
        "check the network, or give the path of a folder that holds the files"
    )
