import lightning
import torch
from torch.nn.parallel import DistributedDataParallel

import stoker
import stoker.torch
from tests.adapters.frameworks.on_ranks import cases
from tests.adapters.frameworks.on_ranks.cases import FACES, LENGTHS, RANK, ROWS, sampled

RANKS = {"accelerator": "cpu", "devices": 2, "strategy": "ddp"}


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.epochs = [[], []]

    def training_step(self, batch):
        self.epochs[self.current_epoch] += batch[0].tolist()
        return self.layer(batch[0][:, None].float()).sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.0)


def plain_ddp(loader, sampler):
    model, epochs = DistributedDataParallel(torch.nn.Linear(1, 1)), [[], []]
    for epoch, seen in enumerate(epochs):
        sampler.set_epoch(epoch)
        for (batch,) in loader:
            model(batch[:, None].float()).sum().backward()
            seen += batch.tolist()
    return epochs, loader


def trainer(loader, splits=True):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(**RANKS, **quiet, max_epochs=2, use_distributed_sampler=splits)
    model = Recorder()
    trainer.fit(model, loader)
    return model.epochs, trainer.train_dataloader


def fabric(loader, splits=True):
    fabric = lightning.Fabric(**RANKS)
    fabric.launch()
    loader = fabric.setup_dataloaders(loader, use_distributed_sampler=splits)
    return cases.two_epochs(loader), loader._dataloader


def main():
    torch.distributed.init_process_group("gloo")
    report = cases.Report()
    for name, face in FACES.items():
        sampler = face.DistributedSampler(ROWS)
        report.record(f"ddp {name}", plain_ddp, face.DataLoader(ROWS, 4, sampler=sampler), sampler)
    # It installs a worker_init_fn.
    lightning.seed_everything(0, workers=True)
    for run in (trainer, fabric):
        for name, face in FACES.items():
            report.record(f"{run.__name__} {name}", run, cases.shuffled(face))
        for name, arguments in {
            "distributed": [sampled(stoker.DistributedSampler(ROWS))],
            "lazy": [sampled(stoker.LazyShuffleSampler(ROWS))],
            "stream": [cases.streamed(rank=RANK)],
            "blocks, split": [sampled(stoker.BlockShuffleSampler(ROWS, 4, rank=RANK)), False],
            "buckets, split": [sampled(stoker.BucketBatchSampler(LENGTHS, 4, rank=RANK)), False],
            "blocks, split twice": [sampled(stoker.BlockShuffleSampler(ROWS, 4, rank=RANK))],
            "buckets, rebuilt": [sampled(stoker.BucketBatchSampler(LENGTHS, 4))],
        }.items():
            report.record(f"{run.__name__} {name}", run, *arguments)
    report.save()


if __name__ == "__main__":
    main()
