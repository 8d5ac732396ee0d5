import numpy as np

from intrinsic_control._core.encoding import Encoding
from intrinsic_control.experiment import goal_videos
from intrinsic_control.types import Network

BLACK = np.zeros((2, 84, 84, 3), np.uint8)


def test_the_chosen_patch_is_outlined_and_the_idle_goal_is_not():
    pictures = goal_videos.outline_patches(BLACK, [8, 36], patch_size=14)
    marked = np.argwhere(pictures[0].any(-1))
    assert (marked.min(0).tolist(), marked.max(0).tolist()) == ([42, 84], [83, 125])
    assert not pictures[0, 60, 100].any() and not pictures[1].any() and not BLACK.any()


def test_the_chosen_map_is_overlaid():
    maps = np.zeros((2, 3, 4, 4), np.float32)
    maps[:, 1, 0, 3] = 5
    encoder = Network(None, lambda params, frames: Encoding(None, None, {"maps": maps}))
    pictures = goal_videos.overlay_features(BLACK, [1, 2], encoder=encoder, params=None)
    assert pictures[0, 0, -1].any() and not pictures[0, -1, 0].any() and not pictures[1].any()


def test_a_grey_stack_shows_its_newest_frame():
    stack = np.arange(4, dtype=np.uint8).reshape(1, 1, 1, 4)
    assert (goal_videos.enlarge(stack) == 3).all()
