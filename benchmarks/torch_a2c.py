"""A lean flat A2C-LSTM in PyTorch with the paper's network, as the peer for `atari_speed`.

It encodes each frame once, keeps the graph from acting for the gradient, and logs nothing.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn


def iterations(pool: Any, *, bptt: int, threads: int, channels_last: bool) -> Iterator[None]:
    """Trains on an envpool, and yields after every update."""
    torch.set_num_threads(threads)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    encoder = nn.Sequential(
        nn.Conv2d(3, 16, 8, stride=4, padding=2),
        nn.ReLU(inplace=True),
        nn.Conv2d(16, 32, 4, stride=2, padding=2),
        nn.ReLU(inplace=True),
        nn.Flatten(),
        nn.Linear(32 * 11 * 11, 256),
        nn.ReLU(inplace=True),
    ).to(memory_format=layout)
    cell, head = nn.LSTMCell(256, 256), nn.Linear(256, int(pool.action_space.n) + 1)
    parameters = list(itertools.chain(encoder.parameters(), cell.parameters(), head.parameters()))
    optimizer = torch.optim.Adam(parameters, 1e-4, fused=True)

    def forward(frames: Any, memory: Any) -> tuple[Any, Any, Any]:
        x = torch.from_numpy(frames).contiguous(memory_format=layout).float().div_(255)
        memory = cell(encoder(x), memory)
        output = head(memory[0])
        return output[:, 1:].log_softmax(1), output[:, 0], memory

    frames, memory = pool.reset()[0], (torch.zeros(len(pool), 256), torch.zeros(len(pool), 256))
    while True:
        steps = []
        for _ in range(bptt):
            log_probs, value, memory = forward(frames, memory)
            action = torch.multinomial(log_probs.detach().exp(), 1)
            frames, reward, terminated, truncated, _ = pool.step(action[:, 0].numpy())
            alive = torch.from_numpy(~(terminated | truncated)).float()
            memory = (memory[0] * alive[:, None], memory[1] * alive[:, None])
            steps.append((log_probs, action, value, torch.from_numpy(reward), alive))
        log_probs, actions, values, rewards, alive = map(torch.stack, zip(*steps, strict=True))

        with torch.no_grad():
            targets, target = torch.empty_like(values), forward(frames, memory)[1]
            for t in reversed(range(bptt)):
                targets[t] = target = rewards[t] + 0.99 * alive[t] * target
        errors, entropy = targets - values, -(log_probs.exp() * log_probs).sum(2)
        policy_loss = -log_probs.gather(2, actions)[..., 0] * errors.detach()
        optimizer.zero_grad()
        (policy_loss + 0.25 * errors**2 - 0.01 * entropy).mean().backward()
        nn.utils.clip_grad_norm_(parameters, 40 / bptt)
        optimizer.step()
        memory = (memory[0].detach(), memory[1].detach())
        yield
