"""What installs/libraries.toml says of wheels, against the wheels themselves. Only their lists of files are read."""

import fnmatch
import json
import os
import re
import zipfile
from email import message_from_bytes
from functools import cache
from urllib.error import HTTPError
from urllib.parse import urljoin
from urllib.request import Request, urlopen

import pytest
import tomllib
from support import ROOT

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

CATALOGUE = tomllib.loads((ROOT / "installs/libraries.toml").read_text())
FAMILIES = [family for family in CATALOGUE["family"] if "wheel" in family]
CUDA_RELEASES = (11, 12, 13)
INDEX = os.environ.get("PIP_INDEX_URL", "https://pypi.org/simple").rstrip("/")


class RemoteFile:
    """As much of a file as zipfile needs, by ranges."""

    def __init__(self, url):
        self.url, self.place = url, 0
        with urlopen(Request(url, headers={"Range": "bytes=0-0"})) as answer:
            self.size = int(answer.headers["Content-Range"].split("/")[1])

    def seek(self, offset, whence=0):
        self.place = offset + (0, self.place, self.size)[whence]

    def tell(self):
        return self.place

    def seekable(self):
        return True

    def read(self, count=-1):
        start, self.place = self.place, self.size if count < 0 else min(self.place + count, self.size)
        if start == self.place:
            return b""
        with urlopen(Request(self.url, headers={"Range": f"bytes={start}-{self.place - 1}"})) as answer:
            return answer.read()


@cache
def wheels(project):
    """The address of a wheel for x86_64 Linux, by release. Placeholders with no such wheel are left out."""
    page = f"{INDEX}/{project}/"
    try:
        with urlopen(Request(page, headers={"Accept": "application/vnd.pypi.simple.v1+json"})) as answer:
            files = json.load(answer)["files"]
    except HTTPError as error:
        assert error.code == 404
        return {}
    found = {
        parse_wheel_filename(file["filename"])[1]: urljoin(page, file["url"])
        for file in files
        if re.search(r"linux.*x86_64\.whl$", file["filename"]) and not file.get("yanked")
    }
    return {version: url for version, url in sorted(found.items()) if not version.is_prerelease}


def libraries_in(url):
    return [name.rpartition("/")[2] for name in zipfile.ZipFile(RemoteFile(url)).namelist() if ".so" in name]


def projects_of(family):
    """As Family::wheel_for names them, by CUDA release."""
    name = family["wheel"]
    if not name.startswith("nvidia-"):
        return {None: name}
    return {
        cuda: f"{name}-cu{cuda}" if cuda < 13 or family.get("keeps_suffix") else name
        for cuda in CUDA_RELEASES
    }


def majors_claimed(family, cuda):
    table = family.get("cuda", {})
    return (
        {cuda} if table == "same" else {int(major) for major, releases in table.items() if cuda in releases}
    )


@pytest.mark.parametrize("family", FAMILIES, ids=[family["wheel"] for family in FAMILIES])
def test_each_library_is_in_its_wheel_at_the_releases_claimed(family):
    checked = 0
    for cuda, project in projects_of(family).items():
        claimed = majors_claimed(family, cuda)
        releases = list(SpecifierSet(family.get("releases", "")).filter(wheels(project)))
        if "cuda" in family and not claimed:
            continue  # the wheel is never advised for this CUDA
        if cuda is not None and cuda < family.get("first_cuda", 11):
            assert not releases, f"{project} exists"
            continue
        assert releases, f"there is no {project}"
        majors = set()
        for release in {releases[0], releases[-1]} if cuda else {releases[-1]}:
            names = libraries_in(wheels(project)[release])
            for pattern in family["libraries"]:
                matching = fnmatch.filter(names, pattern)
                assert matching, f"{project} {release} has no {pattern}"
                majors |= {int(name.split(".so.")[1].split(".")[0]) for name in matching if ".so." in name}
            checked += 1
        assert not claimed or majors == claimed, project
    assert checked


@pytest.mark.parametrize("name", CATALOGUE["companions"])
def test_a_companion_has_the_releases_claimed_and_they_allow_that_torch(name):
    for series, specifier in CATALOGUE["companions"][name].items():
        releases = list(SpecifierSet(specifier).filter(wheels(name)))
        assert releases, f"{name}{specifier}"
        wheel = zipfile.ZipFile(RemoteFile(wheels(name)[releases[-1]]))
        (metadata,) = fnmatch.filter(wheel.namelist(), "*.dist-info/METADATA")
        needs = map(Requirement, message_from_bytes(wheel.read(metadata)).get_all("Requires-Dist", []))
        torches = list(SpecifierSet(series if series[0] == ">" else f"=={series}.*").filter(wheels("torch")))
        for need in needs:
            assert need.name != "torch" or list(
                need.specifier.filter(torches)
            ), f"{name} {releases[-1]}: {need}"
