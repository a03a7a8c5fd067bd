"""Train a small PyTorch language model that resumes exactly after it is killed.

    python converters/language_model.py texts.jsonl model.pt --steps 500

The data is anything that `open_dataset` opens, with a column "text". Run the same command again to
go on from the last checkpoint. It needs `torch` and `torchdata`.
"""

import argparse
from pathlib import Path

import torch
from torch import nn
from torchdata.stateful_dataloader import StatefulDataLoader

import tfxio_lite as tl

EOS, VOCABULARY_SIZE = 256, 257
LENGTH, WIDTH, HEADS, BATCH_SIZE = 64, 32, 2, 8
IGNORED = -100


def tokenize(row: dict) -> dict:
    """Each byte is a token. A Hugging Face tokenizer fits here too."""
    text = row["text"]
    return {"tokens": list(text.encode() if isinstance(text, str) else text)}


def make_batches(data: str) -> StatefulDataLoader:
    source = tl.open_dataset(data, ["text"], defaults={"text": ""})
    packed = source.map(tokenize, per_example=True, drop=["text"]).pack("tokens", LENGTH, eos=EOS)
    loader = tl.Loader(packed, BATCH_SIZE, shuffle=True, num_epochs=None, framework="torch")
    print(f"An epoch has {loader.batches_per_epoch} batches.")
    # With a generator of its own, starting the processes does not change what dropout draws.
    return StatefulDataLoader(loader, batch_size=None, num_workers=2, generator=torch.Generator())


class Model(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens = nn.Embedding(VOCABULARY_SIZE, WIDTH)
        self.positions = nn.Embedding(LENGTH, WIDTH)
        self.layer = nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, batch_first=True)
        self.logits = nn.Linear(WIDTH, VOCABULARY_SIZE)

    def forward(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        """Return the loss. A token sees, and predicts, only tokens of its own document."""
        tokens, segments = batch["tokens"].long(), batch["segment_ids"]
        visible = (segments[:, :, None] == segments[:, None, :]).tril()
        hidden = self.tokens(tokens) + self.positions(batch["positions"])
        logits = self.logits(self.layer(hidden, ~visible.repeat_interleave(HEADS, 0)))
        goes_on = (segments[:, 1:] == segments[:, :-1]) & (segments[:, 1:] != 0)
        targets = tokens[:, 1:].where(goes_on, IGNORED)
        total = nn.functional.cross_entropy(
            logits[:, :-1].mT, targets, ignore_index=IGNORED, reduction="sum"
        )
        return total / goes_on.sum().clamp(min=1)


def train(data: str, checkpoint: Path, steps: int, save_every: int) -> None:
    torch.manual_seed(0)
    model = Model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    batches = make_batches(data)
    parts = {"model": model, "optimizer": optimizer, "batches": batches}
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        torch.set_rng_state(saved["random"])
        done = saved["step"]
        print(f"Resuming after step {done}.")

    for step, batch in zip(range(done + 1, steps + 1), batches, strict=False):
        loss = model(batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % save_every == 0 or step == steps:
            state = {name: part.state_dict() for name, part in parts.items()}
            # A kill in mid-write leaves the last checkpoint whole.
            partial = checkpoint.with_name(f"{checkpoint.name}.partial")
            torch.save({**state, "random": torch.get_rng_state(), "step": step}, partial)
            partial.replace(checkpoint)
            print(f"Step {step}: loss {loss.item():.3f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--steps", type=int, default=500)
    parser.add_argument("--save-every", type=int, default=50)
    train(**vars(parser.parse_args()))
