"""Fine-tune ResNet18 on a folder of images, and name new images with it.

    python finetune.py train my-images          (one folder inside it for each class)
    python finetune.py predict a.jpg b.png

It needs only torch and torchvision, and uses a GPU if there is one. This copy is yours to change.
"""

import argparse
import os
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from PIL import Image, ImageOps
from torch import nn
from torch.utils.data import DataLoader, Subset
from torchvision.datasets import ImageFolder
from torchvision.models import ResNet18_Weights, resnet18

HEAD_LR, BLOCK_LR = 0.003, 0.0001  # pretrained weights need only small steps
FEW_IMAGES = 20
GPU_WORKERS = 4


class InputError(ValueError):
    """A folder or a file is not what we need. The message says how to put that right."""


def open_image(path: str | Path) -> Image.Image:
    """The image as a person sees it: upright, in RGB, and white where it is transparent."""
    with Image.open(path) as stored:
        stored.draft("RGB", (640, 640))  # a large JPEG decodes faster at a smaller size
        image = ImageOps.exif_transpose(stored)
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would turn white
        image = image.convert("I").point(lambda value: value / 256).convert("L")
    image = image.convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def is_hidden(path: Path) -> bool:
    """Whether a program left it there, as Jupyter leaves .ipynb_checkpoints."""
    names = ("__MACOSX", "Thumbs.db", "desktop.ini")
    return any(part.startswith(".") or part in names for part in path.parts)


class Photos(ImageFolder):
    """An ImageFolder that leaves out what it cannot use, and says what is wrong with a folder."""

    def __init__(self, folder: str | Path, transform: Callable | None = None) -> None:
        self.folder = Path(folder).expanduser()
        self.unreadable: list[Path] = []
        super().__init__(
            self.folder, transform, loader=open_image, is_valid_file=self.can_read, allow_empty=True
        )
        if self.unreadable:
            print(
                f"Left out {len(self.unreadable)} file(s), such as {self.unreadable[0]}: damaged, "
                "or not in a format that Pillow reads. Save HEIC photos as JPEG."
            )
        counts: Counter[int] = Counter(self.targets)
        count, name = min((counts[label], name) for label, name in enumerate(self.classes))
        found = f"{self.folder / name} has {count} readable image(s)."
        if count < 2:
            raise InputError(f"{found} A class needs at least 2: add some, or move it away.")
        if count < FEW_IMAGES:
            print(f"{found} With fewer than {FEW_IMAGES}, do not trust the accuracy much.")

    def find_classes(self, directory: str | Path) -> tuple[list[str], dict[str, int]]:
        if not self.folder.is_dir():
            raise InputError(f"There is no folder at {self.folder.absolute()}.")
        entries = [path for path in self.folder.iterdir() if not is_hidden(Path(path.name))]
        folders = [path for path in entries if path.is_dir()]
        names = sorted(path.name for path in folders)
        for path in folders:
            if path.name.lower() == "train" and any(path.glob("[!.]*/*")):
                splits = {"train", "val", "valid", "validation", "test"}
                if {name.lower() for name in names} <= splits:
                    raise InputError(f"{self.folder} is already split. Use {path} as the folder.")
        if len(names) < 2:
            raise InputError(
                f"{self.folder} needs one folder for each class, and at least 2, as in "
                f"{self.folder / 'cats' / 'tom.jpg'}. Its folders: {', '.join(names) or 'none'}."
            )
        if loose := len(entries) - len(folders):
            print(f"Left out {loose} file(s) that are not in the folder of a class.")
        return names, {name: label for label, name in enumerate(names)}

    def can_read(self, file: str) -> bool:
        """Each file is tried now, so that a bad one cannot stop the training later."""
        path = Path(file).relative_to(self.folder)
        if is_hidden(path):
            return False
        try:
            open_image(file)
        except Exception:  # a damaged file can raise nearly anything
            self.unreadable.append(path)
            return False
        return True


def split(photos: ImageFolder) -> tuple[Subset, Subset]:
    """The training set, and the validation set: every fifth image of each class."""
    training: list[int] = []
    validation: list[int] = []
    seen: Counter[int] = Counter()
    for index, label in enumerate(photos.targets):
        (training if seen[label] % 5 else validation).append(index)
        seen[label] += 1
    return Subset(photos, training), Subset(photos, validation)


def choose_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def preparation(size: int) -> Callable:
    return ResNet18_Weights.DEFAULT.transforms(resize_size=size, crop_size=size)


def pretrained(file: Path | None) -> nn.Module:
    if file is None:
        try:
            return resnet18(weights=ResNet18_Weights.DEFAULT)
        except OSError as error:
            raise OSError(
                f"Could not download the pretrained weights ({error}). Get "
                f"{ResNet18_Weights.DEFAULT.url} on another computer, and name it with --weights."
            ) from error
    model = resnet18()
    with file.open("rb") as content:
        try:
            model.load_state_dict(torch.load(content, map_location="cpu"))
        except Exception as error:
            raise InputError(f"{file} is not an ImageNet state dict for ResNet18.") from error
    return model


def train_epoch(
    model: nn.Module,
    optimizer: torch.optim.Optimizer,
    scaler: torch.amp.GradScaler,
    loader: DataLoader,
    device: torch.device,
) -> float:
    on_cuda = device.type == "cuda"
    losses = []
    for images, labels in loader:
        images = images.to(device, non_blocking=on_cuda)
        labels = labels.to(device, non_blocking=on_cuda)
        with torch.autocast("cuda", dtype=torch.float16, enabled=on_cuda):
            loss = F.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.detach())
    return torch.stack(losses).mean().item()


