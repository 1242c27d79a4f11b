"""Compares distilgpt2, converted from PyTorch, with the same module in eager PyTorch.

    ./dev exec python tests/bench/language_model.py [MODEL]

A training step has dropout, the gradient and AdamW, on 4 rows of 128 tokens. Eddy's is a contribution to a job, from
sending the batch until its step is done. PyTorch runs twice, with its default AdamW and with its fused one.
Generation is greedy, of 64 tokens after 16, and Eddy streams each to the client. Both must give the same tokens.
"""

import copy
import functools
import statistics
import sys
from pathlib import Path

import numpy as np
import torch
from timing import timings, verdict
from transformers import AutoModelForCausalLM

import eddy

sys.path.append(str(Path(__file__).parents[2] / "examples"))
from fine_tune import Loss, loss_program
from text_generation import generator

BATCH, LENGTH, PROMPT, NEW, RUNS = 4, 128, 16, 64, 7
RATE = 1e-5


def report(what, names, times, target):
    own, *peers = times
    print(f"{what}: Eddy {statistics.median(own):.3f} s")
    for name, peer in zip(names, peers, strict=True):
        ratios = sorted(theirs / ours for theirs, ours in zip(peer, own, strict=True))
        ratio = statistics.median(ratios)
        print(
            f"  {name} {statistics.median(peer):.3f} s, ratio {ratio:.2f} (from {ratios[0]:.2f} to {ratios[-1]:.2f}),"
            f" at least {target}: {verdict(ratio >= target)}"
        )


def torch_step(module, optimizer, tokens):
    module(tokens).backward()
    optimizer.step()
    optimizer.zero_grad()


def training(client, model, tokens):
    job = client.create_job("step", loss_program(model, training=True), optimizer=eddy.optim.AdamW(RATE))
    calls = [lambda: job.wait(job.contribute({"tokens": tokens}))]
    for fused in (None, True):
        module = Loss(copy.deepcopy(model)).train()
        optimizer = torch.optim.AdamW(module.parameters(), RATE, fused=fused)
        calls.append(functools.partial(torch_step, module, optimizer, torch.from_numpy(tokens)))
    report("A training step", ["PyTorch", "PyTorch with fused AdamW"], timings(calls, RUNS), 1)
    assert job.status().skipped_steps == 0
    job.delete()


def generation(client, model, prompt):
    loaded, request = client.load(generator(model, None)), {"prompt": prompt, "count": NEW, "temperature": 0, "key": 0}
    model.generation_config.eos_token_id = None

    def ours():
        return [int(token) for _, token in loaded.stream(request)]

    def theirs():
        return model.generate(torch.from_numpy(prompt)[None], max_new_tokens=NEW, do_sample=False)[0, PROMPT:].tolist()

    assert ours() == theirs()
    report(f"Generating {NEW} tokens", ["transformers"], timings([ours, theirs], RUNS), 1.5)


def main(name="distilbert/distilgpt2"):
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, use_safetensors=True)
    tokens = np.random.default_rng(0).integers(model.config.vocab_size, size=(BATCH, LENGTH + 1))
    with eddy.connect() as client:
        generation(client, model, tokens[0, :PROMPT])
        training(client, model, tokens)


if __name__ == "__main__":
    main(*sys.argv[1:])
