"""Lean flat A2C and PPO with the paper's recurrent network in PyTorch, the peer for `atari_speed`.

A2C encodes each frame once, and keeps the graph from acting for the gradient. PPO encodes a
minibatch's frames in one call. Neither logs anything.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

MINIBATCHES = 4


class Policy(nn.Module):
    def __init__(self, actions: int, *, channels_last: bool) -> None:
        super().__init__()
        self.layout = torch.channels_last if channels_last else torch.contiguous_format
        self.encoder = nn.Sequential(
            nn.Conv2d(3, 16, 8, stride=4, padding=2),
            nn.ReLU(inplace=True),
            nn.Conv2d(16, 32, 4, stride=2, padding=2),
            nn.ReLU(inplace=True),
            nn.Flatten(),
            nn.Linear(32 * 11 * 11, 256),
            nn.ReLU(inplace=True),
        ).to(memory_format=self.layout)
        self.cell, self.head = nn.LSTMCell(256, 256), nn.Linear(256, actions + 1)

    def encode(self, frames: Any) -> Any:
        return self.encoder(frames.contiguous(memory_format=self.layout).float().div_(255))

    def read(self, hidden: Any) -> tuple[Any, Any]:
        output = self.head(hidden)
        return output[..., 1:].log_softmax(-1), output[..., 0]

    def act(self, frames: Any, memory: Any) -> tuple[Any, Any, Any]:
        memory = self.cell(self.encode(frames), memory)
        return *self.read(memory[0]), memory

    def replay(self, frames: Any, memory: Any, alive: Any) -> tuple[Any, Any]:
        inputs, outputs = self.encode(frames.flatten(0, 1)).unflatten(0, frames.shape[:2]), []
        for x, kept in zip(inputs, alive, strict=True):
            memory = self.cell(x, memory)
            outputs.append(memory[0])
            memory = tuple(part * kept[:, None] for part in memory)
        return self.read(torch.stack(outputs))


def iterations(
    pool: Any, *, bptt: int, ppo_epochs: int, threads: int, channels_last: bool
) -> Iterator[None]:
    """Trains on an envpool, by A2C if `ppo_epochs` is 0, and yields after every unroll."""
    torch.set_num_threads(threads)
    policy = Policy(int(pool.action_space.n), channels_last=channels_last)
    optimizer = torch.optim.Adam(policy.parameters(), 1e-4, fused=True)

    def descend(gain: Any, errors: Any, log_probs: Any) -> None:
        entropy = -(log_probs.exp() * log_probs).sum(2)
        optimizer.zero_grad()
        (0.25 * errors**2 - gain - 0.01 * entropy).mean().backward()
        nn.utils.clip_grad_norm_(policy.parameters(), 40 / bptt)
        optimizer.step()

    frames, memory = torch.from_numpy(pool.reset()[0]), (torch.zeros(len(pool), 256),) * 2
    while True:
        first, steps, seen = memory, [], []
        for _ in range(bptt):
            with torch.set_grad_enabled(not ppo_epochs):
                log_probs, value, memory = policy.act(frames, memory)
            action = torch.multinomial(log_probs.detach().exp(), 1)
            seen.append(frames)
            frames, reward, terminated, truncated, _ = pool.step(action[:, 0].numpy())
            frames, alive = torch.from_numpy(frames), torch.from_numpy(~(terminated | truncated))
            memory = tuple(part * alive[:, None] for part in memory)
            steps.append((log_probs, action, value, torch.from_numpy(reward), alive))
        log_probs, actions, values, rewards, alive = map(torch.stack, zip(*steps, strict=True))

        with torch.no_grad():
            targets, target = torch.empty_like(values), policy.act(frames, memory)[1]
            for t in reversed(range(bptt)):
                targets[t] = target = rewards[t] + 0.99 * alive[t] * target
        chosen, errors = log_probs.gather(2, actions)[..., 0], targets - values
        if ppo_epochs:
            stacked = torch.stack(seen)
            orders = [torch.randperm(len(pool)).chunk(MINIBATCHES) for _ in range(ppo_epochs)]
            for envs in sum(orders, ()):
                start = tuple(part[envs] for part in first)
                now, value = policy.replay(stacked[:, envs], start, alive[:, envs])
                ratio = (now.gather(2, actions[:, envs])[..., 0] - chosen[:, envs]).exp()
                gain = torch.min(ratio * errors[:, envs], ratio.clamp(0.8, 1.2) * errors[:, envs])
                descend(gain, targets[:, envs] - value, now)
        else:
            descend(chosen * errors.detach(), errors, log_probs)
        memory = tuple(part.detach() for part in memory)
        yield
