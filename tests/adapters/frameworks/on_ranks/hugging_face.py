import accelerate
import torch
import transformers
from torch.utils import data

import stoker
import stoker.torch
from tests.adapters.frameworks.on_ranks import cases
from tests.adapters.frameworks.on_ranks.cases import LENGTHS, RANK, ROWS, SAMPLES, sampled


class Recorder(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.seen = []

    def forward(self, index):
        self.seen += index.tolist()
        return {"loss": self.layer(index[:, None].float()).sum()}


def prepared(loader):
    loader = accelerate.Accelerator(cpu=True).prepare(loader)
    return cases.two_epochs(loader), loader.base_dataloader


def undispatched(loader):
    options = accelerate.DataLoaderConfiguration(dispatch_batches=False)
    loader = accelerate.Accelerator(cpu=True, dataloader_config=options).prepare(loader)
    return cases.two_epochs(loader), loader.base_dataloader


def skipping(loader):
    accelerator = accelerate.Accelerator(cpu=True)
    loader = accelerator.skip_first_batches(accelerator.prepare(loader), 2)
    return cases.two_epochs(loader), loader.base_dataloader


def trainer():
    arguments = transformers.TrainingArguments(
        "out",
        use_cpu=True,
        num_train_epochs=2,
        per_device_train_batch_size=4,
        dataloader_num_workers=1,
        remove_unused_columns=False,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    model, dataset = Recorder(), data.StackDataset(index=torch.arange(SAMPLES))
    trainer = transformers.Trainer(model, arguments, data.default_collate, dataset)
    trainer.train()
    epochs = [model.seen[: SAMPLES // 2], model.seen[SAMPLES // 2 :]]
    return epochs, trainer.callback_handler.train_dataloader.base_dataloader


def record_stokers_own(report, stage):
    for name, loader in {
        "lazy": sampled(stoker.LazyShuffleSampler(ROWS)),
        "buckets": sampled(stoker.BucketBatchSampler(LENGTHS, 4, drop_last=True)),
        "stream": cases.streamed(),
        "distributed": sampled(stoker.DistributedSampler(ROWS)),
        "blocks, split": sampled(stoker.BlockShuffleSampler(ROWS, 4, rank=RANK)),
        "short buckets": sampled(stoker.BucketBatchSampler(LENGTHS, 5)),
    }.items():
        report.record(f"{stage} {name}", prepared, loader)
    report.record(f"{stage} stream, split", undispatched, cases.streamed(rank=RANK))


def record_face(report, name):
    report.record(f"prepare {name}", prepared, cases.shuffled(cases.FACES[name]))
    report.record(f"skip {name}", skipping, cases.shuffled(cases.FACES[name]))
    report.record(f"trainer {name}", trainer)


def main():
    report = cases.Report()
    report.record("uninstalled", prepared, cases.shuffled(stoker.torch))
    record_stokers_own(report, "uninstalled")
    record_face(report, "torch")
    stoker.torch.install()
    record_stokers_own(report, "installed")
    record_face(report, "stoker")
    # By default rank 0 reads a stream for all. The others would wait for it, so they stay out.
    loader = accelerate.Accelerator(cpu=True).prepare(cases.streamed(rank=RANK))
    report.record("dispatched", lambda: (cases.two_epochs(loader) if RANK == 0 else [], loader))
    report.save()


if __name__ == "__main__":
    main()
