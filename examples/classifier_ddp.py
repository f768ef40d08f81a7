"""classifier.py on several ranks.

torchrun --nproc-per-node 2 examples/classifier_ddp.py [FOLDER]
"""

import sys
import tempfile

import torch
from classifier import EPOCHS, count_correct, draw_pictures, make_model, split_folder, train_epoch
from torch import distributed
from torch.nn.parallel import DistributedDataParallel

from stoker.torch import DataLoader, DistributedSampler


def main(root):
    torch.manual_seed(0)
    train, validation = split_folder(root)
    sampler = DistributedSampler(train)
    train_loader = DataLoader(train, batch_size=8, sampler=sampler, num_workers=2)
    # With even=False no sample is counted twice. The ranks may then differ in their number of
    # batches, so validation uses the bare model, which does not wait for the others.
    once = DistributedSampler(validation, shuffle=False, even=False)
    validation_loader = DataLoader(validation, batch_size=64, sampler=once, num_workers=2)
    report = print if distributed.get_rank() == 0 else lambda _: None
    report(train_loader.explain())

    model = DistributedDataParallel(make_model())
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for epoch in range(EPOCHS):
        sampler.set_epoch(epoch)
        train_epoch(model, optimizer, train_loader)
        correct = torch.tensor(count_correct(model.module, validation_loader))
        distributed.all_reduce(correct)
        report(f"epoch {epoch}: accuracy {correct / len(validation):.3f}")


if __name__ == "__main__":
    distributed.init_process_group("gloo")
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1] if len(sys.argv) > 1 else draw_pictures(scratch))
    distributed.destroy_process_group()
