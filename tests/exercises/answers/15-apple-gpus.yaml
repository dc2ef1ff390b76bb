predict_float64:
  wrong:
    - says: "NumPy's division gives float64"
      code: |
        divided_first, divided_last = "works", "works"
        converted_last, doubled_at_home = "fails", "works"
    - says: "The move comes first"
      code: |
        divided_first, divided_last = "fails", "works"
        converted_last, doubled_at_home = "works", "works"
    - says: "Only the GPU lacks float64"
      code: |
        divided_first, divided_last = "fails", "works"
        converted_last, doubled_at_home = "fails", "fails"

since_start:
  wrong:
    - says: "Subtract while the numbers are still float64"
      code: |
        def since_start(times, device):
            times = torch.from_numpy(times).float().to(device)
            return times - times[0]
    - says: "doesn't support float64"
      code: |
        def since_start(times, device):
            return torch.from_numpy(times - times[0]).to(device).float()
    - says: "Do not subtract in place"
      code: |
        def since_start(times, device):
            times -= times[0]
            return torch.from_numpy(times).float().to(device)
    - says: "Use the device that you were given"
      code: |
        def since_start(times, device):
            return torch.from_numpy(times - times[0]).float()
  right:
    - |
      def since_start(times, device):
          return torch.tensor(times - times[0], dtype=torch.float32, device=device)
    - |
      def since_start(times, device):
          return torch.from_numpy(times - times[0]).to(device, torch.float32)
    - |
      def since_start(times, device):
          return torch.as_tensor((times - times[0]).astype(np.float32), device=device)
  memorized: |
    def since_start(times, device):
        return torch.tensor([0.0, 0.5, 30.0], device=device)

majority:
  wrong:
    - says: "the number of copies"
      code: |
        def majority(votes, classes):
            return torch.mode(votes.cpu(), dim=1).values.to(votes.device)
    - says: "no shape depends on the votes"
      code: |
        def majority(votes, classes):
            return F.one_hot(votes).sum(dim=1).argmax(dim=1)
    - says: "the number of waits"
      code: |
        def majority(votes, classes):
            return torch.stack([torch.bincount(row, minlength=classes).argmax() for row in votes])
    - says: "give the class with the most"
      code: |
        def majority(votes, classes):
            return votes.median(dim=1).values
    - says: "give the class with the most"
      code: |
        def majority(votes, classes):
            return F.one_hot(votes, classes).sum(dim=1).max(dim=1).values
    - says: "Expected all tensors to be on the same device"
      code: |
        def majority(votes, classes):
            return (votes[:, :, None] == torch.arange(classes)).sum(dim=1).argmax(dim=1)
  right:
    - |
      def majority(votes, classes):
          each_class = torch.arange(classes, device=votes.device)
          return (votes[:, :, None] == each_class).sum(dim=1).argmax(dim=1)
    - |
      def majority(votes, classes):
          counts = votes.new_zeros(len(votes), classes)
          return counts.scatter_add_(1, votes, torch.ones_like(votes)).argmax(dim=1)
    - |
      def majority(votes, classes):
          return torch.stack([(votes == each).sum(dim=1) for each in range(classes)]).argmax(dim=0)
  memorized: |
    def majority(votes, classes):
        return votes[:, 0] - (votes[:, 0] == 1).long()

restore:
  wrong:
    - says: "doesn't support float64"
      code: |
        def restore(model, file, device):
            model.load_state_dict(torch.load(file, map_location=device)["model"])
            return model.to(device)
    - says: "Attempting to deserialize object on a CUDA device"
      code: |
        def restore(model, file, device):
            model.load_state_dict(torch.load(file)["model"])
            return model.to(device)
    - says: "Loading does not move a model"
      code: |
        def restore(model, file, device):
            model.load_state_dict(torch.load(file, map_location="cpu")["model"])
            return model
    - says: "Load the saved ones"
      code: |
        def restore(model, file, device):
            model.load_state_dict(torch.load(file, map_location="cpu"), strict=False)
            return model.to(device)
    - says: "should return the model"
      code: |
        def restore(model, file, device):
            return model.to(device).load_state_dict(torch.load(file, map_location="cpu")["model"])
  right:
    - |
      def restore(model, file, device):
          model.to(device).load_state_dict(torch.load(file, torch.device("cpu"))["model"])
          return model
    - |
      def restore(model, file, device):
          model.load_state_dict(torch.load(file, map_location={"cuda:0": str(device)})["model"])
          return model.to(device)
  memorized: |
    def restore(model, file, device):
        model = nn.Linear(4, 3)
        model.load_state_dict(torch.load(file, map_location="cpu")["model"])
        return model.to(device)
  equivalent:
    "discard model.to(device)": a model moves in place

