"""A training script that knows nothing of stoker. Each rank writes its losses to a file."""

import json
import os
import random
import sys
from pathlib import Path

import numpy as np
import torch
import torchvision
from torch.utils.data import DataLoader
from torchvision import transforms

RECIPE = transforms.Compose(
    [transforms.RandomResizedCrop(16), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
)


def seed():
    random.seed(0), np.random.seed(0), torch.manual_seed(0)


def linear_model():
    seed()
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3 * 16 * 16, 3))


def report(losses, loader):
    batches = loader.stats().batches if hasattr(loader, "stats") else None
    native = hasattr(loader, "explain") and loader.explain().native
    losses = [float(loss).hex() for loss in losses]
    return {"losses": losses, "batches of stoker": batches, "native": native}


def with_timm(folder, use_multi_epochs_loader):
    from timm.data import create_dataset, create_loader

    model, losses = linear_model(), []
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    loader = create_loader(
        create_dataset("", folder),
        (3, 16, 16),
        batch_size=4,
        is_training=True,
        auto_augment="rand-m9-mstd0.5",
        re_prob=0.5,
        num_workers=1,
        device=torch.device("cpu"),
        use_multi_epochs_loader=use_multi_epochs_loader,
    )
    for _ in range(2):
        for pictures, labels in loader:
            loss = torch.nn.functional.cross_entropy(model(pictures), labels)
            optimizer.zero_grad(), loss.backward(), optimizer.step()
            losses.append(loss.item())
    return report(losses, loader.loader)


def with_trainer(folder):
    import transformers

    def collate(samples):
        pictures, labels = torch.utils.data.default_collate(samples)
        return {"pixel_values": pictures, "labels": labels}

    seed()
    sizes = {"hidden_size": 8, "intermediate_size": 8, "image_size": 16, "patch_size": 8}
    config = transformers.ViTConfig(
        num_hidden_layers=1, num_attention_heads=1, num_labels=3, **sizes
    )
    model = transformers.ViTForImageClassification(config)
    return trained(model, collate, torchvision.datasets.ImageFolder(folder, RECIPE))


def with_trainer_on_text(is_arrow, workers):
    import datasets
    import tokenizers
    import transformers

    seed()
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"<pad>": 0}, "<pad>"))
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="<pad>")
    ids = [np.random.randint(1, 20, 2 + row % 7).tolist() for row in range(24)]
    columns = {"input_ids": ids, "label": [row % 2 for row in range(24)], "text": ["unused"] * 24}
    rows = datasets.Dataset.from_dict(columns)
    sizes = {"vocab_size": 20, "hidden_size": 8, "intermediate_size": 8}
    config = transformers.BertConfig(num_hidden_layers=1, num_attention_heads=1, **sizes)
    return trained(
        transformers.BertForSequenceClassification(config),
        transformers.DataCollatorWithPadding(tokenizer),
        # Around any other dataset, it is a wrapper of the collator that drops the text.
        rows if is_arrow else torch.utils.data.Subset(rows, range(24)),
        dataloader_num_workers=workers,
    )


def trained(model, collate, dataset, **options):
    import transformers

    trainer = transformers.Trainer(
        model,
        transformers.TrainingArguments(
            "output",
            num_train_epochs=2,
            per_device_train_batch_size=4,
            logging_steps=1,
            save_strategy="no",
            report_to=[],
            use_cpu=True,
            disable_tqdm=True,
            **options,
        ),
        collate,
        dataset,
    )
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    return report(losses, trainer.callback_handler.train_dataloader)


def with_lightning(folder):
    import lightning

    losses = []

    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = linear_model()

        def train_dataloader(self):
            return DataLoader(
                torchvision.datasets.ImageFolder(folder, RECIPE), 4, shuffle=True, num_workers=1
            )

        def training_step(self, batch):
            loss = torch.nn.functional.cross_entropy(self.model(batch[0]), batch[1])
            losses.append(loss.item())
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    # Lightning starts the second rank by running this script again.
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=2, **quiet)
    trainer.fit(Classifier())
    return report(losses, trainer.train_dataloader)


if __name__ == "__main__":
    job, folder, output = sys.argv[1:]
    if job == "lightning":
        reports = [with_lightning(folder)]
    else:
        reports = [with_timm(folder, False), with_timm(folder, True), with_trainer(folder)]
        reports += [with_trainer_on_text(True, 0), with_trainer_on_text(False, 1)]
    Path(f"{output}{os.environ.get('LOCAL_RANK', 0)}.json").write_text(json.dumps(reports))
    if job == "lightning":
        torch.distributed.barrier()
