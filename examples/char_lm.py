"""Trains a character-level language model on an Eddy server, and streams text from it.

The model is a GRU inside a `for` loop that runs for as long as the batch's longest line. Each step is a forward call,
a backward call on what that kept, and a run of Adam; the weights, the gradients and Adam's state stay on the server.
"""

import argparse
import codecs
import collections
import itertools
import math
import sys
import time
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

import eddy
from eddy import Spec, Tensor

WIDTH = 128
BATCH = 32
PEAK_RATE = 0.01
# More passes than this over a short text would only learn it by heart.
MAX_PASSES = 15
MIN_STEPS = 100
MAX_BYTES = 4_000_000
MAX_LINE = 300
MAX_ALPHABET = 200
MIN_LINES = 20
# Token 0 both starts and ends a line. Token 1 stands for every character outside the alphabet.
END, RARE = 0, 1

Tokens = npt.NDArray[np.int64]
Batch = dict[str, Tokens]


# The programs


def cell(w: Mapping[str, Tensor], state: Tensor, token: Tensor) -> tuple[Tensor, Tensor]:
    """Reads one token of each line. Returns the next state, and the scores of the token that follows."""
    x, h = w["embedding"][token], state @ w["recurrent"]
    gates = eddy.sigmoid(x[:, : 2 * WIDTH] + h[:, : 2 * WIDTH])
    reset, keep = gates[:, :WIDTH], gates[:, WIDTH:]
    proposal = eddy.tanh(x[:, 2 * WIDTH :] + reset * h[:, 2 * WIDTH :])
    state = proposal + keep * (state - proposal)
    return state, state @ w["readout"] + w["bias"]


@eddy.function
def loss(tokens: Tensor, lengths: Tensor, **w: Tensor) -> Tensor:
    """The mean cross-entropy of a batch. `tokens` is [time, line], and line i has lengths[i] tokens to predict."""
    lines, state = eddy.arange(len(lengths)), eddy.zeros((len(lengths), WIDTH))
    total = eddy.zeros(())
    for t in range(eddy.max(lengths)):
        state, scores = cell(w, state, tokens[t])
        surprise = -eddy.log_softmax(scores)[lines, tokens[t + 1]]
        total += eddy.sum(eddy.where(t < lengths, surprise, 0.0))
    return total / eddy.sum(lengths)


def adam(rate: Tensor, step: Tensor, **values: Tensor) -> dict[str, Tensor]:
    """Takes each weight with its ".gradient", ".mean" and ".square", and returns all but the gradients, updated."""
    names = [name for name in values if "." not in name]
    norm = eddy.sqrt(sum(eddy.sum(values[f"{name}.gradient"] ** 2) for name in names))
    size = rate * eddy.sqrt(1 - 0.99**step) / (1 - 0.9**step)
    updated = {}
    for name in names:
        gradient = values[f"{name}.gradient"] / eddy.maximum(norm, 1.0)
        mean = updated[f"{name}.mean"] = 0.9 * values[f"{name}.mean"] + 0.1 * gradient
        square = updated[f"{name}.square"] = 0.99 * values[f"{name}.square"] + 0.01 * gradient**2
        updated[name] = values[name] - size * mean / (eddy.sqrt(square) + 1e-8)
    return updated


@eddy.function
def write_line(noise: Tensor, **w: Tensor) -> None:
    """Emits tokens until it draws the end of a line. With Gumbel noise added, the best score is a random draw."""
    state, token = eddy.zeros((1, WIDTH)), eddy.asarray(END)
    for row in noise:
        state, scores = cell(w, state, token[None])
        token = eddy.argmax(scores[0] + row)
        eddy.emit("token", token)
        if token == END:
            break


# The text


class UnusableTextError(Exception):
    pass


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES)
            is_whole = not file.read(1)
    except OSError as error:
        raise UnusableTextError(f"it cannot be read: {error.strerror}") from None
    if not is_whole:
        print(f"Using the first {MAX_BYTES:,} bytes.")
    encoding = "utf-8-sig"
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in data:
        raise UnusableTextError("it has NUL bytes, so it is binary, or UTF-16 without a byte-order mark")
    try:
        return codecs.getincrementaldecoder(encoding)().decode(data, final=is_whole)
    except UnicodeDecodeError as error:
        problem = f"it is not valid {error.encoding.upper()} near byte {error.start}"
        raise UnusableTextError(f"{problem}; convert it, as with iconv -f LATIN1 -t UTF-8") from None