wait_for:
  wrong:
    - says: "Torch not compiled with CUDA enabled"
      code: |
        def wait_for(device):
            if device.type != "cpu":
                torch.cuda.synchronize()
    - says: "mps was still busy"
      code: |
        def wait_for(device):
            if device.type == "cuda":
                torch.cuda.synchronize(device)
    - says: "mps:0 was still busy"
      code: |
        def wait_for(device):
            if device == torch.device("mps") or device.type == "cuda":
                torch.accelerator.synchronize(device)
    - says: "cuda:1 was still busy"
      code: |
        def wait_for(device):
            if device.type != "cpu":
                torch.accelerator.synchronize()
    - says: "with no GPU"
      code: |
        def wait_for(device):
            torch.accelerator.synchronize(device)
    - says: "Leave the GPU alone"
      code: |
        def wait_for(device):
            if torch.backends.mps.is_available():
                torch.mps.synchronize()
            elif torch.cuda.is_available():
                torch.cuda.synchronize(device)
  right:
    - |
      def wait_for(device):
          if device.type == "cuda":
              torch.cuda.synchronize(device)
          elif device.type == "mps":
              torch.mps.synchronize()
  memorized: |
    def wait_for(device):
        if str(device) in ("mps", "mps:0", "cuda:1"):
            torch.accelerator.synchronize(device)

predict_habits:
  wrong:
    - says: "It needs CUDA"
      code: |
        cuda_wait, cuda_scaler, shared_sum, cuda_branch = "neither", "warning", "error", "neither"
    - says: "One memory, but still two devices"
      code: |
        cuda_wait, cuda_scaler, shared_sum, cuda_branch = "error", "warning", "neither", "neither"

