"""Compiles the training of one run or of a whole sweep, and places it on the devices."""

import math
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from intrinsic_control._core import checks, devices, trees
from intrinsic_control._core.checks import UsageError
from intrinsic_control.experiment.runs import sweeps, tracing, warm_start
from intrinsic_control.experiment.runs.config import RunConfig
from intrinsic_control.experiment.storage import hosts, stored_arrays
from intrinsic_control.experiment.storage.run_folder import RunFolder
from intrinsic_control.experiment.training import limits
from intrinsic_control.experiment.training.compilation import jit, jit_for_one_call
from intrinsic_control.experiment.training.trainer import Trainer, TrainState, trainer
from intrinsic_control.types import Agent, Array, ArrayLike, Env, Tree

_RUN_AXIS = "runs"
_CACHE_BYTES = 2**19  # Of parameters and trajectories, beyond which a CPU core gains from no batch.


def run_keys(seed: ArrayLike) -> Array:
    """A run's keys for its start, its training and its evaluation."""
    return jax.random.split(jax.random.key(seed), 3)


class Program:
    """A sweep's state has a leading axis of slots. Every device has equally many, and those beyond
    the last run repeat it. One run's state has no such axis, and each device holds all of it."""

    def __init__(self, config: RunConfig, env: Env, make_agent: Callable[[Any], Agent]) -> None:
        runs = config.runs()
        self._config, self._env, self._make_agent, self._count = config, env, make_agent, len(runs)
        stored = [run.as_json() for run in runs]
        derived = {name for name, x in stored[0].items() if any(x != own[name] for own in stored)}
        if derived := derived - {"seed", "out", *config.grid}:
            raise UsageError(f"{', '.join(derived)} follows from what is swept; make it a property")
        agent, trains = make_agent(runs[0]), not (config.evaluate or config.draw)
        checks.count(unroll_length=agent.unroll_length)
        self._first, self._unroll_length = trainer(env, agent), agent.unroll_length
        self._first_agent = agent
        self.steps_per_iteration = self._first.steps_per_iteration
        if trains:
            limits.check_steps(config.steps, self.steps_per_iteration)
            limits.check_trajectory(env, agent.unroll_length, shared=config.data_parallel)
        self._mesh = _mesh(config, env, len(runs))
        self._slots = math.ceil(len(runs) / self._mesh.size) * self._mesh.size
        layout = PartitionSpec(_RUN_AXIS) if config.is_sweep else PartitionSpec()
        self._sharding = NamedSharding(self._mesh, layout)

        slots = np.minimum(np.arange(self._slots), len(runs) - 1) if config.is_sweep else 0
        seeds = np.array([run.seed for run in runs], np.uint32)
        values = {name: np.array([getattr(x, name) for x in runs], "f4") for name in config.grid}
        self._inputs = self.place(trees.index((seeds, values), slots))
        self._init = self._jit(self._for_all(self._init_one), jit=jit_for_one_call)
        # Tracing comes before any file is made, so that a refused setting leaves nothing behind.
        if values and not RunFolder(config.out).exists():  # A stored sweep may always go on.
            tracing.check_swept(env, self._agent_with, list(values))
        self.shapes = self._init.eval_shape(self._inputs)
        stored_arrays.check_names(self.shapes)
        sharers = jax.process_count() if jax.default_backend() == "cpu" else self._mesh.size
        self._job = f"a sweep of {len(runs)} runs" if config.is_sweep else "this run"
        self._mend = f"train fewer at once, or {limits.MEND}" if config.is_sweep else limits.MEND
        size = trees.nbytes(self.shapes) // (sharers if config.is_sweep else 1)
        devices.require_memory(size, what=self._job, mend=self._mend)

    def iterations(self, env_steps: int) -> int:
        """How many it takes to reach `env_steps`."""
        return -(-env_steps // self.steps_per_iteration)

    @property
    def one_state(self) -> TrainState:
        """The shapes of one run's state, placed as `each` places it."""
        here = self._inputs[0].addressable_data(0).sharding
        return jax.tree.map(
            lambda x: x.update(shape=x.shape[self._config.is_sweep :], sharding=here), self.shapes
        )

    def start(
        self,
        saved: TrainState | None,
        inherited: Mapping[str, Tree] = {},
        meanwhile: Callable[[], object] = tuple,
    ) -> TrainState:
        """Compiles. Gives `saved` ready to go on, or else the first state, with the arrays that
        are `inherited` in the place of its own. `meanwhile` is called in the background."""
        pool = ThreadPoolExecutor(1)  # The programs compile side by side.
        first = pool.submit(self._init.lower(self._inputs).compile) if saved is None else None
        advance = self._jit(self._advance_all(), donate_argnums=1)
        lowered = advance.lower(self._inputs, saved or self.shapes, (0, 0))
        pool.submit(meanwhile)
        pool.shutdown(wait=False)  # Ctrl-C must not wait for it.
        self._advance = lowered.compile()
        size = limits.compiled_bytes(self._advance, len(self._mesh.local_devices))
        held = trees.nbytes(saved) // jax.process_count()
        devices.require_memory(size - held, what=f"training {self._job}", mend=self._mend)
        if first:
            state = first.result()(self._inputs)
            if inherited:
                inherit = self._for_all(self._inherit_one)
                inherit = self._jit(inherit, donate_argnums=1, jit=jit_for_one_call)
                state = inherit(self._inputs, state, inherited)
            return jax.block_until_ready(state)
        assert saved is not None
        if self._env.restorable:
            return saved
        restart = self._for_all(self._restart_one)
        return self._jit(restart, donate_argnums=1, jit=jit_for_one_call)(self._inputs, saved)

    def advance(self, state: TrainState, iteration: int, until: int) -> TrainState:
        """Trains every run from `iteration` on. It consumes `state`."""
        return self._advance(self._inputs, state, (iteration, until))

    def place(self, tree: Tree) -> Tree:
        """Puts arrays from the host where the state is."""
        return jax.device_put(tree, self._sharding)

    def each(self, tree: Tree, *, on_host: bool = True) -> Iterator[tuple[int, Tree]]:
        """The number of each run that this process reports on, and its part of `tree`."""
        here = jax.local_devices()[0]
        for number, shard in enumerate(self._inputs[0].addressable_shards):
            part = jax.tree.map(lambda leaf: leaf.addressable_data(number), tree)  # noqa: B023
            part = jax.device_get(part) if on_host else part
            if not self._config.is_sweep:
                yield from [(0, part)] if hosts.is_first() else []
                return
            for row, run in enumerate(range(self._count)[shard.index[0]]):
                yield (
                    run,
                    trees.index(part, row) if on_host else jax.device_put(_row(part, row), here),
                )

    def _trainer(self, values: dict[str, Array]) -> Trainer:
        return trainer(self._env, self._agent_with(values)) if values else self._first

    def _agent_with(self, values: dict[str, Array]) -> Agent:
        return self._make_agent(sweeps.with_values(self._config.runs()[0], values))

    def _init_one(self, inputs: Tree, *_: Tree) -> TrainState:
        return self._trainer(inputs[1]).init(run_keys(inputs[0])[0])

    def _advance_one(self, inputs: Tree, state: TrainState, span: Tree) -> TrainState:
        # The count of a run that has diverged falls behind.
        state = state._replace(iteration=jnp.int32(span[0]))
        return self._trainer(inputs[1]).advance(run_keys(inputs[0])[1], state, span[1])

    def _restart_one(self, inputs: Tree, state: TrainState, *_: Tree) -> TrainState:
        key = jax.random.fold_in(run_keys(inputs[0])[0], state.iteration)
        return self._trainer(inputs[1]).restart(key, state)

    def _inherit_one(self, inputs: Tree, state: TrainState, arrays: Tree) -> TrainState:
        agent = self._agent_with(inputs[1]) if inputs[1] else self._first_agent
        return warm_start.inherited(run_keys(inputs[0])[0], agent, state, arrays)

    def _step_one(self, inputs: Tree, state: TrainState, *_: Tree) -> TrainState:
        return self._trainer(inputs[1]).step(run_keys(inputs[0])[1], state)

    def _advance_all(self) -> Callable[..., Tree]:
        if not self._config.is_sweep:
            return self._advance_one
        if not self._env.restorable:  # JAX cannot vmap a while loop that has ordered callbacks.
            step = self._for_all(self._step_one)
            return lambda inputs, state, span: jax.lax.fori_loop(
                span[0], span[1], lambda _, state: step(inputs, state, ()), state
            )
        size = trees.nbytes(self.shapes.params) + self._unroll_length * trees.nbytes(
            self.shapes.actor.timestep
        )
        fit, own = max(_CACHE_BYTES * self._slots // size, 1), self._slots // self._mesh.size
        if own <= fit or jax.default_backend() != "cpu":
            return self._for_all(self._advance_one)
        return self._for_all(self._advance_one, max(n for n in range(1, fit + 1) if own % n == 0))

    def _for_all(
        self, function: Callable[..., Tree], at_once: int | None = None
    ) -> Callable[..., Tree]:
        """One run's `function(inputs, state, shared)` for all runs. A device vmaps all of its own,
        or takes them in groups of `at_once`."""

        def on_device(inputs: Tree, state: Tree, shared: Tree) -> Tree:
            if at_once is None:
                return jax.vmap(function, (0, 0, None))(inputs, state, shared)
            group = at_once if at_once > 1 else None
            return jax.lax.map(
                lambda own: function(*own, shared), (inputs, state), batch_size=group
            )

        if not self._config.is_sweep:
            return function
        one_pool = not self._env.restorable and jax.process_count() == 1  # It sees all runs.
        if self._mesh.size == 1 or one_pool:
            return on_device
        own = self._sharding.spec
        return jax.shard_map(
            on_device, in_specs=(own, own, PartitionSpec()), out_specs=own, check_vma=False
        )

    def _jit(
        self, function: Callable[..., Tree], jit: Callable[..., Any] = jit, **options: Any
    ) -> Any:
        def train(inputs: Tree, state: Tree = (), shared: Tree = ()) -> Tree:
            with jax.sharding.use_abstract_mesh(self._mesh.abstract_mesh):
                return function(inputs, state, shared)

        return jit(train, out_shardings=self._sharding, **options)


_row = jax.jit(trees.index)


def _mesh(config: RunConfig, env: Env, runs: int) -> Mesh:
    available, several_hosts = jax.devices(), jax.process_count() > 1
    shared = config.is_sweep or config.data_parallel or several_hosts
    one_cpu = jax.default_backend() == "cpu" and not several_hosts
    # Callbacks from several CPU devices can deadlock, and a simulator has threads of its own.
    if not shared or (one_cpu and len(available) > 1 and tracing.calls_host(env)):
        available = available[:1]
    if not config.is_sweep:
        if env.num_envs % len(available):
            raise UsageError(
                f"{len(available)} devices cannot share {env.num_envs} environments equally"
            )
        return Mesh(available, devices.BATCH_AXIS)
    if several_hosts:
        count = len(available)
    elif env.restorable:
        count = math.ceil(runs / math.ceil(runs / len(available)))
    else:
        count = max(n for n in range(1, len(available) + 1) if runs % n == 0)
    return Mesh(available[:count], _RUN_AXIS)
