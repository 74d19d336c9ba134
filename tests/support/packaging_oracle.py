"""What Python's `packaging` says of versions and requirements, as JSON, for tests/unit/requirements_test.cpp."""

import json
import sys
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

VERSIONS = """
0 0.9 1 1.0 1.0.0 v1.0 1.0.dev0 1.0.dev456 1.0a1 1.0A2.dev456 1.0alpha12 1.0b1.dev456 1.0b2 1.0b2.post345.dev456
1.0-beta.3 1.0c1 1.0rc1 1.0.preview2 1.0+abc.5 1.0+abc.7 1.0+5 1.0-1 1.0.post456.dev34 1.0.post456 1.0.rev2 1.0_r3
1.0.15 1.1.dev1 1.01 1!0.5 2.4.1+cu121 2.5.0a0+872d972e41.nv24.08 2.8.0 2.8.0+cu128 2.8.0+cpu 2.9.0.dev20250601+cu128
2024.2.1 1.0. 1..0 1.0x one 1.0+ 1.0+a..b 1.0+a!b 1.0a1b2 -1
""".split()
SPECIFIERS = """
==1 ==1.0.* !=1.0.* ==1.* ~=1.0 ~=1.0.0 ~=2.4.0 <1.0 <=1.0 >1.0 >=1.0 <1.0rc1 >1.0.post1 >=1.0a1,<2 ==2.8.0 !=2.8.0
==2.8.0+cu128 !=2.8.0+cu128 ===1.0.15 >=1!0 ==1.0.0.0.*
""".split()
MACHINES = [("3.8", "aarch64"), ("3.11", "x86_64"), ("3.13", "x86_64")]


def parsed(text):
    try:
        return Version(text)
    except InvalidVersion:
        return None


def near(specifier):
    """Versions on each side of each bound."""
    bounds = [Version(clause.version.replace(".*", "")) for clause in specifier]
    ends = ("", ".1", "rc1", ".post1", ".dev3", "+cu128")
    return ["0.0.1", "9999"] + [bound.base_version + end for bound in bounds for end in ends]


def meets(specifier, versions):
    return {version: specifier.contains(version, prereleases=True) for version in versions}


def applies(requirement, extra, python, machine):
    facts = {"python_version": python, "python_full_version": python + ".0", "platform_machine": machine}
    return requirement.marker is None or requirement.marker.evaluate({**facts, "extra": extra})


def described(line):
    requirement = Requirement(line)
    extras = ["", *line.replace("'", '"').split('"')[1::2]]
    return {
        "line": line,
        "name": canonicalize_name(requirement.name),
        "extras": sorted(map(canonicalize_name, requirement.extras)),
        "meets": meets(requirement.specifier, near(requirement.specifier)),
        "applies": [[e, *m, applies(requirement, e, *m)] for e in extras for m in MACHINES],
    }


valid = [text for text in VERSIONS if parsed(text)]
lines = [line for line in Path(sys.argv[1]).read_text().splitlines() if not line.startswith("#")]
answer = {
    "invalid": [text for text in VERSIONS if not parsed(text)],
    "ranks": {text: sum(Version(other) < Version(text) for other in valid) for text in valid},
    "specifiers": {text: meets(SpecifierSet(text), valid) for text in SPECIFIERS},
    "requirements": [described(line) for line in lines],
}
json.dump(answer, sys.stdout)
