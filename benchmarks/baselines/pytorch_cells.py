"""The seconds of a forward and a backward pass: pytorch_cells.py BATCH STEPS INPUTS UNITS..."""

import json
import sys
import time

import torch

batch, steps, inputs, *sizes = map(int, sys.argv[1:])
torch.set_flush_denormal(True)
seconds = {}
for name, kind in (("lstm", torch.nn.LSTM), ("gru", torch.nn.GRU)):
    for units in sizes:
        layer = kind(inputs, units)
        x = torch.randn(steps, batch, inputs, requires_grad=True)
        d_out = torch.randn(steps, batch, units)
        times = []
        while sum(times[1:]) < 0.7 or len(times) < 6:
            started = time.perf_counter()
            layer(x)[0].backward(d_out)
            times.append(time.perf_counter() - started)
        seconds[f"{name} {units}"] = min(times)
print(json.dumps(seconds))
