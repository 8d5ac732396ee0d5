"""Turns a training function and its settings into a command."""

import errno
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NoReturn

import jax
import platformdirs

from intrinsic_control._core import checks, devices
from intrinsic_control.experiment.runs import comparison, flags, interrupts
from intrinsic_control.experiment.runs.config import RunConfig
from intrinsic_control.experiment.runs.logbook import Diverged
from intrinsic_control.experiment.storage import files

_CANNOT_WRITE = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES


def command_line[Config: RunConfig](
    main: Callable[[Config], Any], config_type: type[Config], *, presets: Mapping[str, str] = {}
) -> None:
    """Calls `main` with the configuration that the flags give, and turns errors into messages.

    If `--out` holds a run, its stored settings take the place of the defaults.
    `--preset NAME` stands for the flags `presets[NAME]`, which other flags override. Unless JAX
    has been told otherwise, compiled programs are kept in the user's cache folder, and a sweep gets
    a CPU device for each core.
    """
    outside = interrupts.IN_COMMAND.set(True)
    try:
        config = flags.parse(sys.argv[1:], config_type, presets)
        _prepare_jax(config)
        comparison.compare(config, main)
    except Diverged as error:
        sys.exit(f"error: {error}")
    except checks.UsageError as error:
        _fail(str(error), error)
    except OSError as error:
        if error.errno not in _CANNOT_WRITE:
            raise
        _fail(str(error), error)
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if not isinstance(error, MemoryError) and "out of memory" not in str(error).lower():
            raise
        _fail(f"the memory has run out ({files.reason(error)}); make the job smaller", error)
    except KeyboardInterrupt as stop:
        interrupts.exit_for(stop)
    finally:
        interrupts.IN_COMMAND.reset(outside)


def _fail(cause: str, error: Exception) -> NoReturn:
    notes = interrupts.notes(error)
    sys.exit(" ".join([f"error: {cause.rstrip('.')}.", *notes]) if notes else f"error: {cause}")


def _prepare_jax(config: RunConfig) -> None:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        cache = platformdirs.user_cache_path("intrinsic_control") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(cache))
        if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    count_in_flags = "device_count" in os.environ.get("XLA_FLAGS", "")
    if config.is_sweep and jax.config.values["jax_num_cpu_devices"] <= 0 and not count_in_flags:
        with suppress(RuntimeError):  # The script has used JAX already.
            jax.config.update("jax_num_cpu_devices", devices.usable_cores())
    if config.cluster:
        checks.in_range(0, config.cluster[1] - 1, **{"this process's number": config.cluster[2]})
        jax.distributed.initialize(*config.cluster, cluster_detection_method="deactivate")
    elif config.distributed:
        try:
            jax.distributed.initialize()
        except ValueError as error:
            raise checks.UsageError(f"no cluster was found; give --cluster. {error}") from error
