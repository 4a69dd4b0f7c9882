"""Parts of keelsight whose libraries are not in the plain install."""

import importlib
from types import ModuleType

from keelsight.core.errors import UsageError

_EXTRAS = {"nets": "train", "training": "train", "server": "serve"}


def import_part(module: str, extra: str | None = None) -> ModuleType:
    """Import ``keelsight.<module>``, or say which extra would make that possible."""
    extra = extra or _EXTRAS.get(module.partition(".")[0])
    try:
        return importlib.import_module(f"keelsight.{module}")
    except ModuleNotFoundError as error:
        if extra is None or str(error.name).startswith("keelsight"):
            raise
        raise UsageError(
            f"{error.name} is not installed; install keelsight with its {extra} extra: "
            f"pip install 'keelsight[{extra}]'"
        ) from None
