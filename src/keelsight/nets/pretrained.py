"""Published weights, from the Hugging Face hub or its cache."""

from typing import Any

import timm

from keelsight.core.errors import InputError


def timm_model(name: str, pretrained: bool, **options: Any) -> Any:
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except OSError:  # the hub client's errors are all of this kind
        raise InputError(
            f"timm/{name}: these weights are not cached and could not be downloaded; "
            "connect once, or choose another --start"
        ) from None
