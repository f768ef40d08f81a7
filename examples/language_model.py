"""Trains a tiny language model on a packed mixture. Two ranks start and are killed; three go on.

python examples/language_model.py
"""

import multiprocessing
import os
import signal
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

import stoker
from stoker.torch import DataLoader, DistributedSampler, StatefulDataLoader

VOCABULARY, WIDTH, ROW = 32, 32, 48
STEPS, ROWS_IN_A_STEP, STEPS_BETWEEN_CHECKPOINTS = 80, 12, 10
# Each corpus's weight, and by how much its documents count upwards.
CORPORA = {"ones": (0.7, 1), "threes": (0.3, 3)}


def write_corpora(folder):
    random = np.random.default_rng(0)
    for name, (_, step) in CORPORA.items():
        lengths = random.lognormal(2.7, 0.6, 1000).astype(int) + 2
        documents = [(random.integers(99) + step * np.arange(n)) % VOCABULARY for n in lengths]
        ragged = stoker.Ragged.from_sequences(documents, "uint16")
        ragged.save(folder / f"{name}.npy", folder / f"{name}-offsets.npy")


def open_mixture(folder):
    """The rows of the whole run."""
    sources = []
    for name in CORPORA:
        documents = stoker.Ragged(folder / f"{name}.npy", folder / f"{name}-offsets.npy")
        sources.append(stoker.PackedSequences(documents.astype("int64"), ROW, "best_fit"))
    weights = [weight for weight, _ in CORPORA.values()]
    return stoker.Mix(sources, weights, length=STEPS * ROWS_IN_A_STEP)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(ROW, WIDTH)
        self.layer = nn.TransformerEncoderLayer(WIDTH, 1, 2 * WIDTH, dropout=0, batch_first=True)
        self.head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, input_ids, position_ids, segment_ids):
        # A token attends to the earlier ones of its own document.
        allowed = (segment_ids[:, :, None] == segment_ids[:, None, :]).tril()
        hidden = self.tokens(input_ids) + self.positions(position_ids)
        return self.head(self.layer(hidden, src_mask=~allowed))


def loss_of(model, batch):
    # Position 0 is a document's first token or padding, and neither can be predicted.
    labels = batch["input_ids"].masked_fill(batch["position_ids"] == 0, -100)
    return nn.functional.cross_entropy(model(**batch)[:, :-1].transpose(1, 2), labels[:, 1:])


def train(folder, rank, ranks, fatal_step):
    meeting_place = (folder / f"{ranks}-ranks").as_uri()
    distributed.init_process_group("gloo", meeting_place, world_size=ranks, rank=rank)
    torch.set_num_threads(1)
    torch.manual_seed(0)

    def report(text):
        if rank == 0:
            print(text, flush=True)

    # The mixture is shuffled already. In its own order, each step has the corpora in proportion.
    mixture = open_mixture(folder)
    sampler = DistributedSampler(mixture, shuffle=False)
    loader = StatefulDataLoader(mixture, ROWS_IN_A_STEP // ranks, sampler=sampler, num_workers=1)
    model = DistributedDataParallel(Model())
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}

    step, checksum, checkpoint = 0, 0, folder / "checkpoint.pt"
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        step, checksum = saved["step"], saved["checksum"]
    else:
        report(loader.explain())
    report(f"{ranks} ranks start after step {step}")

    for batch in loader:
        optimizer.zero_grad()
        (loss := loss_of(model, batch)).backward()
        optimizer.step()
        distributed.all_reduce(total := batch["input_ids"].sum())
        step, checksum = step + 1, checksum + total.item()
        if step % STEPS_BETWEEN_CHECKPOINTS == 0 and rank == 0:
            # Rank 0's state serves all ranks. The rename leaves no half-written checkpoint.
            states = {name: part.state_dict() for name, part in parts.items()}
            torch.save(states | {"step": step, "checksum": checksum}, folder / "unfinished.pt")
            os.replace(folder / "unfinished.pt", checkpoint)
            report(f"step {step}: loss {loss.item():.3f}")
        if step == fatal_step:
            report(f"killed after step {step}")
            os.kill(os.getpid(), signal.SIGKILL)

    expected = sum(batch["input_ids"].sum().item() for batch in DataLoader(mixture, 64))
    report(f"the tokens trained on sum to {checksum}, and the mixture's to {expected}")
    distributed.destroy_process_group()


def launch(folder, ranks, fatal_step=None):
    """Does the job of torchrun, and returns whether all ranks finished."""
    processes = [
        multiprocessing.Process(target=train, args=(folder, rank, ranks, fatal_step))
        for rank in range(ranks)
    ]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return not any(process.exitcode for process in processes)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_corpora(Path(scratch))
        launch(Path(scratch), ranks=2, fatal_step=35)
        if not launch(Path(scratch), ranks=3):
            raise SystemExit("the resumed run failed")