@torch.no_grad()
def confusion_matrix(
    model: nn.Module, loader: DataLoader, classes: int, device: torch.device
) -> torch.Tensor:
    """How often each true class (a row) got each guess (a column)."""
    truths, guesses = [], []
    for images, labels in loader:
        truths.append(labels)
        guesses.append(model(images.to(device, non_blocking=device.type == "cuda")).argmax(dim=1))
    cells = torch.cat(truths) * classes + torch.cat(guesses).cpu()
    return cells.bincount(minlength=classes * classes).view(classes, classes)


def save(model: nn.Module, classes: list[str], size: int, file: Path) -> None:
    """Write all that a prediction needs. The last file stays safe until this one is complete."""
    weights = {name: tensor.cpu() for name, tensor in model.state_dict().items()}
    unfinished = file.with_name(f".{file.name}.{os.getpid()}.tmp")
    torch.save({"weights": weights, "classes": classes, "size": size}, unfinished)
    unfinished.replace(file)


def train(options: argparse.Namespace, device: torch.device) -> None:
    if options.checkpoint.exists():
        raise InputError(f"{options.checkpoint} exists. Delete it, or give another --checkpoint.")
    options.checkpoint.parent.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(options.seed)
    photos = Photos(options.folder, preparation(options.size))
    training, validation = split(photos)
    print(f"Training on {device} with {len(training)} images; {len(validation)} for validation.")
    on_cuda = device.type == "cuda"
    # Without workers, a GPU would sit idle while each batch is loaded.
    count = getattr(options, "workers", GPU_WORKERS if on_cuda else 0)
    warnings.filterwarnings("ignore", "This DataLoader will create")  # fewer cores just take turns
    loading: dict = {"num_workers": count, "persistent_workers": count > 0, "pin_memory": on_cuda}
    train_loader = DataLoader(training, options.batch_size, shuffle=True, **loading)
    valid_loader = DataLoader(validation, options.batch_size, **loading)

    model = pretrained(options.weights).requires_grad_(False)
    head = model.fc = nn.Linear(512, len(photos.classes))
    model.to(device).eval()  # in training too: batch normalization keeps ImageNet's statistics
    optimizer = torch.optim.Adam(head.parameters(), lr=HEAD_LR)
    # A higher first scale would skip the first steps, and a small folder has few to spare.
    scaler = torch.amp.GradScaler("cuda", init_scale=1024.0, enabled=on_cuda)

    best, best_matrix = -1.0, torch.empty(0)
    for epoch in range(1, options.epochs + 1):
        if epoch == options.head_epochs + 1:
            block = model.get_submodule("layer4").requires_grad_(True)
            optimizer.add_param_group({"params": block.parameters(), "lr": BLOCK_LR})
        loss = train_epoch(model, optimizer, scaler, train_loader, device)
        matrix = confusion_matrix(model, valid_loader, len(photos.classes), device)
        accuracy = matrix.trace().item() / len(validation)
        print(f"Epoch {epoch}: loss {loss:.3f}, accuracy {accuracy:.1%}")
        if accuracy > best:
            best, best_matrix = accuracy, matrix
            save(model, photos.classes, options.size, options.checkpoint)

    print(f"Saved the best epoch ({best:.1%}) in {options.checkpoint}. Its guesses for each class:")
    for name, row in zip(photos.classes, best_matrix.tolist(), strict=True):
        print("".join(f"{count:5}" for count in row), "", name)


@torch.no_grad()
def predict(options: argparse.Namespace, device: torch.device) -> None:
    with options.checkpoint.open("rb") as content:
        try:
            saved = torch.load(content, map_location="cpu")
            model, prepare = resnet18(num_classes=len(saved["classes"])), preparation(saved["size"])
            model.load_state_dict(saved["weights"])
        except Exception as error:
            raise InputError(f"{options.checkpoint} is not a checkpoint from `train`.") from error
    model.to(device).eval()
    for path in options.images:
        batch = prepare(open_image(path)).unsqueeze(0).to(device)
        chance, label = model(batch)[0].softmax(dim=0).max(dim=0)
        print(f"{path}: {saved['classes'][label.item()]} ({chance.item():.0%})")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)
    style = argparse.ArgumentDefaultsHelpFormatter

    trainer = commands.add_parser("train", help="learn from a folder", formatter_class=style)
    trainer.set_defaults(run=train)
    add = trainer.add_argument
    add("folder", type=Path, help="has one folder of images for each class")
    add("--epochs", type=positive, default=6, help="passes through the images")
    add("--head-epochs", type=positive, default=3, help="how many of them train only the head")
    add("--size", type=positive, default=224, help="pixels on each side; smaller is faster")
    add("--batch-size", type=positive, default=32, help="lower it if memory runs out")
    add(
        "--workers",
        type=int,
        default=argparse.SUPPRESS,
        help=f"processes that load images (default: {GPU_WORKERS} with CUDA, else 0)",
    )
    add("--weights", type=Path, help="a ResNet18 state dict, in place of the download")
    add("--seed", type=int, default=0, help="for the new head and the shuffling")

    predictor = commands.add_parser("predict", help="name images", formatter_class=style)
    predictor.set_defaults(run=predict)
    predictor.add_argument("images", type=Path, nargs="+")

    for each in (trainer, predictor):
        each.add_argument("--checkpoint", type=Path, default="classifier.pt", help="your model")
        each.add_argument("--cpu", action="store_true", help="use no GPU, even if there is one")
    return parser.parse_args(arguments)


def main(arguments: list[str] | None = None) -> None:
    options = parse(arguments)
    try:
        options.run(options, torch.device("cpu") if options.cpu else choose_device())
    except (OSError, InputError) as error:  # no fault in the code, so no traceback
        sys.exit(str(error))


if __name__ == "__main__":
    main()
