"""A user's PyTorch training with checkpoints, for the launcher to run and to kill."""

import io
from pathlib import Path

import torch

from hwqnn import HwqnnError, Model
from hwqnn.estimators.torch_layer import QNNLayer
from hwqnn.storage import write_file

_CHECKPOINT_EVERY = 3  # steps, so that most kills lose some that were paid for


def train(device, folder, steps, usd):
    """Go on from the folder's checkpoint, if it has one. Leaves the weights and the losses in `outcome`."""
    torch.manual_seed(0)
    rows, targets = torch.randn(4, 2), torch.rand(4, 1)
    paid = {"shots": 100, "budget": usd, "folder": folder}
    layer = QNNLayer(Model.reuploading(2, 1, 2), device, gradient="parameter-shift", copies="auto", **paid)
    last = QNNLayer(Model.reuploading(1, 1, 1), device, gradient="twin", **paid)
    network = torch.nn.Sequential(torch.nn.Linear(2, 2), layer, last)
    optimizer = torch.optim.Adam(network.parameters(), 0.1)
    checkpoint, losses = folder / "checkpoint.pt", []
    if checkpoint.exists():
        state = torch.load(checkpoint, weights_only=True)
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
        losses = state["losses"]
    for step in range(len(losses), steps):
        optimizer.zero_grad()
        row = step % len(rows)
        (network(rows[row]) - targets[row]).square().sum().backward()
        optimizer.step()
        with torch.no_grad():
            # The same reference row at every step, whose shots only the checkpoint can keep fresh.
            reference = torch.func.functional_call(layer, {"weight": torch.ones(4)}, rows[0])
            losses.append([(network(rows[0]) - targets[0]).square().item(), reference.item()])
        if len(losses) % _CHECKPOINT_EVERY == 0:
            # Every other checkpoint holds bare tensors, as safetensors does.
            weights = dict(network.state_dict()) if len(losses) % 2 else network.state_dict()
            state = {"network": weights, "optimizer": optimizer.state_dict(), "losses": losses}
            torch.save(state, packed := io.BytesIO())
            write_file(checkpoint, packed.getvalue())
    write_file(folder / "outcome", repr(([part.tolist() for part in network.parameters()], losses)))


def main(device, folder, steps, usd):
    """Returns an exit code, as a command would."""
    try:
        train(device, Path(folder), int(steps), float(usd))
    except HwqnnError as error:
        print(error)
        return error.exit_code
    return 0
