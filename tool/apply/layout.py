"""Tells `torchguard enable` where an interpreter looks for .pth files. This has to run on Python 3.5.

It prints fields that a NUL ends, after a first NUL that sets off what start-up code may have printed:
the executable, its prefix, the user's site directory if that is in use, and its own site directories.
"""

import os
import site
import sys

user = site.USER_SITE if site.ENABLE_USER_SITE and site.USER_SITE else ""
own = [
    path for path in sys.path if path.endswith("-packages") and path.startswith(sys.prefix) and path != user
]
fields = ["", sys.executable, sys.prefix, user, *own]
os.write(1, b"".join(os.fsencode(field) + b"\0" for field in fields))
