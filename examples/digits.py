"""Trains a small convolutional network on handwritten digits, as a job that the server feeds and evaluates.

The client uploads the images once, describes the job, and then only watches. With --state_dir the job outlasts this
process: stop it with Ctrl-C or kill it, and the same command goes on from the last checkpoint.

The images are scikit-learn's copy of the test set of the UCI Machine Learning Repository's Optical Recognition of
Handwritten Digits (E. Alpaydin, 1998). A random quarter is held out, so its writers also wrote the training images.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits  # type: ignore[import-untyped]
from sklearn.model_selection import train_test_split  # type: ignore[import-untyped]
from training import Arrays, connected, flags

import eddy
from eddy import Spec, Tensor, nn

BATCH = 32
DROPOUT = 0.25
DATA = {"images": Spec("f32", ["n", 1, 8, 8]), "labels": Spec("i64", ["n"])}


# The programs


def initial_parameters(rng: np.random.Generator) -> dict[str, Any]:
    blocks = [
        {"conv": nn.init_conv2d(rng, inputs, outputs, 3, bias=False), "norm": nn.init_batch_norm(rng, outputs)}
        for inputs, outputs in [(1, 16), (16, 32)]
    ]
    return {"blocks": blocks, "head": nn.init_linear(rng, 32 * 4 * 4, 10)}


def loss(
    images: Tensor, labels: Tensor, blocks: list[nn.Layer], head: nn.Layer, key: Tensor | None = None
) -> dict[str, Tensor]:
    """The loss and the accuracy. With a key, as in training, also the next running statistics under their own names."""
    training, x, statistics = key is not None, images, []
    for block in blocks:
        x, running = nn.batch_norm(block["norm"], nn.conv2d(block["conv"], x, padding=1), training=training)
        x = eddy.relu(x)
        statistics.append({"norm": running})
    features = eddy.reshape(eddy.max_pool2d(x, 2), (x.shape[0], 32 * 4 * 4))
    logits = nn.linear(head, nn.dropout(key, features, DROPOUT))
    figures = {"loss": nn.cross_entropy(logits, labels), "accuracy": nn.accuracy(logits, labels)}
    return figures | nn.flatten({"blocks": statistics}) if training else figures


# The data


def digits() -> tuple[Arrays, Arrays]:
    """Those to train on and those held out, which are the same for every seed."""
    pixels, labels = load_digits(return_X_y=True)
    images = (pixels / 16).astype(np.float32).reshape(-1, 1, 8, 8)
    training, held_out = train_test_split(np.arange(len(labels)), test_size=0.25, stratify=labels, random_state=0)
    return (
        {"images": images[training], "labels": labels[training]},
        {"images": images[held_out], "labels": labels[held_out]},
    )


# The job


def find_or_create_job(client: eddy.Client, steps: int, seed: int) -> eddy.Job:
    """A new job waits, paused, so that it can be told from one that was found."""
    training, held_out = digits()
    parameters = initial_parameters(np.random.default_rng(seed))
    program = eddy.trace(loss, DATA | {"key": Spec("i64")}, parameters=parameters)
    return client.create_job(
        f"digits-{steps}-steps-seed-{seed}",
        program,
        optimizer=eddy.optim.AdamW(0.005, schedule=eddy.optim.cosine(steps)),
        state={name: name for name in program.output_names if name in program.parameters},
        key_input="key",
        seed=seed,
        dataset=client.create_dataset("digits-training", training, exist_ok=True),
        batch_size=BATCH,
        steps=steps,
        evaluation=eddy.Evaluation(
            client.create_dataset("digits-held-out", held_out, exist_ok=True),
            program=eddy.trace(loss, DATA, parameters=parameters),
        ),
        checkpoint_every=100,
        paused=True,
        exist_ok=True,
    )


def main() -> None:
    parser = flags(__doc__, steps=800)
    parser.add_argument("--state_dir", type=Path, help="where a private server keeps the job, so that it can resume")
    parser.add_argument("--save", type=Path, metavar="FILE", help="writes the trained weights there, as safetensors")
    args = parser.parse_args()
    if args.address and args.state_dir:
        parser.error("--state_dir is for a private server; a running one has its own")

    with connected(args.address, args.state_dir) as client:
        job = find_or_create_job(client, args.steps, args.seed)
        status = job.status()
        if status.step:
            print(f"Found the job at step {status.step} of {args.steps}.", flush=True)
        if status.state in ("paused", "failed"):
            job.resume()
        evaluation = job.wait(progress=True).last_evaluation
        if evaluation is None or evaluation.error:
            sys.exit(f"The job has no evaluation: {evaluation.error if evaluation else 'it was cancelled'}")
        print(f"After {evaluation.step} steps the held-out accuracy is {evaluation.metrics['accuracy']:.2%}.")
        if args.save:
            try:
                nn.save(args.save, job.parameters())
            except OSError as error:
                sys.exit(f"Cannot save the weights: {error}")
            print(f"Saved the weights in {args.save}.")


if __name__ == "__main__":
    main()