def python_documentation() -> str:
    try:
        from pydoc_data.topics import topics
    except ImportError:
        raise UnusableTextError("this Python lacks it; give a text file instead") from None
    return "\n".join(topics.values())


def distinct_lines(text: str) -> list[str]:
    """Each line once, so that none can be both trained on and held out. Very long ones are cut into several."""
    lines = [" ".join(line.split()) for line in unicodedata.normalize("NFC", text).splitlines()]
    if too_long := sum(len(line) > MAX_LINE for line in lines):
        print(f"Cutting {too_long:,} of the lines into parts of {MAX_LINE} characters.")
    parts = (line[first : first + MAX_LINE] for line in lines for first in range(0, len(line), MAX_LINE))
    distinct = list(dict.fromkeys(parts))
    if len(distinct) < MIN_LINES:
        raise UnusableTextError(f"it has {len(distinct)} different lines of text, and training needs {MIN_LINES}")
    return distinct


def alphabet_of(lines: Sequence[str]) -> list[str]:
    counts = collections.Counter("".join(lines))
    common = (character for character, _ in counts.most_common() if character.isprintable())
    return ["\n", "\N{REPLACEMENT CHARACTER}", *itertools.islice(common, MAX_ALPHABET)]


def tokenize(lines: Sequence[str], alphabet: Sequence[str]) -> list[Tokens]:
    token_of = {character: token for token, character in enumerate(alphabet)}
    return [np.array([END, *(token_of.get(character, RARE) for character in line), END]) for line in lines]


