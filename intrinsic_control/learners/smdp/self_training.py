"""Trains a level whose policy brings its own way to learn."""

from intrinsic_control._core.self_training import Rows, SelfTraining
from intrinsic_control.learners.smdp.stream import LevelState, Stream, Training
from intrinsic_control.types import Array, Tree


def by_itself(policy: SelfTraining) -> Training:
    """Its rows hold the observations as it was shown them."""

    def rows(params: Tree, stream: Stream) -> Rows:
        steps = stream.transitions
        obs, next_obs = (stream.shown(params[0], x) for x in (steps.obs, steps.next_obs))
        steps = steps._replace(obs=obs, next_obs=next_obs)
        return Rows(steps, stream.extras, stream.episode_ended, stream.mask)

    def init(key: Array, params: Tree, stream: Stream) -> LevelState:
        return LevelState(policy.init_state(key, params[1], rows(params, stream)))

    def learn(key: Array, state: LevelState, params: Tree, stream: Stream) -> Tree:
        learned, own, metrics = policy.learn(key, state.learner, params[1], rows(params, stream))
        return state._replace(learner=learned), (params[0], own), metrics

    return Training(
        init, learn, lambda state, *_: state._replace(learner=policy.restart(state.learner))
    )
