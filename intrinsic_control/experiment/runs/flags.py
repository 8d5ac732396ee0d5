"""Reads a configuration from flags, over those of a preset or of a stored run."""

import argparse
import json
import sys
from collections.abc import Mapping
from typing import Any

import tyro
from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec, PrimitiveTypeInfo

from intrinsic_control.experiment.runs.config import RunConfig, settings_with_code
from intrinsic_control.experiment.storage import settings
from intrinsic_control.experiment.storage.run_folder import RunFolder

_NUMBERS = ConstructorRegistry()


@_NUMBERS.primitive_rule
def _integers(info: PrimitiveTypeInfo) -> PrimitiveConstructorSpec | None:
    if info.type is not int or tyro.conf.UseCounterAction in info.markers:
        return None
    return PrimitiveConstructorSpec(
        nargs=1,
        metavar="INT",
        instance_from_str=lambda words: settings.whole(words[0]),
        is_instance=lambda value: isinstance(value, int),
        str_from_instance=lambda value: [str(value)],
    )


def parse[Config: RunConfig](
    flags: list[str], config_type: type[Config], presets: Mapping[str, str]
) -> Config:
    """A flag that contradicts a stored run is refused. The preset from which that run began does
    not, whatever it has since become and whichever flags overrode it."""
    preset, flags = (
        _take("--preset", flags, type=str.lower, choices=presets) if presets else ("", flags)
    )
    all_flags = [*presets.get(preset, "").split(), *flags]

    def read(flags: list[str], **options: Any) -> Config:
        return tyro.cli(config_type, args=flags, registry=_NUMBERS, **options)

    out = _take("--out", all_flags)[0] or getattr(config_type, "out", None) or "."
    is_new = not RunFolder(out).exists()
    try:
        fresh = read(all_flags, console_outputs=is_new)
        out = fresh.out
    except SystemExit as refusal:  # The flags may yet fit the stored settings.
        if is_new:
            raise
        if not refusal.code:  # It was --help.
            return read(all_flags)
        fresh = None

    folder = RunFolder(out)
    if fresh and not folder.exists():
        if fresh.evaluate or fresh.draw:
            folder.description()  # It refuses, before any simulator is built.
        object.__setattr__(fresh, "from_preset", preset or fresh.from_preset)
        return fresh

    stored, unchanged = folder.description()["config"], {}
    if fresh:  # These need not be made from JSON, which cannot hold every type.
        same = {name for name, x in fresh.as_json().items() if name in stored and stored[name] == x}
        unchanged = {
            name: getattr(fresh, name) for name in same & settings.kinds(config_type).keys()
        }
    changes = {name: unchanged[name] for name in unchanged.keys() - settings.MAY_DIFFER}
    for name in settings_with_code(stored) & settings.kinds(config_type).keys():
        changes |= _code_named(name, all_flags, fresh, config_type)
    default = config_type.stored(out, **changes)
    config = read(flags if preset == default.from_preset else all_flags, default=default)
    config.check_against(folder)
    _say_stored(config, fresh)
    return config


def _code_named(
    name: str, flags: list[str], fresh: RunConfig | None, config_type: type
) -> dict[str, Any]:
    """The setting `name`, if the user or the script has given it a FILE.py:FUNCTION."""
    if fresh:
        value = getattr(fresh, name)
    else:
        value = _take(f"--{name.replace('_', '-')}", flags)[0] or getattr(config_type, name, None)
    return {name: value} if settings_with_code({name: value}) else {}


def _take(flag: str, flags: list[str], **options: Any) -> tuple[Any, list[str]]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument(flag, dest="value", **options)
    found, others = parser.parse_known_args(flags)
    return found.value, others


def _say_stored(config: RunConfig, fresh: RunConfig | None) -> None:
    """Names each setting that is not what the same command would give a new run."""
    expected = fresh.as_json() if fresh else config.defaults()
    own = [
        f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in config.as_json().items()
        if name not in settings.MAY_DIFFER - {"steps"} and value != expected.get(name)
    ]
    if own and not (config.evaluate or config.draw):
        print(
            f"{config.out} holds a run, which goes on with its stored settings: {', '.join(own)}. "
            "For a new run, give another --out.",
            file=sys.stderr,
        )
