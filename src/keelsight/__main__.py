"""``python -m keelsight``, which is how torchrun starts it."""

from keelsight.cli.main import main

main()
