"""The names of what a fit takes as unknown about the scanner, as RF_NUISANCE_ flags."""

from collections.abc import Iterable

from rayfit._errors import flags

NUISANCE_AUTO = 256  # RF_NUISANCE_AUTO
VIEW_NUISANCES = ("gain", "offset", "response", "scatter")


def nuisance_flags(names: str | Iterable[str], known: tuple[str, ...], first_flag: int = 1) -> int:
    if isinstance(names, str) and names == "auto":
        return NUISANCE_AUTO
    return first_flag * flags("a nuisance", names, known)
