"""URLs in settings. A login in one is used for the download, and is never written or sent on."""

import re
from typing import Annotated

from pydantic import PlainSerializer, SerializationInfo

WITH_LOGINS = {"logins": True}
"""The context for a dump that stays among the user's own processes."""


def without_logins(text: str) -> str:
    """Every URL in a text, less its ``user:password@``."""
    return re.sub(r"://(\S*)", lambda url: "://" + url[1].rpartition("@")[2], text)


def _dumped(url: str, info: SerializationInfo) -> str:
    return url if info.context == WITH_LOGINS else without_logins(url)


Url = Annotated[str, PlainSerializer(_dumped)]
