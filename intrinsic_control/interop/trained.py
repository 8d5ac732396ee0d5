"""A trained run's policy, for a loop in NumPy."""

import math
import zipfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import xla_metadata_call

from intrinsic_control._core import checks, goals
from intrinsic_control._core.checks import UsageError
from intrinsic_control._export import archive, structure
from intrinsic_control._export.acting import Flags
from intrinsic_control.envs import host_arrays
from intrinsic_control.envs.host_arrays import Conformer
from intrinsic_control.interop.packing import Packed, pack
from intrinsic_control.types import ArrayLike, Tree

_, _FIRST, _COMMANDED, _INTERRUPTS = range(len(Flags._fields))
_LASTING = np.array(Flags(greedy=True, first=False, commanded=True, interrupts=False))


def load_policy(
    folder: str | Path, *, greedy: bool | None = None, num_envs: int | None = None, seed: int = 0
) -> TrainedPolicy:
    """The policy of the finished run in `folder`, with its normalisers and its memory. It needs no
    script, runs no code from the folder, and acts on the CPU.

    Args:
        greedy: every level takes its likeliest choice. By default an agent acts as it is
            evaluated: greedily if it learns off-policy, and otherwise by sampling.
        num_envs: act on batches of this size, and not on single observations.
    """
    folder = Path(getattr(folder, "path", folder)).expanduser()
    if not (folder / "run.json").exists():
        raise UsageError(f"{folder} is no run folder: it holds no run.json")
    if runs := sorted(path.parent.name for path in folder.glob("*=*/run.json")):
        raise UsageError(f"{folder} holds several runs; name one, such as {folder / runs[0]}")
    for name in ("policy.npz", archive.NAME):
        if not (folder / name).exists():
            raise UsageError(
                f"{folder} holds no {name}, which a run writes when it ends. Give the command that "
                "trained it once more"
            )
    description, program = archive.read(folder / archive.NAME)
    try:
        with np.load(folder / "policy.npz", allow_pickle=False) as saved:
            params = [saved[name] for name in description["params"]]
    except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"{folder / 'policy.npz'} cannot be read: {error}") from error
    return TrainedPolicy(description, program, params, greedy=greedy, num_envs=num_envs, seed=seed)


