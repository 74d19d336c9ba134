"""Lays out a wheel as an installer would, for `scan --with`. Nothing of the wheel runs.

Run as `python -c SOURCE WHEEL PREFIX`. This has to run on Python 3.5.
"""

import csv
import os
import shutil
import sys
import zipfile

GB = 1 << 30
MOST_BYTES = 32 * GB
MOST_FILES = 500000
MOST_GROWTH = 100  # of an archive that unpacks to more than 1 GB


def refuse_if_too_large(members: "list[zipfile.ZipInfo]") -> None:
    """zipfile writes no more of a member than the size that is stated for it."""
    size = sum(member.file_size for member in members)
    limit = min(MOST_BYTES, max(GB, MOST_GROWTH * os.path.getsize(sys.argv[1])))
    if size > limit:
        sys.exit("it unpacks to " + str(size >> 20) + " MB, and the limit is " + str(limit >> 20) + " MB")
    if len(members) > MOST_FILES:
        sys.exit("it has " + str(len(members)) + " files, and the limit is " + str(MOST_FILES))
    os.makedirs(sys.argv[2], exist_ok=True)
    if size > shutil.disk_usage(sys.argv[2]).free:
        sys.exit("it unpacks to " + str(size >> 20) + " MB, for which there is no room in " + sys.argv[2])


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
        refuse_if_too_large(wheel.infolist())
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