def batches(lines: Sequence[Tokens], rng: np.random.Generator) -> Iterator[Batch]:
    """One pass in random order, with lines of like length together."""
    order = sorted(rng.permutation(len(lines)), key=lambda i: len(lines[i]) // 8)
    for first in rng.permutation(range(0, len(order), BATCH)):
        chosen = [lines[i] for i in order[first : first + BATCH]]
        tokens = np.full((max(map(len, chosen)), len(chosen)), END)
        for column, line in enumerate(chosen):
            tokens[: len(line), column] = line
        yield {"tokens": tokens, "lengths": np.array([len(line) - 1 for line in chosen])}


def bigram_loss(training: Sequence[Tokens], held_out: Sequence[Tokens], size: int) -> float:
    """The held-out loss of counts of pairs, with whichever additive smoothing suits the held-out lines best."""

    def pair_counts(lines: Sequence[Tokens]) -> Tokens:
        pairs = np.concatenate([line[:-1] * size + line[1:] for line in lines])
        return np.bincount(pairs, minlength=size * size).reshape(size, size)

    seen, asked = pair_counts(training), pair_counts(held_out)
    smoothed = (seen + extra for extra in (0.01, 0.03, 0.1, 0.3, 1.0))
    return min(float(-(asked * np.log(s / s.sum(axis=1, keepdims=True))).sum() / asked.sum()) for s in smoothed)


# The job


def initial_weights(size: int, rng: np.random.Generator) -> dict[str, Any]:
    weights = {
        "embedding": rng.normal(0, 0.5, (size, 3 * WIDTH)),
        "recurrent": rng.normal(0, WIDTH**-0.5, (WIDTH, 3 * WIDTH)),
        "readout": rng.normal(0, 0.02, (WIDTH, size)),
        "bias": np.zeros(size),
    }
    return {name: array.astype(np.float32) for name, array in weights.items()}


def specs_of(values: Mapping[str, Any]) -> dict[str, Spec]:
    return {name: Spec(value.dtype, value.shape) for name, value in values.items()}


class Trainer:
    def __init__(self, client: eddy.Client, weights: Mapping[str, Any]) -> None:
        data = {"tokens": Spec("i64", ["time", "lines"]), "lengths": Spec("i64", ["lines"])}
        self.model = client.load(eddy.trace(loss, {**data, **specs_of(weights)}), name="loss")
        self.split = self.model.split(wrt=list(weights))
        moments = {f"{name}.{kind}": np.zeros_like(w) for name, w in weights.items() for kind in ("mean", "square")}
        self.state = {name: client.put(array) for name, array in {**weights, **moments}.items()}
        gradients = {f"{name}.gradient": w for name, w in weights.items()}
        scalars = {"rate": Spec("f32"), "step": Spec("f32")}
        self.update = client.load(eddy.trace(adam, {**scalars, **specs_of(self.state | gradients)}), name="adam")

    @property
    def weights(self) -> dict[str, eddy.RemoteTensor]:
        return {name: self.state[name] for name in self.split.wrt}

    def step(self, number: int, rate: float, batch: Batch) -> float:
        (value,), saved = self.split.forward(batch | self.weights)
        gradients = {f"{name}.gradient": g for name, g in saved.backward([1.0], resident=True).items()}
        updated = self.update.run({"rate": rate, "step": number, **self.state, **gradients}, resident=True)
        self.state = dict(zip(self.update.output_names, updated, strict=True))
        return float(value)

    def evaluate(self, held_out: Sequence[Batch]) -> float:
        losses = [self.model.run(batch | self.weights)[0] for batch in held_out]
        return float(np.average(losses, weights=[batch["lengths"].sum() for batch in held_out]))


def train(trainer: Trainer, supply: Iterator[Batch], held_out: Sequence[Batch], steps: int, seconds: float) -> float:
    """Trains until the steps or the seconds run out, and returns the held-out loss."""
    print(f"{'step':>6} {'seconds':>8} {'training loss':>14} {'held-out loss':>14}")
    start, progress, reports, recent = time.monotonic(), 0.0, 0, []
    for step in itertools.count(1):
        recent.append(trainer.step(step, PEAK_RATE * min(step / 10, 1 - progress), next(supply)))
        elapsed = time.monotonic() - start
        progress = max(step / steps, elapsed / seconds)
        if int(progress * 10) > reports:
            reports, held_out_loss = int(progress * 10), trainer.evaluate(held_out)
            print(f"{step:6} {elapsed:8.1f} {np.mean(recent):14.3f} {held_out_loss:14.3f}", flush=True)
            recent.clear()
        if progress >= 1:
            break
    return held_out_loss


def sample(client: eddy.Client, weights: Mapping[str, Any], alphabet: Sequence[str], rng: np.random.Generator) -> None:
    inputs = {"noise": Spec("f32", [None, len(alphabet)]), **specs_of(weights)}
    writer = client.load(eddy.trace(write_line, inputs), parameters=weights, name="write_line")
    temperature = 0.7
    for _ in range(6):
        noise = rng.gumbel(scale=temperature, size=(MAX_LINE, len(alphabet))).astype(np.float32)
        print("    ", end="")
        for _, token in writer.stream({"noise": noise}):
            print("" if token == END else alphabet[token], end="", flush=True)
        print()


def run(lines: Sequence[str], steps: int, seconds: float, address: str | None) -> None:
    rng = np.random.default_rng(0)
    shuffled = [lines[i] for i in rng.permutation(len(lines))]
    kept_back = min(len(lines) // 10, 500)
    alphabet = alphabet_of(shuffled[kept_back:])
    held_out, training = tokenize(shuffled[:kept_back], alphabet), tokenize(shuffled[kept_back:], alphabet)
    print(f"{len(training):,} lines to train on and {len(held_out)} held out, in an alphabet of {len(alphabet)}.")
    steps = min(steps, max(MIN_STEPS, MAX_PASSES * math.ceil(len(training) / BATCH)))
    supply = itertools.chain.from_iterable(batches(training, rng) for _ in itertools.count())

    with eddy.connect(address) as client:
        info = client.info()
        print(f"Using eddyd {info.version} at {client.address}, on {info.device} with {info.threads} threads.\n")
        trainer = Trainer(client, initial_weights(len(alphabet), rng))
        model_loss = train(trainer, supply, list(batches(held_out, rng)), steps, seconds)
        print("\nLines from the model, streamed a character at a time from a loop on the server:")
        sample(client, trainer.weights, alphabet, rng)

    baseline = bigram_loss(training, held_out, len(alphabet))
    print(f"\nHeld-out loss in nats per character: {model_loss:.3f} for the GRU, {baseline:.3f} for a bigram model.")
    if not model_loss < baseline:
        print("The GRU needs more text, or more steps, to beat the bigram model.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text_file", nargs="?", type=Path, help="UTF-8 text (default: Python's documentation topics)")
    parser.add_argument("--steps", type=int, default=1000, help="the most steps to train for (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=35, help="the most time to train for (default: %(default)s)")
    parser.add_argument("--address", help="HOST:PORT of a server that asks for no token (default: a private one)")
    args = parser.parse_args()
    if args.steps < 1 or not args.seconds > 0:
        parser.error("--steps and --seconds must be positive")
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    source = args.text_file or "Python's documentation"
    try:
        lines = distinct_lines(read_text(args.text_file) if args.text_file else python_documentation())
        print(f"Training a GRU on {source}.")
        run(lines, args.steps, args.seconds, args.address)
    except UnusableTextError as error:
        sys.exit(f"Cannot train on {source}: {error}.")
    except eddy.Error as error:
        sys.exit(f"{type(error).__name__}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