class TrainedPolicy:
    """What `load_policy` gives. Call `reset` as an episode begins, and then `act` at each step.
    It can be copied and pickled."""

    observation_spec: Tree
    action_spec: Tree
    option_spec: Tree
    """The goals that a hierarchy's top level chooses from; otherwise None."""
    tasks: tuple[str, ...]
    """A planning agent's."""

    def __init__(
        self,
        description: dict[str, Any],
        program: jax.export.Exported,
        params: list[np.ndarray],
        *,
        greedy: bool | None,
        num_envs: int | None,
        seed: int,
    ) -> None:
        checks.count(num_envs=1 if num_envs is None else num_envs)
        checks.count(0, seed=seed)
        self.observation_spec, self.action_spec, self._command_spec, self._goal_spec = (
            structure.from_json(description[x])
            for x in ("observation", "action", "command", "goal")
        )
        self.tasks = tuple(description["tasks"])
        self.option_spec = None if self.tasks else self._command_spec
        self._greedy = description["greedy"] if greedy is None else bool(greedy)
        self._batch = () if num_envs is None else (num_envs,)
        avals = jax.tree.unflatten(program.in_tree, program.in_avals)[0]
        weights, state, keys, seen, _, _, commands = avals
        self._keys_shape, self._obs_types = (64, *self._batch, *keys.shape), [x.dtype for x in seen]
        if [x.shape for x in params] != [x.shape for x in weights]:
            raise UsageError(f"policy.npz and {archive.NAME} do not match. {archive.REWRITE}")
        # Format 1 left bfloat16 to NumPy, which stores it as plain bytes.
        params = [
            x.view(y.dtype) if x.dtype == "V2" else x.astype(y.dtype)
            for x, y in zip(params, weights, strict=True)
        ]

        self._program, self._params, self._x64 = program, params, description["x64"]
        self._step = self._jitted()
        blank = [np.zeros((*self._batch, *x.shape), x.dtype) for x in state]
        self._state = self._on_cpu(pack(blank, self._batch))
        self._observations = Conformer(self.observation_spec, "obs")
        self._options = Conformer(self.option_spec, "option")
        self._command = [np.zeros((*self._batch, *x.shape), x.dtype) for x in commands]
        self._action_tree: Any = jax.tree.structure(self.action_spec)
        self._everywhere = np.ones(self._batch, bool)
        self._flags = np.zeros((*self._batch, len(Flags._fields)), bool)
        self._task: Tree = None
        self._steered = False
        self._keys: list[np.ndarray] = []
        self._noted: list[np.ndarray] = []
        self.reset(seed=seed)

    def reset(
        self, task: Any = None, *, where: ArrayLike | None = None, seed: int | None = None
    ) -> None:
        """Begins an episode, in a batch only `where` that is true.

        Args:
            task: for a planning agent a name from `tasks`, or one for each environment; without
                it, the agent chooses. For a goal-conditioned one, the goal that takes the place of
                that in the observations.
            seed: of the random choices from here on.
        """
        begins = self._everywhere if where is None else host_arrays.to_numpy(where).astype(bool)
        checks.shape(self._batch, where=begins)
        if task is not None and self.tasks:
            names = np.broadcast_to(np.asarray(task, object), self._batch)
            numbers = [self._number(x) for x in names.flat]
            self._command = [
                np.where(begins, np.array(numbers, np.int32).reshape(self._batch), *self._command)
            ]
        elif task is not None:
            if not goals.is_in(self.observation_spec):
                raise UsageError("this agent takes no task; a hierarchy's `act` takes an option")
            if self._task is None and not begins.all():
                raise UsageError("the first task must be given for all environments")
            spec = goals.desired(self.observation_spec)
            leaves = Conformer(spec, "task").leaves(task, self._batch, reshape=_laid_out)
            new = jax.tree.unflatten(jax.tree.structure(spec), leaves)
            old = new if self._task is None else self._task
            self._task = jax.tree.map(lambda x, y: _where(begins, x, y), new, old)
        elif where is None:
            self._task = None
        if seed is not None:
            self._rng, self._keys = np.random.default_rng(seed), []
        fresh = Flags(self._greedy, True, bool(self.tasks) and task is not None, False)
        self._flags = np.where(begins[..., None], fresh, self._flags)

    def act(
        self, obs: Tree, reward: ArrayLike = 0.0, *, option: Tree = None, anew: bool = False
    ) -> Tree:
        """The action for `obs`, which is as the environment gives it. Frames may have their
        channels first or last.

        Args:
            reward: of the step that led to `obs`. Recurrent policies read it.
            option: the goal for a hierarchy's worker to follow, in place of its manager's choice.
            anew: the options under way end, as they do whenever `option` changes.
        """
        if self._task is not None and isinstance(obs, Mapping):
            obs = goals.replaced(dict.fromkeys(self.observation_spec) | dict(obs), self._task)
        seen = self._observations.leaves(obs, self._batch, reshape=_laid_out)
        seen = [host_arrays.narrowed(*pair) for pair in zip(seen, self._obs_types, strict=True)]
        flags, command = self._flags, self._command
        if option is not None or self._steered or anew:
            flags = flags.copy()
            command = self._commanding(flags, option)
            flags[..., _INTERRUPTS] |= anew
        if not self._keys:  # NumPy draws them many times faster than a program would split them.
            self._keys = [*self._rng.integers(2**32, size=self._keys_shape, dtype="u4")][::-1]
        given = [self._keys.pop(), *seen, self._earned(reward), flags, *command]
        with jax.enable_x64(self._x64):
            self._state, found = self._step(self._state, pack(given, self._batch))
        leaves, count = found.on_host(), self._action_tree.num_leaves
        action, self._noted = [x[()] for x in leaves[:count]], leaves[count:]
        self._command = command
        self._flags, self._steered = flags & _LASTING, option is not None
        return jax.tree.unflatten(self._action_tree, action)

    @property
    def option(self) -> Tree:
        """The goal that the last action followed; None for a flat agent, or before any."""
        if not self._noted or self._goal_spec is None:
            return None
        leaves = [np.array(x)[()] for x in self._noted[:-1]]
        return jax.tree.unflatten(jax.tree.structure(self._goal_spec), leaves)

    @property
    def decided(self) -> Any:
        """Whether the last action was the first of an option."""
        return np.array(self._noted[-1])[()] if self._noted else ~self._everywhere[()]

    def __getstate__(self) -> dict[str, Any]:
        program = bytes(self._program.serialize())
        return vars(self) | {
            "_program": program,
            "_step": None,
            "_state": jax.device_get(self._state),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _program=jax.export.deserialize(bytearray(state["_program"])))
        self._step, self._state = self._jitted(), self._on_cpu(self._state)

    def _on_cpu(self, carry: Packed) -> Packed:
        """Even an empty carry keeps the program there."""
        with jax.enable_x64(self._x64):
            return jax.device_put(carry, jax.local_devices(backend="cpu")[0])

    def _jitted(self) -> Callable[[Packed, Packed], tuple[Packed, Packed]]:
        program, params = self._program, self._params
        inputs = jax.tree.structure(jax.tree.unflatten(program.in_tree, program.in_avals)[0][2:])

        def one(carry: Packed, given: Packed) -> tuple[Packed, Packed]:
            arguments = jax.tree.unflatten(inputs, given.unpacked())
            after, *found = program.call(params, carry.unpacked(), *arguments)
            return pack(after, xp=jnp), pack(jax.tree.leaves(found), xp=jnp)

        def each(*given: Packed) -> tuple[Packed, Packed]:
            return jax.lax.map(lambda own: one(*own), given)

        return jax.jit(_one_kernel(each if self._batch else one))

    def _commanding(self, flags: np.ndarray, option: Tree) -> list[np.ndarray]:
        """The command. It sets `flags`: a new one ends the options under way."""
        was, command = flags[..., _COMMANDED].copy(), self._command
        if self.tasks:
            if option is not None:
                raise UsageError("a planning agent takes no option; give `reset` a task")
            return command
        if option is None:
            flags[..., _COMMANDED], flags[..., _INTERRUPTS] = False, was
            return command
        if self.option_spec is None:
            raise UsageError("this agent is no hierarchy, so it takes no option")
        given = self._options.leaves(option, self._batch, reshape=_laid_out)
        given = [x.astype(y.dtype) for x, y in zip(given, command, strict=True)]
        moved = [(x != y).reshape(*self._batch, -1) for x, y in zip(given, command, strict=True)]
        flags[..., _COMMANDED], flags[..., _INTERRUPTS] = (
            True,
            ~was | np.concatenate(moved, -1).any(-1),
        )
        return given

    def _number(self, task: Any) -> int:
        if isinstance(task, str):
            return checks.choice("task", task, self.tasks)
        checks.count(0, task=task)
        checks.in_range(0, len(self.tasks) - 1, task=task)
        return task

    def _earned(self, reward: ArrayLike) -> np.ndarray:
        earned = host_arrays.to_numpy(reward).astype(np.float32)
        if earned.ndim:
            checks.shape(self._batch, reward=earned)
        if not math.isfinite(earned.sum() if earned.ndim else earned):
            raise UsageError(f"reward must be finite, but is {reward}")
        return earned if earned.shape == self._batch else np.full(self._batch, earned)


def _one_kernel(function: Callable[..., Tree]) -> Callable[..., Tree]:
    """Marks it as XLA marks its own small loops, since starting hundreds of kernels costs as much
    as their work. XLA ignores the mark where it cannot follow it; before 0.12.2 it would fail."""
    if jax.__version_info__ < (0, 12, 2):
        return function
    return xla_metadata_call(function, xla_cpu_small_call="true", inlineable="false")


def _laid_out(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if array.ndim >= 3 and np.moveaxis(array, -3, -1).shape == shape:
        return np.moveaxis(array, -3, -1)
    return array.reshape(shape) if array.squeeze().shape == _squeezed(shape) else array


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def _where(rows: np.ndarray, new: np.ndarray, old: np.ndarray) -> np.ndarray:
    return np.where(rows.reshape(rows.shape + (1,) * (new.ndim - rows.ndim)), new, old)