fit:
  wrong:
    - says: "Choose the device inside `fit`"
      code: |
        def fit(model, features, labels, classes, epochs):
            if not all(0 <= label < classes for label in labels):
                raise ValueError("bad label")
            kind = "cuda" if torch.cuda.is_available() else "cpu"
            extras = kind == "cuda"
            dataset = TensorDataset(torch.tensor(features, dtype=torch.float32), torch.tensor(labels))
            optimizer = torch.optim.SGD(model.to(kind).parameters(), lr=0.5)
            scaler = torch.amp.GradScaler("cuda", enabled=extras)
            losses = []
            for _ in range(epochs):
                for inputs, targets in DataLoader(dataset, 4, pin_memory=extras):
                    with torch.autocast("cuda", enabled=extras):
                        loss = F.cross_entropy(model(inputs.to(kind)), targets.to(kind))
                    optimizer.zero_grad()
                    scaler.scale(loss).backward()
                    scaler.step(optimizer)
                    scaler.update()
                    losses.append(loss.detach())
            return torch.stack(losses).cpu().double().view(epochs, -1).mean(dim=1).tolist()
    - says: "doesn't support float64"
      code: |
        def fit(model, features, labels, classes, epochs):
            if not all(0 <= label < classes for label in labels):
                raise ValueError("bad label")
            kind = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
            extras = kind == "cuda"
            dataset = TensorDataset(torch.tensor(features, dtype=torch.float32), torch.tensor(labels))
            optimizer = torch.optim.SGD(model.to(kind).parameters(), lr=0.5)
            scaler = torch.amp.GradScaler("cuda", enabled=extras)
            losses = []
            for _ in range(epochs):
                for inputs, targets in DataLoader(dataset, 4, pin_memory=extras):
                    with torch.autocast("cuda", enabled=extras):
                        loss = F.cross_entropy(model(inputs.to(kind)), targets.to(kind))
                    optimizer.zero_grad()
                    scaler.scale(loss).backward()
                    scaler.step(optimizer)
                    scaler.update()
                    losses.append(loss.detach())
            return torch.stack(losses).double().view(epochs, -1).mean(dim=1).tolist()
    - says: "It warned: 'pin_memory' argument"
      code: |
        def fit(model, features, labels, classes, epochs):
            if not all(0 <= label < classes for label in labels):
                raise ValueError("bad label")
            kind = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
            extras = kind == "cuda"
            dataset = TensorDataset(torch.tensor(features, dtype=torch.float32), torch.tensor(labels))
            optimizer = torch.optim.SGD(model.to(kind).parameters(), lr=0.5)
            scaler = torch.amp.GradScaler("cuda", enabled=extras)
            losses = []
            for _ in range(epochs):
                for inputs, targets in DataLoader(dataset, 4, pin_memory=True):
                    with torch.autocast("cuda", enabled=extras):
                        loss = F.cross_entropy(model(inputs.to(kind)), targets.to(kind))
                    optimizer.zero_grad()
                    scaler.scale(loss).backward()
                    scaler.step(optimizer)
                    scaler.update()
                    losses.append(loss.detach())
            return torch.stack(losses).cpu().double().view(epochs, -1).mean(dim=1).tolist()
    - says: "Keep the loader's pinning on CUDA"
      code: |
        def fit(model, features, labels, classes, epochs):
            if not all(0 <= label < classes for label in labels):
                raise ValueError("bad label")
            kind = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
            extras = kind == "cuda"
            dataset = TensorDataset(torch.tensor(features, dtype=torch.float32), torch.tensor(labels))
            optimizer = torch.optim.SGD(model.to(kind).parameters(), lr=0.5)
            scaler = torch.amp.GradScaler("cuda", enabled=extras)
            losses = []
            for _ in range(epochs):
                for inputs, targets in DataLoader(dataset, 4):
                    with torch.autocast("cuda", enabled=extras):
                        loss = F.cross_entropy(model(inputs.to(kind)), targets.to(kind))
                    optimizer.zero_grad()
                    scaler.scale(loss).backward()
                    scaler.step(optimizer)
                    scaler.update()
                    losses.append(loss.detach())
            return torch.stack(losses).cpu().double().view(epochs, -1).mean(dim=1).tolist()
    - says: "Keep the scaler on CUDA"
      code: |
        def fit(model, features, labels, classes, epochs):
            if not all(0 <= label < classes for label in labels):
                raise ValueError("bad label")
            kind = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
            extras = kind == "cuda"
            dataset = TensorDataset(torch.tensor(features, dtype=torch.float32), torch.tensor(labels))
            optimizer = torch.optim.SGD(model.to(kind).parameters(), lr=0.5)
            scaler = torch.amp.GradScaler("cuda", enabled=False)
            losses = []
            for _ in range(epochs):
                for inputs, targets in DataLoader(dataset, 4, pin_memory=extras):
                    with torch.autocast("cuda", enabled=extras):
                        loss = F.cross_entropy(model(inputs.to(kind)), targets.to(kind))
                    optimizer.zero_grad()
                    scaler.scale(loss).backward()
                    scaler.step(optimizer)
                    scaler.update()
                    losses.append(loss.detach())
            return torch.stack(losses).cpu().double().view(epochs, -1).mean(dim=1).tolist()
    - says: "Enable autocast on CUDA, and only there"
      code: |
        def fit(model, features, labels, classes, epochs):
            if not all(0 <= label < classes for label in labels):
                raise ValueError("bad label")
            kind = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
            extras = kind == "cuda"
            dataset = TensorDataset(torch.tensor(features, dtype=torch.float32), torch.tensor(labels))
            optimizer = torch.optim.SGD(model.to(kind).parameters(), lr=0.5)
            scaler = torch.amp.GradScaler("cuda", enabled=extras)
            losses = []
            for _ in range(epochs):
                for inputs, targets in DataLoader(dataset, 4, pin_memory=extras):
                    with torch.autocast(kind, enabled=kind != "cpu"):
                        loss = F.cross_entropy(model(inputs.to(kind)), targets.to(kind))
                    optimizer.zero_grad()
                    scaler.scale(loss).backward()
                    scaler.step(optimizer)
                    scaler.update()
                    losses.append(loss.detach())
            return torch.stack(losses).cpu().double().view(epochs, -1).mean(dim=1).tolist()
    - says: "the label -1, it raised no ValueError"
      code: |
        def fit(model, features, labels, classes, epochs):
            if labels.max() >= classes:
                raise ValueError("bad label")
            kind = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
            extras = kind == "cuda"
            dataset = TensorDataset(torch.tensor(features, dtype=torch.float32), torch.tensor(labels))
            optimizer = torch.optim.SGD(model.to(kind).parameters(), lr=0.5)
            scaler = torch.amp.GradScaler("cuda", enabled=extras)
            losses = []
            for _ in range(epochs):
                for inputs, targets in DataLoader(dataset, 4, pin_memory=extras):
                    with torch.autocast("cuda", enabled=extras):
                        loss = F.cross_entropy(model(inputs.to(kind)), targets.to(kind))
                    optimizer.zero_grad()
                    scaler.scale(loss).backward()
                    scaler.step(optimizer)
                    scaler.update()
                    losses.append(loss.detach())
            return torch.stack(losses).cpu().double().view(epochs, -1).mean(dim=1).tolist()
    - says: "it trained before it raised the error"
      code: |
        def fit(model, features, labels, classes, epochs):
            kind = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
            extras = kind == "cuda"
            dataset = TensorDataset(torch.tensor(features, dtype=torch.float32), torch.tensor(labels))
            optimizer = torch.optim.SGD(model.to(kind).parameters(), lr=0.5)
            scaler = torch.amp.GradScaler("cuda", enabled=extras)
            losses = []
            for _ in range(epochs):
                for inputs, targets in DataLoader(dataset, 4, pin_memory=extras):
                    if targets.min() < 0 or targets.max() >= classes:
                        raise ValueError("bad label")
                    with torch.autocast("cuda", enabled=extras):
                        loss = F.cross_entropy(model(inputs.to(kind)), targets.to(kind))
                    optimizer.zero_grad()
                    scaler.scale(loss).backward()
                    scaler.step(optimizer)
                    scaler.update()
                    losses.append(loss.detach())
            return torch.stack(losses).cpu().double().view(epochs, -1).mean(dim=1).tolist()
  right:
    - |
      def fit(model, features, labels, classes, epochs):
          if not all(0 <= label < classes for label in labels):
              raise ValueError("bad label")
          kind = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
          extras = kind == "cuda"
          dataset = TensorDataset(torch.tensor(features, dtype=torch.float32), torch.tensor(labels))
          optimizer = torch.optim.SGD(model.to(kind).parameters(), lr=0.5)
          scaler = torch.amp.GradScaler("cuda", enabled=extras)
          losses = []
          for _ in range(epochs):
              for inputs, targets in DataLoader(dataset, 4, pin_memory=extras):
                  with torch.autocast("cuda", enabled=extras):
                      loss = F.cross_entropy(model(inputs.to(kind)), targets.to(kind))
                  optimizer.zero_grad()
                  scaler.scale(loss).backward()
                  scaler.step(optimizer)
                  scaler.update()
                  losses.append(loss.detach())
          return torch.stack(losses).cpu().double().view(epochs, -1).mean(dim=1).tolist()
  memorized: |
    def fit(model, features, labels, classes, epochs):
        if not all(0 <= label < 3 for label in labels):
            raise ValueError("bad label")
        kind = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
        extras = kind == "cuda"
        dataset = TensorDataset(torch.tensor(features, dtype=torch.float32), torch.tensor(labels))
        optimizer = torch.optim.SGD(model.to(kind).parameters(), lr=0.5)
        scaler = torch.amp.GradScaler("cuda", enabled=extras)
        losses = []
        for _ in range(epochs):
            for inputs, targets in DataLoader(dataset, 4, pin_memory=extras):
                with torch.autocast("cuda", enabled=extras):
                    loss = F.cross_entropy(model(inputs.to(kind)), targets.to(kind))
                optimizer.zero_grad()
                scaler.scale(loss).backward()
                scaler.step(optimizer)
                scaler.update()
                losses.append(loss.detach())
        return torch.stack(losses).cpu().double().view(epochs, -1).mean(dim=1).tolist()
  equivalent:
    "cuda for device in torch.autocast(devic...dtype=torch.float16, enabled=on_cuda)": only CUDA uses it
