"""Lays out a wheel as an installer would, for `scan --with`. Nothing of the wheel runs.

Run as `python -c SOURCE WHEEL PREFIX`. This has to run on Python 3.5.
"""

import csv
import os
import sys
import zipfile


def main() -> None:
    site = os.path.join(sys.argv[2], "lib/python/site-packages")
    places = {
        "purelib": "",
        "platlib": "",
        "data": "../../../",
        "scripts": "../../../bin/",
        "headers": "../../../include/",
    }
    rows = []
    with zipfile.ZipFile(sys.argv[1]) as wheel:
        for member in wheel.infolist():
            top, _, rest = member.filename.partition("/")
            kind, _, below = rest.partition("/")
            if member.filename.endswith("/"):
                continue
            path = places[kind] + below if top.endswith(".data") else member.filename
            # extract() keeps a name with ".." inside its directory.
            unpacked = wheel.extract(member, os.path.join(sys.argv[2], "archive"))
            place = os.path.normpath(os.path.join(site, path))
            if not place.startswith(sys.argv[2] + "/"):
                sys.exit("it has a file outside the environment: " + member.filename)
            os.renames(unpacked, place)
            rows.append([path, "", ""])
    for path, _, _ in rows:
        if path.endswith(".dist-info/RECORD") and path.count("/") == 1:
            with open(os.path.join(site, path), "w", newline="") as record:
                csv.writer(record).writerows(rows)


if __name__ == "__main__":
    main()
